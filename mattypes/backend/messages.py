"""`MessageStream`: queues NCCL's calls beside our kernels, at once or inside a graph."""

from __future__ import annotations

import contextlib
import functools
import gc
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from ctypes import byref, c_void_p
from typing import Any, NamedTuple

from . import graphs, libcuda
from .context import Context
from .streams import LEGACY

_HIGHEST_PRIORITY = -100  # The driver clamps it.
_RELAXED = 2  # CU_STREAM_CAPTURE_MODE_RELAXED
_NOT_READY = 600  # CUDA_ERROR_NOT_READY

Steps = Sequence[graphs.Launch | graphs.MessageStep]
Commit = Callable[[Iterable[Callable[[], None]]], None]
"""Calls some functions on every rank, or on none. A message that one rank left out would block the
GPUs of the others for ever."""


class Message(NamedTuple):
    issue: Callable[[int], None]
    """Queues the calls on a stream."""
    buffers: Any
    """Kept alive while the message travels."""


class MessageStream:
    """A stream for messages, which lasts until exit. The methods need `backend.active()`.

    A message starts after the kernels that are launched before `start`, and ends before those that
    are launched after `finish`. Those in between overlap it. Both calls are collective.
    """

    def __init__(self, context: Context, recording: Any, commit: Commit) -> None:
        self._context, self._recording, self.commit = context, recording, commit
        self._cu = cu = libcuda.load()
        create = functools.partial(
            libcuda.output, cu.cuStreamCreateWithPriority, libcuda.STREAM_NON_BLOCKING
        )
        # With a high priority, a message does not wait for all the blocks of a long SpMV.
        self._side, self._origin = create(_HIGHEST_PRIORITY), create(0)
        self._event = libcuda.output(cu.cuEventCreate, libcuda.EVENT_DISABLE_TIMING)
        self._travelling: list[Message] = []

    def start(self, message: Message) -> None:
        if self._recording.calls is None:
            self._travelling.append(message)
            self.commit([functools.partial(self._fork, message, LEGACY)])
        else:
            self._recording.calls.append(graphs.MessageStep(self, message))

    def finish(self) -> None:
        """End all the messages that have started."""
        if self._recording.calls is not None:
            self._recording.calls.append(graphs.MessageStep(self, None))
        elif self._travelling:
            self._order(self._side, LEGACY)
            self._travelling.clear()

    def is_idle(self) -> bool:
        """Whether the GPU has done our queued work. Raises `DriverError` if the GPU has failed."""
        status = self._cu.unchecked_cuStreamQuery(c_void_p(LEGACY))
        if status not in (0, _NOT_READY):
            raise libcuda.DriverError("cuStreamQuery", status)
        return not status

    @contextlib.contextmanager
    def captured(self, sequences: Sequence[Steps]) -> Iterator[list[int]]:
        """A new graph for each sequence. Those left in the list are then destroyed. Collective.

        NCCL adds its nodes only to a stream's capture, so the launches are repeated into one.
        """
        for step in itertools.chain(*sequences):
            if isinstance(step, graphs.Launch):  # Loading may fail, so it precedes the commit.
                graphs.function_of(self._context, step)
        made: list[int] = []
        try:
            self.commit([functools.partial(self._capture, steps, made) for steps in sequences])
            yield made
        finally:
            for graph in made:
                self._cu.cuGraphDestroy(graph)

    def _capture(self, steps: Steps, made: list[int]) -> None:
        graph, collects_garbage = c_void_p(), gc.isenabled()
        gc.disable()  # Freeing an array would wait for the device, which spoils a capture.
        try:
            self._cu.cuStreamBeginCapture(self._origin, _RELAXED)
            self._repeat(steps)
            self._cu.cuStreamEndCapture(self._origin, byref(graph))
        finally:
            if collects_garbage:
                gc.enable()
        made.append(graph.value or 0)

    def _repeat(self, steps: Steps) -> None:
        is_forked = False
        for step in (*steps, graphs.MessageStep(self, None)):
            if isinstance(step, graphs.Launch):
                graphs.launch_on(self._context, step, self._origin)
            elif step.message is not None:
                self._fork(step.message, self._origin)
                is_forked = True
            elif is_forked:
                self._order(self._side, self._origin)
                is_forked = False

    def _fork(self, message: Message, main: int) -> None:
        self._order(main, self._side)
        message.issue(self._side)

    def _order(self, first: int, then: int) -> None:
        self._cu.cuEventRecord(self._event, first)
        self._cu.cuStreamWaitEvent(then, self._event, 0)
