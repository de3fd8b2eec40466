"""Whether a solve has converged, judged by b - A x each time that the recurrence stops.

A recurrence's residual drifts from the true one. So where the true one misses the tolerance, the
method restarts from it, for as long as that helps. What is then left is either rounding, and the
solve has converged, or it is not, and the solve has failed.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from ..core.state import Reason, State
from .criteria import FAR_ABOVE_TOLERANCE, Criteria
from .iterate import Iterate
from .true_residual import Norms

_NEAR_ROUNDING = 1000  # A residual that a restart has not halved may be this many times rounding.
_DISPLACEMENT, _SAME_SOLUTION = 0.25, 0.003  # Fractions of x, in `_confirm`.
_MIN_ITERATIONS_BETWEEN_CHECKS = 100
UNCHECKED_REASONS = Reason.CONVERGED_ITS, 5, 6
"""These claim nothing about the residual. 5 and 6 end PETSc's trust-region solves."""


class Restart(NamedTuple):
    threshold: float | None
    """None to go on under the test that the solve began with."""
    max_iterations: int


class _Measurement(NamedTuple):
    residual: Norms
    rounding: Norms
    iteration: int
    soft_load: float


class Verdict:
    """The checks of one solve. Every method is collective."""

    def __init__(self, iterate: Iterate, criteria: Criteria) -> None:
        self._iterate, self._driver, self.criteria = iterate, iterate.driver, criteria
        self._method, self._true_residual = self._driver.method, self._driver.true_residual
        self._claimed_reason, self._restarts = 0, 0
        self._confirmation: Restart | None = None
        self._displacement = _DISPLACEMENT
        self._soft_load = math.inf
        self._earlier: _Measurement | None = None
        """Of the x that is saved in the driver's spare vector."""
        self.notice: str | None = None

    def must_check(self, state: State) -> bool:
        """Whether the stop needs b - A x. Of the failures, only a breakdown does."""
        if state.reason in UNCHECKED_REASONS:
            return False
        is_breakdown = state.reason == Reason.DIVERGED_BREAKDOWN and state.iteration > 0
        return state.reason > 0 or is_breakdown or self._earlier is not None

    def measure(self) -> Norms:
        if self._method.weights is not None and not self.criteria.counts_every_norm:
            self.criteria.free_load = self._true_residual.find_free_rows()
            self.criteria.counts_every_norm = True
        residual = self._iterate.residual = self._true_residual.of(self._method.x)
        b_norm = self._true_residual.b_norm
        self.criteria.b_norms = self.criteria.b_norms._replace(plain=b_norm, pinned=b_norm)
        self._soft_load = self._true_residual.soft_load(self._method.x)
        self.criteria.limit_free_load(self._soft_load)
        return residual

    def decide(self, state: State, max_iterations: int) -> Restart | None:
        """After `measure`. With no restart, `state` has the final reason."""
        criteria, earlier, is_exact = self.criteria, self._earlier, self._method.A.is_exact
        if earlier and self._confirmation:
            return self._judge_confirmation(state, earlier, max_iterations)
        self._claimed_reason = self._claimed_reason or max(state.reason, 0)
        residual = self._with_every_norm_if_misled()
        # An exact zero may be an accident of rounding, where that is as large as b.
        if criteria.excess(residual, strict=True) <= 1 and (residual.plain or not state.iteration):
            state.reason = self._claimed_reason or Reason.CONVERGED_RTOL
            return None
        rounding = self._rounding()
        now = _Measurement(residual, rounding, state.iteration, self._soft_load)
        criteria.limit_free_load(now.soft_load, rounding.free)
        has_stalled, has_iterations = (
            self._has_stalled(now, state),
            state.iteration < max_iterations,
        )
        slack = 1 if is_exact else _NEAR_ROUNDING
        if not (self._is_rounding(now, slack, strict=True) and criteria.beats_zero(residual)):
            if has_iterations and not has_stalled:
                return self._restart(now, max_iterations)
            if earlier and self._is_better(earlier.residual, residual):
                now = self._restore(earlier)
        is_rounding = self._is_rounding(now, _NEAR_ROUNDING if has_stalled else slack)
        is_small = criteria.is_small(now.residual if now.residual.plain else now.rounding)
        needs_proof = is_rounding and is_exact and not is_small
        if needs_proof and has_iterations and criteria.beats_zero(now.residual):
            return self._confirm(now, max_iterations)
        self._conclude(state, now, is_rounding and not needs_proof, max_iterations)
        return None

    def _conclude(
        self, state: State, last: _Measurement, is_rounding: bool, max_iterations: int
    ) -> None:
        criteria, residual = self.criteria, last.residual
        size = f"|b - A x| is {residual.plain / (criteria.b_norms.plain or 1):.1e} of |b|"
        cause = "rounding" if self._method.A.is_exact else "the operator's own error"
        passes = is_rounding or (criteria.excess(residual) <= 1 and residual.plain > 0)
        if passes and criteria.beats_zero(residual):
            state.reason = self._claimed_reason or Reason.CONVERGED_RTOL
            if criteria.excess(residual) > FAR_ABOVE_TOLERANCE:
                self.notice = f"{cause} keeps the residual far above the tolerance: {size}"
            return
        if state.reason > 0 or (
            state.reason == Reason.DIVERGED_MAX_IT and state.iteration < max_iterations
        ):
            is_cut_short = state.iteration >= max_iterations
            state.reason = Reason.DIVERGED_MAX_IT if is_cut_short else Reason.DIVERGED_BREAKDOWN
        if self._confirmation:
            self.notice = "x is so large that rounding hides b; the system may have no solution"
        elif passes and last.rounding.plain > residual.plain / _NEAR_ROUNDING:
            self.notice = f"x meets the test, but {cause} in A x is as large as b: {size}"
        elif self._claimed_reason:
            self.notice = f"the iteration's own residual met the tolerance, but {size}"

    def _rounding(self) -> Norms:
        """With a null space, no x meets a part of the stiff rows' error, and soft rows share it."""
        rounding, criteria = self._true_residual.rounding(self._method.x), self.criteria
        if criteria.has_null_space and (softest := self._driver.system.softest_row_norm):
            error = max(rounding.plain, criteria.epsilon * criteria.b_norms.plain)
            rounding = rounding._replace(tested=max(rounding.tested, error / softest))
        return rounding

    def _passes_test(self, residual: Norms) -> bool:
        return bool(self._claimed_reason) or residual.tested <= self.criteria.threshold

    def _with_every_norm_if_misled(self) -> Norms:
        """The residual. A large 2-norm may only mean that identity rows carry the load."""
        criteria, residual = self.criteria, self._iterate.residual
        assert residual is not None
        if criteria.counts_every_norm or not self._passes_test(residual):
            return residual
        if criteria.is_suspect(residual.plain, criteria.b_norms.plain):
            criteria.free_load = self._true_residual.find_free_rows()
            residual = self.measure()
            is_misled = any(map(criteria.is_suspect, residual[2:], criteria.b_norms[2:]))
            criteria.counts_every_norm = is_misled or not criteria.beats_zero(residual)
        return residual

    def _is_better(self, first: Norms, second: Norms) -> bool:
        criteria = self.criteria
        ranks = [(not criteria.beats_zero(each), criteria.excess(each)) for each in (first, second)]
        return ranks[0] < ranks[1]

    def _is_rounding(self, at: _Measurement, slack: float, strict: bool = False) -> bool:
        return self.criteria.is_within(at.residual, at.rounding, slack, strict=strict)

    def _has_stalled(self, now: _Measurement, state: State) -> bool:
        earlier, residual = self._earlier, now.residual
        if not math.isfinite(sum(residual)) or (earlier and earlier.iteration == now.iteration):
            return True
        is_breakdown = state.reason == Reason.DIVERGED_BREAKDOWN
        if is_breakdown and self._method.restart_cures_breakdown:
            if not self._is_rounding(now, _NEAR_ROUNDING):
                return False
        elif state.reason < 0 and not (is_breakdown or state.reason == Reason.DIVERGED_MAX_IT):
            return True
        if earlier is None:
            return False
        had_missed = np.array(earlier.residual) > self.criteria.thresholds(strict=True)
        has_halved = 2 * np.array(residual) < earlier.residual
        return not (has_halved[0] or (had_missed & has_halved).any())

    def _restart(self, now: _Measurement, max_iterations: int) -> Restart:
        self._save(now)
        residual, is_near = now.residual, self._is_rounding(now, _NEAR_ROUNDING, strict=True)
        if not (is_near or self._passes_test(residual)):
            return Restart(None, max_iterations)
        # The norms need not fall together, so each restart asks for more than the last.
        self._restarts += 1
        gain = max(2 * self.criteria.excess(residual, strict=True), 4.0 ** min(self._restarts, 20))
        floor = min(now.rounding.tested, residual.tested) / 8
        if is_near:  # Rounding may have left a part that no x meets, so check again soon.
            max_iterations = min(
                max_iterations, now.iteration + max(now.iteration, _MIN_ITERATIONS_BETWEEN_CHECKS)
            )
        return Restart(max(residual.tested / gain, floor), max_iterations)

    def _confirm(self, now: _Measurement, max_iterations: int) -> Restart:
        """Perturb x, to see whether the method finds the same x again.

        A large residual may be within rounding for a bad reason: on a system with no solution, x
        grows until rounding hides b. The method does not find such an x a second time.
        """
        x, criteria = self._method.x, self.criteria
        self._save(now)
        self._driver.space.axpy(x, 1 - _DISPLACEMENT, x)
        # A norm that misleads has had to fall far below its threshold, and must do so again.
        reached = min(criteria.threshold, now.residual.tested)
        threshold = max(reached, now.rounding.tested / FAR_ABOVE_TOLERANCE)
        threshold = min(threshold, _SAME_SOLUTION**2 * criteria.b_norms.tested)
        self._confirmation = Restart(threshold, max_iterations)
        return self._confirmation

    def _judge_confirmation(
        self, state: State, earlier: _Measurement, max_iterations: int
    ) -> Restart | None:
        """A method that broke down on its way back to x goes on, for as long as it gets nearer."""
        change = self._true_residual.relative_change(self._method.x, self._driver.spare_vector())
        is_curable = (
            state.reason == Reason.DIVERGED_BREAKDOWN and self._method.restart_cures_breakdown
        )
        is_nearer = _SAME_SOLUTION < change < self._displacement
        if is_curable and is_nearer and state.iteration < max_iterations:
            self._displacement = change
            return self._confirmation
        self._conclude(state, self._restore(earlier), change <= _SAME_SOLUTION, max_iterations)
        return None

    def _save(self, now: _Measurement) -> None:
        self._earlier = now
        self._driver.space.multiply(self._driver.spare_vector(), None, self._method.x)

    def _restore(self, earlier: _Measurement) -> _Measurement:
        self._iterate.residual = earlier.residual
        self.criteria.limit_free_load(earlier.soft_load, earlier.rounding.free)
        self._driver.space.multiply(self._method.x, None, self._driver.spare_vector())
        return earlier
