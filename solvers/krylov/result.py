"""`Result`: what a solver function returns, and the warning that goes with a failure."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from mattypes.backend import Array

from ..core.state import Reason
from .stopping import Outcome


class ConvergenceWarning(RuntimeWarning):
    """A solve has failed, or rounding has kept its residual far above the tolerance.

    Examples
    --------
    >>> import warnings
    >>> from mattypes import solvers
    >>> with warnings.catch_warnings():
    ...     warnings.simplefilter("error", solvers.ConvergenceWarning)
    ...     solvers.cg(np.diag([1.0, 2.0]), [1.0, 1.0], max_steps=1)
    Traceback (most recent call last):
    mattypes.solvers.krylov.result.ConvergenceWarning: the solve failed with DIVERGED_MAX_IT ...
    """


@dataclass(frozen=True)
class Result:
    """How a solve ended. It is false after a failure.

    Attributes
    ----------
    x : array
        The solution, of b's shape and on the side where b was.
    reason : Reason
        Why the solve stopped.
    steps : int
        The number of iterations.
    norms : numpy.ndarray
        The residual norms of the stop test, from the first residual's on.
    converged : bool
        Whether b - A x has passed the check.
    true_residual, relative_residual : float
        The 2-norm of b - A x, and that norm over the 2-norm of b.
    columns : tuple of Result
        If b has several columns, the result of each. The other attributes, but for x, are then
        those of the worst column, and `steps` is the most that any took.

    Examples
    --------
    >>> from mattypes import solvers
    >>> result = solvers.cg(np.diag([1.0, 2.0]), [1.0, 2.0])
    >>> bool(result), result.steps
    (True, 2)
    """

    x: Array = field(repr=False)
    reason: Reason
    steps: int
    norms: np.ndarray = field(repr=False)
    converged: bool
    true_residual: float
    relative_residual: float
    columns: tuple[Result, ...] = field(default=(), repr=False, kw_only=True)

    def __bool__(self) -> bool:
        return self.converged


class Ending(NamedTuple):
    result: Result
    """It has no x yet."""
    notice: str | None
    """The text of a warning, if the solve needs one."""
    b_norm: float


def summarize(
    outcome: Outcome, true_norms: tuple[float, float], history: list[float], atol: float
) -> Ending:
    reason, (residual, b_norm) = Reason(outcome.reason), true_norms
    relative = relative_to(residual, b_norm)
    converged, notice, count = reason > 0, outcome.notice, outcome.iterations
    if reason == Reason.CONVERGED_ITS and not (relative < 1 or residual <= atol):
        converged, notice = False, f"after its {count} iterations, |b - A x| is not below |b|"
    elif not converged:
        notice = notice or f"|b - A x| is {relative:.1e} of |b|"
        notice = f"the solve failed with {reason.name} after {count} iterations: {notice}"
        notice += f". {outcome.advice}" if outcome.advice else ""
    result = Result(None, reason, count, np.array(history), converged, residual, relative)
    return Ending(result, notice, b_norm)


def relative_to(residual: float, b_norm: float) -> float:
    return residual / b_norm if b_norm else math.inf if residual else 0.0


def _worst(endings: Sequence[Ending]) -> Ending:
    def badness(ending: Ending) -> tuple[bool, bool, float]:
        return not ending.result, bool(ending.notice), ending.result.relative_residual

    return max(endings, key=badness)


def of_complex(real: Ending, imaginary: Ending) -> Ending:
    """From the solves for the two parts of a complex b."""
    parts, worst = (real.result, imaginary.result), _worst([real, imaginary])
    length = max(len(part.norms) for part in parts)
    norms = [np.pad(p.norms, (0, length - len(p.norms)), "edge") for p in parts if len(p.norms)]
    residual = math.hypot(*(part.true_residual for part in parts))
    b_norm = math.hypot(real.b_norm, imaginary.b_norm)
    result = replace(
        worst.result,
        steps=max(part.steps for part in parts),
        norms=np.hypot.reduce(norms) if norms else worst.result.norms,
        true_residual=residual,
        relative_residual=relative_to(residual, b_norm),
    )
    return Ending(result, worst.notice, b_norm)


def of_columns(endings: Sequence[Ending], x: Array) -> tuple[Result, str | None]:
    """The result for all the columns of x, and the text of its warning."""
    if not endings:
        return Result(x, Reason.CONVERGED_ATOL, 0, np.zeros(1), True, 0.0, 0.0), None
    columns = tuple(replace(each.result, x=x[:, k]) for k, each in enumerate(endings))
    worst, steps = _worst(endings), max(column.steps for column in columns)
    notice, noticed = worst.notice, sum(bool(each.notice) for each in endings)
    if notice:
        number = next(k for k, each in enumerate(endings) if each is worst)
        others = f", the worst of {noticed}" * (noticed > 1)
        notice = f"in column {number}{others}, {notice}"
    return replace(worst.result, x=x, steps=steps, columns=columns), notice
