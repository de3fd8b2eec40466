"""Ruge and Stueben's strength of connection: node i depends on j if -a_ij / a_ii is large."""

from __future__ import annotations

import numpy as np

from mattypes.backend import Array, numba_kernel
from mattypes.sparse.block_csr import BlockCsr
from mattypes.sparse.row_group import RowGroups, row_groups

from .diagonal import RowSummary
from .distributed import DistributedMatrix
from .strength import Strength

_TIE = 1.001  # Of two unknowns whose couplings are within this factor, the first counts.


def classical_strength(
    A: DistributedMatrix, summary: RowSummary, threshold: float, *, scales_in_place: bool = False
) -> Strength:
    """With `scales_in_place`, a scalar A becomes its `scaled_matrix`. Collective."""
    xp, values = A.space.backend.xp, A.blocks.values
    scalars = values if scales_in_place else xp.empty((0, 1, 1), values.dtype)
    weights = xp.empty(len(values), np.float32)
    _weigh(A, summary, scalars, weights)
    return Strength(weights, threshold)


def scaled_matrix(A: DistributedMatrix, summary: RowSummary) -> DistributedMatrix:
    """D^-1 A, with a scalar for each block, in a scratch array. Collective.

    The rows and the columns of Dirichlet nodes are those of the identity, as the smoother leaves no
    error there.
    """
    xp, pattern = A.space.backend.xp, A.blocks.pattern
    scalars = xp.empty((pattern.entries, 1, 1), A.space.dtype)
    _weigh(A, summary, scalars, xp.empty(0, np.float32))
    return A.with_blocks(BlockCsr(pattern, scalars))


def _weigh(A: DistributedMatrix, summary: RowSummary, scalars: Array, weights: Array) -> None:
    space, pattern = A.space, A.blocks.pattern
    groups = row_groups(space.backend, pattern)
    numbers = groups, A.block_size, A.columns.local.start
    matrix = pattern.offsets, pattern.columns, A.blocks.values
    arrays = *matrix, summary.diagonal, A.columns.extend(summary.is_connected), scalars, weights
    weigh_dependencies.run(space.backend, space.dtype, groups.threads, *numbers, *arrays)


@numba_kernel
def weigh_dependencies(
    groups: RowGroups,
    block_size: int,
    first_node: int,
    offsets: Array,
    columns: Array,
    values: Array,
    diagonal: Array,
    is_connected: Array,
    scalars: Array,
    weights: Array,
) -> None:
    """`is_connected` has a flag for each column. Either result may be empty.

    A node is represented by the unknown that depends most on its like in the other nodes, as the
    smoother deals with an unknown that is held, or whose reaction dominates.
    """
    for row in range(groups.rows):
        node, row_max, r, most = first_node + row, np.float32(0), 0, 0.0
        for unknown in range(block_size if block_size > 1 else 0):
            coupling = 0.0
            for entry in range(offsets[row], offsets[row + 1]):
                ratio = values[entry, unknown, unknown] / diagonal[row * block_size + unknown]
                coupling += max(-np.real(ratio), 0)
            if coupling > _TIE * most:
                r, most = unknown, coupling
        for entry in range(offsets[row], offsets[row + 1]):
            other, scalar = columns[entry], 0 * (1.0 * diagonal[0])
            if other == node:
                scalar += 1
            elif is_connected[node] and is_connected[other]:
                scalar += 1.0 * values[entry, r, r] / diagonal[row * block_size + r]
            if scalars.size:
                scalars[entry, 0, 0] = scalar
            if weights.size:
                weights[entry] = max(-np.real(scalar), 0)
                row_max = max(row_max, weights[entry])
        if row_max > 0:
            for entry in range(offsets[row], offsets[row + 1]):
                weights[entry] /= row_max
