"""Whether an iteration's x may be wrong although its residual is small, and its correction."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable

import numpy as np

from mattypes.backend import Array

from ..core.linear_operator import LinearOperator
from ..krylov.result import Result
from .result import AttemptError
from .sizes import max_norm

CORRECTION_RTOL = 1e-3
_MOST_CORRECTIONS = 3
_LEAST_LATE_SHARE = 0.25  # Of the digits. At a steady rate, the later iterations gain half.
_SHORT_HISTORY = 20


def has_slowed(norms: np.ndarray) -> bool:
    """Whether the residual fell ever more slowly, as it does while small eigenvalues are missed."""
    if len(norms) < _SHORT_HISTORY or not norms[-1] > 0:
        return False
    first, middle, last = np.log([norms[0], norms[: len(norms) // 2].min(), norms[-1]])
    return bool(middle - last < _LEAST_LATE_SHARE * (first - last))


def corrected(
    result: Result,
    b: Array,
    A: LinearOperator,
    solve_roughly: Callable[[Array], Result],
    solve_from: Callable[[Array], Result],
    allowed: float,
) -> Result:
    """Iterative refinement, until a correction is at most the fraction `allowed` of x.

    That last correction only measures the error. `solve_from(guess)` judges each new x.
    """
    for _ in range(_MOST_CORRECTIONS):
        correction = solve_roughly(b - A @ result.x)
        error, size = max_norm(correction.x), max_norm(result.x)
        if correction and error <= allowed * size:
            return result
        if not correction:
            ending = f"{correction.reason.name} after {correction.steps} iterations"
            raise AttemptError(f"x may be wrong, and the solve for its error ended in {ending}")
        last = solve_from(result.x + correction.x)
        parts = result, correction, last
        norms = np.concatenate([result.norms, correction.norms[1:], last.norms[1:]])
        result = dataclasses.replace(last, steps=sum(part.steps for part in parts), norms=norms)
    raise AttemptError(f"refinement still changes x by {error / size:.0e} of its size")
