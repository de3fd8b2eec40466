"""Small systems for the solvers."""

import numpy as np
import scipy.sparse as sp

from mattypes import gallery


def definite(n=8, dtype=float, dim=2):
    """Hermitian, well conditioned, and with a diagonal that varies."""
    matrix = gallery.poisson(n, dim).rows()
    rng = np.random.default_rng(n)
    upper = sp.triu(matrix, 1, "csr").astype(dtype)
    upper.data *= rng.uniform(0.5, 1, upper.nnz)
    if np.dtype(dtype).kind == "c":
        upper.data *= np.exp(1j * rng.uniform(0, 1, upper.nnz))
    diagonal = sp.diags_array(rng.uniform(2 * dim, 4 * dim, matrix.shape[0]))
    return sp.csr_array(upper + upper.T.conj() + diagonal).astype(dtype)


def nonsymmetric(n=8, dtype=float, dim=2):
    matrix = definite(n, dtype, dim)
    return sp.csr_array(matrix - 0.6 * sp.triu(matrix, 1)).astype(dtype)


def neumann(n=8):
    """Its null space is the constants."""
    matrix = definite(n)
    return sp.csr_array(matrix - sp.diags_array(matrix.sum(axis=1)))


def rhs(matrix, seed=0):
    rng, size = np.random.default_rng(seed), matrix.shape[0]
    imaginary = 1j * rng.standard_normal(size) if matrix.dtype.kind == "c" else 0
    return (rng.standard_normal(size) + imaginary).astype(matrix.dtype)


def residual(matrix, x, b):
    return np.linalg.norm(b - matrix @ x) / np.linalg.norm(b)
