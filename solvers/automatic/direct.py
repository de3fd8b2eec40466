"""An attempt by a factorisation, which refuses an x that refinement or the range test rejects."""

from __future__ import annotations

import dataclasses
import functools
import math

import numpy as np

from mattypes.api import create
from mattypes.backend import Array
from mattypes.core.matrix import Matrix, state_of

from ..core.conversion import as_operator
from ..core.linear_operator import LinearOperator
from ..core.operator import DeviceOperator
from ..core.preconditioner_method import Problem
from ..core.space import VectorSpace
from ..core.state import Reason
from ..direct.checked_method import CheckedMethod
from ..direct.consistency import RankRevealingSolver
from ..direct.lu import SingularMatrixError, SparseCholesky, SparseLu
from ..direct.method import SparseQr
from ..direct.multifrontal import Solution
from ..direct.operator import SolveOperator
from ..krylov.result import Result, relative_to
from ..krylov.scaling import row_weights
from .plan import Choice
from .probe import UNDERESTIMATE, random_vector
from .result import Attempt, AttemptError
from .rounding import most_rounding, rounding_of_product, with_signs_of
from .sizes import allowed_error, max_norm, norm

_NEAR_ROUNDING = 10  # A factor.
_MOST_ROUNDING = 0.01  # As a fraction of b. With no limit, a huge x would excuse any residual.


class Direct(LinearOperator):
    """The factors of `A`, for any values of its present pattern."""

    def __init__(self, A: Matrix, choice: Choice, rtol: float) -> None:
        self._A, self._state, self._rtol = as_operator(A), state_of(A), rtol
        self.shape, self.dtype = A.shape[::-1], A.dtype
        self.backend, self.matrices = self._state.backend, (self._state,)
        self._method, self._version = _method_of(choice, A.dtype), -1
        self._most_scatter: dict[bool, float] = {}
        """For A and for its adjoint: how far rounding may change any x, as a fraction of it."""

    def on(self, space: VectorSpace) -> DeviceOperator:
        solver = self._factors()
        return SolveOperator(space, solver, functools.partial(_check, solver, self._rtol))

    def _factors(self) -> RankRevealingSolver:
        state = self._state
        if self._version != state.version:
            rows, offload = self._A.space_on(self.backend), state.offload("a solve")
            with self.backend.set_up():
                self._solver = self._method.factorize(Problem(rows, [offload], state.transposed))
            self._version, self._most_scatter = state.version, {}
        return self._solver

    def attempt(self, B: Array, adjoint: bool) -> Attempt:
        """Solve for the columns of B, which is on the matrix's device."""
        inverse, A = (self.H, self._A.H) if adjoint else (self, self._A)
        X = inverse @ B
        columns, most_left = [], 0.0
        for x, b, product in zip(X.T, B.T, (A @ X).T, strict=True):
            r, size = b - product, max_norm(x)
            if not math.isfinite(size):
                raise AttemptError(f"x overflows {self.dtype}")
            residual = norm(r)
            fraction = relative_to(residual, norm(b))
            if fraction > self._rtol:
                self._refuse_underflow(size, b)
            if fraction > allowed_error(self._rtol) and A.shape[0] <= A.shape[1]:
                most_left = max(most_left, self._weighted_fraction(A, r, b))
            columns.append(
                Result(x, Reason.CONVERGED_ITS, 0, np.zeros(0), True, residual, fraction)
            )
        rank, factors = int(self._factors().rank), next(iter(self._method.describe()), None)
        notice = self._notice(rank, most_left) or self._notice_of_scatter(X, adjoint)
        return Attempt(columns, notice, rank, factors)

    def _notice_of_scatter(self, X: Array, adjoint: bool) -> str | None:
        """Refinement is in double precision, so only there can its rounding matter."""
        if self.shape[0] != self.shape[1] or self.dtype == np.float32 or not X.size:
            return None
        A = (self._A.H if adjoint else self._A).on(self._A.space_on(self.backend))
        wanted = allowed_error(self._rtol) / UNDERESTIMATE

        def effect(noise: Array) -> float:
            with self.backend.set_up():
                return max_norm(self._solver.solve(noise[None], adjoint=adjoint).x)

        def scatter(x: Array) -> float:
            deviations = rounding_of_product(A, x)
            return effect(deviations * random_vector(A.space, 1.0) + with_signs_of(x, deviations))

        if adjoint not in self._most_scatter:
            noise = most_rounding(A, 1.0) * random_vector(A.space, math.sqrt(len(X)))
            self._most_scatter[adjoint] = effect(noise)
        if self._most_scatter[adjoint] <= wanted:
            return None
        worst = max((scatter(x / size) for x in X.T if (size := max_norm(x))), default=0.0)
        if worst <= wanted:
            return None
        return (
            "the matrix is so ill-conditioned that the rounding of its entries, or of b, "
            f"may change x by {worst:.0e} of its size"
        )

    def _refuse_underflow(self, x_size: float, b: Array) -> None:
        """A least-squares solution may rightly be zero, so the sizes of A and b must agree."""
        least = float(np.finfo(self.dtype).tiny)
        if x_size >= least:
            return
        with self.backend.set_up():
            A_size = max_norm(self._state.offload("a solve").read_device_values())
        if max(self.shape) == self._factors().rank or max_norm(b) < least * A_size:
            raise AttemptError(f"x underflows {self.dtype}")

    def _weighted_fraction(self, A: LinearOperator, r: Array, b: Array) -> float:
        """|r| / |b| with the rows scaled to one size, as the rounding in a large row is no harm."""
        weights = A.on(A.space_on(self.backend)).cached(row_weights)
        if weights is not None:
            r, b = weights * r, weights * b
        return relative_to(norm(r), norm(b))

    def _notice(self, rank: int, most_left: float) -> str | None:
        (rows, columns), full = self.shape, min(self.shape)
        if rank < full:
            kind = "solutions" if rows == columns else "least-squares solutions"
            return f"the matrix has the numerical rank {rank} of {full}, so x is one of many {kind}"
        if most_left > allowed_error(self._rtol):
            return (
                f"rounding keeps |b - A x| at {most_left:.1e} of |b|: the matrix is so "
                "ill-conditioned that the rounding of its entries may change x as much"
            )
        return None


class DirectOnHost:
    """`Direct` for a copy of a GPU's matrix, which does not follow its changes."""

    def __init__(self, A: Matrix, choice: Choice, rtol: float) -> None:
        self._direct = Direct(create("csrcuda", A.to_scipy(), device="cpu"), choice, rtol)
        backend = state_of(A).backend
        self._space = as_operator(A).space_on(backend)

    def attempt(self, B: Array, adjoint: bool) -> Attempt:
        backend, counters = self._space.backend, self._space.counters
        attempt = self._direct.attempt(backend.download(B.T, counters).T, adjoint)
        return attempt._replace(
            columns=[
                dataclasses.replace(each, x=backend.upload(np.ascontiguousarray(each.x), counters))
                for each in attempt.columns
            ]
        )


def _method_of(choice: Choice, dtype: np.dtype) -> CheckedMethod:
    if choice.method == "qr":
        return SparseQr()
    if choice.method == "lu":
        return SparseLu(allow_singular=True)
    hermitian = choice.relies_on.is_hermitian if dtype.kind == "c" else None
    return SparseCholesky(allow_singular=True, hermitian=hermitian, check_symmetry=False)


def _check(
    solver: RankRevealingSolver, rtol: float, b: Array, solution: Solution, is_adjoint: bool
) -> None:
    """`b` has a vector in each row."""
    if solution.error:
        raise AttemptError(f"refinement leaves x wrong by up to {solution.error:.0e} of its size")
    rows, columns = solver.shape
    for k in range(len(b) if solver.rank < rows == columns else 0):
        norms = solver.residual_norms(b[k : k + 1], solution.x[k : k + 1], adjoint=is_adjoint)
        rounding = np.minimum(_NEAR_ROUNDING * norms.rounding, _MOST_ROUNDING * norms.b)
        if not (norms.residual <= np.maximum(rtol * norms.b, rounding)).all():
            raise SingularMatrixError(
                f"the system has no solution: the matrix has the numerical rank {solver.rank} of "
                f"{rows}, and the nearest A x misses b by {(norms.residual / norms.b).max():.1e} "
                "of its size. For least squares, use solvers.lstsq"
            )
