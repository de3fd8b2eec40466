"""The tentative prolongator: on each aggregate, an orthonormal basis of the near null space."""

from __future__ import annotations

from typing import Any

import numpy as np

from mattypes.backend import Array
from mattypes.backend.twins import run_twin
from mattypes.ops.block_csr import BlockCsr
from mattypes.ops.csr import Pattern
from mattypes.ops.segments import offsets_of

from .diagonal import team_for


def tentative(backend: Any, aggregates: Array, count: int, modes: Array) -> tuple[BlockCsr, Array]:
    """T, and the coarse modes that it takes to `modes`. Those have a block for each node."""
    xp, (_, side, kinds) = backend.xp, modes.shape
    is_member = aggregates >= 0
    nodes = xp.flatnonzero(is_member)
    columns, values = aggregates[nodes], modes[nodes]
    members = xp.argsort(columns, kind="stable").astype(xp.int32)
    starts = xp.searchsorted(columns[members], xp.arange(count + 1, dtype=xp.int32))
    coarse_modes = xp.zeros((count, kinds, kinds), modes.dtype)
    team = team_for(nodes.size * side / max(count, 1))
    tolerance = float(np.finfo(modes.dtype).eps) ** (2 / 3)
    groups = starts.astype(xp.int32), members
    arguments = count, team, side, kinds, tolerance, *groups, values, coarse_modes
    run_twin(backend, orthonormalize, modes.dtype, count * team, *arguments)
    pattern = Pattern((aggregates.size, count), offsets_of(xp, is_member), columns)
    return BlockCsr(pattern, values), coarse_modes


def orthonormalize(
    count: int,
    team: int,
    side: int,
    kinds: int,
    tolerance: float,
    starts: Array,
    members: Array,
    Q: Array,
    R: Array,
) -> None:
    """Gram-Schmidt, twice, on each aggregate's rows of Q. A column that depends on those before it,
    to the `tolerance`, becomes zero."""
    for group in range(count):
        nodes = members[starts[group] : starts[group + 1]]
        for k in range(kinds):
            removed = 0.0
            for turn in range(2 * k + 1):
                j, overlap = k if turn == 2 * k else turn % k, 0.0
                for node in nodes:
                    for r in range(side):
                        overlap += np.conj(Q[node, r, j]) * (1.0 * Q[node, r, k])
                if j == k:
                    length = np.sqrt(abs(overlap))
                    R[group, k, k] = length if length > tolerance * np.sqrt(removed) else 0
                else:
                    R[group, j, k] += overlap
                    removed += abs(overlap) ** 2
                for node in nodes:
                    for r in range(side):
                        if j < k:
                            Q[node, r, k] -= overlap * Q[node, r, j]
                        else:
                            Q[node, r, k] *= 1 / R[group, k, k] if R[group, k, k] != 0 else 0
