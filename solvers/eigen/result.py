"""`Eigenpairs`: what `lobpcg` returns, and the warning that goes with a failure."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from mattypes.backend import Array

from .iteration import Outcome
from .pencil import Pencil
from .stopping import ALLOWANCE, StopTest

_FAR_ABOVE = 100


@dataclass(frozen=True, eq=False)
class Eigenpairs:
    """Eigenvalues and their vectors. It unpacks as `values, vectors`, and is false after a failure.

    Attributes
    ----------
    values : numpy.ndarray
        The k eigenvalues, from the lowest up, or with `largest` from the largest down.
    vectors : array
        A column for each value. They are orthonormal in the inner product of the mass.
    steps : int
        The number of iterations.
    residuals : numpy.ndarray
        The 2-norm of A x - λ mass x for each pair, from new products with the final vectors.
    converged : bool
        Whether all of those residuals pass the stop test, with no sign that a lower value has been
        missed, or is lost in rounding.
    value_history, residual_history : numpy.ndarray
        A row for the start, and one for each iteration.

    Examples
    --------
    >>> from mattypes import solvers
    >>> result = solvers.lobpcg(np.diag([3.0, 1.0, 2.0]), 2)
    >>> values, vectors = result
    >>> bool(result), values, vectors.shape
    (True, array([1., 2.]), (3, 2))
    """

    values: np.ndarray
    vectors: Array = field(repr=False)
    steps: int
    residuals: np.ndarray
    converged: bool
    value_history: np.ndarray = field(repr=False)
    residual_history: np.ndarray = field(repr=False)

    def __iter__(self) -> Iterator[Array]:
        return iter((self.values, self.vectors))

    def __bool__(self) -> bool:
        return self.converged


def summarize(
    outcome: Outcome, test: StopTest, pencil: Pencil, vectors: Array, is_indefinite: bool
) -> tuple[Eigenpairs, str | None]:
    """The result in the user's units, and the text of its warning if it needs one.

    `is_indefinite` says that the preconditioner has proved so.
    """
    k, last, steps = test.wanted, outcome.history[-1], len(outcome.history) - 1
    real = np.finfo(vectors.dtype).dtype
    values = np.array([norms.values[:k] * pencil.value_unit for norms in outcome.history], real)
    residuals = np.array([norms.residual[:k] * pencil.residual_unit for norms in outcome.history])
    excess, notice = test.excess(last, ALLOWANCE)[:k], None
    is_small, is_lost = bool((excess <= 1).all()), test.sinks_into_rounding(last)
    converged = is_small and not (is_indefinite or is_lost or outcome.may_lack_modes)
    if is_indefinite:
        notice = (
            "the preconditioner is not positive definite, so lower values may have been missed. "
            "Set it up for A + s mass, with a shift s that makes that matrix positive definite"
        )
    elif not is_small:
        notice = (
            f"{np.count_nonzero(~(excess <= 1))} of {k} eigenpairs have not converged after "
            f"{steps} iterations: a residual is {excess.max():.1e} times its bound. "
            + _advice(outcome, pencil)
            + ". float64 may help too" * (real == np.float32)
        )
    elif is_lost:
        notice = (
            f"the lowest values are lost in the rounding of A x in {real}, and no gap above them "
            "shows that they are zeros"
        )
    elif outcome.may_lack_modes:
        notice = (
            "the residuals are small, but lower values may have been missed, as the search for "
            f"them has not finished. {_advice(outcome, pencil)}"
        )
    else:
        is_nonzero = abs(last.values) * last.mass > test.rounding(last)
        is_short = (is_nonzero & (last.residual > _FAR_ABOVE * test.requested(last)))[:k]
        if is_short.any():
            worst = (last.residual / (abs(last.values) * last.mass))[:k][is_short].max()
            notice = f"rounding has kept a residual above the tolerance, at {worst:.1e} of λ mass x"
    result = Eigenpairs(
        values[-1].copy(), vectors, steps, residuals[-1].copy(), converged, values, residuals
    )
    return result, notice


def _advice(outcome: Outcome, pencil: Pencil) -> str:
    if outcome.is_stuck:
        return "No new direction is left, through rounding or a singular preconditioner"
    if pencil.preconditioner:
        return "Raise max_steps, and check that the preconditioner is positive definite"
    return "Give a preconditioner, or raise max_steps"
