"""An attempt by a Krylov method, which is given up as soon as it looks doomed."""

from __future__ import annotations

import dataclasses
import functools
import math

from mattypes.backend import Array
from mattypes.core.matrix import Matrix

from ..amg.method import Multigrid
from ..core.conversion import as_operator
from ..core.linear_operator import LinearOperator
from ..core.operator import DeviceOperator
from ..core.preconditioner import Preconditioner
from ..core.preconditioner_method import Problem
from ..krylov.solver import Solver
from ..preconditioners.incomplete import ilu
from ..preconditioners.jacobi import jacobi
from .hints import Hints
from .plan import Choice
from .result import Attempt, AttemptError
from .saddle_point import SaddlePoint

_FIRST_FORECAST = 60  # Two cycles of GMRES.
_PATIENCE = 2  # Times the budget, as convergence often speeds up.
_MOST_ROUNDING = 1e-3  # As a fraction of b. Beyond it, factors must tell if there is a solution.


def set_up_preconditioner(A: Matrix, name: str, hints: Hints, block_size: int) -> Preconditioner:
    if name == "jacobi":
        return jacobi(A)
    if name == "ilu":
        return ilu(A)
    if name == "fieldsplit":
        return Preconditioner(A, SaddlePoint)

    class WithBlocks(Multigrid):
        """The matrix need not have been made with its block size."""

        def setup(self, problem: Problem) -> DeviceOperator:
            block, points = (block_size, block_size), hints.coordinates
            return super().setup(dataclasses.replace(problem, block=block, coordinates=points))

    return Preconditioner(A, WithBlocks, near_null_space=hints.near_null_space)


class Iterative:
    """A Krylov method with the preconditioner `M`, which follows the changes of `A`."""

    def __init__(self, A: Matrix, M: Preconditioner, choice: Choice, rtol: float) -> None:
        self._A, self._M, self._choice, self._rtol = as_operator(A), M, choice, rtol
        self._solver = self._solver_of(self._A, M)

    def _solver_of(self, A: LinearOperator, M: LinearOperator) -> Solver:
        method, steps = self._choice.method, self._choice.max_steps
        # The residuals of the others may rise for long before they fall.
        forecast = _Forecast(self._rtol, steps) if method in ("gmres", "minres") else None
        return Solver(
            method, A, preconditioner=M, rtol=self._rtol, max_steps=steps, monitor=forecast
        )

    @functools.cached_property
    def _adjoint_solver(self) -> Solver:
        if self._choice.relies_on.is_nearly_hermitian:
            return self._solver
        return self._solver_of(self._A.H, self._M.H)

    def attempt(self, B: Array, adjoint: bool) -> Attempt:
        """Solve for the columns of B, which is on the host or on the GPU."""
        solver = self._adjoint_solver if adjoint else self._solver
        result, notice = solver.solve_quietly(B)
        if not result:
            ending = f"{result.reason.name} after {result.steps} iterations"
            raise AttemptError(f"{ending}, with |b - A x| at {result.relative_residual:.1e} of |b|")
        if notice and result.relative_residual > _MOST_ROUNDING:
            raise AttemptError(notice)
        is_one = B.shape[1] == 1
        columns = [dataclasses.replace(result, x=result.x[:, 0])] if is_one else result.columns
        return Attempt(list(columns), notice)


class _Forecast:
    """A monitor that ends a solve whose recent rate would take it far beyond its budget."""

    def __init__(self, rtol: float, max_steps: int) -> None:
        self._rtol, self._max_steps = rtol, max_steps
        self._least: list[float] = []
        """The least norm up to each iteration."""

    def __call__(self, iteration: int, norm: float) -> None:
        least = self._least
        del least[iteration:]
        least.append(min(norm, least[-1]) if least else norm)
        target, now, earlier = self._rtol * least[0], least[-1], least[len(least) // 2]
        if iteration < _FIRST_FORECAST or not now > target > 0:
            return
        halves_left = (_PATIENCE * self._max_steps - iteration) / (iteration / 2)
        if halves_left * math.log(earlier / now) < math.log(now / target):
            fraction = now / least[0]
            raise AttemptError(f"it stalled after {iteration} iterations, at {fraction:.1e} of |b|")
