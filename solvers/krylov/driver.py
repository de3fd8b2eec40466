"""The iteration that every method shares: start, steps in batches, reports, and the stop."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from mattypes.backend import Array, Operand

from .. import elementwise, tally
from ..maps import Diagonal
from .method import Method, System
from .state import HISTORY, Norm, Reason, State

_STEPS_IN_A_LONG_GRAPH = 8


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
    """From the norms of b and of the first residual, the one that `rtol` and `dtol` multiply."""


@dataclass(frozen=True)
class Observer:
    """`report(step, norm)` gets every residual norm, as a rule some steps late."""

    report: Callable[[int, float], None]
    test: Callable[[int, float], int] | None = None
    """Gives a reason to stop, or 0. With it, the host waits for each step before the next."""


class Solver:
    """Solves with one method, operator and preconditioner. All needs `backend.active()`."""

    def __init__(self, make_method: Callable[[System], Method], system: System) -> None:
        self.space = space = system.space
        self._order: Array | None = None
        if isinstance(system.M, Diagonal) and (own := system.A.in_own_order()):
            self._order, self._unpermuted = own[0], space.vector()
            system = dataclasses.replace(system, A=own[1], M=system.M.permuted(own[0]))
        self.system, self.method = system, make_method(system)
        self.replays = (
            space.on_gpu and not space.comm and system.A.only_launches and system.M.only_launches
        )
        self._graphs: dict[int, Callable[[], None]] | None = None

    def load(self, b: Operand, guess: Operand | None) -> None:
        self._from_zero = guess is None
        self._load(b, self.method.b)
        if guess is None:
            self.method.x.fill(0)
        else:
            self._load(guess, self.method.x)

    def solve(self, stop: Stopping, observer: Observer) -> State:
        """Iterate on what was loaded, up to the stop. `write_solution` then gives x."""
        method, self._reported = self.method, 0
        with np.errstate(all="ignore"):  # Infinities end the solve with a reason, on both devices.
            state = self._start(self._from_zero, stop)
            self._report(state, observer)
            first_norm = state.norm
            while not state.reason:
                count = self._batch(state, first_norm) if self.replays and not observer.test else 1
                self._take_steps(count)
                state = method.frame.read()
                if state.column == method.cycle and not state.reason:
                    state = self._restart(state, observer)
                else:
                    self._report(state, observer)
        tally.add_flops(state.steps * method.flops_per_row * self.space.size)
        return state

    def write_solution(self, target: Operand) -> None:
        """The current solution: after a solve, or inside an observer that has a test."""
        with np.errstate(all="ignore"):
            x = self.method.solution()
        if self._order is not None:
            self.space.run(elementwise.scatter, self._unpermuted, x, self._order)
            x = self._unpermuted
        self.space.backend.copy_out(x, target, self.space.counters)

    def _load(self, source: Operand, target: Array) -> None:
        space = self.space
        if self._order is None:
            space.backend.copy_in(source, target, space.counters)
        else:
            space.backend.copy_in(source, self._unpermuted, space.counters)
            space.run(elementwise.gather, target, self._unpermuted, self._order)

    def _first_residual(self, from_zero: bool) -> State:
        self.method.frame.write(State(norm_type=self.system.norm))
        self.method.start(from_zero)
        return self.method.frame.read()

    def _start(self, from_zero: bool, stop: Stopping) -> State:
        """Take the first residual, and arm the test."""
        rtol = None if self.system.norm == Norm.NONE else stop.rtol
        of_b = 0 if from_zero or rtol is None else self._first_residual(True).norm
        state = self._first_residual(from_zero)
        state.min_steps, state.last_reason = stop.min_steps, stop.last_reason
        state.max_steps = min(stop.max_steps, state.max_steps)
        if rtol is not None:
            reference = stop.relative_to(of_b or state.norm, state.norm)
            state.threshold, state.absolute = max(rtol * reference, stop.atol), stop.atol
            state.divergence = stop.dtol * reference
        state.judge()
        self.method.frame.write(state)
        return state

    def _report(self, state: State, observer: Observer, *, tested: bool = False) -> None:
        for step in range(self._reported, state.recorded):
            norm = float(state.norms[step % HISTORY])
            observer.report(step, norm)
            if observer.test and not tested:
                state.reason = observer.test(step, norm) or state.reason
        self._reported = state.recorded

    def _restart(self, state: State, observer: Observer) -> State:
        """The estimate at a cycle's end is tested, and the residual that replaces it reported."""
        state.reason = observer.test(state.steps, state.norm) if observer.test else 0
        tested = bool(state.reason)
        if not tested:
            self.method.restart()
            state = self.method.frame.read()
        self._report(state, observer, tested=tested)
        return state

    def _batch(self, state: State, first_norm: float) -> int:
        """Steps after the stop change nothing, but their products take time. So go half the way
        that the rate so far leaves, and never further than the steps behind."""
        count: float = min(HISTORY - 1, state.max_steps - state.steps)
        if self.method.cycle:
            count = min(count, self.method.cycle - state.column)
        if state.threshold >= 0:
            count = min(count, state.steps)
            if 0 < state.threshold < state.norm < first_norm:
                share = np.log(state.norm / state.threshold) / np.log(first_norm / state.norm)
                count = min(count, state.steps * share / 2)
        return max(int(count), 1)

    def _take_steps(self, count: int) -> None:
        if not self.replays or self._graphs is None:
            self.method.step()  # The first loads the kernels, which a capture may not.
            self._graphs, count = {}, count - 1
        long, short = divmod(count, _STEPS_IN_A_LONG_GRAPH)
        for steps in [_STEPS_IN_A_LONG_GRAPH] * long + [1] * short:
            if steps not in self._graphs:
                self._graphs[steps] = self._capture(steps)
            self._graphs[steps]()

    def _capture(self, steps: int) -> Callable[[], None]:
        def work() -> None:
            for _ in range(steps):
                self.method.step()

        return tally.capture(self.space.backend, work)
