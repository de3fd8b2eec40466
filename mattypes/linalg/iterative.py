"""SciPy's Krylov functions: `cg`, `bicgstab`, `gmres` and `minres`."""

from __future__ import annotations

import math
import numbers
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from ..backend import Array
from ..solvers import Reason, Result, Solver
from ..solvers.core.arguments import whole_number
from .inputs import number_of
from .lenient_cg import LenientCg
from .operators import ShiftedOperator
from .system import System

Callback = Callable[[Any], object]
_BREAKDOWN = -10  # SciPy's code for BiCGStab.
_CALLBACK_TYPES = "x", "pr_norm", "legacy"


def cg(
    A: Any,
    b: Any,
    x0: Any = None,
    *,
    rtol: float = 1e-5,
    atol: float = 0.0,
    maxiter: int | None = None,
    M: Any = None,
    callback: Callback | None = None,
) -> tuple[Array, int]:
    """Solve A x = b by conjugate gradients.

    Parameters
    ----------
    A : sparse matrix, Matrix, dense array or linear operator
        It must be Hermitian. Convergence is certain only if it is also definite.
    b : array
        Of shape (n,) or (n, 1), on the host or on the GPU.
    x0 : array or "Mb", optional
        The initial guess. The default is zero, and "Mb" is M applied to b.
    rtol, atol : float
        The solve ends when the 2-norm of b - A x is at most ``max(rtol * norm(b), atol)``.
    maxiter : int, optional
        The most iterations, 10 n by default.
    M : anything that A may be, or a factorisation, optional
        A Hermitian and definite approximation of the inverse of A.
    callback : callable, optional
        Called after each iteration with a copy of x, on the side where b is.

    Returns
    -------
    x : array
        Of shape (n,), on the side where b is.
    info : int
        0 if the solve has converged, and otherwise the number of iterations, but at least 1.

    Warns
    -----
    mattypes.solvers.ConvergenceWarning
        If M is indefinite, p^H A p is zero for a direction p, a NaN appears, or rounding keeps
        the residual far above the tolerance.

    Examples
    --------
    >>> from mattypes import linalg
    >>> linalg.cg(np.array([[4.0, 1], [1, 3]]), [5, 4])
    (array([1., 1.]), 0)
    """
    system = System(A, b, x0, M, rtol, atol)
    result = system.solve(system.solver(LenientCg, system.limit(maxiter, 10)), callback)
    return system.for_user(result.x), _info(result, result.steps)


def bicgstab(
    A: Any,
    b: Any,
    x0: Any = None,
    *,
    rtol: float = 1e-5,
    atol: float = 0.0,
    maxiter: int | None = None,
    M: Any = None,
    callback: Callback | None = None,
) -> tuple[Array, int]:
    """Solve A x = b by BiCGStab.

    Parameters
    ----------
    A, b, x0, rtol, atol, maxiter, M, callback
        As for `cg`, but A and M may be any square operators.

    Returns
    -------
    x : array
        Of shape (n,), on the side where b is.
    info : int
        As for `cg`, or -10 after a breakdown that a restart has not cured.

    Examples
    --------
    >>> from mattypes import linalg
    >>> linalg.bicgstab(np.array([[4.0, 1], [-2, 3]]), [5, 1])
    (array([1., 1.]), 0)
    """
    system = System(A, b, x0, M, rtol, atol)
    result = system.solve(system.solver("bicgstab", system.limit(maxiter, 10)), callback)
    is_breakdown = result.reason == Reason.DIVERGED_BREAKDOWN
    return system.for_user(result.x), _BREAKDOWN if is_breakdown else _info(result, result.steps)


def gmres(
    A: Any,
    b: Any,
    x0: Any = None,
    *,
    rtol: float = 1e-5,
    atol: float = 0.0,
    restart: int | None = None,
    maxiter: int | None = None,
    M: Any = None,
    callback: Callback | None = None,
    callback_type: str | None = None,
) -> tuple[Array, int]:
    """Solve A x = b by restarted GMRES, with the preconditioner on the right.

    Parameters
    ----------
    A, b, x0, rtol, atol, M
        As for `cg`, but A and M may be any square operators.
    restart : int, optional
        The iterations in a cycle: 20 by default, and at most n.
    maxiter : int, optional
        The most cycles, 10 n by default.
    callback : callable, optional
        Called as `callback_type` says.
    callback_type : {"x", "pr_norm", "legacy"}, optional
        "x" passes a copy of x after each cycle. "pr_norm" passes the norm of each iteration's
        residual over that of b. So does "legacy", under which `maxiter` counts iterations. It is
        the default, with a `DeprecationWarning`. Without a callback the type has no effect.

    Returns
    -------
    x : array
        Of shape (n,), on the side where b is.
    info : int
        0 if the solve has converged, and otherwise the count that `maxiter` limits, but at least 1.

    Examples
    --------
    >>> from mattypes import linalg
    >>> linalg.gmres(np.array([[4.0, 1], [-2, 3]]), [5, 1])
    (array([1., 1.]), 0)
    """
    if callback_type not in (None, *_CALLBACK_TYPES):
        choices = ", ".join(_CALLBACK_TYPES)
        raise ValueError(f"callback_type cannot be {callback_type!r}; the choices are {choices}")
    if callback is not None and callback_type is None:
        warnings.warn(
            "gmres was called without specifying `callback_type`, whose default SciPy will change; "
            "pass 'legacy' to keep the present behaviour",
            DeprecationWarning,
            stacklevel=2,
        )
    kind = None if callback is None else callback_type or "legacy"
    system = System(A, b, x0, M, rtol, atol)
    limit = system.limit(maxiter, 10)
    restart = min(20 if restart is None else whole_number("restart", restart, 1), system.size or 1)
    options: dict[str, Any] = {
        "restart": restart,
        "reorthogonalize": True,  # As stable as SciPy's modified Gram-Schmidt.
        "breakdown_tolerance": math.inf,
        # A user's function may hold an inner solve, which differs from one call to the next.
        "flexible": bool(system.M and system.M.converts_vectors) or isinstance(M, Solver),
    }
    if callback is not None and kind == "x" and limit:
        solver = system.solver("gmres", restart, **options)
        for cycles in range(1, limit + 1):  # noqa: B007
            result = system.solve(solver)
            if result.steps:
                callback(result.x.astype(system.result_type))
            if result.reason != Reason.DIVERGED_MAX_IT:
                break
            system.x0 = result.x
        return system.for_user(result.x), _info(result, cycles)
    if callback is not None:
        options["monitor"] = _relative_norms(callback, system.b_norm())
    unit = 1 if kind == "legacy" else restart
    result = system.solve(system.solver("gmres", limit * unit, **options))
    return system.for_user(result.x), _info(result, math.ceil(result.steps / unit))


def minres(
    A: Any,
    b: Any,
    x0: Any = None,
    *,
    rtol: float = 1e-5,
    shift: float = 0.0,
    maxiter: int | None = None,
    M: Any = None,
    callback: Callback | None = None,
    show: bool = False,
    check: bool = False,
) -> tuple[Array, int]:
    """Solve (A - shift I) x = b by MINRES.

    Parameters
    ----------
    A, b, x0, M, callback
        As for `cg`, but A may be indefinite. M must be positive definite.
    rtol : float
        The solve ends when the 2-norm of the residual is at most `rtol` times that of b.
    shift : float
        A real number, which is subtracted from the diagonal.
    maxiter : int, optional
        The most iterations, 5 n by default.
    show : bool
        Print the residual norms, and how the solve has ended.
    check : bool
        Raise ValueError unless A and M act as Hermitian operators on two random vectors.

    Returns
    -------
    x : array
        Of shape (n,), on the side where b is.
    info : int
        As for `cg`.

    Examples
    --------
    >>> from mattypes import linalg
    >>> linalg.minres(np.array([[3.0, 1], [1, 1]]), [3, 1], shift=1)
    (array([1., 1.]), 0)
    """
    shift = number_of(shift)
    if not isinstance(shift, numbers.Number) or complex(shift).imag:
        raise ValueError(f"shift must be a real number, not {shift!r}")
    system = System(A, b, x0, M, rtol, 0.0)
    for name, operator in (("A", system.A), ("M", system.M)) if check else ():
        if operator and not system.is_hermitian(operator):
            raise ValueError(f"{name} is not symmetric, or not Hermitian")
    if shift:
        system.A = ShiftedOperator(system.A, complex(shift).real)
    solver = system.solver(
        "minres", system.limit(maxiter, 5), monitor=_print_norm if show else None
    )
    if show:
        print(f"MINRES on {system.size} rows, with shift {shift:g} and rtol {rtol:g}")
    result = system.solve(solver, callback)
    if show:
        ending = f"{result.reason.name} after {result.steps} iterations"
        print(f"{ending}: |r| is {result.relative_residual:.3e} of |b|")
    return system.for_user(result.x), _info(result, result.steps)


def _info(result: Result, count: int) -> int:
    return 0 if result else max(count, 1)


def _relative_norms(callback: Callback, b_norm: float) -> Callable[[int, float], object]:
    return lambda iteration, norm: iteration and callback(np.float64(norm / b_norm))


def _print_norm(iteration: int, norm: float) -> None:
    if iteration <= 10 or iteration % 10 == 0:
        print(f"{iteration:8} {norm:12.3e}")
