"""The part of a pattern that a mask selects."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..backend import Array, Backend, numpy_kernel
from .csr import Pattern
from .scan import scan


class Selection(NamedTuple):
    pattern: Pattern
    entries: Array | None
    """For each of its entries, the index in the whole pattern."""
    positions: Array | None
    """For each entry of the whole pattern, its index in this one, or -1. It is a kept array."""


def select(
    backend: Backend,
    pattern: Pattern,
    stays: Array,
    *,
    entries: bool = False,
    positions: bool = False,
) -> Selection:
    """`stays` has a boolean for each entry. The keywords ask for those fields."""
    (before, total, _), rows, empty = scan(backend, stays), pattern.shape[0], backend.xp.empty
    indices = empty(rows + 1, np.int32), empty(total, np.int32)
    result = Selection(
        Pattern(pattern.shape, *indices, pattern.longest_row),
        empty(total, np.int32) if entries else None,
        backend.empty((stays.size,), np.int32) if positions else None,
    )
    outputs = result.pattern.offsets, result.pattern.columns, result.entries, result.positions
    arguments = stays.size, rows, pattern.offsets, pattern.columns, before, *outputs
    compact_entries.run(backend, None, max(stays.size, rows + 1), *arguments)
    return result


@numpy_kernel
def compact_entries(
    size: int,
    rows: int,
    offsets: Array,
    columns: Array,
    before: Array,
    new_offsets: Array,
    new_columns: Array,
    entries: Array | None,
    positions: Array | None,
) -> None:
    """`before` counts the selected entries before each."""
    stays = before[1:] > before[:-1]
    new_offsets[...], new_columns[...] = before[offsets], columns[stays]
    if entries is not None:
        entries[...] = np.flatnonzero(stays)
    if positions is not None:
        positions[...] = np.where(stays, before[:-1], -1)
