"""Drops the blocks of a smoothed prolongator that only weak connections have made.

With several near null vectors these cannot be lumped into a diagonal. Each row gets the least
change after which it maps the coarse near null space as it did before.
"""

from __future__ import annotations

import numpy as np

from mattypes.backend import Array, numba_kernel
from mattypes.sparse.block_csr import BlockCsr
from mattypes.sparse.csr import keep_pattern
from mattypes.sparse.row_indices import row_indices
from mattypes.sparse.selection import select

from .distributed import Allocate, DistributedMatrix


class ProlongatorFilter:
    """For any values of the pattern of P. Those of its blocks stay that `sparser` has too."""

    def __init__(self, P: DistributedMatrix, sparser: DistributedMatrix, vectors: Array) -> None:
        backend, xp, pattern = P.space.backend, P.space.backend.xp, P.blocks.pattern

        def keys(of: DistributedMatrix) -> Array:
            rows = row_indices(backend, of.blocks.pattern).astype(xp.int64)
            return rows * of.columns.nodes.total + of.columns.indices()[of.blocks.pattern.columns]

        own, wanted = keys(P), keys(sparser)
        stays = xp.searchsorted(wanted, own, side="right") > xp.searchsorted(wanted, own)
        part, _, self._positions = select(backend, pattern, stays, positions=True)
        self._pattern = keep_pattern(backend, part)
        self._vectors = backend.keep(P.columns.extend(vectors))

    def __call__(self, P: DistributedMatrix, allocate: Allocate) -> DistributedMatrix:
        space, pattern, (height, width) = P.space, P.blocks.pattern, P.blocks.block
        values, size = allocate((self._pattern.entries, height, width), space.dtype), P.rows.count
        tolerance = float(np.finfo(space.dtype).eps) ** (2 / 3)
        matrix = pattern.offsets, pattern.columns, P.blocks.values
        arrays = *matrix, self._positions, self._vectors, values
        arguments = size * height, height, tolerance, *arrays
        filter_rows.run(space.backend, space.dtype, size * height, *arguments, VECTORS=width)
        return P.with_blocks(BlockCsr(self._pattern, values))


@numba_kernel
def filter_rows(
    size: int,
    height: int,
    tolerance: float,
    offsets: Array,
    columns: Array,
    values: Array,
    positions: Array,
    vectors: Array,
    out: Array,
) -> None:
    """Add y B_j^H to each block p_j that stays, where y sum(B_j^H B_j) = the dropped sum(p_j B_j).

    B_j is `vectors[j]`. `positions` has each block's position in `out`, or -1. A vector that
    depends on the earlier ones, up to the `tolerance`, is left out of the elimination.
    """
    width = vectors.shape[2]
    y = np.zeros(width, vectors.dtype) * np.ones(1)
    gram, pivots = np.zeros((width, width), y.dtype), np.zeros(width)
    for row in range(size):
        entries, r = range(offsets[row // height], offsets[row // height + 1]), row % height
        y[:], gram[:] = 0, 0
        for entry in entries:
            B = vectors[columns[entry]]
            for k in range(width):
                for i in range(width):
                    if positions[entry] < 0:
                        y[i] += 1.0 * values[entry, r, k] * B[k, i]
                        continue
                    for j in range(i, width):
                        gram[i, j] += 1.0 * np.conj(B[k, i]) * B[k, j]
        for i in range(width):
            pivots[i] = tolerance * np.real(gram[i, i])
        for i in range(width):
            pivot = np.real(gram[i, i])
            pivots[i] = 1 / pivot if pivot > pivots[i] else 0
            for j in range(i + 1, width):
                y[j] -= y[i] * pivots[i] * gram[i, j]
                for k in range(j, width):
                    gram[j, k] -= np.conj(gram[i, j]) * pivots[i] * gram[i, k]
        for i in range(width - 1, -1, -1):
            for j in range(i + 1, width):
                y[i] -= y[j] * np.conj(gram[i, j])
            y[i] *= pivots[i]
        for entry in entries:
            for k in range(width if positions[entry] >= 0 else 0):
                change = 0 * y[0]
                for i in range(width):
                    change += y[i] * np.conj(vectors[columns[entry], k, i])
                out[positions[entry], r, k] = values[entry, r, k] + change
