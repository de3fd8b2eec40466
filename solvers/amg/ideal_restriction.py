"""An approximation to the ideal restriction [-A_cf A_ff^-1, I]: the interpolation for A^H.

Under convection it takes each residual downstream, where the adjoint of P would take it upstream.
Interpolation takes the constants for smooth, which for A^H they are only if the columns of A sum to
about zero. So the rows are first scaled to that end, whatever their scale was.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from mattypes.backend import Array, numba_kernel
from mattypes.sparse.block_csr import BlockCsr
from mattypes.sparse.row_group import RowGroups, row_groups
from mattypes.sparse.row_indices import row_indices

from .aggregates import Aggregates
from .classical_strength import classical_strength, scaled_matrix
from .diagonal import max_per_node, summarize_rows
from .distributed import DistributedMatrix
from .distributed_products import distributed_adjoint, temporary_plans
from .extended_interpolation import extended_weights, factors_of, in_blocks
from .level import Level
from .strength import Strength

# Coarser levels inherit the balance, and smaller defects belong to the problem. Scaling away either
# can triple the iterations.
_SWEEPS, _BALANCED_LEVELS, _DEFECT = 4, 2, 1.3


def ideal_restriction(
    max_weights: Sequence[int], level: Level, strength: Strength, aggregates: Aggregates
) -> DistributedMatrix:
    """The restriction's adjoint, in scratch arrays. Collective."""
    side, diagonal = level.matrix.block_size, level.summary.diagonal
    with temporary_plans(level.space):
        adjoint, scales = _balanced_adjoint(level)
        weighed = summarize_rows(adjoint, scales), strength.threshold
        is_strong = classical_strength(adjoint, *weighed, scales_in_place=True).is_strong
        del weighed
        parts = list(factors_of(adjoint, is_strong, aggregates))
        del adjoint, is_strong
        Q = in_blocks(extended_weights(level, parts, max_weights), side)
    factors = (scales[:, None] / diagonal.reshape(-1, side).conj()).astype(diagonal.dtype)
    pattern = Q.blocks.pattern
    values = Q.blocks.values * factors[row_indices(level.space.backend, pattern)][:, :, None]
    return Q.with_blocks(BlockCsr(pattern, values))


def _balanced_adjoint(level: Level) -> tuple[DistributedMatrix, Array]:
    """(S D^-1 A)^H, with a scalar for each block; and the diagonal of S."""
    xp, A = level.space.backend.xp, scaled_matrix(level.matrix, level.summary)
    adjoint, sweeps = distributed_adjoint(A), _SWEEPS if level.depth < _BALANCED_LEVELS else 0
    row_sums = _sweep(A, xp.ones(A.rows.count), xp.empty(0)) if sweeps else None
    del A
    magnitudes = abs(level.summary.diagonal).astype(float, copy=False)
    scales = max_per_node(magnitudes, level.matrix.block_size)
    for _ in range(sweeps):
        scales = _sweep(adjoint, scales, row_sums)
    values, columns = adjoint.blocks.values.ravel(), adjoint.blocks.pattern.columns
    values *= adjoint.columns.extend(scales).astype(values.dtype, copy=False)[columns]
    return adjoint, scales


def _sweep(A: DistributedMatrix, x: Array, row_sums: Array) -> Array:
    space, pattern, count = A.space, A.blocks.pattern, A.rows.count
    groups, y = row_groups(space.backend, pattern), space.backend.xp.empty(count)
    matrix = pattern.offsets, pattern.columns, A.blocks.values
    numbers = groups, A.columns.local.start, _DEFECT
    arguments = *numbers, *matrix, A.columns.extend(x), row_sums, y
    balance_columns.run(space.backend, space.dtype, groups.threads, *arguments)
    return y


@numba_kernel
def balance_columns(
    groups: RowGroups,
    first_node: int,
    defect: float,
    offsets: Array,
    columns: Array,
    values: Array,
    x: Array,
    row_sums: Array,
    y: Array,
) -> None:
    """y = N x, where N has the magnitudes of the negative entries.

    Given `row_sums`, this is a damped Jacobi sweep: y is the geometric mean of x and of
    N x / `row_sums`, where those differ by more than the factor `defect`. Elsewhere y is x.
    """
    for row in range(groups.rows):
        total, own = 0.0, x[first_node + row]
        for entry in range(offsets[row], offsets[row + 1]):
            total += max(-values[entry, 0, 0].real, 0) * x[columns[entry]]
        if row_sums.size:
            ratio = total / row_sums[row] / own if total > 0 and row_sums[row] > 0 else 1.0
            total = own * np.sqrt(ratio) if max(ratio, 1 / ratio) > defect else own
        y[row] = total
