"""`GrowingArray`: an array that keeps its address while its memory is allocated piece by piece."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from ctypes import byref, c_int
from typing import Any

import numpy as np

from . import libcuda
from .memory import PAGE_BYTES, rounded_up

_PINNED, _ON_DEVICE, _READ_WRITE = 1, 1, 3  # Of CUDA's virtual memory management.


class _Addresses:
    """Stands for a range of addresses, which is freed with its memory when this is dropped."""


class GrowingArray:
    """A flat `array` of a GPU, of which only the part that `extend` has covered may be used.

    The methods need `backend.active()`. They raise `DriverError` if the GPU has no virtual memory.
    """

    def __init__(self, backend: Any, size: int, dtype: np.dtype) -> None:
        cuda, holder, self._number = backend.xp.cuda, _Addresses(), backend.number
        length = rounded_up(size * dtype.itemsize, PAGE_BYTES)
        self._address = libcuda.output(libcuda.load().cuMemAddressReserve, length, 0, 0, 0)
        self._pieces: list[int] = []
        backend.when_dropped(holder, functools.partial(_free, length, self._pieces), self._address)
        memory = cuda.UnownedMemory(self._address, length, holder, self._number)
        self.array = backend.xp.ndarray((size,), dtype, cuda.MemoryPointer(memory, 0))

    @property
    def allocated_bytes(self) -> int:
        return sum(self._pieces)

    def extend(self, size: int) -> None:
        """Give the first `size` elements memory. What is new is uninitialised."""
        cu, start = libcuda.load(), self._address + self.allocated_bytes
        length = rounded_up(size * self.array.itemsize, PAGE_BYTES) - self.allocated_bytes
        if length <= 0:
            return
        properties = (c_int * 8)(_PINNED, 0, _ON_DEVICE, self._number)  # CUmemAllocationProp
        access = (c_int * 3)(_ON_DEVICE, self._number, _READ_WRITE)  # CUmemAccessDesc
        handle = libcuda.output(cu.cuMemCreate, length, byref(properties), 0)
        try:
            cu.cuMemMap(start, length, 0, handle, 0)
        finally:
            cu.cuMemRelease(handle)  # The memory lasts while it is mapped.
        self._pieces.append(length)
        cu.cuMemSetAccess(start, length, byref(access), 1)


def _free(length: int, pieces: Sequence[int], address: int) -> None:
    cu, start = libcuda.load(), address
    cu.cuCtxSynchronize()  # Unlike cuMemFree, unmapping need not wait for the kernels.
    for piece in pieces:
        cu.cuMemUnmap(start, piece)
        start += piece
    cu.cuMemAddressFree(address, length)
