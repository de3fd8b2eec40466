"""When a solve stops, who watches it, and how it ended."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

from ..core.state import Norm, Reason

_MANY_ITERATIONS = 100


@dataclass(frozen=True)
class Stopping:
    """The parameters of PETSc's default test. With no `rtol`, only `max_iterations` stops it."""

    max_iterations: int
    rtol: float | None = None
    atol: float = 0.0
    dtol: float = math.inf
    min_iterations: int = 0
    reason_at_max: int = Reason.DIVERGED_MAX_IT
    reference: Callable[[float, float], float] = lambda b_norm, first_norm: b_norm
    """From the norms of b and of the first residual, the norm that `rtol` multiplies."""
    divergence_reference: Callable[[float, float], float] | None = None
    """The norm that `dtol` multiplies, if that is another."""
    b_norm_type: Norm | None = None
    """The norm that `reference` gets of b when there is an initial guess, if not the system's."""
    has_null_space: bool = False
    is_checked: bool = True
    """Whether b - A x must confirm a stop. An inner solve leaves that to the outer one."""


@dataclass(frozen=True)
class Observer:
    """Watches the residual norms of a solve."""

    report: Callable[[int, list[float]], None]
    """Gets an iteration and the norms from it onwards, usually late. With a `test`, one norm."""
    test: Callable[[int, float], int] | None = None
    """Returns a reason to stop, or 0, in place of the test on the device. With it, the host waits
    for each iteration before it launches the next."""
    max_iterations: Callable[[], int] | None = None
    """The current limit, where `report` or `test` may change it."""
    is_prompt: bool = False
    """Whether `report` must get each norm before the next iteration is launched."""
    may_print: bool = True
    """Whether the progress line must make way for `report` and `test`."""


NO_OBSERVER = Observer(lambda first, norms: None, may_print=False)


@dataclass(frozen=True)
class Outcome:
    reason: int
    iterations: int
    norm: float
    """In the norm of the test: the recurrence's, or the true one where that was misleading."""
    notice: str | None = None
    """Why the verdict differs from the recurrence's, if the user should know."""
    advice: str | None = None
    """What the preconditioner suggests, after a failure."""


def wants_advice(reason: int, iterations: int) -> bool:
    """Whether a solve has failed, and not just by a low limit on its iterations."""
    return reason < 0 and (reason != Reason.DIVERGED_MAX_IT or iterations >= _MANY_ITERATIONS)


def fixed_count(max_iterations: int) -> tuple[Stopping, Observer]:
    """A solve that runs all its iterations, and that nothing watches."""
    stop = Stopping(max_iterations, reason_at_max=Reason.CONVERGED_ITS)
    return stop, NO_OBSERVER
