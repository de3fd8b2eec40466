"""`GuardedCommunicator`: the owners' messages through MPI, with errors that reach them all."""

from __future__ import annotations

import contextlib
import pickle
from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np

from .communicator import Communicator, Messages
from .lockstep import Lockstep

T = TypeVar("T")
_SMALL_BYTES = 1 << 16
_MOST_MESSAGE_BYTES = 1 << 30  # MPI's counts have 32 bits.


class GuardedCommunicator(Communicator):
    """Several ranks of an mpi4py communicator, whose own messages it never meets. Collective.

    Recovery must receive what was sent, which a rank that is out of memory could not. So the ranks
    allocate their buffers for a large message, and pass a barrier, before any of them sends it.
    """

    is_parallel = True

    def __init__(self, comm: Any, gpu_aware: bool = False) -> None:
        super().__init__()
        self.size, self.rank, self.gpu_aware = comm.size, comm.rank, gpu_aware
        self.lockstep = Lockstep(comm, self)

    def guard(self) -> contextlib.AbstractContextManager[None]:
        return self.lockstep

    def sum_in_place(self, array: np.ndarray) -> None:
        if array.size:
            self.lockstep.collective("Iallreduce", array.copy(), array)

    def allgather(self, value: T) -> list[T]:
        local, sizes = _pickled(value), np.zeros(self.size, np.int64)
        sizes[self.rank] = local.size
        self.sum_in_place(sizes)
        # mpi4py frees the counts of an Iallgatherv before it ends, so the parts are padded.
        longest, total = int(sizes.max()), int(sizes.sum())
        is_even = longest * self.size <= min(max(2 * total, _SMALL_BYTES), _MOST_MESSAGE_BYTES)
        if is_even:
            local = np.pad(local, (0, longest - local.size))
            whole = np.empty((self.size, longest), np.uint8)
            parts = [row[:size] for row, size in zip(whole, sizes, strict=True)]
        else:
            parts = [np.empty(size, np.uint8) for size in sizes]
        if total > _SMALL_BYTES:
            self.lockstep.barrier()
        if is_even:
            self.lockstep.collective("Iallgather", local, whole)
        else:
            self.exchange(_in_pieces([local] * self.size), _in_pieces(parts))
        return [pickle.loads(part.data) for part in parts]

    def alltoall(self, values: Sequence[T]) -> list[T]:
        sends, sizes = [_pickled(value) for value in values], np.zeros(self.size, np.int64)
        self.lockstep.collective("Ialltoall", np.array([a.size for a in sends], np.int64), sizes)
        parts = [np.empty(size, np.uint8) for size in sizes]
        self.lockstep.barrier()
        self.exchange(_in_pieces(sends), _in_pieces(parts))
        return [pickle.loads(part.data) for part in parts]

    def exchange(self, sends: Messages, receives: Messages) -> None:
        self.lockstep.exchange(sends, receives)

    def sum(self, value: int) -> int:
        total = np.array([value], np.int64)
        self.sum_in_place(total)
        return int(total[0])

    def exclusive_sum(self, value: int) -> int:
        return int(sum(self.allgather(value)[: self.rank]))


def _pickled(value: object) -> np.ndarray:
    return np.frombuffer(pickle.dumps(value, pickle.HIGHEST_PROTOCOL), np.uint8)


def _in_pieces(buffers: list[np.ndarray]) -> Messages:
    """The messages that carry `buffers[k]` to or from rank k."""
    return [
        (rank, buffer[start : start + _MOST_MESSAGE_BYTES])
        for rank, buffer in enumerate(buffers)
        for start in range(0, buffer.size, _MOST_MESSAGE_BYTES)
    ]
