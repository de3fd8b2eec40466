"""Exact symmetry tests: the pattern must be symmetric, and a_ij and a_ji bitwise equal."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ..backend import Array, Backend, numba_kernel
from .csr import Csr, Pattern


def _first_difference(xp: Any, a: Array, b: Array) -> int | None:
    """Return the first index at which the bits differ. NaN equals itself, and -0 differs from 0."""
    word = xp.dtype(xp.int32 if a.itemsize == 4 else xp.int64)
    differing = xp.flatnonzero(a.view(word) != b.view(word))
    return int(differing[0]) * word.itemsize // a.itemsize if differing.size else None


def mirror_entries(backend: Backend, pattern: Pattern) -> Array | None:
    """Return the index of entry (j, i) for each entry (i, j); None if empty or not symmetric."""
    rows, entries = pattern.shape[0], pattern.entries
    if rows != pattern.shape[1] or not entries:
        return None
    mirrors = backend.xp.empty(entries, np.int32)
    arguments = rows, entries, pattern.offsets, pattern.columns, mirrors
    find_mirrors.run(backend, None, entries, *arguments)
    return None if int(mirrors.min()) < 0 else mirrors


class SymmetryTracker:
    """Tests a matrix for symmetry if its layout asks, and again whenever its values change.

    The mirror map (see `mirror_entries`) takes 4 bytes per entry, so the tracker keeps
    it only if it is asked to. Without it, new values are tested by a search in the pattern. For a
    nonsymmetric matrix the tracker remembers one pair of unequal entries, and skips the full test
    while those two still differ.
    """

    def __init__(self, backend: Backend, matrix: Csr) -> None:
        self._backend = backend
        self._untested: Csr | None = matrix
        self._map: Array | None = None
        self._unequal_pair: list[int] = []
        self._layout_is_mirrored = False

    def mirror(self) -> Array | None:
        """Return the mirror map, or None if the matrix is not symmetric."""
        if (matrix := self._untested) is not None:
            self._untested, self._map = None, mirror_entries(self._backend, matrix.pattern)
            if self._map is not None:
                self._is_symmetric(matrix.values)
        return None if self._unequal_pair else self._map

    def finish_set_up(self, layout_is_mirrored: bool, *, keep_map: bool) -> None:
        """Release the scratch arrays once the layout is built."""
        self._untested, self._layout_is_mirrored = None, layout_is_mirrored
        needed = keep_map and (layout_is_mirrored or self._unequal_pair)
        self._map = self._backend.keep(self._map) if needed else None

    def needs_rebuild(self, values: Array, pattern: Callable[[], Pattern]) -> bool:
        """Whether `values` lose a symmetry that the layout uses, or gain one that it asked for."""
        xp = self._backend.xp
        if not self._layout_is_mirrored:
            pair = [values[entry : entry + 1] for entry in self._unequal_pair]
            if not pair or _first_difference(xp, *pair) is not None:
                return False
        if self._map is None:
            return self._is_symmetric_by_search(values, pattern()) != self._layout_is_mirrored
        return self._is_symmetric(values) != self._layout_is_mirrored

    def _is_symmetric_by_search(self, values: Array, pattern: Pattern) -> bool:
        """As `_is_symmetric`, with no temporary array. The pattern must be symmetric."""
        xp, rows = self._backend.xp, pattern.shape[0]
        found, words = xp.zeros(1, np.int64), xp.ascontiguousarray(values).view(np.int32)
        arrays = pattern.offsets, pattern.columns, words, found
        find_unequal_pair.run(self._backend, None, rows, rows, values.itemsize // 4, *arrays)
        if pair := int(found[0]):
            self._unequal_pair = list(divmod(pair, 1 << 32))
        return not pair

    def _is_symmetric(self, values: Array) -> bool:
        """Compare all pairs, and remember the first that differs."""
        assert self._map is not None
        entry = _first_difference(self._backend.xp, values[self._map], values)
        if entry is not None:
            self._unequal_pair = [entry, int(self._map[entry])]
        return entry is None


@numba_kernel
def find_mirrors(rows: int, entries: int, offsets: Array, columns: Array, mirrors: Array) -> None:
    """An entry that has no mirror image gets -1."""
    for row in range(rows):
        for entry in range(offsets[row], offsets[row + 1]):
            first, end = offsets[columns[entry]], offsets[columns[entry] + 1]
            mirror = first + np.searchsorted(columns[first:end], row)
            mirrors[entry] = mirror if mirror < end and columns[mirror] == row else -1


@numba_kernel
def find_unequal_pair(
    rows: int, width: int, offsets: Array, columns: Array, words: Array, pair: Array
) -> None:
    """Store any entry and its mirror image whose `width` words differ, as halves of `pair[0]`."""
    for row in range(rows):
        for entry in range(offsets[row], offsets[row + 1]):
            column = columns[entry]
            if column >= row:
                break
            first, end = offsets[column], offsets[column + 1]
            mirror = first + np.searchsorted(columns[first:end], row)
            for k in range(width):
                if words[entry * width + k] != words[mirror * width + k]:
                    pair[0] = np.int64(entry) << 32 | mirror
                    return
