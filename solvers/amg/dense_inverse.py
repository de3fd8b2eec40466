"""The default coarse solver: a product with a dense inverse. The matrix may be singular.

LAPACK inverts on the host. The matrix is small, and loading cuSOLVER would slow the first solve.
"""

from __future__ import annotations

import contextlib

import numpy as np

from mattypes.sparse.block_csr import BlockCsr
from mattypes.sparse.csr import Pattern

from ..core.blas_threads import threads_for
from ..core.operator import DeviceOperator
from .diagonal import ROUNDING
from .level import Level
from .spmv import BlockCsrOperator


class DenseInverse:
    supports_large_levels = False
    _dense_pattern: Pattern | None = None

    def setup(self, level: Level) -> DeviceOperator:
        space, A, size = level.space, level.matrix, level.total_rows
        if self._dense_pattern is None:
            self._read_pattern(level)
        values, scale = (
            space.backend.download(array, space.counters)
            for array in (A.blocks.values, level.summary.scale)
        )
        dense = np.zeros((A.rows.count, A.block_size) * 2, np.result_type(values.dtype, float))
        dense[self._rows, :, self._columns, :] = values
        # After this scaling, rounding errors have the same size in every entry.
        factors = np.repeat(1 / np.sqrt(scale), A.block_size)
        scaling = np.outer(factors, factors)
        noise = max(ROUNDING, 4 * size) * float(np.finfo(values.dtype).eps)
        with np.errstate(all="ignore"):
            inverse = regularized_inverse(dense.reshape(size, size) * scaling, noise) * scaling
            entries = inverse.astype(space.dtype, copy=False).ravel()
        on_device = space.empty((size * size, 1, 1))
        space.copy_in(entries, on_device.reshape(entries.size))
        assert self._dense_pattern is not None
        operator = BlockCsrOperator(space, BlockCsr(self._dense_pattern, on_device))
        operator.description = "a dense inverse"
        return operator

    def _read_pattern(self, level: Level) -> None:
        space, pattern, size = level.space, level.matrix.blocks.pattern, level.total_rows
        offsets, self._columns = (
            space.backend.download(array, space.counters)
            for array in (pattern.offsets, pattern.columns)
        )
        self._rows = np.repeat(np.arange(pattern.shape[0]), np.diff(offsets))
        indices = np.arange(size + 1, dtype=np.int32)
        dense = space.upload(indices * size), space.upload(np.tile(indices[:-1], size))
        self._dense_pattern = Pattern((size, size), *dense)


def regularized_inverse(matrix: np.ndarray, noise: float) -> np.ndarray:
    """The inverse of a matrix whose entries are about 1, with errors of up to `noise`.

    A singular matrix is first made regular, by adding 1 to one entry of each dependent column.
    The result still solves each system that has a solution. It is Hermitian and definite if the
    matrix is Hermitian and semidefinite.
    """
    with contextlib.suppress(np.linalg.LinAlgError), threads_for(len(matrix), "numpy"):
        inverse = np.linalg.inv(matrix)
        if noise * abs(inverse).max(initial=0) < 1:
            return inverse
    with threads_for(len(matrix), "scipy.linalg"):
        return np.linalg.inv(_regularized(matrix, noise))


def _regularized(matrix: np.ndarray, noise: float) -> np.ndarray:
    import scipy.linalg  # Only a singular matrix pays for this import.

    R, columns = scipy.linalg.qr(matrix, mode="r", pivoting=True, check_finite=False)
    rank, rows, adjoint = np.count_nonzero(abs(R.diagonal()) > noise), columns, matrix.conj().T
    if abs(matrix - adjoint).max() > noise:
        _, rows = scipy.linalg.qr(adjoint, mode="r", pivoting=True, check_finite=False)
    regular = matrix.copy()
    regular[rows[rank:], columns[rank:]] += -1 if matrix.trace().real < -noise else 1
    return regular
