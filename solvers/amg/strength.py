"""The strength of connection between nodes.

A connection's weight is the norm of its block over the geometric mean of the two nodes' diagonals.
It is strong if it reaches a fraction of the largest weight in its row, so the threshold needs no
tuning to the size of the stencil.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mattypes.backend import Array, numba_kernel
from mattypes.sparse.row_group import RowGroups, row_groups

from .diagonal import RowSummary
from .distributed import DistributedMatrix

# The discount of a scalar entry that has the diagonal's sign. Stretched elements make such entries
# large in the very direction in which the coupling is weak.
_SAME_SIGN_DISCOUNT = 0.125
_ROUNDING = 1e-6  # A stencil's weights may be exactly at the threshold.


@dataclass(eq=False)
class Strength:
    weights: Array
    """The float32 weight of each block, as a fraction of the largest in its row."""
    threshold: float

    @cached_property
    def is_strong(self) -> Array:
        return self.weights > np.float32(self.threshold * (1 - _ROUNDING))

    def release_weights(self) -> None:
        """An interpolation needs only `is_strong`, which takes a quarter of the memory."""
        self.is_strong  # noqa: B018
        del self.weights


def strength_of_connection(
    A: DistributedMatrix, summary: RowSummary, near_null_space: Array, threshold: float
) -> Strength:
    space, pattern, block_size = A.space, A.blocks.pattern, A.block_size
    xp = space.backend.xp
    null_vector = xp.empty(0, space.dtype)
    if near_null_space.shape[1:] == (1, 1):
        null_vector = A.columns.extend(near_null_space.ravel())
    weights = xp.empty(pattern.entries, xp.float32)
    groups = row_groups(space.backend, pattern, weight=block_size)
    numbers = groups, block_size, A.columns.local.start
    matrix = pattern.offsets, pattern.columns, A.blocks.values
    arrays = *matrix, A.columns.extend(summary.factors), null_vector, weights
    weigh_connections.run(space.backend, space.dtype, groups.threads, *numbers, *arrays)
    return Strength(weights, threshold)


@numba_kernel
def weigh_connections(
    groups: RowGroups,
    block_size: int,
    first_node: int,
    offsets: Array,
    columns: Array,
    values: Array,
    factors: Array,
    null_vector: Array,
    weights: Array,
) -> None:
    """`factors` and `null_vector` have a value for each column. Signs count given the latter."""
    for row in range(groups.rows):
        node, row_max = first_node + row, np.float32(0)
        for entry in range(offsets[row], offsets[row + 1]):
            other, square = columns[entry], 0.0
            factor = factors[node] * abs(factors[other])
            if null_vector.size:
                scaled = factor * values[entry, 0, 0]
                energy = np.conj(null_vector[node]) * scaled * null_vector[other]
                factor *= _SAME_SIGN_DISCOUNT if np.real(energy) > 0 else 1
            for r in range(block_size):
                for c in range(block_size):
                    square += abs(factor * values[entry, r, c]) ** 2
            weights[entry] = 0 if other == node else np.sqrt(square)
            row_max = max(row_max, weights[entry])
        if row_max > 0:
            for entry in range(offsets[row], offsets[row + 1]):
                weights[entry] /= row_max
