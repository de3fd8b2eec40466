"""Lumps a coarse matrix's smallest entries into its diagonal, which keeps the sums of its rows.

Under convection R A P has many entries across the flow that are far too small to matter, and each
level would multiply them.
"""

from __future__ import annotations

import numpy as np

from mattypes.backend import Array, numba_kernel
from mattypes.sparse.csr import Pattern
from mattypes.sparse.row_group import RowGroups, row_groups

from .distributed import Allocate, DistributedMatrix
from .level import Level
from .scalar_rows import Rows, rows_of, unfilled, unfilled_pattern
from .staleness import has_too_many_changes

LEAST_ENTRIES = 50_000
"""After a smaller level, the launches would cost more than lumping saves."""
# As fractions of the diagonal entry: the most of one small entry, and of those of a whole row.
# Four times the first can double the iterations.
_SMALL, _MOST_IN_A_ROW = 0.004, 0.25
_GROWTH = 3.0  # With new values, a lumped entry has changed once it is so many times too large.


class Lumping:
    """For scalar matrices of one pattern. New values keep the same entries, while those fit."""

    pattern: Pattern | None = None
    """Of the last result."""

    def __call__(
        self, finer: Level, A: DistributedMatrix, allocate: Allocate, changes: Array | None
    ) -> DistributedMatrix:
        """Collective. Given `changes`, it keeps its pattern and only adds to `changes[0]`."""
        backend, xp = A.space.backend, A.space.backend.xp
        groups = row_groups(backend, A.blocks.pattern)
        inputs = groups, A.columns.local.start, _SMALL, _MOST_IN_A_ROW, rows_of(A.blocks)

        def lump(pattern: Pattern, counted: Array) -> DistributedMatrix:
            result = unfilled(A, pattern, allocate)
            arguments = *inputs, _GROWTH, rows_of(result), counted
            lump_small_entries.run(backend, A.space.dtype, groups.threads, *arguments)
            return A.with_blocks(result)

        if self.pattern:
            counted = xp.zeros(1, np.int32) if changes is None else changes
            result = lump(self.pattern, counted)
            if changes is not None or not has_too_many_changes(finer, int(counted[0])):
                return result
            del result
        lengths = xp.empty(A.rows.count, np.int32)
        count_large_entries.run(backend, A.space.dtype, groups.threads, *inputs, lengths)
        self.pattern = unfilled_pattern(A, lengths, backend.empty)
        return lump(self.pattern, xp.empty(0, np.int32))


@numba_kernel
def count_large_entries(
    groups: RowGroups, first_node: int, small: float, in_a_row: float, A: Rows, lengths: Array
) -> None:
    for row in range(groups.rows):
        first, end, limit = A.offsets[row], A.offsets[row + 1], 0.0
        for entry in range(first, end):
            if A.columns[entry] == first_node + row:
                limit = min(small, in_a_row / (end - first)) * abs(A.values[entry, 0, 0])
        lengths[row] = 0
        for entry in range(first, end):
            lengths[row] += not abs(A.values[entry, 0, 0]) < limit


@numba_kernel
def lump_small_entries(
    groups: RowGroups,
    first_node: int,
    small: float,
    in_a_row: float,
    A: Rows,
    growth: float,
    out: Rows,
    changes: Array,
) -> None:
    """With no `changes`, this writes the columns of `out`. Otherwise they say what stays."""
    for row in range(groups.rows):
        first, end, limit = A.offsets[row], A.offsets[row + 1], 0.0
        for entry in range(first, end):
            if A.columns[entry] == first_node + row:
                limit = min(small, in_a_row / (end - first)) * abs(A.values[entry, 0, 0])
        at, diagonal_at, lumped = out.offsets[row], -1, A.values.dtype.type(0)
        for entry in range(first, end):
            column, value = A.columns[entry], A.values[entry, 0, 0]
            stays = not abs(value) < limit
            if changes.size:
                stays = at < out.offsets[row + 1] and out.columns[at] == column
                changes[0] += not stays and abs(value) > growth * limit
            if stays:
                out.columns[at], out.values[at, 0, 0] = column, value
                diagonal_at = at if column == first_node + row else diagonal_at
                at += 1
            else:
                lumped += value
        if diagonal_at >= 0:
            out.values[diagonal_at, 0, 0] += lumped
