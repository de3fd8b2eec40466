"""`Iterate`: the right-hand side and the approximate solution of one solve, and their scale."""

from __future__ import annotations

import math

import numpy as np

from mattypes.backend import Operand

from . import scaling
from .driver import Driver
from .true_residual import Norms


class Iterate:
    """Loads b and the initial guess into a driver's method, and gives x back.

    Every method needs `backend.active()`. NumPy's warnings are off in them, as an infinity ends a
    solve with a reason on both devices.
    """

    def __init__(self, driver: Driver, b: Operand, guess: Operand | None) -> None:
        self.driver, self._method, self._space = driver, driver.method, driver.space
        self.from_zero = guess is None
        self.may_drop_guess = False
        self.factor = 1.0
        """The method works on b times this power of two."""
        self.norm_unit = 1.0
        """Converts the method's residual norms to the caller's."""
        self.divergence_margin = 1.0
        """How far the weighted norm can grow while the 2-norm of the residual does not."""
        self.residual: Norms | None = None
        """The true residual of the current x, once it has been measured."""
        self._x_is_current = True
        driver.true_residual.reset()
        driver.load(b, self._method.b)
        if guess is None:
            self._method.x.fill(0)
        else:
            driver.load(guess, self._method.x)

    @np.errstate(all="ignore")
    def rescale(self, *, drop_poor_guess: bool) -> None:
        """Scale b and x by a power of two that keeps all squares in range.

        With `drop_poor_guess`, a guess that is far worse than zero will be replaced by zero, as
        most of the iterations would go to undoing it.
        """
        space, method, weights = self._space, self._method, self.driver.system.weights
        max_norm = self.driver.true_residual.max_norm
        if drop_poor_guess and not self.from_zero:
            self.may_drop_guess = math.isfinite(max_norm(method.x))
        size = max_norm(method.b, weights=weights)
        self.factor = scaling.normalizing_power_of_two(size, space.dtype)
        self.norm_unit = 1 / self.factor
        for vector in (method.b,) if self.from_zero else (method.b, method.x):
            space.axpy(vector, self.factor, vector)
        if weights is not None:  # Norms are reported on the scale at which b has its 2-norm.
            true_residual, size = self.driver.true_residual, max_norm(method.b)
            true_residual.range_factor = scaling.normalizing_power_of_two(size, np.dtype(float))
            weighted, plain, *_ = true_residual.norms(method.b)
            ratio = plain / weighted if 0 < weighted < math.inf else 1
            self.norm_unit *= ratio
            # A residual that is no longer than b may move from b's large rows to the smallest.
            self.divergence_margin = max(ratio * max_norm(weights), 1)

    def advance(self, count: int) -> None:
        """Launch `count` iterations."""
        self._x_is_current, self.residual = False, None
        self.driver.launch(count)

    def update_x(self) -> None:
        """End the recurrence. x keeps only what survives its return to the scale of b."""
        if not self._x_is_current:
            self._method.update_x()
            self._x_is_current = True
            if self.factor != 1:
                for factor in (1 / self.factor, self.factor):
                    self._space.axpy(self._method.x, factor, self._method.x)

    @np.errstate(all="ignore")
    def true_norms(self) -> tuple[float, float]:
        """After the solve: the 2-norms of b - A x and of b."""
        self.update_x()
        true_residual = self.driver.true_residual
        residual = self.residual or true_residual.of(self._method.x)
        return residual.plain / self.factor, true_residual.b_norm / self.factor

    @np.errstate(all="ignore")
    def write_solution(self, target: Operand) -> None:
        """Give the current x: after the solve, or inside an observer that has a test."""
        if self.factor == 1:
            self.write_scaled_iterate(target)
            return
        self.update_x()
        x = self._method.scratch[0]
        self._space.axpy(x, 1 / self.factor, self._method.x)
        self.driver.store(x, target)

    @np.errstate(all="ignore")
    def write_scaled_iterate(self, target: Operand) -> None:
        """Give `factor` times the current x, and leave the recurrence as it is."""
        method = self._method
        self.driver.store(method.x if self._x_is_current else method.solution(), target)
