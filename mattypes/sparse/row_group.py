"""The groups of threads that share a row, as in row_group.cuh."""

from __future__ import annotations

import weakref
from typing import Any, NamedTuple

import numpy as np

from ..backend import THREADS_PER_BLOCK, WARP, Array
from .csr import Pattern

# A row is long beyond both. One group would take longer over it than the GPU over all the others.
_LONG_ROW, _LONG_ROW_OVER_MEAN = 256, 8


class LongRows(NamedTuple):
    """The rows of over `longest_short` entries, such as a graph's hubs."""

    number: int
    longest_short: int
    rows: Array | None


class RowGroups(NamedTuple):
    """A group of `size` threads for each scalar row, and a whole block for each long one."""

    rows: int
    size: int
    height: int
    """The scalar rows in a row of the pattern."""
    long: LongRows

    @property
    def threads(self) -> int:
        return self.long.number * self.height * THREADS_PER_BLOCK + self.rows * self.size


_FOUND: weakref.WeakKeyDictionary[Pattern, LongRows] = weakref.WeakKeyDictionary()


def group_size_for(mean_row_length: float) -> int:
    """A power of two that leaves each thread about four entries."""
    return min(1 << max(int(mean_row_length) // 4 - 1, 0).bit_length(), WARP)


def row_groups(backend: Any, pattern: Pattern, height: int = 1, weight: int = 1) -> RowGroups:
    """For a kernel in which an entry is the work of `weight` scalar ones."""
    size = group_size_for(weight * pattern.entries / max(pattern.shape[0], 1))
    return RowGroups(pattern.shape[0] * height, size, height, long_rows(backend, pattern))


def long_rows(backend: Any, pattern: Pattern) -> LongRows:
    """None on the host. They are searched for once, and only if the pattern may have any."""
    limit = max(_LONG_ROW, _LONG_ROW_OVER_MEAN * pattern.entries // max(pattern.shape[0], 1))
    longest = pattern.shape[1] if pattern.longest_row is None else pattern.longest_row
    if backend.name != "cuda" or min(longest, pattern.entries) <= limit:
        return LongRows(0, limit, None)
    if pattern not in _FOUND:
        rows = backend.xp.flatnonzero(pattern.lengths() > limit).astype(np.int32)
        _FOUND[pattern] = LongRows(rows.size, limit, backend.keep(rows))
    return _FOUND[pattern]
