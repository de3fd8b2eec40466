"""`LuSolver`: factors that have passed a trial, and solves that are checked."""

from __future__ import annotations

import itertools
import warnings
from collections.abc import Iterator

import numpy as np

from mattypes.backend import Array

from ...core import progress
from ..multifrontal import Solution
from ..multifrontal.scaled_matrix import exponents_of, scale_down
from .attempts import Cudss, Factors, SuperLu, qr_attempts
from .matrix import EquilibratedMatrix, Pins, SingularMatrixError, singular
from .refinement import max_norms, refine
from .trial import try_factors

_VECTORS_AT_ONCE = 32
_COARSE_ERROR = 1e-10  # The backward error that a coarse solve may have.
_SHIFT = 2.0**-46


class LuSolver:
    """Solves with `matrix`, for each new set of its values.

    Without `tries_qr`, a matrix counts as singular as soon as Gaussian elimination has failed. A
    coarse solver is not checked if its trial was accurate.
    """

    def __init__(
        self,
        matrix: EquilibratedMatrix,
        description: str,
        *,
        tries_qr: bool,
        is_coarse_solver: bool,
    ) -> None:
        self.shape, self.description = (matrix.size, matrix.size), description
        self._matrix = matrix
        self._tries_qr, self.is_coarse_solver = tries_qr, is_coarse_solver
        self._library = Cudss(matrix) if matrix.backend.name == "cuda" else SuperLu(matrix)
        self._attempts: Iterator[Factors] | None = None
        """The stronger factorisations that are left."""
        self._factors: Factors | None = None
        self._rejected: Factors | None = None

    def factorize(self, values: Array, tolerance: float, pins: Pins, *, is_hasty: bool) -> None:
        """Factor the result of `matrix.complete`, or raise SingularMatrixError.

        `tolerance` is that of `try_factors`. With `is_hasty`, only the first factors are tried.
        """
        self._factors = self._attempts = self._rejected = None
        self._tolerance = tolerance
        if self._matrix.size:
            with np.errstate(all="ignore"):
                self._matrix.update(values, pins)
                self._start(is_hasty)

    @property
    def factors(self) -> Factors:
        assert self._factors is not None
        return self._factors

    def take_nearby_factors(self) -> Factors | None:
        """After a SingularMatrixError: the factors that failed, or those of a shifted matrix."""
        factors, self._rejected, self._attempts = self._rejected, None, None
        if factors is None:
            self._matrix.shift(_SHIFT)
            factors = next(self._library.attempts(), None)
        return factors

    def release(self) -> None:
        """Free the factors and the analysis."""
        self._factors = self._attempts = self._rejected = None
        self._library.release()

    def _start(self, is_hasty: bool = False) -> None:
        last_resort = qr_attempts(self._matrix) if self._tries_qr else ()
        self._attempts = itertools.chain(self._library.attempts(), last_resort)
        self._take_next_factors(is_hasty)
        if self._library.breakdown:
            message = f"{self._library.breakdown}; the factors are now {self.describe()[0]}"
            warnings.warn(message, RuntimeWarning, stacklevel=2)

    def _take_next_factors(self, is_hasty: bool = False) -> None:
        assert self._attempts is not None
        self._factors = None
        for factors in self._attempts:
            self._rejected = factors
            error = try_factors(self._matrix, factors, self._tolerance)
            if error is not None:
                self._factors, self._trial_error, self._rejected = factors, error, None
                return
            if is_hasty:
                break
            self._rejected = None
            del factors  # Free these before the next are made.
        raise singular("iterative refinement does not converge with any of its factorisations")

    def _strengthen(self) -> bool:
        """After a solve has failed, take stronger factors. Return whether there are any."""
        if self._attempts is None:
            return False
        try:
            with progress.task("a more accurate factorisation"):
                self._take_next_factors()
        except (SingularMatrixError, MemoryError):
            self._rejected = None
            self._start()  # The first factors still serve other right-hand sides.
            self._attempts = None
            return False
        return True

    def solve(self, b: Array, *, adjoint: bool = False) -> Solution:
        """Solve with A or A^H for each vector of the block `b`."""
        x, error = self._matrix.backend.xp.empty(b.shape, self._matrix.values.dtype), 0.0
        for first in range(0, len(b) if b.size else 0, _VECTORS_AT_ONCE):
            group = slice(first, first + _VECTORS_AT_ONCE)
            with np.errstate(all="ignore"):
                x[group], group_error = self._solve(b[group], adjoint)
            error = max(error, group_error)
        return Solution(x, error)

    def _solve(self, b: Array, adjoint: bool) -> Solution:
        matrix, xp = self._matrix, self._matrix.backend.xp
        before, after = matrix.row_exponents, matrix.column_exponents
        if adjoint:
            before, after = after, before
        if self._factors is None:  # An error has interrupted `_strengthen`.
            self._start()
        b = scale_down(xp, b, before)
        if self.is_coarse_solver and self._trial_error <= _COARSE_ERROR:
            return Solution(scale_down(xp, self.factors.solve(b, adjoint), after), 0.0)
        # Norms near 1 keep the residuals in range. A b that is not finite gets an x of NaNs.
        norms = max_norms(b)[:, None]
        is_finite, units = xp.isfinite(norms), exponents_of(xp, norms)
        b = xp.where(is_finite, scale_down(xp, b, units), 0)
        refined = refine(matrix, self.factors, b, adjoint)
        while refined.failure and self._strengthen():
            refined = refine(matrix, self.factors, b, adjoint)
        x = xp.where(is_finite, scale_down(xp, refined.x, after - units), np.nan)
        return Solution(x, refined.failure)

    def describe(self) -> list[str]:
        if self._factors is None:
            return [self.description]
        trial = f"backward error {self._trial_error:.0e} in a trial, before refinement"
        return [*self._factors.lines, trial]
