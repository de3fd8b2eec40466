"""An attempt by a Krylov method, which is given up as soon as it looks doomed."""

from __future__ import annotations

import dataclasses
import math

from mattypes.backend import Array
from mattypes.core.matrix import Matrix

from ..amg.method import Multigrid
from ..core.conversion import as_operator
from ..core.linear_operator import LinearOperator
from ..core.operator import DeviceOperator
from ..core.preconditioner import Preconditioner
from ..core.preconditioner_method import Problem
from ..krylov.result import Result
from ..krylov.solver import Solver
from ..preconditioners.incomplete import ilu
from ..preconditioners.jacobi import jacobi
from .error_check import CORRECTION_RTOL, corrected, has_slowed
from .hints import Hints
from .plan import Choice
from .result import Attempt, AttemptError
from .saddle_point import SaddlePoint
from .sizes import allowed_error, max_norm

_FIRST_FORECAST = 60  # Two cycles of GMRES.
_PATIENCE = 2  # Times the budget, as convergence often speeds up.
_MOST_ROUNDING = 1e-3  # As a fraction of b. Beyond it, factors must tell if there is a solution.
_UNDERESTIMATE = 100  # A preconditioner may make an error seem so many times too small.
_SINGULAR = "the rows or the columns of the matrix sum to zero, so x is one of many solutions"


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
        self._solvers: dict[tuple[bool, float], Solver] = {}

    def _operators(self, adjoint: bool) -> tuple[LinearOperator, LinearOperator]:
        return (self._A.H, self._M.H) if adjoint else (self._A, self._M)

    def _solver(self, adjoint: bool, rtol: float) -> Solver:
        if (adjoint, rtol) not in self._solvers:
            method, steps = self._choice.method, self._choice.max_steps
            A, M = self._operators(adjoint)
            # The residuals of the others may rise for long before they fall.
            forecast = _Forecast(rtol, steps) if method in ("gmres", "minres") else None
            self._solvers[adjoint, rtol] = Solver(
                method, A, preconditioner=M, rtol=rtol, max_steps=steps, monitor=forecast
            )
        return self._solvers[adjoint, rtol]

    def attempt(self, B: Array, adjoint: bool, *, is_singular: bool) -> Attempt:
        """Solve for the columns of B, which is on the matrix's device."""
        adjoint = adjoint and not self._choice.relies_on.is_nearly_hermitian
        result, notice = self._solve(B, None, adjoint)
        is_one = B.shape[1] == 1
        columns = [dataclasses.replace(result, x=result.x[:, 0])] if is_one else [*result.columns]
        if is_singular:  # Its x has no error to measure.
            return Attempt(columns, notice or _SINGULAR)
        allowed = allowed_error(self._rtol)
        for k in self._doubtful(columns, B, result.x, adjoint) if allowed < 1 else ():
            columns[k] = self._corrected(columns[k], B[:, k], adjoint, allowed)
        return Attempt(columns, notice)

    def _solve(self, b: Array, guess: Array | None, adjoint: bool) -> tuple[Result, str | None]:
        result, notice = self._solver(adjoint, self._rtol).solve_quietly(b, guess)
        if not result:
            ending = f"{result.reason.name} after {result.steps} iterations"
            raise AttemptError(f"{ending}, with |b - A x| at {result.relative_residual:.1e} of |b|")
        if notice and result.relative_residual > _MOST_ROUNDING:
            raise AttemptError(notice)
        return result, notice

    def _doubtful(self, columns: list[Result], B: Array, X: Array, adjoint: bool) -> list[int]:
        """The columns that show a sign of a large error. To measure it costs half a solve."""
        signs = [self._choice.is_fallback or has_slowed(each.norms) for each in columns]
        if self._choice.preconditioner != "jacobi" and not all(signs):
            A, M = self._operators(adjoint)
            errors, most = M @ (B - A @ X), allowed_error(self._rtol) / _UNDERESTIMATE
            for k, each in enumerate(columns):
                signs[k] = signs[k] or max_norm(errors[:, k]) > most * max_norm(each.x)
        return [k for k, sign in enumerate(signs) if sign]

    def _corrected(self, result: Result, b: Array, adjoint: bool, allowed: float) -> Result:
        rough = self._solver(adjoint, CORRECTION_RTOL)
        return corrected(
            result,
            b,
            self._operators(adjoint)[0],
            lambda r: rough.solve_quietly(r)[0],
            lambda guess: self._solve(b, guess, adjoint)[0],
            allowed,
        )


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
