"""Which links between nodes are strong.

A link's weight is the norm of its block over the geometric mean of the two nodes' diagonals. It is
strong at a share of the strongest of its row, so the test needs no tuning to the stencil's size.
"""

from __future__ import annotations

import numpy as np

from mattypes.backend import Array
from mattypes.backend.twins import run_twin

from .diagonal import RowFacts, largest_in_each, team_for
from .shares import Share

# A row whose other entries sum to less of its diagonal is a boundary value, for the smoother alone.
_ISOLATED = 1e-3
# Stretched elements make such scalar entries large across the very links that are weak.
_WITH_THE_DIAGONALS_SIGN = 0.125


def is_linked(A: Share, facts: RowFacts) -> Array:
    shares = facts.others / abs(facts.diagonal)
    return largest_in_each(shares, A.blocks.block[0]) > _ISOLATED


def strong_weights(
    A: Share, facts: RowFacts, linked: Array, modes: Array, threshold: float
) -> Array:
    """The weight of each block that is a strong link, and 0 for the rest."""
    space, pattern, side = A.space, A.blocks.pattern, A.blocks.block[0]
    xp, count = space.backend.xp, A.rows.count
    sizes = largest_in_each(abs(facts.diagonal).astype(float), side)
    factors, weights = linked / xp.sqrt(sizes), xp.empty(pattern.entries, xp.float32)
    mode = xp.zeros(0, space.dtype)
    if modes.shape[1:] == (1, 1):
        mode, factors = modes.ravel(), xp.copysign(factors, facts.diagonal.real)
    team = team_for(pattern.entries * side / max(count, 1))
    matrix = pattern.offsets, pattern.columns, A.blocks.values
    arguments = count, team, side, A.rows.first, float(threshold), *matrix, factors, mode, weights
    run_twin(space.backend, weigh_links, space.dtype, count * team, *arguments)
    return weights


def weigh_links(
    count: int,
    team: int,
    side: int,
    first_node: int,
    threshold: float,
    offsets: Array,
    columns: Array,
    values: Array,
    factors: Array,
    mode: Array,
    weights: Array,
) -> None:
    """A node of another rank is taken to be like this one. Signs count if there is a `mode`."""
    for node in range(count):
        strongest = np.float32(0)
        for entry in range(offsets[node], offsets[node + 1]):
            other, square = columns[entry] - first_node, 0.0
            like = other if 0 <= other < count else node
            factor = factors[node] * abs(factors[like])
            if mode.size:
                energy = np.conj(mode[node]) * (factor * values[entry, 0, 0]) * mode[like]
                factor *= _WITH_THE_DIAGONALS_SIGN if np.real(energy) > 0 else 1
            for r in range(side):
                for c in range(side):
                    square += abs(factor * values[entry, r, c]) ** 2
            weights[entry] = 0 if other == node else np.sqrt(square)
            strongest = max(strongest, weights[entry])
        for entry in range(offsets[node], offsets[node + 1]):
            if weights[entry] < threshold * strongest:
                weights[entry] = 0
