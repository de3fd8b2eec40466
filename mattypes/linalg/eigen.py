"""`lobpcg`, with the signature and the results of SciPy's."""

from __future__ import annotations

import math
import numbers
import warnings
from typing import Any

import numpy as np

from ..backend import Array
from ..core.operands import on_gpu, shape_and_dtype
from ..solvers.core.conversion import as_operator, device_name, is_operator
from ..solvers.eigen.block_function import BlockFunction
from ..solvers.eigen.inputs import Operators, eigenproblem_of
from ..solvers.eigen.result import Eigenpairs
from ..solvers.eigen.solver import Request, find_eigenpairs
from ..solvers.krylov.result import ConvergenceWarning
from ..sparse.conversion import promote_scalar_type
from .inputs import (
    array_of,
    iteration_limit,
    matrix_of,
    module_of,
    number_of,
    result_type,
    unwrapped,
)
from .operators import backend_for, operator_of

_DEFAULT_ITERATIONS = 20


class _ToleranceWarning(ConvergenceWarning, UserWarning):
    """A filter that was written for SciPy's warning catches this one too."""


def lobpcg(
    A: Any,
    X: Any,
    B: Any = None,
    M: Any = None,
    Y: Any = None,
    tol: float | None = None,
    maxiter: int | None = None,
    largest: bool = True,
    verbosityLevel: int = 0,
    retLambdaHistory: bool = False,
    retResidualNormsHistory: bool = False,
    restartControl: int = 20,
) -> tuple[Any, ...]:
    """Eigenpairs of A x = λ B x from one end of the spectrum, as `scipy.sparse.linalg.lobpcg`.

    Parameters
    ----------
    A : Matrix, sparse matrix, dense array, linear operator or function
        A Hermitian operator. A function gets a block of columns, on the side where X is.
    X : array
        The k columns to start from, on the host or on the GPU. They are not changed.
    B : anything that A may be, optional
        A Hermitian positive definite operator. The default is the identity.
    M : str, or anything that A may be, optional
        A preconditioner. A name, such as "multigrid", is set up for A.
    Y : array, optional
        Independent columns to which the vectors must be B-orthogonal.
    tol : float, optional
        The bound on the 2-norm of each A x - λ B x. The default is n times the square root of the
        machine epsilon of X. A result that misses it gives a `ConvergenceWarning`.
    maxiter : int, optional
        Iterations are numbered from 0 up to this, as SciPy's are. The default is 20.
    largest : bool
        Whether to find the largest values, or else the lowest.
    verbosityLevel : int
        If it is not 0, the problem and each iteration's worst residual are printed at the end.
    retLambdaHistory, retResidualNormsHistory : bool
        Whether to return those histories.
    restartControl : int
        It has no effect, as the basis is kept orthonormal and needs no restart.

    Returns
    -------
    values, vectors : array
        The k values, the most extreme first, and a column for each, on the side where X is.
    value_history, residual_history : list of array
        Each only if it was asked for. They hold the start, each iteration, and the result.

    Examples
    --------
    >>> from mattypes.linalg import lobpcg
    >>> X = np.random.default_rng(0).standard_normal((100, 2))
    >>> lobpcg(np.diag(np.arange(1.0, 101.0)), X, tol=1e-6, maxiter=200)[0].round(6)
    array([100.,  99.])
    """
    X, Y = array_of(X, "X"), None if Y is None else array_of(Y, "Y")
    shape, own_type = X.shape, X.dtype
    if len(shape) != 2 or not all(shape):
        raise ValueError(f"X must be a 2-D array with a row and a column, not of shape {shape}")
    tol = number_of(tol)
    if not (tol is None or isinstance(tol, numbers.Real)) or tol != tol:
        raise ValueError(f"tol must be a number, not {tol!r}")
    if tol is None or tol <= 0:
        tol = shape[0] * math.sqrt(np.finfo(own_type if own_type.kind in "fc" else "f").eps)
    last = iteration_limit("maxiter", maxiter, _DEFAULT_ITERATIONS)
    operators, dtype = _operators_for(X, Y, (A, B, M))
    k = min(shape)
    request = Request(k, X[:, :k], Y, bool(largest), 0.0, float(tol), last + 1, on_gpu(X))
    result, notice = find_eigenpairs(operators, request)

    if verbosityLevel:
        _print_report(result, operators)
    if not result.residuals.max() <= tol:
        cause = "rounding allows no less" if result else "raise maxiter, or improve M"
        notice = (
            f"Exited at iteration {max(result.steps - 1, 0)} with a residual norm of "
            f"{result.residuals.max():.2e}, and tol is {tol:.2e}: {cause}"
        )
        warnings.warn(notice, _ToleranceWarning, stacklevel=2)
    elif notice and not result:  # A lower value may have been missed.
        warnings.warn(notice, _ToleranceWarning, stacklevel=2)
    xp, real = module_of(X), np.finfo(dtype).dtype
    histories = [
        [row.squeeze() for row in xp.asarray(np.vstack([history, history[-1]]).astype(real))]
        for history, is_wanted in [
            (result.value_history, retLambdaHistory),
            (result.residual_history, retResidualNormsHistory),
        ]
        if is_wanted
    ]
    values = xp.asarray(result.values.astype(real))
    return values, result.vectors.astype(dtype, copy=False), *histories


def _operators_for(X: Array, Y: Any, given: tuple[Any, Any, Any]) -> tuple[Operators, np.dtype]:
    """A, B and M in one scalar type and on one device, and the scalar type of the result."""
    operands = [_operand(each, name, X) for name, each in zip("ABM", given, strict=True)]
    typed = [each for each in operands if not isinstance(each, str | None)]
    common = result_type(X, Y, *typed)
    dtype, backend = promote_scalar_type(common), backend_for(X, *typed)

    def converted(each: Any) -> Any:
        if isinstance(each, str | None):
            return each
        if is_operator(each):
            return operator_of(each, dtype, backend)
        return matrix_of(each, dtype, device_name(backend))

    A, B, M = map(converted, operands)
    return eigenproblem_of(A, B, M, device_name(backend)), common


def _operand(given: Any, name: str, X: Array) -> Any:
    """`given` as something with a shape and a scalar type. What can be called gets whole blocks."""
    if (given is None and name != "A") or (isinstance(given, str) and name == "M"):
        return given
    rows = len(X)
    if hasattr(given, "shape") or not callable(given):
        given = unwrapped(given, name)
        if tuple(given.shape) != (rows, rows):
            raise ValueError(f"{name} has shape {tuple(given.shape)}, and X has {rows} rows")
    if not callable(given):
        return given
    dtype = getattr(given, "dtype", None)
    dtype = shape_and_dtype(given(X.copy()))[1] if dtype is None else np.dtype(dtype)
    on_host = not on_gpu(X)
    if is_operator(given):  # It takes its own library's arrays, wherever X is.
        on_host = getattr(as_operator(given).backend, "name", "cpu") == "cpu"
    return BlockFunction(rows, given, dtype, on_host=on_host)


def _print_report(result: Eigenpairs, operators: Operators) -> None:
    kind, (rows, k) = "generalized" if operators.mass else "standard", result.vectors.shape
    print(f"Solving {kind} eigenvalue problem: {k} of {rows}, on {operators.backend.description}")
    for step, norms in enumerate(result.residual_history):
        print(f"after {step} iterations, the largest residual norm is {norms.max():.2e}")
    print(f"eigenvalues: {result.values}")
