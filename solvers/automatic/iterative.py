"""An attempt by a Krylov method, which is given up as soon as it looks doomed."""

from __future__ import annotations

import dataclasses
import math
import sys
from typing import NamedTuple

import numpy as np

from mattypes.backend import Array
from mattypes.core.matrix import Matrix, state_of

from ..amg.method import Multigrid
from ..core.conversion import as_operator
from ..core.diagonal import Diagonal
from ..core.linear_operator import LinearOperator
from ..core.operator import DeviceOperator
from ..core.preconditioner import Preconditioner
from ..core.preconditioner_method import Problem
from ..core.state import Reason
from ..krylov.result import Result
from ..krylov.scaling import row_weights
from ..preconditioners.incomplete import ilu
from ..preconditioners.jacobi import Jacobi
from .hints import Hints
from .kept_solver import DIVERGENCE, KeptSolver
from .plan import Choice
from .probe import RISK, UNDERESTIMATE, GeneralProbe, HermitianProbe, Probe, random_vector
from .result import Attempt, AttemptError
from .rounding import is_only_rounding, most_rounding, rounding_of_product, row_norms, with_signs_of
from .saddle_point import SaddlePoint
from .sizes import Sizes, allowed_error, max_norm, norm

_MOST_ROUNDING = 1e-3  # As a fraction of b. Beyond it, factors must tell if there is a solution.
_CORRECTION_RTOL, _MOST_CORRECTIONS = 1e-3, 3
_LAG = 30  # A residual may have to fall so many times further than its error.
_NEAR_ROUNDING = 2  # A factor.
_SPARE = 2  # The residuals of two solves add up.
_SINGULAR = "the rows or the columns of the matrix sum to zero, so x is one of many solutions"
_NEARLY_SINGULAR = (
    "x solves the system to rounding, but it may be one of many solutions: the iteration fails for "
    "a random b, so the matrix is singular or very ill-conditioned"
)


def set_up_preconditioner(
    A: Matrix, name: str, hints: Hints, block_size: int, diagonal: Array | None
) -> Preconditioner:
    """A `diagonal` is that of A's present values, and has no zero."""
    if name == "jacobi":
        return _jacobi(A, [] if diagonal is None else [diagonal])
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


def _jacobi(A: Matrix, known: list[Array]) -> Preconditioner:
    class FromSurvey(Jacobi):
        """To extract the diagonal again would take a fifth of a small solve's time."""

        def setup(self, problem: Problem) -> DeviceOperator:
            if not known:
                return super().setup(problem)
            return Diagonal(problem.space, problem.space.backend.keep(1 / known.pop()))

    return Preconditioner(A, FromSurvey)


class Iterative:
    """A Krylov method with the preconditioner `M`, which follows the changes of `A`."""

    def __init__(self, A: Matrix, M: Preconditioner, choice: Choice, rtol: float) -> None:
        self._A, self._M, self._choice, self._rtol = as_operator(A), M, choice, rtol
        self._state, self._is_hermitian = state_of(A), choice.relies_on.is_nearly_hermitian
        self._solvers: dict[bool, KeptSolver] = {}
        self._probes: dict[bool, tuple[int, Probe | None]] = {}
        """For A and for its adjoint, with the version of the values. None if its solve failed."""

    def attempt(
        self, B: Array, guess: Array | None, adjoint: bool, *, sums_to_zero: bool
    ) -> Attempt:
        """Solve for the columns of B, which is on the matrix's device."""
        adjoint, is_one = adjoint and not self._is_hermitian, B.shape[1] == 1
        is_probed, start = allowed_error(self._rtol) < 1, None
        if self._choice.probes_alongside and is_one and is_probed and guess is None:
            start = None if sums_to_zero or self._has_probe(adjoint) else self._solve_pair(B[:, 0])
        if start:
            columns, X, notice = [start.result], start.result.x[:, None], start.notice
        else:
            result, notice = self._solve(B, guess, adjoint)
            X = result.x
            columns = [dataclasses.replace(result, x=X[:, 0])] if is_one else [*result.columns]
        notice = notice or (_SINGULAR if sums_to_zero else None)
        if not is_probed:
            return Attempt(columns, notice)
        R = B - self._operators(adjoint)[0] @ X
        for k, column in enumerate(columns):
            if not column.steps and not max_norm(column.x):  # b is zero.
                continue
            if not self._has_probe(adjoint):
                probe = self._new_probe(column, B[:, k], start, adjoint, sums_to_zero)
                self._probes[adjoint] = self._state.version, probe
            if probe := self._probes[adjoint][1]:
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

    def _solver(self, adjoint: bool) -> KeptSolver:
        if adjoint not in self._solvers:
            operators = self._operators(adjoint)
            self._solvers[adjoint] = KeptSolver(self._choice.method, *operators, "scaled")
        return self._solvers[adjoint]

    def _run(
        self, rtol: float, b: Array, guess: Array | None, adjoint: bool
    ) -> tuple[Result, str | None]:
        return self._solver(adjoint).solve_to(rtol, self._choice.max_steps, b, guess)

    def _solve(self, b: Array, guess: Array | None, adjoint: bool) -> tuple[Result, str | None]:
        result, notice = self._run(self._rtol, b, guess, adjoint)
        _require_converged(result, keeps_x=b.ndim == 2 and self._choice.method == "cg")
        if notice and result.relative_residual > _MOST_ROUNDING:
            raise AttemptError(notice)
        return result, notice

    def _solve_pair(self, b: Array) -> _Start | None:
        """Solve for b and for b + z together, so that the probe's iterations share A and M.

        z has the size at which the tolerance for b is also that of the probe. That tolerance is
        tight, as further iterations cost little here, and a correction would cost much.
        """
        space, b_norm, rtol = self._device_operator(False).space, norm(b), self._rtol / _LAG
        size = b_norm * rtol / RISK
        if not 0 < _SPARE * size * math.sqrt(b.size) < b_norm:
            return None
        both = space.backend.xp.stack([b, b + random_vector(space, _SPARE * size)]).T
        results, notice = self._run(rtol, both, None, False)
        own, shifted = results.columns
        if not own and not own.relative_residual <= self._rtol:
            _require_converged(own, keeps_x=False)
        y = shifted.x - own.x
        if notice:  # It may be about the other column, or about the tight tolerance.
            last, notice = self._solve(b, own.x, False)
            own = _joined(own, last)
        return _Start(own, notice, _SPARE * size, y)

    def _has_probe(self, adjoint: bool) -> bool:
        """One serves every b, until the values change."""
        return self._probes.get(adjoint, (-1,))[0] == self._state.version

    def _new_probe(
        self, solved: Result, b: Array, start: _Start | None, adjoint: bool, sums_to_zero: bool
    ) -> Probe | None:
        """None if A may be singular."""
        A, solver, dtol = self._device_operator(adjoint), self._solver(adjoint), DIVERGENCE
        weights, steps = A.cached(row_weights), max(self._choice.max_steps, 2 * solved.steps)
        if self._is_hermitian and weights is not None:
            solver = KeptSolver(self._choice.method, self._A, self._M, "unpreconditioned")
            # The plain residual grows as a load moves to stiffer rows.
            dtol = min(dtol * max_norm(weights) * max_norm(row_norms(A)), sys.float_info.max)

        def solve(z: Array, rtol: float) -> Array:
            result = solver.solve_to(rtol, steps, z, start.y if start else None, dtol)[0]
            _require_converged(result, keeps_x=False)
            return result.x

        size = start.size if start else math.sqrt(max_norm(b)) / math.sqrt(max_norm(solved.x))
        try:
            if self._is_hermitian:
                return HermitianProbe(A.space, solve, size, sums_to_zero)
            return None if sums_to_zero else GeneralProbe(A.space, solve, size, weights)
        except AttemptError as error:
            if self._choice.is_weak and not sums_to_zero:
                raise AttemptError(f"x may be wrong, since for a random b: {error}") from None
            return None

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
                is_first = corrections_left == _MOST_CORRECTIONS
                rtol = max(_CORRECTION_RTOL, is_first * wanted / error / _LAG)
                result = self._improved(result, b, r, rtol, adjoint)
                r = b - self._operators(adjoint)[0] @ result.x
        raise AttemptError(f"refinement leaves x wrong by about {error:.0e} of its size")

    def _improved(self, result: Result, b: Array, r: Array, rtol: float, adjoint: bool) -> Result:
        correction = self._run(rtol, r, None, adjoint)[0]
        if not correction:
            raise AttemptError(f"x may be wrong, and for its error: {_ending_of(correction)}")
        return _joined(result, correction, self._solve(b, result.x + correction.x, adjoint)[0])

    def _polished(self, result: Result, b: Array, adjoint: bool) -> Result:
        """Go on until only rounding is left. No factorisation could tell a better x from this."""
        epsilon = float(np.finfo(b.dtype).eps)
        last = self._run(epsilon, b, result.x, adjoint)[0]
        r = b - self._operators(adjoint)[0] @ last.x
        if not is_only_rounding(self._device_operator(adjoint), last.x, r):
            raise AttemptError("x may be wrong: a random b fails, and b is not met to rounding")
        reason = last.reason if last else result.reason
        return dataclasses.replace(_joined(result, last), reason=reason, converged=True)


class _Start(NamedTuple):
    result: Result
    notice: str | None
    size: float
    y: Array
    """A guess for the probe, whose random vector must have that `size`."""


def _require_converged(result: Result, *, keeps_x: bool) -> None:
    if not result:
        error = AttemptError(_ending_of(result))
        error.guess = result.x if keeps_x and result.reason == Reason.DIVERGED_MAX_IT else None
        raise error


def _ending_of(result: Result) -> str:
    ending = f"{result.reason.name} after {result.steps} iterations"
    return f"{ending}, with |b - A x| at {result.relative_residual:.1e} of |b|"


def _joined(first: Result, *later: Result) -> Result:
    """The last result, with the iterations of all."""
    norms = np.concatenate([first.norms, *(each.norms[1:] for each in later)])
    steps = first.steps + sum(each.steps for each in later)
    return dataclasses.replace(later[-1], steps=steps, norms=norms)
