"""A GPU's memory: the pools, the arrays that outlast set-up, and mapped host memory."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import threading
import weakref
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from . import libcuda
from .base import Array
from .context import Context
from .signals import postponing_interrupt

# Allocating and freeing wait for the GPU, and would be most of a small matrix's set-up.
SMALL_BYTES = 1 << 18
"""Kept arrays up to this size share a pool."""
CACHED_BYTES = 1 << 23
"""A pool with at most this much free is not emptied."""
_MOST_RESERVED_BYTES, _MOST_IDLE_BYTES = 1 << 27, 1 << 29
_LARGEST_SLAB, _LARGEST_IN_A_SLAB = 1 << 25, 1 << 23
ALIGNMENT, PAGE_BYTES = 512, 1 << 21
_DEVICE_MAP = 2  # CU_MEMHOSTALLOC_DEVICEMAP


class _Thread(threading.local):
    is_in_set_up = False
    keeps = True
    reserved: _Reservation | None = None
    sharing: _Sharing | None = None
    mailbox: np.ndarray | None = None


class _Allocation:
    """Stands for a block of the GPU's memory, which is freed when this is dropped."""


class _Reservation:
    """An allocator that gives out each block once, and holds them all until it is dropped.

    A pool would give a temporary's block to an array that is filled outside the graph.
    """

    def __init__(self, allocate: Callable[[int], Any]) -> None:
        self._allocate = allocate
        self.blocks: list[Any] = []

    def malloc(self, size: int) -> Any:
        self.blocks.append(self._allocate(size))
        return self.blocks[-1]


class Allowance:
    """The bytes that some kept arrays leave for scratch memory, over any number of set-ups."""

    def __init__(self, size: int) -> None:
        self.left = size

    def give_back(self, size: int) -> None:
        self.left += size


class _Slabs:
    """Cuts blocks from allocations of whole pages. Each lasts as long as any of its blocks."""

    def __init__(self, allocate: Callable[[int], Any], size: int) -> None:
        self._allocate, self._size = allocate, max(size // PAGE_BYTES, 1) * PAGE_BYTES
        self._rests: list[tuple[int, Any]] = []
        """The size and the start of what is left of each allocation."""

    def malloc(self, size: int) -> Any:
        size = rounded_up(size, ALIGNMENT)
        self._rests.sort(key=lambda rest: rest[0])
        index = next((k for k, rest in enumerate(self._rests) if rest[0] >= size), None)
        if index is None:
            left = max(self._size, rounded_up(size, PAGE_BYTES))
            block = self._allocate(left)
        else:
            left, block = self._rests.pop(index)
        if left - size > SMALL_BYTES:
            self._rests.append((left - size, block + size))
        return block


class _Sharing(NamedTuple):
    slabs: _Slabs
    slabs_apart: _Slabs
    allowance: Allowance


def rounded_up(size: int, unit: int) -> int:
    return -(-size // unit) * unit


def _empty_if_large(pool: Any, limit: int = CACHED_BYTES) -> None:
    if pool.free_bytes() > limit:
        pool.free_all_blocks()


class DeviceMemory:
    """The memory of one GPU. Except for `trim`, the methods need its context to be current.

    The pools are our own, as emptying CuPy's would take the user's cached memory with it.

    Attributes
    ----------
    scratch
        The pool of the temporary arrays of set-up.
    transit
        The pool of the device copies of host vectors.
    small
        The pool of small kept arrays. A larger one has its own allocation, as an array that is cut
        from a pool's block keeps the whole block alive.
    kept
        The live arrays that `empty` has made, by their ids.
    """

    def __init__(self, context: Context, xp: Any) -> None:
        self._context, self._xp, self._thread = context, xp, _Thread()
        with context:
            # CuPy's sorts would take a Ctrl-C in their allocator for a lack of memory.
            self.scratch = xp.cuda.MemoryPool(postponing_interrupt(self._grow_scratch))
            self.transit, self.small = xp.cuda.MemoryPool(), xp.cuda.MemoryPool()
        self.kept: weakref.WeakValueDictionary[int, Array] = weakref.WeakValueDictionary()

    @contextlib.contextmanager
    def using_scratch(self) -> Iterator[None]:
        """The scope in which CuPy allocates from `scratch`. The outermost one empties that pool."""
        is_nested, self._thread.is_in_set_up = self._thread.is_in_set_up, True
        try:
            with self._xp.cuda.using_allocator(self.scratch.malloc):
                yield
        finally:
            self._thread.is_in_set_up = is_nested
            if not is_nested:
                _empty_if_large(self.scratch)

    @contextlib.contextmanager
    def reserving(self) -> Iterator[object]:
        """The memory of this scope's arrays lasts as long as the object that it yields.

        So a graph may use them after they were dropped.
        """
        self._thread.reserved = reservation = _Reservation(self._allocate)
        try:
            with self._xp.cuda.using_allocator(reservation.malloc):
                yield reservation
        finally:
            self._thread.reserved = None

    @contextlib.contextmanager
    def sharing_blocks(self, size: int, allowance: Allowance) -> Iterator[None]:
        slabs, apart = (_Slabs(self._allocate_alone, min(size, _LARGEST_SLAB)) for _ in range(2))
        outer, self._thread.sharing = self._thread.sharing, _Sharing(slabs, apart, allowance)
        try:
            yield
        finally:
            self._thread.sharing = outer

    @contextlib.contextmanager
    def keeping_nothing(self) -> Iterator[None]:
        outer, self._thread.keeps = self._thread.keeps, False
        try:
            yield
        finally:
            self._thread.keeps = outer

    def reserve_scratch(self, size: int) -> None:
        if CACHED_BYTES < size <= _MOST_RESERVED_BYTES:
            # The block returns to the pool, which cuts arrays from it. Those may fit without it.
            with contextlib.suppress(MemoryError):
                self.scratch.malloc(size)

    def trim_scratch(self) -> None:
        _empty_if_large(self.scratch, _MOST_IDLE_BYTES)

    def trim(self) -> None:
        with self._context:
            _empty_if_large(self.transit)
            _empty_if_large(self.small)

    def empty(self, shape: tuple[int, ...], dtype: Any, *, is_apart: bool = False) -> Array:
        if not self._thread.keeps:
            return self._xp.empty(shape, dtype)
        reserved = self._thread.reserved
        allocate = functools.partial(self._allocate, is_apart=True) if is_apart else self._allocate
        with self._xp.cuda.using_allocator(reserved.malloc if reserved else allocate):
            array = self._xp.empty(shape, dtype)
        self.kept[id(array)] = array
        return array

    def _allocate(self, size: int, is_apart: bool = False) -> Any:
        if size <= SMALL_BYTES:
            return self.small.malloc(size)
        if (sharing := self._thread.sharing) and size <= _LARGEST_IN_A_SLAB:
            return (sharing.slabs_apart if is_apart else sharing.slabs).malloc(size)
        return self._allocate_alone(size)

    def _grow_scratch(self, size: int) -> Any:
        """The pool calls this when it has no block for `size`, which its total already counts."""
        self._make_room()
        return self._xp.cuda.MemoryPointer(self._xp.cuda.Memory(size), 0)

    def _make_room(self) -> None:
        if (
            sharing := self._thread.sharing
        ) and self.scratch.total_bytes() > sharing.allowance.left:
            self.scratch.free_all_blocks()

    def _allocate_alone(self, size: int) -> Any:
        # CuPy frees its own memory in whatever context is current, and makes one if none is.
        cuda, holder, number = self._xp.cuda, _Allocation(), self._context.number
        if sharing := self._thread.sharing:
            sharing.allowance.left -= size
            weakref.finalize(holder, sharing.allowance.give_back, size)
            self._make_room()
        address = cuda.runtime.malloc(size)
        self._context.when_dropped(holder, cuda.runtime.free, address)
        return cuda.MemoryPointer(cuda.UnownedMemory(address, size, holder, number), 0)

    def mailbox(self) -> np.ndarray:
        """This thread's two int64 in mapped memory."""
        if self._thread.mailbox is None:
            self._thread.mailbox = self.mapped_zeros(2, np.dtype(np.int64))
        return self._thread.mailbox

    def mapped_zeros(self, size: int, dtype: np.dtype) -> np.ndarray:
        """A pinned host array that kernels can address."""
        cu, length = libcuda.load(), max(size, 1) * np.dtype(dtype).itemsize
        address = libcuda.output(cu.cuMemHostAlloc, length, _DEVICE_MAP)
        memory = (ctypes.c_char * length).from_address(address)
        self._context.when_dropped(memory, cu.cuMemFreeHost, address)
        ctypes.memset(address, 0, length)
        return np.frombuffer(memory, dtype)[:size]
