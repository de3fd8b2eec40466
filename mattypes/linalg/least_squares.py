"""SciPy's iterative least-squares functions: `lsqr` and `lsmr`."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

from ..backend import Array
from ..solvers import least_squares
from ..solvers.least_squares import BidiagonalState, Limits, Lsmr, Lsqr, Solution, Stop
from .inputs import (
    in_double,
    iteration_limit,
    module_of,
    result_type,
    tolerance_of,
    unwrapped,
    vector_of,
)
from .operators import backend_for, operator_of


def lsqr(
    A: Any,
    b: Any,
    damp: float = 0.0,
    atol: float = 1e-6,
    btol: float = 1e-6,
    conlim: float = 1e8,
    iter_lim: int | None = None,
    show: bool = False,
    calc_var: bool = False,
    x0: Any = None,
) -> tuple[Array, int, int, float, float, float, float, float, float, Array]:
    """Minimise ``|b - A x|^2 + damp^2 |x - x0|^2`` by LSQR, in double precision.

    Parameters
    ----------
    A : sparse matrix, Matrix, dense array or linear operator
        Of any shape (m, n) and rank. An operator needs an `rmatvec`.
    b : array
        Of shape (m,) or (m, 1), on the host or on the GPU.
    damp : float
        The weight of the regularisation.
    atol, btol : float
        With r for the residual of the damped system, the solve ends when
        ``|r| <= btol |b| + atol |A| |x - x0|``, or when ``|A^H r| <= atol |A| |r|``.
    conlim : float
        It also ends when the estimate of the condition number reaches this. 0 sets no limit.
    iter_lim : int, optional
        The most iterations, 2 n by default.
    show : bool
        Print the estimates during the solve.
    calc_var : bool
        Compute `var`.
    x0 : array, optional
        The initial guess. The default is zero.

    Returns
    -------
    x : array
        Of shape (n,), on the side where b is.
    istop : int
        0 if no iteration ran. 1, 2 and 3 are the three tests above, and 4, 5 and 6 the same tests
        at the level of rounding. 7 is the limit on the iterations.
    itn : int
        The number of iterations.
    r1norm, r2norm : float
        The norm of b - A x, and that of r.
    anorm, acond : float
        Estimates of the damped matrix's Frobenius norm and condition number.
    arnorm, xnorm : float
        The norms of A^H r and of x - x0.
    var : array
        An estimate of the diagonal of the inverse of ``A^H A + damp^2 I``, or else zeros.

    Examples
    --------
    >>> from mattypes import linalg
    >>> linalg.lsqr(np.array([[1.0, 0], [1, 1], [1, 2]]), [1, 2, 6])[:3]
    (array([0.5, 2.5]), 2, 2)
    """
    A = unwrapped(A)
    limit = iteration_limit("iter_lim", iter_lim, 2 * A.shape[1])
    method = functools.partial(Lsqr, variances=calc_var)
    limits = _limits(atol, btol, conlim, limit)
    x, state, variances = _solve(method, A, (b, x0), damp, limits, "LSQR" if show else None)
    xp, penalty = module_of(x), state.damp * state.x_norm
    # SciPy marks a difference that rounding has made negative by the same sign.
    square = (state.norm - penalty) * (state.norm + penalty)
    r1norm = math.copysign(math.sqrt(abs(square)), square) if penalty else state.norm
    norms = r1norm, state.norm, state.a_norm, state.condition, state.normal_norm, state.x_norm
    var = xp.zeros(x.size) if variances is None else xp.ascontiguousarray(variances.real)
    return x, int(state.reason), state.iteration, *map(float, norms), var  # type: ignore[return-value]


def lsmr(
    A: Any,
    b: Any,
    damp: float = 0.0,
    atol: float = 1e-6,
    btol: float = 1e-6,
    conlim: float = 1e8,
    maxiter: int | None = None,
    show: bool = False,
    x0: Any = None,
) -> tuple[Array, int, int, float, float, float, float, float]:
    """Minimise ``|b - A x|^2 + damp^2 |x - x0|^2`` by LSMR, in double precision.

    Its |A^H r| falls in every iteration, so it usually stops sooner than `lsqr`.

    Parameters
    ----------
    A, b, damp, atol, btol, conlim, show, x0
        As for `lsqr`, but the first test has |x| in place of |x - x0|.
    maxiter : int, optional
        The most iterations. The default is the smaller of m and n.

    Returns
    -------
    x, istop, itn
        As for `lsqr`.
    normr, normar : float
        The norms of r and of A^H r, where r is the residual of the damped system.
    norma, conda : float
        Estimates of the Frobenius norm of A, and of the damped matrix's condition number.
    normx : float
        The norm of x.

    Examples
    --------
    >>> from mattypes import linalg
    >>> linalg.lsmr(np.array([[1.0, 0], [1, 1], [1, 2]]), [1, 2, 6])[:3]
    (array([0.5, 2.5]), 2, 2)
    """
    A = unwrapped(A)
    limit = iteration_limit("maxiter", maxiter, min(A.shape))
    limits = _limits(atol, btol, conlim, limit)
    x, state, _ = _solve(Lsmr, A, (b, x0), damp, limits, "LSMR" if show else None)
    if not state.iteration:
        state.a_norm, state.x_norm = state.alpha, math.sqrt(float((abs(x) ** 2).sum()))
    norms = state.norm, state.normal_norm, state.a_norm, state.condition, state.x_norm
    return x, int(state.reason), state.iteration, *map(float, norms)  # type: ignore[return-value]


def _limits(atol: float | None, btol: float | None, conlim: float | None, limit: int) -> Limits:
    """None stands for the default, as SciPy's manual says."""
    return Limits(
        tolerance_of("atol", 1e-6 if atol is None else atol),
        tolerance_of("btol", 1e-6 if btol is None else btol),
        tolerance_of("conlim", 1e8 if conlim is None else conlim),
        limit,
    )


def _solve(
    method: Callable[..., Any],
    A: Any,
    vectors: tuple[Any, Any],
    damp: float | None,
    limits: Limits,
    shown_name: str | None,
) -> Solution:
    (rows, columns), damp = A.shape, tolerance_of("|damp|", abs(damp or 0.0))
    b = vector_of(vectors[0], "b", rows)
    x0 = None if vectors[1] is None else vector_of(vectors[1], "x0", columns)
    backend = backend_for(b, A)
    operator = operator_of(A, in_double(result_type(A, b, x0)), backend)
    if shown_name:
        print(f"{shown_name} on {rows} x {columns}, with damp {damp:g} and {limits}")
        print(f"{'':8}", *(f"{name:>12}" for name in ("|r|", "|A^H r|", "|A|", "cond(A)", "|x|")))
    monitor = _print_state if shown_name else None
    solution = least_squares.solve(method, operator, backend, (b, x0), damp, limits, monitor)
    if shown_name:
        reason = Stop(solution.state.reason)
        print(f"istop {reason.value}, {reason.name}, after {solution.state.iteration} iterations")
    return solution


def _print_state(state: BidiagonalState) -> None:
    if state.iteration <= 10 or state.iteration % 10 == 0 or state.reason:
        norms = state.norm, state.normal_norm, state.a_norm, state.condition, state.x_norm
        print(f"{state.iteration:8}", *(f"{norm:12.3e}" for norm in norms))
