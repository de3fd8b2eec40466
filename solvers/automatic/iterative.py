"""An attempt by a Krylov method, which is given up as soon as it looks doomed."""

from __future__ import annotations

import dataclasses
import math
from typing import Any

import numpy as np

from mattypes.backend import Array
from mattypes.core.matrix import Matrix, state_of

from ..amg.method import Multigrid
from ..core.conversion import as_operator
from ..core.linear_operator import LinearOperator
from ..core.operator import DeviceOperator
from ..core.preconditioner import Preconditioner
from ..core.preconditioner_method import Problem
from ..krylov.result import Result
from ..krylov.scaling import row_weights
from ..krylov.solver import Solver
from ..preconditioners.incomplete import ilu
from ..preconditioners.jacobi import jacobi
from .hints import Hints
from .plan import Choice
from .probe import UNDERESTIMATE, GeneralProbe, HermitianProbe, Probe
from .result import Attempt, AttemptError
from .rounding import is_only_rounding, most_rounding, rounding_of_product, row_norms, with_signs_of
from .saddle_point import SaddlePoint
from .sizes import Sizes, allowed_error, max_norm

_FIRST_FORECAST = 60  # Two cycles of GMRES.
_PATIENCE = 2  # Times the budget, as convergence often speeds up.
_MOST_ROUNDING = 1e-3  # As a fraction of b. Beyond it, factors must tell if there is a solution.
_CORRECTION_RTOL, _MOST_CORRECTIONS = 1e-3, 3
_NEAR_ROUNDING, _DIVERGENCE = 2, 1e4  # Factors.
_SINGULAR = "the rows or the columns of the matrix sum to zero, so x is one of many solutions"
_NEARLY_SINGULAR = (
    "x solves the system to rounding, but it may be one of many solutions: the iteration fails for "
    "a random b, so the matrix is singular or very ill-conditioned"
)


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
        self._state, self._is_hermitian = state_of(A), choice.relies_on.is_nearly_hermitian
        self._solvers: dict[tuple[bool, float], Solver] = {}
        self._probes: dict[bool, tuple[int, Probe | None]] = {}
        """For A and for its adjoint, with the version of the values. None if its solve failed."""

    def attempt(self, B: Array, adjoint: bool, *, sums_to_zero: bool) -> Attempt:
        """Solve for the columns of B, which is on the matrix's device."""
        adjoint = adjoint and not self._is_hermitian
        result, notice = self._solve(B, None, adjoint)
        is_one = B.shape[1] == 1
        columns = [dataclasses.replace(result, x=result.x[:, 0])] if is_one else [*result.columns]
        notice = notice or (_SINGULAR if sums_to_zero else None)
        if allowed_error(self._rtol) >= 1:
            return Attempt(columns, notice)
        R = B - self._operators(adjoint)[0] @ result.x
        for k, column in enumerate(columns):
            if not max_norm(column.x):  # b is zero.
                continue
            if probe := self._probe(column, B[:, k], adjoint, sums_to_zero):
                columns[k] = self._corrected(column, B[:, k], R[:, k], probe, adjoint)
            else:
                columns[k] = self._polished(column, B[:, k], adjoint)
                notice = notice or _NEARLY_SINGULAR
        return Attempt(columns, notice)

    def _operators(self, adjoint: bool) -> tuple[LinearOperator, LinearOperator]:
        return (self._A.H, self._M.H) if adjoint else (self._A, self._M)

    def _device_operator(self, adjoint: bool) -> DeviceOperator:
        A = self._operators(adjoint)[0]
        return A.on(A.space_on(self._state.backend))

    def _new_solver(self, adjoint: bool, rtol: float, steps: int, **stop: Any) -> Solver:
        method, (A, M) = self._choice.method, self._operators(adjoint)
        # The residuals of the others may rise for long before they fall.
        forecast = _Forecast(rtol, steps) if method in ("gmres", "minres") else None
        stop |= {"rtol": rtol, "max_steps": steps}
        return Solver(method, A, preconditioner=M, monitor=forecast, **stop)

    def _solver(self, adjoint: bool, rtol: float) -> Solver:
        if (adjoint, rtol) not in self._solvers:
            self._solvers[adjoint, rtol] = self._new_solver(adjoint, rtol, self._choice.max_steps)
        return self._solvers[adjoint, rtol]

    def _solve(self, b: Array, guess: Array | None, adjoint: bool) -> tuple[Result, str | None]:
        result, notice = self._solver(adjoint, self._rtol).solve_quietly(b, guess)
        if not result:
            raise AttemptError(_ending_of(result))
        if notice and result.relative_residual > _MOST_ROUNDING:
            raise AttemptError(notice)
        return result, notice

    def _probe(self, solved: Result, b: Array, adjoint: bool, sums_to_zero: bool) -> Probe | None:
        """One serves every b, until the values change. None if A may be singular."""
        version, probe = self._probes.get(adjoint, (-1, None))
        if version == self._state.version:
            return probe
        steps = max(self._choice.max_steps, _PATIENCE * solved.steps)
        A, probe = self._device_operator(adjoint), None
        weights, stop = A.cached(row_weights), dict[str, Any]()
        if self._is_hermitian:  # The plain residual grows as a load moves to stiffer rows.
            spread = 1.0 if weights is None else max_norm(weights) * max_norm(row_norms(A))
            stop = {"norm": "unpreconditioned", "dtol": min(_DIVERGENCE * spread, 1e300)}

        def solve(z: Array, rtol: float) -> Array:
            result = self._new_solver(adjoint, rtol, steps, **stop).solve_quietly(z)[0]
            if not result:
                raise AttemptError(_ending_of(result))
            return result.x

        size = math.sqrt(max_norm(b)) / math.sqrt(max_norm(solved.x))
        try:
            if self._is_hermitian:
                probe = HermitianProbe(A.space, solve, size, sums_to_zero)
            elif not sums_to_zero:
                probe = GeneralProbe(A.space, solve, size, weights)
        except AttemptError as error:
            if self._choice.is_weak and not sums_to_zero:
                raise AttemptError(f"x may be wrong, since for a random b: {error}") from None
        self._probes[adjoint] = self._state.version, probe
        return probe

    def _corrected(self, result: Result, b: Array, r: Array, probe: Probe, adjoint: bool) -> Result:
        """Iterative refinement, until the estimate of the error is well within its limit."""
        A, wanted = self._device_operator(adjoint), allowed_error(self._rtol) / UNDERESTIMATE
        for corrections_left in reversed(range(_MOST_CORRECTIONS + 1)):
            x = Sizes.of(result.x)
            error, most_scatter = probe.error(x, r), probe.scatter(x, most_rounding(A, x.largest))
            if max(error, most_scatter * math.sqrt(r.size)) <= wanted:
                return result
            deviations = rounding_of_product(A, result.x)
            scatter = probe.scatter(x, deviations)
            if error <= max(wanted, _NEAR_ROUNDING * probe.caution * scatter):
                if r.dtype != np.float32:  # There, the worst case would refuse ordinary problems.
                    worst = probe.error(x, with_signs_of(result.x, deviations))
                    scatter = max(UNDERESTIMATE * scatter, worst)
                if scatter <= allowed_error(self._rtol):
                    return result
                raise AttemptError(f"rounding may change x by {scatter:.0e} of its size")
            if corrections_left:
                result = self._improved(result, b, r, adjoint)
                r = b - self._operators(adjoint)[0] @ result.x
        raise AttemptError(f"refinement leaves x wrong by about {error:.0e} of its size")

    def _improved(self, result: Result, b: Array, r: Array, adjoint: bool) -> Result:
        correction = self._solver(adjoint, _CORRECTION_RTOL).solve_quietly(r)[0]
        if not correction:
            raise AttemptError(f"x may be wrong, and for its error: {_ending_of(correction)}")
        return _joined(result, correction, self._solve(b, result.x + correction.x, adjoint)[0])

    def _polished(self, result: Result, b: Array, adjoint: bool) -> Result:
        """Go on until only rounding is left. No factorisation could tell a better x from this."""
        epsilon = float(np.finfo(b.dtype).eps)
        last = self._solver(adjoint, epsilon).solve_quietly(b, result.x)[0]
        r = b - self._operators(adjoint)[0] @ last.x
        if not is_only_rounding(self._device_operator(adjoint), last.x, r):
            raise AttemptError("x may be wrong: a random b fails, and b is not met to rounding")
        reason = last.reason if last else result.reason
        return dataclasses.replace(_joined(result, last), reason=reason, converged=True)


def _ending_of(result: Result) -> str:
    ending = f"{result.reason.name} after {result.steps} iterations"
    return f"{ending}, with |b - A x| at {result.relative_residual:.1e} of |b|"


def _joined(first: Result, *later: Result) -> Result:
    """The last result, with the iterations of all."""
    norms = np.concatenate([first.norms, *(each.norms[1:] for each in later)])
    steps = first.steps + sum(each.steps for each in later)
    return dataclasses.replace(later[-1], steps=steps, norms=norms)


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
