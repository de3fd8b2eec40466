"""The loop that every method shares: start, batches of iterations, reports, and the verdict."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Generator
from typing import NamedTuple, TypeVar, cast

import numpy as np

from ..core import counting, progress
from ..core.state import HISTORY_LENGTH, Norm, Reason, State
from .criteria import Criteria
from .iterate import Iterate
from .stopping import Observer, Outcome, Stopping, wants_advice
from .true_residual import Norms
from .verdict import UNCHECKED_REASONS, Restart, Verdict

T = TypeVar("T")
MOST_AT_ONCE = HISTORY_LENGTH - 1
"""The most iterations between two steps of a solve."""
_TEST_FIELDS = (
    *("threshold", "atol", "divergence_threshold"),
    *("min_iterations", "max_iterations", "reason_at_max"),
)


class Step(NamedTuple):
    """What a solve asks for next: the first residual if `iterations` is 0."""

    iterate: Iterate
    iterations: int = 0
    from_zero: bool = False
    position: tuple[int, float, float] | None = None
    """For the progress line."""

    def take(self) -> None:
        if self.iterations:
            self.iterate.advance(self.iterations)
        else:
            self.iterate.driver.start(self.from_zero)


Steps = Generator[Step, None, T]
"""A solve that leaves its steps to the caller, who may take fewer iterations than it asks for.

Where the method has no cycles, the caller may also take more, up to `MOST_AT_ONCE`.
"""


def solve(iterate: Iterate, stop: Stopping, observer: Observer) -> Outcome:
    """Improve `iterate` until it has converged or failed. Needs `backend.active()`."""
    return take_all(steps_of(iterate, stop, observer))


def steps_of(iterate: Iterate, stop: Stopping, observer: Observer) -> Steps[Outcome]:
    return _Loop(iterate, *iterate.driver.method.adapt_test(stop, observer)).run()


@np.errstate(all="ignore")
def take_all(steps: Steps[T]) -> T:
    with progress.task("solve") as task:
        while isinstance(step := next_step(steps), Step):
            task.name = step.iterate.driver.method.name
            task.position = step.position or task.position
            step.take()
    return step


def next_step(steps: Steps[T]) -> Step | T:
    """The next step, or the result."""
    try:
        return next(steps)
    except StopIteration as end:
        return cast("T", end.value)
    except RuntimeError as error:
        # A user's callback may end a solve by StopIteration, which a generator turns into this.
        if not isinstance(stop := error.__cause__, StopIteration):
            raise
    raise stop


def batch_size(
    most: float, done: int, first_norm: float, norm: float, threshold: float, growth: int = 1
) -> int:
    """How many iterations to launch before the next look at the state, after `done` of them.

    Iterations after the stop change nothing, but their SpMVs take time. So a batch goes half
    the way that the rate so far predicts, and is at most `growth` times all the batches before it.
    """
    if 0 < threshold < norm < first_norm and (gain := math.log(first_norm / norm)):
        most = min(most, done * min(growth, math.log(norm / threshold) / gain / 2))
    elif threshold >= 0:
        most = min(most, done)
    return max(int(most), 1)


class _Loop:
    """The state of the host during one solve."""

    _verdict: Verdict

    def __init__(self, iterate: Iterate, stop: Stopping, observer: Observer) -> None:
        self._iterate, self._stop, self._observer = iterate, stop, observer
        self._driver, self._method = iterate.driver, iterate.driver.method
        self._device_test = State(
            min_iterations=stop.min_iterations,
            max_iterations=min(stop.max_iterations, State.max_iterations),
            reason_at_max=stop.reason_at_max,
        )
        """Holds the `_TEST_FIELDS` of the test on the device."""
        self._observer_decides, self._observer_has_accepted = bool(observer.test), False
        self._reported = 0
        self._callbacks = progress.hidden() if observer.may_print else contextlib.nullcontext()

    def run(self) -> Steps[Outcome]:
        state = yield from self._start()
        state = yield from self._run_recurrence(state)
        while self._stop.is_checked and self._verdict.must_check(state):
            current_limit = self._observer.max_iterations
            limit = current_limit() if current_limit else self._stop.max_iterations
            if not (restart := self._check(state, limit)):
                break
            state = yield from self._restart(state, restart)
            state = yield from self._run_recurrence(state)
        self._report(state, tested=True)
        counting.add_flops(state.iteration * self._method.flops_per_row * self._driver.space.size)
        norm = state.norm * self._iterate.norm_unit
        count = self._method.reported_iterations(state.iteration, self._stop.max_iterations)
        advice = self._driver.system.M.advice if wants_advice(state.reason, count) else None
        return Outcome(state.reason, count, norm, self._verdict.notice, advice)

    def _first_residual(self, from_zero: bool) -> Steps[State]:
        self._method.workspace.reset(norm_type=self._driver.system.norm)
        yield Step(self._iterate, from_zero=from_zero)
        return self._method.workspace.read()

    def _start(self) -> Steps[State]:
        """Compute the first residual, and set the thresholds from it."""
        iterate, stop, test = self._iterate, self._stop, self._device_test
        epsilon = float(np.finfo(self._driver.space.dtype).eps)
        rtol = None if self._driver.system.norm == Norm.NONE else stop.rtol
        b_norm = reference_b_norm = 0.0
        if rtol is not None and not iterate.from_zero:
            b_norm = reference_b_norm = (yield from self._first_residual(True)).norm
            if stop.b_norm_type:
                norms = self._driver.true_residual.norms(self._method.b, stop.b_norm_type)
                reference_b_norm = norms.tested
        state = yield from self._first_residual(iterate.from_zero)
        if iterate.may_drop_guess and rtol is not None:
            has_overflowed = state.reason == Reason.DIVERGED_NANORINF
            if has_overflowed or b_norm < math.sqrt(epsilon) * state.norm:
                self._method.x.fill(0)
                state = yield from self._first_residual(True)
        if rtol is not None:
            both = reference_b_norm or state.norm, state.norm
            test.atol = stop.atol / iterate.norm_unit
            test.threshold = max(rtol * stop.reference(*both), test.atol)
            reference = (stop.divergence_reference or stop.reference)(*both)
            test.divergence_threshold = stop.dtol * reference * iterate.divergence_margin
        b_norms = Norms(b_norm or state.norm, math.nan, math.nan, math.nan)
        atol = stop.atol * iterate.factor
        criteria = Criteria(test.threshold, b_norms, atol, epsilon, stop.has_null_space)
        self._verdict = Verdict(iterate, criteria)
        return self._enable_test(state)

    def _enable_test(self, state: State) -> State:
        if not self._observer_decides:
            for name in _TEST_FIELDS:
                setattr(state, name, getattr(self._device_test, name))
            state.test_convergence()
        self._method.workspace.write(state)
        return state

    def _run_recurrence(self, state: State) -> Steps[State]:
        """Iterate until the recurrence stops."""
        first_norm, first_iteration = state.norm, state.iteration
        runs_ahead = self._driver.uses_graphs and not (
            self._observer.test or self._observer.is_prompt
        )
        self._report(state)
        while not state.reason:
            count = self._batch_size(state, first_norm, first_iteration) if runs_ahead else 1
            unit = self._iterate.norm_unit
            position = state.iteration, state.norm * unit, self._device_test.threshold * unit
            yield Step(self._iterate, count, position=position)
            if runs_ahead:  # The host reports the previous batch while the GPU works on this one.
                self._report(state)
            state = self._method.workspace.read()
            if state.column == self._method.cycle_length and not state.reason:
                state = self._next_cycle(state)
            elif not runs_ahead:
                self._report(state)
        if state.iteration and not first_iteration:
            reduction = first_norm / state.norm if state.norm else math.inf
            self._driver.last_run = state.iteration, reduction
        return state

    def _batch_size(self, state: State, first_norm: float, first_iteration: int) -> int:
        count = min(MOST_AT_ONCE, state.max_iterations - state.iteration)
        if self._method.cycle_length:
            count = min(count, self._method.cycle_length - state.column)
        if self._method.is_fused and not state.iteration:  # The last solve's rate is all we have.
            done, reduction = self._driver.last_run
            return batch_size(count, done, reduction * state.norm, state.norm, state.threshold)
        done = state.iteration - first_iteration
        growth = 3 if self._method.is_fused else 1  # Then only the SpMV would be wasted.
        return batch_size(count, done, first_norm, state.norm, state.threshold, growth)

    def _next_cycle(self, state: State) -> State:
        """Test the estimate at the end of a cycle, and report the residual that replaces it."""
        state.reason = self._ask(state.iteration, state.norm) if self._observer.test else 0
        tested, self._observer_has_accepted = bool(state.reason), state.reason > 0
        if not tested:
            self._method.restart()
            state = self._method.workspace.read()
        self._report(state, tested=tested)
        return state

    def _check(self, state: State, max_iterations: int) -> Restart | None:
        """Judge a stop by b - A x. With no restart, `state` is left with the final reason."""
        verdict, criteria = self._verdict, self._verdict.criteria
        self._iterate.update_x()
        true_norm = verdict.measure().tested
        if state.reason > 0 and (self._observer_decides or criteria.threshold < 0):
            self._infer_threshold(state, true_norm)
            is_users_test = self._observer_has_accepted and self._device_test.threshold < 0
            if is_users_test and not state.iteration:
                return None  # A user's test may decline to solve at all.
        restart = verdict.decide(state, max_iterations)
        assert self._iterate.residual is not None
        true_norm = self._iterate.residual.tested
        if not true_norm <= criteria.threshold and math.isfinite(true_norm):
            state.norm = state.history[(state.recorded - 1) % HISTORY_LENGTH] = true_norm
        return restart

    def _infer_threshold(self, state: State, true_norm: float) -> None:
        """An observer's tolerance is unknown, but it is at least any norm that it has accepted."""
        criteria = self._verdict.criteria
        accepted = state.norm if criteria.threshold >= 0 else 2 * state.norm
        if self._observer_decides and true_norm > accepted > criteria.threshold:
            accepted = true_norm if self._ask(state.iteration, true_norm) > 0 else accepted
        if self._observer_has_accepted or criteria.threshold < 0:
            criteria.threshold = max(criteria.threshold, accepted)

    def _restart(self, stopped: State, restart: Restart) -> Steps[State]:
        """Start the recurrence again from b - A x."""
        self._report(stopped, tested=True)
        state, test = (yield from self._first_residual(False)), self._device_test
        state.iteration, state.recorded = stopped.iteration, stopped.iteration + 1
        state.history[state.iteration % HISTORY_LENGTH] = state.norm
        test.max_iterations = min(restart.max_iterations, State.max_iterations)
        if restart.threshold is not None:
            self._observer_decides, test.threshold = False, restart.threshold
            test.min_iterations, test.reason_at_max = 0, Reason.DIVERGED_MAX_IT
        return self._enable_test(state)

    def _ask(self, iteration: int, norm: float) -> int:
        """Call the observer's test. Once the verdict has set a threshold, it can only give up."""
        assert self._observer.test is not None
        with self._callbacks:
            reason = self._observer.test(iteration, norm * self._iterate.norm_unit)
        return reason if self._observer_decides or reason in UNCHECKED_REASONS else min(reason, 0)

    def _report(self, state: State, *, tested: bool = False) -> None:
        """The last norm before a stop waits for the verdict, unless the observer has a test."""
        report, has_test = self._observer.report, bool(self._observer.test)
        end = state.recorded - bool(state.reason and not tested and not has_test)
        if end <= self._reported:
            return
        places = np.arange(self._reported, end) % HISTORY_LENGTH
        norms, unit = state.history[places], self._iterate.norm_unit
        with self._callbacks:
            if not has_test:
                report(self._reported, (norms * unit).tolist())
            else:
                for iteration, norm in enumerate(norms.tolist(), self._reported):
                    report(iteration, [norm * unit])
                    if not tested:
                        reason = self._ask(iteration, norm)
                        state.reason = reason or state.reason
                        self._observer_has_accepted = reason > 0
        self._reported = end
