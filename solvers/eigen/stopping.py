"""The stop test of an eigenpair. No scaling of A or of the mass changes it."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

ALLOWANCE = 16
"""A residual that has stopped falling may be so many times `StopTest.rounding`."""
_CLEARLY_NONZERO, _GAP = 4, 100  # Times `StopTest.rounding`.


class Norms(NamedTuple):
    """For each Ritz pair (λ, x)."""

    values: np.ndarray
    residual: np.ndarray
    """|A x - λ B x|"""
    mass: np.ndarray
    """|B x|"""
    stiffness: np.ndarray
    """About what |A x| would be, if its terms did not cancel."""


class StopTest(NamedTuple):
    wanted: int
    rtol: float
    atol: float
    eps: float

    def requested(self, norms: Norms) -> np.ndarray:
        """The residual norms that the tolerances ask for."""
        relative = self.rtol * abs(norms.values) * norms.mass
        bounds = np.maximum(relative, self._below_gap(norms, relative))
        # Rounding alone orders exact zeros, so a better vector keeps giving way to a worse one.
        is_zero = abs(norms.values) * norms.mass <= self.rounding(norms)
        return np.maximum(bounds, np.maximum(is_zero * self.rtol**2 * norms.stiffness, self.atol))

    def _below_gap(self, norms: Norms, relative: np.ndarray) -> np.ndarray:
        """A value within `rtol` times the highest wanted one is measured against the next value.

        Its error, the residual's square over that gap, must still be within `rtol` of it or at
        rounding. A value below it sets no scale. Nor do the guard vectors, which need not converge.
        """
        wanted = norms.values[: self.wanted]
        if not wanted[-1] > 0:
            return relative
        gap = wanted[wanted >= min(self.rtol, 1) * wanted[-1]][0] * norms.mass
        error = np.maximum(relative, self.rounding(norms))
        return np.minimum(self.rtol * gap, np.sqrt(error * gap))

    def rounding(self, norms: Norms) -> np.ndarray:
        """The residual norms that one rounding of each term of A x - λ B x would cause."""
        return self.eps * (norms.stiffness + abs(norms.values) * norms.mass)

    def sinks_into_rounding(self, norms: Norms) -> bool:
        """Whether the first value is at rounding, and no gap above shows that it is a zero."""
        rounding = self.rounding(norms)
        levels = norms.values * norms.mass / rounding
        is_near = (levels > _CLEARLY_NONZERO) & (levels < _GAP)
        is_near &= norms.residual <= ALLOWANCE * rounding
        return bool(abs(levels[0]) <= 1 and is_near.any())

    def excess(self, norms: Norms, allowance: float = 1) -> np.ndarray:
        """Each residual norm over its bound. A pair has converged at 1."""
        return norms.residual / np.maximum(self.requested(norms), allowance * self.rounding(norms))

    def worst(self, norms: Norms, allowance: float = 1) -> float:
        """The largest `excess` of a wanted pair."""
        return float(self.excess(norms, allowance)[: self.wanted].max())
