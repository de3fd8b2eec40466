"""Whether a solve has converged, judged by b - A x each time that the recurrence stops.

A recurrence's residual drifts from the true one. So where the true one misses the tolerance, the
method restarts from it, for as long as that helps. What is then left is either rounding, and the
solve has converged, or it is not, and the solve has failed.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mattypes.backend import Array

from .. import elementwise
from .method import Method
from .state import Reason, State
from .true_residual import Norms, TrueResidual

_FAR_ABOVE = 100  # Times the tolerance.
_NEAR_ROUNDING = 1000  # Times its estimate, for a residual that a restart has not halved.
# A norm that passes is misleading if |b - A x| is this share of |b|, or so many times the
# tolerance. Ordinary solves of large systems come within a factor of ten of both.
_MISLEADING_SHARE, _MISLEADING_FACTOR = 0.1, 1e5
_DISPLACEMENT, _RETURN = 0.25, 0.003  # Shares of x, in `_confirm`.
_LEAST_STEPS_BETWEEN_LOOKS = 100


@dataclass
class Tolerance:
    threshold: float
    """For the norm of the test; negative while a user's test, or none, decides."""
    reference: float
    """The norm that the threshold is relative to."""
    absolute: float
    """A 2-norm that passes whatever the size of b."""
    has_null_space: bool


class Restart(NamedTuple):
    threshold: float | None
    """None to go on under the test that the solve began with."""
    max_steps: int


class _Iterate(NamedTuple):
    residual: Norms
    rounding: Norms
    steps: int


class Verdict:
    """Of one solve. `method.x` is the iterate, and all is collective."""

    def __init__(self, method: Method, true_residual: TrueResidual, tolerance: Tolerance) -> None:
        self._method, self._true, self.tolerance = method, true_residual, tolerance
        self._half_of_the_digits = math.sqrt(np.finfo(method.space.dtype).eps)
        self._claim, self._restarts = 0, 0
        self._test_misleads = self._is_confirming = False
        self._earlier: _Iterate | None = None
        self._earlier_x: Array = None
        self.residual: Norms | None = None
        self.notice: str | None = None

    def concerns(self, state: State) -> bool:
        """A fixed count of steps claims nothing, and other failures need no second look."""
        if state.reason == Reason.CONVERGED_ITS:
            return False
        is_breakdown = state.reason == Reason.DIVERGED_BREAKDOWN and state.steps > 0
        return state.reason > 0 or is_breakdown or self._earlier is not None

    def measure(self) -> Norms:
        self.residual = self._true.of(self._method.x)
        return self.residual

    def decide(self, state: State, max_steps: int) -> Restart | None:
        """After `measure`. With no restart, `state` has the final reason."""
        residual, earlier = self.residual, self._earlier
        assert residual is not None
        if earlier and self._is_confirming:
            is_confirmed = self._true.relative_change(self._method.x, self._earlier_x) <= _RETURN
            self._conclude(state, self._return_to(earlier).residual, is_confirmed, max_steps)
            return None
        self._claim = self._claim or max(state.reason, 0)
        self._test_misleads |= self._passes_test(residual) and self._is_misled(residual)
        # An exact zero may be an accident of rounding, where that is as large as b.
        if self._miss(residual, wanted=True) <= 1 and (residual.plain or not state.steps):
            state.reason = self._claim or Reason.CONVERGED_RTOL
            return None
        now = _Iterate(residual, self._true.rounding(self._method.x), state.steps)
        has_stalled, has_steps = self._has_stalled(now, state), state.steps < max_steps
        if not self._is_rounding(now, 1, wanted=True):
            if has_steps and not has_stalled:
                return self._restart(now, max_steps)
            if earlier and not self._miss(residual) <= self._miss(earlier.residual):
                now = self._return_to(earlier)
        is_rounding = self._is_rounding(now, _NEAR_ROUNDING if has_stalled else 1)
        is_small = self._is_small(now.residual if now.residual.plain else now.rounding)
        if is_rounding and not is_small and has_steps and self._beats_zero(now.residual):
            return self._confirm(now, max_steps)
        self._conclude(state, now.residual, is_rounding and is_small, max_steps)
        return None

    def _conclude(self, state: State, residual: Norms, is_rounding: bool, max_steps: int) -> None:
        share = f"|b - A x| is {residual.plain / (self._true.norm_of_b or 1):.1e} of |b|"
        passes = self._miss(residual) <= 1 and residual.plain > 0
        if self._beats_zero(residual) and (is_rounding or passes):
            state.reason = self._claim or Reason.CONVERGED_RTOL
            if self._miss(residual) > _FAR_ABOVE:
                self.notice = f"rounding keeps the residual far above the tolerance: {share}"
            return
        if state.reason > 0 or (state.reason == Reason.DIVERGED_MAX_IT and state.steps < max_steps):
            is_cut_short = state.steps >= max_steps
            state.reason = Reason.DIVERGED_MAX_IT if is_cut_short else Reason.DIVERGED_BREAKDOWN
        if self._is_confirming:
            self.notice = "x is so large that rounding hides b; the system may have no solution"
        elif self._claim:
            self.notice = f"the iteration's own residual met the tolerance, but {share}"

    # The two criteria

    def _plain_threshold(self) -> float:
        tolerance = self.tolerance
        share = tolerance.threshold / tolerance.reference if tolerance.reference else 0.5
        return max(min(share, 0.5) * self._true.norm_of_b, tolerance.absolute)

    def _thresholds(self, wanted: bool) -> Norms:
        """The plain norm must pass too where the test misleads. Beside row weights it is `wanted`:
        worth more steps, but no cause for a failure or a warning."""
        has_weights = self._method.weights is not None and self._true.norm_of_b > 0
        counts = (wanted and has_weights) or (self._test_misleads and not has_weights)
        return Norms(self.tolerance.threshold, self._plain_threshold() if counts else math.inf)

    def _miss(self, residual: Norms, *, wanted: bool = False) -> float:
        """The residual over its tolerance."""
        return _largest_ratio(residual, self._thresholds(wanted))

    def _passes_test(self, residual: Norms) -> bool:
        return bool(self._claim) or residual.tested <= self.tolerance.threshold

    def _beats_zero(self, residual: Norms, share: float = 1.0) -> bool:
        of_b = self._true.norm_of_b
        return (
            residual.plain < share * of_b or residual.plain <= self.tolerance.absolute or not of_b
        )

    def _is_misled(self, residual: Norms) -> bool:
        if self.tolerance.has_null_space:  # b may rightly have a large part that no x meets.
            return not self._beats_zero(residual)
        asked = self._plain_threshold() / (self._true.norm_of_b or 1)
        share = max(min(_MISLEADING_SHARE, _MISLEADING_FACTOR * asked), _FAR_ABOVE * asked)
        return not self._beats_zero(residual, min(max(share, self._half_of_the_digits), 1))

    # Rounding

    def _is_rounding(self, iterate: _Iterate, slack: float, wanted: bool = False) -> bool:
        bounds = np.maximum(self._thresholds(wanted), slack * np.array(iterate.rounding))
        return self.tolerance.threshold >= 0 and _largest_ratio(iterate.residual, bounds) <= 1

    def _is_small(self, residual: Norms) -> bool:
        """Near the tolerance, or with half of the digits right."""
        sizes = self._half_of_the_digits * np.array(
            [self.tolerance.reference, self._true.norm_of_b]
        )
        bounds = np.maximum(_FAR_ABOVE * np.array(self._thresholds(False)), sizes)
        return _largest_ratio(residual, bounds) <= 1

    def _confirm(self, now: _Iterate, max_steps: int) -> Restart:
        """Take a share off x, to see whether the method finds it again.

        A large residual may be within rounding for a bad reason: on a system with no solution, x
        grows until rounding hides b. Such an x is an accident, to which nothing leads back.
        """
        x, tolerance, self._is_confirming = self._method.x, self.tolerance, True
        self._keep(now)
        self._method.space.run(elementwise.combine, x, 1 - _DISPLACEMENT, None, x, None)
        threshold = max(tolerance.threshold, now.rounding.tested / _FAR_ABOVE)
        return Restart(min(threshold, _RETURN**2 * tolerance.reference), max_steps)

    # Going on

    def _has_stalled(self, now: _Iterate, state: State) -> bool:
        earlier, residual = self._earlier, now.residual
        if not math.isfinite(residual.tested + residual.plain):
            return True
        if earlier and earlier.steps == now.steps:
            return True
        is_breakdown = state.reason == Reason.DIVERGED_BREAKDOWN
        if is_breakdown and self._method.restart_cures_breakdown:
            if not self._is_rounding(now, _NEAR_ROUNDING):
                return False
        elif state.reason < 0 and not (is_breakdown or state.reason == Reason.DIVERGED_MAX_IT):
            return True
        if earlier is None:
            return False
        plain_counts = earlier.residual.plain > self._thresholds(True).plain
        has_halved = 2 * np.array(residual) < earlier.residual
        return not (has_halved[0] or (plain_counts and has_halved[1]))

    def _restart(self, now: _Iterate, max_steps: int) -> Restart:
        self._keep(now)
        residual, is_near = now.residual, self._is_rounding(now, _NEAR_ROUNDING, wanted=True)
        if not (is_near or self._passes_test(residual)):
            return Restart(None, max_steps)
        # The two norms need not fall together, so each restart asks for more than the last.
        self._restarts += 1
        gain = max(2 * self._miss(residual, wanted=True), 4.0 ** min(self._restarts, 20))
        floor = min(now.rounding.tested, residual.tested) / 8
        if is_near:  # Rounding may have left a part that no x meets, so look again in good time.
            max_steps = min(max_steps, now.steps + max(now.steps, _LEAST_STEPS_BETWEEN_LOOKS))
        return Restart(max(residual.tested / gain, floor), max_steps)

    def _keep(self, now: _Iterate) -> None:
        space, self._earlier = self._method.space, now
        if self._earlier_x is None:
            self._earlier_x = space.vector()
        space.run(elementwise.combine, self._earlier_x, 1.0, None, self._method.x, None)

    def _return_to(self, earlier: _Iterate) -> _Iterate:
        self._method.space.run(
            elementwise.combine, self._method.x, 1.0, None, self._earlier_x, None
        )
        self.residual = earlier.residual
        return earlier


def _largest_ratio(norms: Norms, bounds: Norms | np.ndarray) -> float:
    """Infinite for a NaN, and for a negative bound."""
    ratios = [
        0.0 if norm == 0 <= bound else norm / bound if bound > 0 else math.inf
        for norm, bound in zip(norms, bounds, strict=True)
    ]
    return math.inf if any(map(math.isnan, ratios)) else max(ratios)
