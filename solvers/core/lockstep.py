"""`Lockstep`: MPI's messages between the owners, sent so that one owner's error stops them all.

All ranks take the same steps, each a collective call or an exchange, and count them. A rank that
fails sends the others a notice with its count. They still finish the steps that it has started, so
an error that all ranks are about to raise stays each one's own. They give up at the first step
beyond those. All then meet at the end of the guard, and complete the open requests with empty
messages, since MPI cannot cancel a collective call.

A rank never leaves a step for an error of its own, such as Ctrl-C: it holds that until the step
ends. So if one rank passes a barrier, all do, and `commit` relies on that.
"""

from __future__ import annotations

import math
import os
import sys
import time
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, NoReturn

import numpy as np

from mattypes.core.faults import Fault
from mattypes.core.interrupts import Interrupts

from .communicator import Communicator, Messages

_TESTS_BETWEEN_POLLS = 32
_SAME_INTERRUPT_SECONDS = 1.0  # A terminal and a launcher may both pass on one Ctrl-C.
_INTERRUPTS = Interrupts(__name__)


class _OtherRankFailed(BaseException):
    """Unwinds to the guard, which replaces it. No `except Exception` on the way may stop it."""


class _Collective(NamedTuple):
    """What a rank needs to join a collective call that it never reached."""

    name: str
    dtype: np.dtype
    sent: int
    received: int
    """Both count elements."""


class _Report(NamedTuple):
    fault: Fault | None
    has_sent_notice: bool
    depth: int
    steps: int
    collectives: int
    last_collective: _Collective | None


class Lockstep:
    """The steps of `owner`, on duplicates of an mpi4py communicator. Its scope is the guard."""

    def __init__(self, comm: Any, owner: Communicator) -> None:
        self._data, self._control, self._owner = comm.Dup(), comm.Dup(), owner
        self.watch: Callable[[], None] = lambda: None
        """Called in every wait, also after an error. It must not raise."""
        self.after_fault: Callable[[], None] = lambda: None
        """Called when the ranks have met after an error."""
        self._depth, self._is_committed = 0, False
        self._error: BaseException | None = None
        """Once this is set, every step raises it, until the guard ends."""
        self._error_time = 0.0
        self._agreed_depth = 0
        """If not 0, the ranks have met, and the error must still end the guard of this depth."""
        self._start_counts()

    def _start_counts(self) -> None:
        self._steps = self._collectives = self._notices = 0
        self._last_possible_step = math.inf
        self._last_collective: _Collective | None = None
        self._requests: list[Any] = []
        self._buffers: list[np.ndarray] = []  # mpi4py holds a message's, but not a collective's.
        # For each rank: the messages and bytes sent to it, then those expected from it.
        self._traffic = [[0, 0, 0, 0] for _ in range(self._data.size)]

    def collective(self, name: str, send: np.ndarray, receive: np.ndarray) -> None:
        """Call the nonblocking collective `name`, and wait. No rank's part may be empty."""
        self._raise_error()
        self._collective(name, send, receive)
        self._raise_error()

    def _collective(self, name: str, send: np.ndarray, receive: np.ndarray) -> None:
        self._start_collective(name, send, receive)
        self._collectives += 1
        self._last_collective = _Collective(name, send.dtype, send.size, receive.size)
        self._finish_step()

    def _start_collective(self, name: str, send: np.ndarray, receive: np.ndarray) -> None:
        self._buffers += send, receive
        self._requests.append(getattr(self._data, name)(send, receive))

    def barrier(self) -> None:
        self.collective("Iallreduce", np.zeros(1), np.zeros(1))

    def exchange(self, sends: Messages, receives: Messages) -> None:
        self._raise_error()
        for post, messages, k in (self._data.Irecv, receives, 2), (self._data.Isend, sends, 0):
            for rank, buffer in messages:
                self._requests.append(post(buffer, rank, 0))
                self._traffic[rank][k] += 1
                self._traffic[rank][k + 1] += buffer.nbytes
        self._finish_step()
        self._raise_error()

    def commit(self, actions: Iterable[Callable[[], None]]) -> None:
        """Call all of `actions` on every rank, or none on any. An error is raised after the last.

        The actions may commit others, which costs nothing more, and may take no other step.
        """
        is_nested = self._is_committed
        if not is_nested:
            self._raise_error()
            self._collective("Iallreduce", np.zeros(1), np.zeros(1))
        self._is_committed = True
        for action in actions:
            try:
                action()
            except BaseException as error:
                self._hold(error)
        self._is_committed = is_nested
        if not is_nested:
            self._raise_error()

    def wait_until(self, is_done: Callable[[], bool], *, needs_next_step: bool = False) -> None:
        """Wait for something other than MPI.

        With `needs_next_step`, it may never happen if a rank fails before its next step.
        """
        self._wait(is_done, self._steps + needs_next_step)
        self._raise_error()

    def abort(self, cause: str) -> NoReturn:
        """End the job, where nothing else can release the other ranks."""
        print(f"mattypes: {self._place} ends the job, as {cause}", file=sys.stderr, flush=True)
        self._control.Abort(1)
        raise SystemExit(1)

    @property
    def _place(self) -> str:
        return self._owner.label or f"rank {self._data.rank}"

    def _finish_step(self) -> None:
        self._steps += 1
        if requests := self._requests:
            test_all = requests[0].Testall
            self._wait(lambda: test_all(requests), self._steps)
            requests.clear()
            self._buffers.clear()

    def _wait(self, is_done: Callable[[], bool], step: int) -> None:
        while True:
            for _ in range(_TESTS_BETWEEN_POLLS):
                if is_done():
                    return
            while self._control.Iprobe():
                self._receive_notice()
            if step > self._last_possible_step:
                self._error = self._error or _OtherRankFailed()
                raise self._error
            self._idle()
            if self._error is None:
                try:
                    self._owner.poll()
                except BaseException as error:
                    self._hold(error)

    def _idle(self) -> None:
        self.watch()
        try:
            _INTERRUPTS.deliver()
        except BaseException as error:
            has_waited = time.monotonic() > self._error_time + _SAME_INTERRUPT_SECONDS
            if isinstance(self._error, KeyboardInterrupt) and has_waited:
                self.abort("it was interrupted twice while it waited for another rank")
            self._hold(error)
        os.sched_yield()

    def _receive_notice(self) -> None:
        steps = np.zeros(1, np.int64)
        self._control.Recv(steps)
        self._notices += 1
        self._last_possible_step = min(self._last_possible_step, int(steps[0]))

    def _hold(self, error: BaseException) -> None:
        """The first error stands, unless an interrupt follows."""
        if self._error is None or (
            isinstance(self._error, Exception | _OtherRankFailed)
            and not isinstance(error, Exception)
        ):
            self._error, self._error_time = error, time.monotonic()

    def _raise_error(self) -> None:
        if (error := self._error) is not None:
            if not self._depth:
                self._error = None
            raise error
        _INTERRUPTS.deliver()

    def __enter__(self) -> None:
        if self._error is not None:
            raise self._error
        _INTERRUPTS.open()
        self._depth += 1

    def __exit__(self, kind: object, raised: BaseException | None, traceback: object) -> None:
        try:
            if not self._agreed_depth:
                self._meet(raised)
            if self._error is not None and self._error is not raised:
                is_unwinding = isinstance(raised, _OtherRankFailed)
                raise self._error from (None if is_unwinding else self._error.__cause__ or raised)
        finally:
            if self._agreed_depth in (0, self._depth):
                self._error, self._agreed_depth = None, 0
            self._depth -= 1
            _INTERRUPTS.close()

    def _meet(self, raised: BaseException | None) -> None:
        """At the end of a guard: find out whether any rank has failed, and recover if so."""
        try:
            if raised is None:
                self.barrier()  # An error during this wait can still be told to the others.
        except BaseException as error:
            raised = error
        if raised is not None:
            self._hold(raised)
        notices = []
        if self._error is not None and not isinstance(self._error, _OtherRankFailed):
            steps, rank = np.array([self._steps], np.int64), self._control.rank
            others = (other for other in range(self._control.size) if other != rank)
            notices = [self._control.Isend(steps, other) for other in others]
        # The request does not hold these, so each needs a name.
        has_failed, failures = np.array([float(self._error is not None)]), np.zeros(1)
        request = self._control.Iallreduce(has_failed, failures)
        while not any(request.Test() for _ in range(_TESTS_BETWEEN_POLLS)):
            self._idle()
        if failures[0]:
            self._recover(notices)

    def _recover(self, notices: list[Any]) -> None:
        """Every rank is here, so blocking calls are safe."""
        own = None if isinstance(self._error, _OtherRankFailed) else self._error
        fault = None if own is None else Fault.of(own, self._place)
        counts = self._depth, self._steps, self._collectives, self._last_collective
        reports = self._control.allgather(_Report(fault, bool(notices), *counts))
        while self._notices < sum(each.has_sent_notice for each in reports) - bool(notices):
            self._receive_notice()
        self._join_collective(max(reports, key=lambda each: each.collectives))
        self._match_messages()
        if requests := self._requests + notices:
            requests[0].Waitall(requests)
        self._control.Barrier()  # No new notice may be taken for one of these.
        self._start_counts()
        self._owner.faults += 1
        self._agreed_depth = min(each.depth for each in reports)
        failed = (each for each in reports if each.fault)
        first = min(failed, key=lambda each: (not each.fault.is_interrupt, each.steps)).fault
        if fault is None or fault.types != first.types:
            self._error = first.exception()
        self.after_fault()

    def _join_collective(self, furthest: _Report) -> None:
        """No rank ends a collective call before all have started it, so at most one is open."""
        if furthest.last_collective and furthest.collectives > self._collectives:
            name, dtype, sent, received = furthest.last_collective
            self._start_collective(name, np.zeros(sent, dtype), np.empty(received, dtype))

    def _match_messages(self) -> None:
        """Give every open receive an empty message, and receive every message that is left."""
        ours, nothing = self._traffic, np.empty(0, np.uint8)
        theirs = self._control.alltoall(ours)
        for rank, (sent, sent_bytes, expected, _) in enumerate(theirs):
            for _ in range(expected - ours[rank][0]):
                self._requests.append(self._data.Isend(nothing, rank, 0))
            for _ in range(sent - ours[rank][2]):
                self._data.Recv(np.empty(sent_bytes - ours[rank][3], np.uint8), rank, 0)
