"""A Krylov solver whose tolerance may change, and which gives up as soon as it looks doomed."""

from __future__ import annotations

import dataclasses
import math

from mattypes.backend import Array

from ..core.linear_operator import LinearOperator
from ..krylov.result import Result
from ..krylov.solver import Solver
from .result import AttemptError

DIVERGENCE = 1e4
_FIRST_FORECAST = 60  # Two cycles of GMRES.
_PATIENCE = 2  # Times the budget, as convergence often speeds up.


class KeptSolver(Solver):
    """New vectors and graphs for each tolerance would cost a small system as much as its solve."""

    def __init__(self, method: str, A: LinearOperator, M: LinearOperator, norm: str) -> None:
        # The residuals of the others may rise for long before they fall.
        self._forecast = _Forecast() if method in ("gmres", "minres") else None
        super().__init__(method, A, preconditioner=M, norm=norm, monitor=self._forecast)

    def solve_to(
        self, rtol: float, steps: int, b: Array, guess: Array | None, dtol: float = DIVERGENCE
    ) -> tuple[Result, str | None]:
        self._stop = dataclasses.replace(self._stop, rtol=rtol, max_iterations=steps, dtol=dtol)
        if self._forecast:
            self._forecast.rtol, self._forecast.max_steps = rtol, steps
        return self.solve_quietly(b, guess)


class _Forecast:
    """A monitor that ends a solve whose recent rate would take it far beyond its budget."""

    rtol: float
    max_steps: int

    def __init__(self) -> None:
        self._least: list[float] = []
        """The least norm up to each iteration."""

    def __call__(self, iteration: int, norm: float) -> None:
        least = self._least
        del least[iteration:]
        least.append(min(norm, least[-1]) if least else norm)
        target, now, earlier = self.rtol * least[0], least[-1], least[len(least) // 2]
        if iteration < _FIRST_FORECAST or not now > target > 0:
            return
        halves_left = (_PATIENCE * self.max_steps - iteration) / (iteration / 2)
        if halves_left * math.log(earlier / now) < math.log(now / target):
            fraction = now / least[0]
            raise AttemptError(f"it stalled after {iteration} iterations, at {fraction:.1e} of |b|")
