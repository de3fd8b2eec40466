"""The damped Jacobi sweep that smooths the tentative prolongator, as the matrix I - w D^-1 A."""

from __future__ import annotations

from mattypes.backend import Array, numba_kernel
from mattypes.sparse.block_csr import BlockCsr
from mattypes.sparse.csr import Pattern, keep_pattern
from mattypes.sparse.row_group import RowGroups, row_groups
from mattypes.sparse.scan import scan
from mattypes.sparse.selection import select

from .distributed import DistributedMatrix

# A row that is far longer than most is not smoothed. It would reach every aggregate, and so would
# make the next level dense.
_LONG_ROW, _LONG_ROW_OVER_MEAN = 100, 10


class ProlongatorSmoother:
    """Builds the matrix for any values of one pattern.

    For a scalar problem with one near null vector, A is filtered: weak connections are lumped into
    the diagonal, in such a way that A times that vector does not change. This keeps the prolongator
    sparse.
    """

    def __init__(self, A: DistributedMatrix, is_strong: Array, near_null_space: Array) -> None:
        space, backend, xp, pattern = A.space, A.space.backend, A.space.backend.xp, A.blocks.pattern
        entries = space.comm.sum(pattern.entries)
        longest = max(_LONG_ROW, _LONG_ROW_OVER_MEAN * entries // max(A.rows.total, 1))
        count, filters = A.rows.count, near_null_space.shape[1:] == (1, 1)
        self._is_smoothed, stays = backend.empty((count,), bool), xp.empty(pattern.entries, bool)
        self._null_vector = xp.empty(0, space.dtype)
        if filters:
            self._null_vector = backend.keep(A.columns.extend(near_null_space)).ravel()
        groups, drops = row_groups(backend, pattern), xp.empty(count, bool)
        numbers = groups, A.columns.local.start, longest, filters
        arrays = pattern.offsets, pattern.columns, is_strong, self._is_smoothed, stays, drops
        mark_remaining.run(backend, None, groups.threads, *numbers, *arrays)
        self._pattern, self._columns = None, A.columns
        self._remaining = (xp.empty(0, xp.int32),) * 2
        if space.comm.any(scan(backend, drops).total > 0):
            part = keep_pattern(backend, select(backend, pattern, stays).pattern)
            self._remaining = part.offsets, part.columns
            # The ghosts of dropped entries would widen later halos.
            filtered, self._columns = A.columns_of(part)
            self._pattern = part if filtered is part else keep_pattern(backend, filtered)

    def pattern_for(self, A: DistributedMatrix) -> Pattern:
        return self._pattern or A.blocks.pattern

    def matrix(
        self, A: DistributedMatrix, diagonal: Array, damping: float, eigenvalue: Array
    ) -> DistributedMatrix:
        """w is `damping` over `eigenvalue[0]`, which is on the device."""
        space, blocks, block_size = A.space, A.blocks, A.block_size
        pattern = self.pattern_for(A)
        values = space.backend.xp.empty((pattern.entries, block_size, block_size), space.dtype)
        groups = row_groups(space.backend, blocks.pattern, block_size)
        numbers = groups, block_size, A.columns.local.start, damping
        factors = eigenvalue, diagonal, self._is_smoothed
        matrix = blocks.pattern.offsets, blocks.pattern.columns, blocks.values
        arrays = *matrix, *factors, *self._remaining, self._null_vector, values
        form_jacobi_matrix.run(space.backend, space.dtype, groups.threads, *numbers, *arrays)
        return DistributedMatrix(space, BlockCsr(pattern, values), A.rows, self._columns)


@numba_kernel
def mark_remaining(
    groups: RowGroups,
    first_node: int,
    longest: int,
    filters: bool,
    offsets: Array,
    columns: Array,
    is_strong: Array,
    is_smoothed: Array,
    stays: Array,
    drops: Array,
) -> None:
    """Write the last three. `drops` says which rows have an entry that does not stay."""
    for row in range(groups.rows):
        is_smoothed[row], drops[row] = offsets[row + 1] - offsets[row] <= longest, False
        for entry in range(offsets[row], offsets[row + 1]):
            is_used = is_smoothed[row] and (is_strong[entry] or not filters)
            stays[entry] = is_used or columns[entry] == first_node + row
            drops[row] |= not stays[entry]


@numba_kernel
def form_jacobi_matrix(
    groups: RowGroups,
    block_size: int,
    first_node: int,
    damping: float,
    offsets: Array,
    columns: Array,
    values: Array,
    eigenvalue: Array,
    diagonal: Array,
    is_smoothed: Array,
    remaining_offsets: Array,
    remaining_columns: Array,
    null_vector: Array,
    out: Array,
) -> None:
    """`out` has the `remaining` part of the pattern. If that has no offsets, all blocks remain.

    `null_vector` has a value for each column, or none.
    """
    for row in range(groups.rows):
        node, r = row // block_size, row % block_size
        factor = -damping / eigenvalue[0] / diagonal[row] * is_smoothed[node]
        dropped, diagonal_at, own = values.dtype.type(0), -1, first_node + node
        drops = remaining_offsets.size > 0
        position, end = (remaining_offsets if drops else offsets)[node : node + 2]
        for entry in range(offsets[node], offsets[node + 1]):
            other = columns[entry]
            if drops and (position == end or remaining_columns[position] != other):
                if null_vector.size and factor != 0:
                    dropped += values[entry, 0, 0] * null_vector[other]
                continue
            diagonal_at = position if other == own else diagonal_at
            for c in range(block_size):
                out[position, r, c] = factor * values[entry, r, c]
            position += 1
        if diagonal_at >= 0:
            lumps = dropped != 0 and null_vector[own] != 0
            out[diagonal_at, r, r] += 1 + (factor * dropped / null_vector[own] if lumps else 0)
