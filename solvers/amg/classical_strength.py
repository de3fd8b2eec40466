"""Ruge and Stueben's strength of connection: node i depends on j if -a_ij / a_ii is large."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from mattypes.backend import Array, numba_kernel
from mattypes.sparse.block_csr import BlockCsr
from mattypes.sparse.row_group import RowGroups, row_groups

from .diagonal import RowSummary
from .distributed import DistributedMatrix
from .strength import Strength

_TIE = 1.001  # Of two unknowns whose couplings are within this factor, the first counts.


@dataclass(frozen=True, eq=False)
class ClassicalStrength(Strength):
    matrix: DistributedMatrix
    """D^-1 A, with a scalar for each block. The rows and the columns of Dirichlet nodes are those
    of the identity, as the smoother leaves no error there."""


def classical_strength(
    A: DistributedMatrix, summary: RowSummary, threshold: float
) -> ClassicalStrength:
    """Collective."""
    space, pattern = A.space, A.blocks.pattern
    xp, is_connected = space.backend.xp, summary.is_connected
    scalars = xp.empty((pattern.entries, 1, 1), space.dtype)
    weights = xp.empty(pattern.entries, xp.float32)
    groups = row_groups(space.backend, pattern)
    numbers = groups, A.block_size, A.columns.local.start
    matrix = pattern.offsets, pattern.columns, A.blocks.values
    arrays = *matrix, summary.diagonal, A.columns.extend(is_connected), scalars, weights
    weigh_dependencies.run(space.backend, space.dtype, groups.threads, *numbers, *arrays)
    scaled = A.with_blocks(BlockCsr(pattern, scalars))
    return ClassicalStrength(weights, threshold, scaled)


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
    """`is_connected` has a flag for each column.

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
            scalars[entry, 0, 0], weights[entry] = scalar, max(-np.real(scalar), 0)
            row_max = max(row_max, weights[entry])
        if row_max > 0:
            for entry in range(offsets[row], offsets[row + 1]):
                weights[entry] /= row_max
