"""`InnerSolve`: a KSP inside a preconditioner or a Schur complement, as an operator."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable

import numpy as np

from mattypes.backend import Array

from ..core.operator import DeviceOperator
from ..core.state import Reason
from ..krylov import loop
from ..krylov.driver import Driver
from ..krylov.iterate import Iterate
from ..krylov.method import KrylovMethod, System
from ..krylov.stopping import NO_OBSERVER, Outcome, Stopping


def has_failed(reason: int) -> bool:
    """As in PETSc, an inner solver may run out of iterations."""
    return reason < 0 and reason != Reason.DIVERGED_MAX_IT


class InnerSolve(DeviceOperator):
    """Solves from x = 0, and gives infinities if it fails. `publish` gets each outcome."""

    is_exact = False

    def __init__(
        self,
        make_method: Callable[[System], KrylovMethod],
        system: System,
        adjoint_preconditioner: Callable[[], DeviceOperator],
        stop: Stopping,
        publish: Callable[[Outcome], None],
    ) -> None:
        self._make_method, self._system, self._stop = make_method, system, stop
        self._adjoint_preconditioner, self._publish = adjoint_preconditioner, publish
        self._driver, self.space = Driver(make_method, system), system.space
        name = self._driver.method.name
        self.description = f"an inner solve by {name}, with {system.M.description}"

    def apply(self, x: Array, y: Array) -> None:
        iterate = Iterate(self._driver, self.space.operand(x), None)
        outcome = loop.solve(iterate, self._stop, NO_OBSERVER)
        iterate.write_solution(self.space.operand(y))
        self._publish(outcome)
        if has_failed(outcome.reason):
            y.fill(np.inf)

    def adjoint(self) -> InnerSolve:
        A, M = self._system.A, self._system.M
        system = dataclasses.replace(
            self._system, A=A.kept_adjoint, M=self._adjoint_preconditioner()
        )
        return InnerSolve(self._make_method, system, lambda: M, self._stop, self._publish)
