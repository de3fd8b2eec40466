"""Gram matrices U^H V of tall blocks, summed in double precision and brought to the host.

CuPy's product would copy a range of columns and a conjugate, and would sum float32 in float32.
"""

from __future__ import annotations

import numpy as np

from mattypes.backend import WARP, Array, Kernel

from ..core.space import VectorSpace

_partial_grams = Kernel(__file__, "partial_grams")
_add_partial_grams = Kernel(__file__, "add_partial_grams")

_TILE = 4  # As in gram.cu.
_THREADS, _MOST_GROUPS, _LEAST_ROWS_OF_GROUP = 1 << 16, 2048, 32
_HOST_ROWS = 4096  # So many rows are widened or conjugated at a time.
_MOST_PAIRS = 3


class Grams:
    """Computes Gram matrices of row-major blocks of up to `width` columns."""

    def __init__(self, space: VectorSpace, width: int) -> None:
        self._space, self._wide = space, np.result_type(space.dtype, np.float64)
        if space.on_gpu:
            self._most_groups = min(_MOST_GROUPS, -(-space.size // _LEAST_ROWS_OF_GROUP))
            entries = min(self._most_groups * width**2, max(_THREADS * _TILE**2, width**2))
            self._partial = space.backend.empty((entries,), self._wide)
            self._results = space.backend.empty((_MOST_PAIRS * width**2,), self._wide)

    def __call__(self, *pairs: tuple[Array, Array]) -> list[np.ndarray]:
        """U^H V for each of up to three pairs (U, V), with one download for all."""
        if not self._space.on_gpu:
            return [self._on_host(U, V) for U, V in pairs]
        assert len(pairs) <= _MOST_PAIRS
        places, end = [], 0
        for U, V in pairs:
            start, end = end, end + U.shape[1] * V.shape[1]
            self._launch(U, V, start)
            places.append((slice(start, end), (U.shape[1], V.shape[1])))
        flat = np.empty(end, self._wide)
        self._space.copy_out(self._results[:end], flat)
        return [flat[place].reshape(shape) for place, shape in places]

    def _launch(self, U: Array, V: Array, offset: int) -> None:
        space, backend = self._space, self._space.backend
        entries = U.shape[1] * V.shape[1]
        tiles = -(-U.shape[1] // _TILE) * -(-V.shape[1] // _TILE)
        groups = max(1, min(self._most_groups, _THREADS // tiles))
        left, right = ((backend.address(B), B.strides[0] // B.itemsize, B.shape[1]) for B in (U, V))
        partial = backend.address(self._partial)
        result = backend.address(self._results) + offset * self._wide.itemsize
        _partial_grams.run(
            backend, space.dtype, groups * tiles, space.size, groups, *left, *right, partial
        )
        _add_partial_grams.run(
            backend, space.dtype, entries * WARP, entries, groups, partial, result
        )

    def _on_host(self, U: np.ndarray, V: np.ndarray) -> np.ndarray:
        gram = np.zeros((U.shape[1], V.shape[1]), self._wide)
        for start in range(0, len(U), _HOST_ROWS):
            u, v = (B[start : start + _HOST_ROWS].astype(self._wide, copy=False) for B in (U, V))
            gram += u.conj().T @ v
        return gram
