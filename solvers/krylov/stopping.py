"""What a caller says about when a solve stops, and what it is told afterwards."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

from .state import Reason


class ConvergenceWarning(RuntimeWarning):
    """A solve has failed, or rounding has kept its residual far above the tolerance."""


@dataclass(frozen=True)
class Stopping:
    """PETSc's default test. With no `rtol`, only the count of steps ends a solve."""

    max_steps: int
    rtol: float | None = None
    atol: float = 0.0
    dtol: float = math.inf
    min_steps: int = 0
    last_reason: int = Reason.DIVERGED_MAX_IT
    relative_to: Callable[[float, float], float] = lambda of_b, first: of_b
    """From the norms of b and of the first residual, the one that `rtol` multiplies."""
    divergence_relative_to: Callable[[float, float], float] | None = None
    """The one that `dtol` multiplies, if that is another."""
    has_null_space: bool = False


@dataclass(frozen=True)
class Observer:
    """`report(step, norm)` gets every residual norm, as a rule some steps late."""

    report: Callable[[int, float], None]
    test: Callable[[int, float], int] | None = None
    """Gives a reason to stop, or 0, in place of the test on the device. With it, the host waits
    for each step before the next."""
    max_steps: Callable[[], int] | None = None
    """The limit as it stands, where `report` or `test` may change it."""


@dataclass(frozen=True)
class Outcome:
    reason: int
    steps: int
    norm: float
    """In the norm of the test. Where the recurrence's was misleading, this is the true one."""
    notice: str | None = None
    """Why the verdict is not the one that the recurrence gave, if the user should know."""
