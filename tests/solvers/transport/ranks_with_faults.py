"""Run by test_faults.py on several ranks. Each check uses the communicator that the last left."""

import linecache
import os
import random
import signal
import sys
import threading
import time
import weakref

import numpy as np
import pytest
from mpi4py import MPI

from mattypes import backend
from mattypes.backend.counters import Counters
from mattypes.solvers.core import guarded_communicator, lockstep, transport
from mattypes.solvers.core.halo import Halo
from mattypes.solvers.core.space import VectorSpace

WORLD = MPI.COMM_WORLD
HOST = backend.select("cpu")
comm = transport.connect(WORLD, HOST, "mpi", False)
RANK, SIZE, LAST = comm.rank, comm.size, comm.size - 1
ROWS = 20_000  # Too many for MPI to send before the receiver is ready.


def work(salt, point=lambda: None):
    """Every kind of message, with values that a stale one would spoil."""
    space = VectorSpace(HOST, ROWS, np.dtype(float), Counters(), comm)
    x = np.arange(RANK * ROWS, (RANK + 1) * ROWS) + float(salt)
    point()
    # The small halo goes one way only, so a sender can be several exchanges ahead.
    ghosts = np.arange(ROWS) + (RANK + 1) % SIZE * ROWS, np.arange(3 if RANK else 0)
    large, small = (Halo(space, each) for each in ghosts)
    for k in range(3):
        point()
        small.begin(x + k)
        small.end()
        assert np.array_equal(small.ghosts, ghosts[1] + salt + k)
    point()
    large.begin(x)
    small.begin(-x)
    with comm.guard():
        point()
        small.end()
        point()
        assert comm.sum(salt + RANK) == SIZE * salt + SIZE * LAST // 2
        point()
    large.end()
    assert np.array_equal(large.ghosts, ghosts[0] + salt)
    assert np.array_equal(small.ghosts, -ghosts[1] - salt)
    point()
    assert comm.allgather([salt] * RANK * ROWS) == [[salt] * k * ROWS for k in range(SIZE)]
    point()
    assert comm.alltoall([(RANK, k, salt) for k in range(SIZE)]) == [
        (k, RANK, salt) for k in range(SIZE)
    ]
    point()
    sums = np.array([salt, 1j * RANK])
    comm.sum_in_place(sums)
    assert sums.tolist() == [SIZE * salt, 0.5j * SIZE * LAST]
    assert comm.exclusive_sum(salt) == RANK * salt
    joined = np.concatenate(comm.allgather(np.full(RANK, salt)))
    assert joined.tolist() == [salt] * (SIZE * LAST // 2)
    lopsided = [b""] * LAST + [bytes([salt % 256]) * 4 * ROWS]
    assert comm.allgather(lopsided[RANK]) == lopsided
    point()


POINTS = 12


def caught(function, *arguments):
    """What a guard around the call raises."""
    try:
        with comm.guard():
            function(*arguments)
    except BaseException as error:
        return error
    return None


def raising(error, at=0):
    remaining = iter(range(at, -POINTS, -1))

    def point():
        if next(remaining) == 0 and error is not None:
            raise error

    return point


def check_faults_at_random_points(rounds):
    for seed in range(rounds):
        rng = random.Random(seed)
        kind = rng.choice([MemoryError, KeyboardInterrupt, ValueError, SystemExit])
        culprits = {
            rng.randrange(SIZE): rng.randrange(POINTS) for _ in range(rng.choice([1, 1, 2]))
        }
        own = kind("the cause") if RANK in culprits else None
        error = caught(work, seed, raising(own, culprits.get(RANK, 0)))
        assert type(error) is kind, (seed, error)
        texts = [f"rank {k} failed with {kind.__name__}: the cause" for k in culprits]
        assert error is own or str(error) in texts, (seed, error)
        assert error is own or own is None or len(culprits) > 1
    assert caught(work, -1) is None
    assert comm.faults >= rounds


def check_ctrl_c_at_random_lines(rounds):
    """Real signals, also in the middle of the communicator's own code."""

    def interrupted_work(seed, culprit, lines):
        def trace(frame, event, argument):
            nonlocal lines
            # A tracer can raise between a `with` block and its exit, where a real signal cannot.
            text = linecache.getline(frame.f_code.co_filename, frame.f_lineno or 0) if frame else ""
            lines -= not text.lstrip().startswith("with ")
            if lines == 0:
                signal.raise_signal(signal.SIGINT)
            return trace if lines > 0 else None

        sys.settrace(trace if culprit == RANK else None)
        try:
            work(seed)
            while culprit == RANK and lines > 0:  # The work took fewer lines.
                trace(None, "line", None)
        finally:
            sys.settrace(None)

    for seed in range(rounds):
        rng = random.Random(seed)
        error = caught(interrupted_work, seed, rng.randrange(SIZE), rng.randrange(1, 2500))
        assert type(error) is KeyboardInterrupt, (seed, error)
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    assert caught(work, -1) is None


def check_errors_of_all_keep_their_text():
    def fail():
        comm.sum(1)
        time.sleep(0.01 * RANK)
        raise ValueError(f"as seen by {RANK}")

    assert str(caught(fail)) == f"as seen by {RANK}"


def check_an_interrupt_outranks_other_errors():
    error = caught(raising(KeyboardInterrupt() if RANK == LAST else ValueError()))
    assert type(error) is KeyboardInterrupt


def check_types_that_take_no_text():
    class LocalError(OSError):
        pass

    comm.label = f"rank {10 * RANK}"
    error = caught(lambda: np.empty(2**60 if RANK == LAST else 1, np.uint8))
    assert isinstance(error, MemoryError)
    assert "Unable to allocate" in str(error)
    assert RANK == LAST or str(error).startswith(f"rank {10 * LAST} failed with")
    assert isinstance(caught(raising(None if RANK else LocalError("x"))), OSError)
    comm.label = ""


def check_an_inner_guard_can_be_caught_by_all():
    with comm.guard():
        assert type(caught(work, 1, raising(None if RANK else KeyError("k"), 4))) is KeyError
        work(2)


def check_an_outer_fault_cannot_be_caught_inside():
    def fail_before_the_inner_guard():
        if RANK == 0:
            raise OSError("outside")
        assert type(caught(comm.sum, 1)) is OSError

    assert "outside" in str(caught(fail_before_the_inner_guard))


def check_waits_notice_poll_and_ctrl_c():
    """The last rank holds back until rank 0 has been disturbed."""

    def release():
        WORLD.send(None, LAST)

    def poll():
        release()
        raise ConnectionError("a member has failed")

    def interrupt():
        comm.poll = lambda: None
        threading.Thread(target=os.kill, args=(os.getpid(), signal.SIGINT)).start()
        time.sleep(0.05)
        release()

    def wait(step):
        if RANK == LAST:
            WORLD.recv(source=0)
        step()

    for step in (lambda: comm.sum(1), lambda: None):
        for disturb, kind in (poll, ConnectionError), (interrupt, KeyboardInterrupt):
            if RANK == 0:
                comm.poll = disturb
            assert type(caught(wait, step)) is kind
            comm.poll = lambda: None


def check_long_messages_go_in_pieces():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(guarded_communicator, "_MOST_MESSAGE_BYTES", 30_000)
        assert caught(work, 3) is None


def check_refusals():
    assert not transport.nccl_is_usable(WORLD, HOST)
    with pytest.raises(RuntimeError, match="nccl cannot be used, as owner 0 runs on the host"):
        transport.connect(WORLD, HOST, "nccl")
    with pytest.raises(ValueError, match="unknown transport 'ucx'"):
        transport.connect(WORLD, HOST, "ucx")
    with pytest.raises(ValueError, match="different transports: mpi, nccl"):
        transport.connect(WORLD, HOST, "nccl" if RANK else "mpi")
    assert not transport.connect(MPI.COMM_SELF, HOST).is_parallel


def check_buffers_outlive_their_requests(rounds):
    """mpi4py lets the buffers of some collective calls be freed while MPI still uses them."""
    freed_early = []

    def watched(name):
        def start(self, *buffers):
            request = getattr(MPI.Intracomm, name)(self, *buffers)
            for buffer in buffers:
                weakref.finalize(buffer, lambda: request and freed_early.append(name))
            return request

        return start

    methods = {name: watched(name) for name in ("Iallreduce", "Iallgather", "Ialltoall")}
    world = type("Watched", (MPI.Intracomm,), methods)(WORLD)
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(globals(), "comm", transport.connect(world, HOST))
        check_faults_at_random_points(rounds)
    assert not freed_early


def interrupt_twice():
    lockstep._SAME_INTERRUPT_SECONDS = 0
    signal.signal(signal.SIGALRM, lambda *_: signal.raise_signal(signal.SIGINT))
    with comm.guard():
        if RANK:
            time.sleep(100)
        comm.poll = lambda: (signal.setitimer(signal.ITIMER_REAL, 0.1), signal.raise_signal(2))
        comm.sum(1)


if sys.argv[1] == "twice":
    interrupt_twice()
else:
    check_faults_at_random_points(int(sys.argv[1]))
    check_ctrl_c_at_random_lines(int(sys.argv[1]))
    check_errors_of_all_keep_their_text()
    check_an_interrupt_outranks_other_errors()
    check_types_that_take_no_text()
    check_an_inner_guard_can_be_caught_by_all()
    check_an_outer_fault_cannot_be_caught_inside()
    check_waits_notice_poll_and_ctrl_c()
    check_long_messages_go_in_pieces()
    check_refusals()
    check_buffers_outlive_their_requests(30)
    print("passed")
