"""`solvers.solve`."""

from __future__ import annotations

import warnings
from typing import Any

from mattypes.core.operands import on_gpu

from ..krylov.result import ConvergenceWarning
from .inverse import Inverse
from .result import AutomaticResult


def solve(
    A: Any,
    b: Any,
    *,
    rtol: float | None = None,
    near_null_space: Any = None,
    coordinates: Any = None,
    device: str | None = None,
) -> AutomaticResult:
    """Solve A x = b by a method that suits A, and by the next if that one fails.

    A tall A gives the least-squares solution, and a wide one the solution of least norm.

    Parameters
    ----------
    A : Matrix, sparse matrix or dense array
        A matrix of any shape. A SciPy or CuPy sparse matrix, or a dense array, is copied.
    b : array
        Of shape (m,) or (m, k), on the host or on the GPU. It may be complex for a real A.
    rtol : float, optional
        An iteration stops at this fraction of the norm of b, with the rows scaled to one size. The
        default is 1e-8, or 1e-5 in float32. A direct solve is refined until only rounding is left.
    near_null_space : array, optional
        For multigrid: up to 12 columns on the host that A maps to nearly zero.
    coordinates : array, optional
        For multigrid on an elastic body: a row on the host for each node.
    device : {"auto", "cpu", "cuda", "cuda:N"}, optional
        Where to solve, if A is not yet on a device. The default is the GPU if there is one,
        but then a matrix of up to 3,000 rows may be factored on the host.

    Returns
    -------
    Result
        x is on the side where b is, and in A's precision. `method`, `preconditioner`, `why` and
        `failures` say what ran, and `print` shows them.

    Raises
    ------
    SingularMatrixError
        If A is square and singular, and b is outside its range.
    SolveError
        If every method has failed. The message has the cause for each.
    ValueError
        If A or b holds an infinity or a NaN, or if b underflows A's precision.

    Warns
    -----
    ConvergenceWarning
        If x is found to be one of many solutions, or if rounding keeps the residual large.

    Examples
    --------
    >>> from mattypes import solvers
    >>> result = solvers.solve([[0.0, 1.0], [2.0, 1.0]], [3.0, 5.0])
    >>> result.x, result.method
    (array([1., 3.]), 'lu')
    """
    device = "auto" if device is None and on_gpu(b) else device
    hints = {"near_null_space": near_null_space, "coordinates": coordinates}
    inverse = Inverse(A, rtol=rtol, device=device, may_use_host=device in (None, "auto"), **hints)
    result, notice = inverse.solve_quietly(b)
    if notice:
        warnings.warn(notice, ConvergenceWarning, stacklevel=2)
    return result
