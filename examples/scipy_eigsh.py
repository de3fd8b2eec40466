"""The tones of a square drum by SciPy's eigsh, which takes a Matrix: python scipy_eigsh.py"""

import numpy as np
import scipy.sparse
from scipy.sparse.linalg import LinearOperator, eigsh

import mattypes
from mattypes import solvers

line = scipy.sparse.diags([-1.0, 2.0, -1.0], [-1, 0, 1], (40, 40))
A = mattypes.create("sellcuda", scipy.sparse.kronsum(line, line))
start = np.random.default_rng(0).random(A.shape[0])

(highest,), mode = eigsh(A, k=1, v0=start)
print(f"highest: {highest:.12f}")
print(f"residual: {np.linalg.norm(A @ mode - highest * mode):.1e}")
print(f"products: {mattypes.stats(A)['mults']}")

# The lowest come soonest from the inverse. SciPy's own would be GMRES with no preconditioner.
multigrid = solvers.multigrid(A)


def solve(b: np.ndarray) -> np.ndarray:
    result = solvers.cg(A, b, preconditioner=multigrid, rtol=1e-12)
    if not result.converged:
        raise RuntimeError(f"the solve failed: {result.reason.name}")
    return result.x


inverse = LinearOperator(A.shape, solve, dtype=A.dtype)
lowest = eigsh(A, k=2, sigma=0, OPinv=inverse, v0=start, return_eigenvectors=False)
print("lowest:", *(f"{value:.12f}" for value in np.sort(lowest)))
