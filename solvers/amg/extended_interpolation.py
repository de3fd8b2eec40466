"""Extended+i interpolation, as a product of two sparse matrices, and its truncation.

A fine node i takes its value from its strong coarse neighbours, and from those of its strong fine
neighbours k. With the entries a of D^-1 A, and s_k the sum of k's strong coarse entries,

    w_ij = -(a_ij + sum_k a_ik a_kj / (s_k + a_ki)) / (1 + l_i + sum_k a_ik a_ki / (s_k + a_ki))

where l_i is the sum of the row's other entries, and only a negative a_ki counts. So P = L B,
where B holds the strong coarse entries, and L the factors of the rows of B.

The interpolation is De Sterck, Falgout, Nolting and Yang's, and this form Li, Sjogreen and Yang's.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext

import numpy as np

from mattypes.backend import Array, numba_kernel
from mattypes.sparse.block_csr import BlockCsr
from mattypes.sparse.csr import keep_pattern
from mattypes.sparse.row_group import RowGroups, row_groups
from mattypes.sparse.selection import select

from .aggregates import Aggregates
from .classical_strength import ClassicalStrength
from .distributed import Allocate, DistributedMatrix, compress_columns
from .distributed_products import DistributedProduct
from .level import Level
from .row_exchange import GhostRows
from .strength import Strength

_SMALLEST_WEIGHT = 0.3  # As a fraction of its row's largest.
_SMALLEST_DIVISOR = 1e-3  # Of w_ij. Where lumping leaves less, the diagonal itself divides.


class ExtendedInterpolation:
    """The prolongator is kept for new values, as the plan of L B would be larger than the level.

    Each aggregate must be one coarse node. Every unknown of a node gets the same weights.
    """

    is_constant = capturable = True

    def __init__(
        self, max_weights: Sequence[int], level: Level, strength: Strength, aggregates: Aggregates
    ) -> None:
        assert isinstance(strength, ClassicalStrength)
        backend, (offsets, members, overlap) = level.space.backend, aggregates.members
        vectors = overlap.extend(level.near_null_space)[members[offsets[:-1]]]
        self.coarse_near_null_space = backend.keep(vectors)
        P = in_blocks(extended_weights(level, strength, aggregates, max_weights), vectors.shape[1])
        pattern, values = keep_pattern(backend, P.blocks.pattern), backend.keep(P.blocks.values)
        self._P = P.with_blocks(BlockCsr(pattern, values))

    def prolongator(self, level: Level, allocate: Allocate) -> DistributedMatrix:
        return self._P


def extended_weights(
    level: Level, strength: ClassicalStrength, coarse: Aggregates, max_weights: Sequence[int]
) -> DistributedMatrix:
    """The truncated w_ij, for the matrix of `strength`. `max_weights` is by level. Collective."""
    with temporary_plans(level):
        P = _all_weights(level, strength, coarse)
    space, count = P.space, P.rows.count
    most = max_weights[min(level.depth, len(max_weights) - 1)]
    arguments = count, most, _SMALLEST_WEIGHT, P.blocks.pattern.offsets, P.blocks.values
    truncate_rows.run(space.backend, space.dtype, count, *arguments)
    return _without_zeros(P)


def temporary_plans(level: Level) -> AbstractContextManager[None]:
    """The scope of products that are not repeated. On several ranks their columns must last."""
    space = level.space
    return nullcontext() if space.comm.is_parallel else space.backend.keeping_nothing()


def in_blocks(P: DistributedMatrix, side: int) -> DistributedMatrix:
    """Each scalar becomes that multiple of the identity."""
    if side == 1:
        return P
    identity = P.space.backend.xp.eye(side, dtype=P.space.dtype)
    return P.with_blocks(BlockCsr(P.blocks.pattern, P.blocks.values * identity))


def _all_weights(
    level: Level, strength: ClassicalStrength, coarse: Aggregates
) -> DistributedMatrix:
    A, backend = strength.matrix, level.space.backend
    space, xp, count, pattern = A.space, backend.xp, A.rows.count, A.blocks.pattern
    groups = row_groups(backend, pattern)
    numbers, indices = (groups, A.columns.local.start), A.columns.extend(coarse.of_node)
    rows = pattern.offsets, pattern.columns, A.blocks.values, strength.is_strong, indices

    sums, is_in_b = xp.empty(count, space.dtype), xp.empty(pattern.entries, bool)
    sum_coarse_entries.run(backend, space.dtype, groups.threads, *numbers, *rows, sums, is_in_b)
    found, entries, _ = select(backend, pattern, is_in_b, entries=True)
    found, columns = compress_columns(
        space, found.offsets, indices[found.columns], coarse.coarse_nodes
    )
    B = DistributedMatrix(space, BlockCsr(found, A.blocks.values[entries]), A.rows, columns)

    extended, first = A.blocks, A.columns.local.start
    if space.comm.is_parallel:
        ghost_rows = GhostRows(A, A.columns)
        extended, first = ghost_rows(A.blocks.values), ghost_rows.columns.local.start
    neighbours = first, extended.pattern.offsets, extended.pattern.columns, extended.values
    factors = xp.empty_like(A.blocks.values)
    arguments = *numbers, *rows, *neighbours, A.columns.extend(sums), _SMALLEST_DIVISOR, factors
    weigh_fine_neighbours.run(backend, space.dtype, groups.threads, *arguments)
    L = _without_zeros(A.with_blocks(BlockCsr(pattern, factors)))
    del factors, entries, is_in_b, arguments
    return DistributedProduct(level.budget.for_product)(L, B)


def _without_zeros(A: DistributedMatrix) -> DistributedMatrix:
    return A.selected(A.blocks.values.ravel() != 0)


@numba_kernel
def sum_coarse_entries(
    groups: RowGroups,
    first_node: int,
    offsets: Array,
    columns: Array,
    values: Array,
    is_strong: Array,
    coarse_indices: Array,
    sums: Array,
    is_in_b: Array,
) -> None:
    """s, and the entries of B. A coarse node has its diagonal entry there, and its s is 0."""
    for row in range(groups.rows):
        node, sums[row] = first_node + row, 0
        for entry in range(offsets[row], offsets[row + 1]):
            if coarse_indices[node] >= 0:
                is_in_b[entry] = columns[entry] == node
            else:
                is_in_b[entry] = is_strong[entry] and coarse_indices[columns[entry]] >= 0
                sums[row] += values[entry, 0, 0] if is_in_b[entry] else 0


@numba_kernel
def weigh_fine_neighbours(
    groups: RowGroups,
    first_node: int,
    offsets: Array,
    columns: Array,
    values: Array,
    is_strong: Array,
    coarse_indices: Array,
    neighbours_first_node: int,
    neighbours_offsets: Array,
    neighbours_columns: Array,
    neighbours_values: Array,
    sums: Array,
    smallest_divisor: float,
    factors: Array,
) -> None:
    """L, in the pattern of A. The `neighbours` matrix has a row for each column of A."""
    for row in range(groups.rows):
        node, divisor = first_node + row, 0 * (1.0 * sums[0])
        for entry in range(offsets[row], offsets[row + 1]):
            k, a_ik = columns[entry], values[entry, 0, 0]
            factors[entry, 0, 0] = k == node
            if coarse_indices[node] >= 0 or (is_strong[entry] and coarse_indices[k] >= 0):
                continue
            if not is_strong[entry] or sums[k] == 0:
                divisor += a_ik
                continue
            first, end = neighbours_offsets[k], neighbours_offsets[k + 1]
            own, a_ki = neighbours_first_node + row, 0 * a_ik
            at = first + np.searchsorted(neighbours_columns[first:end], own)
            if at < end and neighbours_columns[at] == own:
                a_ki = neighbours_values[at, 0, 0]
            a_ki = a_ki if np.real(a_ki) < 0 else 0 * a_ki
            factors[entry, 0, 0] = a_ik / (sums[k] + a_ki)
            divisor += factors[entry, 0, 0] * a_ki
        if coarse_indices[node] < 0:
            for entry in range(offsets[row], offsets[row + 1]):
                factors[entry, 0, 0] /= -divisor if np.real(divisor) > smallest_divisor else -1


@numba_kernel
def truncate_rows(
    count: int, max_weights: int, smallest: float, offsets: Array, values: Array
) -> None:
    """Keep a row's largest entries and its sum, and set the others to zero.

    Sizes are compared in float32, so that rounding seldom decides. Of equals, the first stay.
    """
    for row in range(count):
        first, end = offsets[row], offsets[row + 1]
        last_size, last, floor = np.float32(np.inf), -1, np.float32(0)
        kept = 0 * (1.0 * values[:0].sum())
        for _ in range(max_weights):
            best_size, best = np.float32(0), -1
            for entry in range(first, end):
                size = np.float32(abs(values[entry, 0, 0]))
                comes_later = size < last_size or (size == last_size and entry > last)
                if comes_later and size > best_size:
                    best_size, best = size, entry
            if best < 0 or best_size < floor:
                break
            floor = max(floor, np.float32(smallest * best_size))
            last_size, last = best_size, best
            kept += values[best, 0, 0]
        factor = values[first:end].sum() / kept if kept != 0 else 1 + kept
        for entry in range(first, end):
            size = np.float32(abs(values[entry, 0, 0]))
            stays = size > last_size or (size == last_size and entry <= last)
            values[entry, 0, 0] *= factor if stays else 0
