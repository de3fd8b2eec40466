"""The facts about a matrix that bear on the choice of a type and a solver."""

from collections.abc import Iterator

import numpy as np
from scipy.sparse import csr_array

_SYMMETRY_TOLERANCE = 1e-14


def structure(matrix: csr_array) -> Iterator[tuple[str, str]]:
    """A label and a text for each fact."""
    rows, columns = matrix.shape
    zeros = matrix.nnz - np.count_nonzero(matrix.data)
    yield "shape", f"{rows:,} x {columns:,}"
    yield "entries", f"{matrix.nnz:,} {matrix.dtype}, of which {zeros:,} are stored zeros"
    if matrix.nnz == 0:
        return
    lengths = np.diff(matrix.indptr)
    spread = f"{lengths.min():,} to {lengths.max():,}, mean {lengths.mean():.1f}"
    yield "row lengths", f"{spread}, {np.count_nonzero(lengths == 0):,} empty"
    yield "symmetry", _symmetry(matrix)
    diagonal = matrix.diagonal()
    yield "diagonal", f"{np.count_nonzero(diagonal == 0):,} of {len(diagonal):,} are zero"
    offsets = matrix.indices - np.repeat(np.arange(rows), lengths)
    yield "bandwidth", f"{max(0, -offsets.min()):,} below, {max(0, offsets.max()):,} above"


def _symmetry(matrix: csr_array) -> str:
    if matrix.shape[0] != matrix.shape[1]:
        return "not square"
    mirrors = {"symmetric": matrix.T, "Hermitian": matrix.T.conj(), "skew-symmetric": -matrix.T}
    for name, mirror in mirrors.items():
        # Entry by entry, so that a few huge values cannot hide the rest.
        if (abs(matrix - mirror) - _SYMMETRY_TOLERANCE * abs(matrix)).max() <= 0:
            return name
    pattern = csr_array((np.ones(matrix.nnz, bool), matrix.indices, matrix.indptr), matrix.shape)
    return "nonsymmetric" if (pattern != pattern.T).nnz else "nonsymmetric, symmetric pattern"
