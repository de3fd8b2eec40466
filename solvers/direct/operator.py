"""`SolveOperator`: the solve with a sparse factorisation, as a `DeviceOperator`."""

from __future__ import annotations

import inspect
import warnings
from collections.abc import Callable
from typing import Protocol

from mattypes.backend import Array

from ..core.operator import DeviceOperator
from ..core.space import VectorSpace
from .multifrontal import Solution


class DirectSolver(Protocol):
    """A factored matrix. A block of vectors has one vector in each row."""

    shape: tuple[int, int]
    description: str

    def solve(self, b: Array, *, adjoint: bool = False) -> Solution: ...


Check = Callable[[Array, Solution, bool], None]
"""`check(b, solution, is_adjoint)` is called after each solve, and may overwrite `solution.x`."""


def warn_if_inaccurate(error: float) -> None:
    """Warn of a `Solution.error`, at the user's line."""
    if error:
        warnings.warn(
            f"x may be wrong by {error:.0e} of its size: iterative refinement did not converge, "
            "as the matrix is too ill-conditioned or its rows' weights vary too much",
            RuntimeWarning,
            stacklevel=_level_of_user(),
        )


def _level_of_user() -> int:
    """The caller's `stacklevel` of the first frame outside the package."""
    frame, level = inspect.currentframe(), 0
    while frame and frame.f_globals.get("__name__", "").startswith("mattypes."):
        frame, level = frame.f_back, level + 1
    return level


def warning_check(b: Array, solution: Solution, is_adjoint: bool) -> None:
    """The `Check` for use outside PETSc."""
    warn_if_inaccurate(solution.error)


class SolveOperator(DeviceOperator):
    """The generalised inverse that `solver` applies, or its adjoint.

    `space` gives the device and the scalar type; its size is ignored.
    """

    capturable = False  # The host decides when iterative refinement stops.

    def __init__(
        self,
        space: VectorSpace,
        solver: DirectSolver,
        check: Check | None,
        *,
        is_adjoint: bool = False,
    ) -> None:
        self._solver, self._check, self._is_adjoint = solver, check, is_adjoint
        self.description = f"{solver.description}, on the solver's device"
        b_length, x_length = solver.shape[::-1] if is_adjoint else solver.shape
        self._domain, self.space = space.resized(b_length), space.resized(x_length)

    @property
    def domain(self) -> VectorSpace:
        return self._domain

    def apply(self, x: Array, y: Array) -> None:
        self.apply_block(x[:, None], y[:, None])

    def apply_block(self, X: Array, Y: Array) -> None:
        with self.space.backend.set_up():
            b = self.space.backend.xp.ascontiguousarray(X.T)
            solution = self._solver.solve(b, adjoint=self._is_adjoint)
            if self._check:
                self._check(b, solution, self._is_adjoint)
            Y[...] = solution.x.T

    def adjoint(self) -> SolveOperator:
        return SolveOperator(self.space, self._solver, self._check, is_adjoint=not self._is_adjoint)
