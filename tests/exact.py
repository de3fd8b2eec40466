"""Solutions of small problems in arithmetic of 400 digits, as references for the solvers."""

import decimal

import numpy as np
import scipy.sparse as sp

_as_decimals = np.vectorize(lambda number: decimal.Decimal(float(number)), otypes=[object])


def least_squares(matrix, b):
    """Of a matrix of full rank; the shortest solution, if it is wide."""
    matrix = sp.csr_array(matrix).toarray()
    if matrix.dtype.kind == "c":
        parts = np.block([[matrix.real, -matrix.imag], [matrix.imag, matrix.real]])
        real, imaginary = np.split(least_squares(parts, np.append(b.real, b.imag)), 2)
        return real + 1j * imaginary
    with decimal.localcontext(prec=400):
        A, b = _as_decimals(matrix), _as_decimals(b)
        if A.shape[0] < A.shape[1]:
            return (A.T @ _eliminate(A @ A.T, b)).astype(float)
        return _eliminate(A.T @ A, A.T @ b).astype(float)


def _eliminate(definite, b):
    rows = np.column_stack([definite, b])
    for k in range(len(b)):
        rows[k] /= rows[k, k]
        for other in np.flatnonzero(rows[:, k]):
            if other != k:
                rows[other, k:] -= rows[other, k] * rows[k, k:]
    return rows[:, -1]
