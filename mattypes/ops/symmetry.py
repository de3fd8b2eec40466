"""Exact symmetry: of the pattern, and of the values to the bit."""

from __future__ import annotations

from typing import Any

from ..backend import Array
from .csr import Pattern
from .transpose import transpose


def first_difference(xp: Any, a: Array, b: Array) -> int | None:
    """The first element whose bits differ, so NaN equals itself and -0 does not equal 0."""
    word = xp.dtype(xp.int32 if a.itemsize == 4 else xp.int64)
    differing = xp.flatnonzero(a.view(word) != b.view(word))
    return int(differing[0]) * word.itemsize // a.itemsize if differing.size else None


def mirror_entries(xp: Any, pattern: Pattern) -> Array | None:
    """For each entry (i, j) the entry (j, i), or None if one is missing."""
    if pattern.shape[0] != pattern.shape[1] or not pattern.entries:
        return None
    transposed, origin = transpose(xp, pattern)
    pairs = (transposed.offsets, pattern.offsets), (transposed.columns, pattern.columns)
    if any(first_difference(xp, *pair) is not None for pair in pairs):
        return None
    return origin.astype(xp.int32)
