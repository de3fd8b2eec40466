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

import numpy as np

from mattypes.backend import Array, numba_kernel
from mattypes.sparse.block_csr import BlockCsr
from mattypes.sparse.csr import keep_pattern
from mattypes.sparse.row_group import RowGroups, row_groups

from .aggregates import Aggregates
from .classical_strength import scaled_matrix
from .distributed import Allocate, DistributedMatrix, compress_columns
from .distributed_products import DistributedProduct, temporary_plans
from .level import Level
from .row_exchange import GhostRows
from .scalar_rows import Rows, rows_of, unfilled, unfilled_pattern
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
        backend, (offsets, members, overlap) = level.space.backend, aggregates.members
        vectors, count = level.near_null_space, offsets.size - 1
        if level.space.comm.is_parallel:
            vectors = backend.keep(overlap.extend(vectors)[members[offsets[:-1]]])
        self.coarse_near_null_space = vectors[:count]  # They are constants.
        scaled = scaled_matrix(level.matrix, level.summary)
        factors = list(factors_of(scaled, strength.is_strong, aggregates))
        del scaled
        P = in_blocks(extended_weights(level, factors, max_weights), vectors.shape[1])
        pattern, values = keep_pattern(backend, P.blocks.pattern), backend.keep(P.blocks.values)
        self._P = P.with_blocks(BlockCsr(pattern, values))

    def prolongator(self, level: Level, allocate: Allocate) -> DistributedMatrix:
        return self._P


def factors_of(
    A: DistributedMatrix, is_strong: Array, coarse: Aggregates
) -> tuple[DistributedMatrix, DistributedMatrix]:
    """L and B, for the `scaled_matrix` A. Collective."""
    space, count, pattern = A.space, A.rows.count, A.blocks.pattern
    backend, xp = space.backend, space.backend.xp
    groups = row_groups(backend, pattern)
    numbers, indices = (groups, A.columns.local.start), A.columns.extend(coarse.of_node)
    inputs = *numbers, rows_of(A.blocks), is_strong, indices

    sums, lengths = xp.empty(count, space.dtype), [xp.empty(count, np.int32) for _ in range(2)]
    measure_factors.run(backend, space.dtype, groups.threads, *inputs, sums, *lengths)
    L, B = (unfilled(A, unfilled_pattern(A, each, xp.empty), xp.empty) for each in lengths)
    del lengths

    extended, first = A.blocks, A.columns.local.start
    if space.comm.is_parallel:
        ghost_rows = GhostRows(A, A.columns)
        extended, first = ghost_rows(A.blocks.values), ghost_rows.columns.local.start
    neighbours = first, rows_of(extended), A.columns.extend(sums)
    arguments = *inputs, *neighbours, _SMALLEST_DIVISOR, rows_of(L), rows_of(B)
    write_factors.run(backend, space.dtype, groups.threads, *arguments)
    found = B.pattern
    found, columns = compress_columns(space, found.offsets, found.columns, coarse.coarse_nodes)
    return A.with_part(L), DistributedMatrix(space, BlockCsr(found, B.values), A.rows, columns)


def extended_weights(
    level: Level, factors: list[DistributedMatrix], max_weights: Sequence[int]
) -> DistributedMatrix:
    """The truncated L B. `max_weights` is by level. It empties `factors`, to free them. Collective.

    On one rank the result is in kept arrays.
    """
    with temporary_plans(level.space):
        whole = DistributedProduct(level.budget.for_product)(factors.pop(0), factors.pop())
    space, count, rows = whole.space, whole.rows.count, rows_of(whole.blocks)
    most = max_weights[min(level.depth, len(max_weights) - 1)]
    backend, lengths = space.backend, space.backend.xp.empty(count, np.int32)
    truncate_rows.run(backend, space.dtype, count, count, most, _SMALLEST_WEIGHT, rows, lengths)
    P = unfilled(whole, unfilled_pattern(whole, lengths, backend.empty), backend.empty)
    copy_nonzeros.run(backend, space.dtype, count, count, rows, rows_of(P))
    return whole.with_part(P)


def in_blocks(P: DistributedMatrix, side: int) -> DistributedMatrix:
    """Each scalar becomes that multiple of the identity."""
    if side == 1:
        return P
    identity = P.space.backend.xp.eye(side, dtype=P.space.dtype)
    return P.with_blocks(BlockCsr(P.blocks.pattern, P.blocks.values * identity))


@numba_kernel
def measure_factors(
    groups: RowGroups,
    first_node: int,
    A: Rows,
    is_strong: Array,
    coarse_indices: Array,
    sums: Array,
    l_lengths: Array,
    b_lengths: Array,
) -> None:
    """s, and the lengths of the rows. A coarse node has one entry in each, and its s is 0."""
    for row in range(groups.rows):
        node, sums[row], l_lengths[row], b_lengths[row] = first_node + row, 0, 0, 0
        is_coarse = coarse_indices[node] >= 0
        for entry in range(A.offsets[row], A.offsets[row + 1]):
            k = A.columns[entry]
            if k == node:
                l_lengths[row] += 1
                b_lengths[row] += is_coarse
            elif is_strong[entry] and not is_coarse and coarse_indices[k] >= 0:
                b_lengths[row] += 1
                sums[row] += A.values[entry, 0, 0]
            elif is_strong[entry] and not is_coarse:
                l_lengths[row] += 1


@numba_kernel
def write_factors(
    groups: RowGroups,
    first_node: int,
    A: Rows,
    is_strong: Array,
    coarse_indices: Array,
    neighbours_first_node: int,
    neighbours: Rows,
    sums: Array,
    smallest_divisor: float,
    L: Rows,
    B: Rows,
) -> None:
    """`neighbours` has a row for each column of A. B gets the coarse nodes' global indices."""
    for row in range(groups.rows):
        node, divisor = first_node + row, 0 * (1.0 * sums[0])
        is_coarse, in_l, in_b = coarse_indices[node] >= 0, L.offsets[row], B.offsets[row]
        for entry in range(A.offsets[row], A.offsets[row + 1]):
            k, a_ik = A.columns[entry], A.values[entry, 0, 0]
            depends = is_strong[entry] and not is_coarse
            if coarse_indices[k] >= 0 and (depends or k == node):
                B.columns[in_b], B.values[in_b, 0, 0] = coarse_indices[k], a_ik
                in_b += 1
                if depends:
                    continue
            if depends or k == node:
                L.columns[in_l], L.values[in_l, 0, 0] = k, k == node
                in_l += 1
            if not depends or sums[k] == 0:
                divisor += a_ik
                continue
            first, end = neighbours.offsets[k], neighbours.offsets[k + 1]
            own, a_ki = neighbours_first_node + row, 0 * a_ik
            at = first + np.searchsorted(neighbours.columns[first:end], own)
            if at < end and neighbours.columns[at] == own:
                a_ki = neighbours.values[at, 0, 0]
            a_ki = a_ki if np.real(a_ki) < 0 else 0 * a_ki
            L.values[in_l - 1, 0, 0] = a_ik / (sums[k] + a_ki)
            divisor += L.values[in_l - 1, 0, 0] * a_ki
        for entry in range(L.offsets[row], L.offsets[row] if is_coarse else in_l):
            L.values[entry, 0, 0] /= -divisor if np.real(divisor) > smallest_divisor else -1


@numba_kernel
def truncate_rows(count: int, max_weights: int, smallest: float, P: Rows, lengths: Array) -> None:
    """Keep a row's largest entries and its sum, set the others to zero, and count the nonzeros.

    Sizes are compared in float32, so that rounding seldom decides. Of equals, the first stay.
    """
    offsets, _, values = P
    for row in range(count):
        first, end, lengths[row] = offsets[row], offsets[row + 1], 0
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
            lengths[row] += values[entry, 0, 0] != 0


@numba_kernel
def copy_nonzeros(count: int, source: Rows, target: Rows) -> None:
    for row in range(count):
        at = target.offsets[row]
        for entry in range(source.offsets[row], source.offsets[row + 1]):
            if source.values[entry, 0, 0] != 0:
                target.columns[at] = source.columns[entry]
                target.values[at, 0, 0] = source.values[entry, 0, 0]
                at += 1
