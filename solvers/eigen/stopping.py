"""The stop test of an eigenpair. No scaling of A or of the mass changes it."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

ALLOWANCE = 16
"""A residual that has stopped falling may be so many times `StopTest.rounding`."""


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
        """The residual norms that the tolerances ask for.

        A value within `rtol` times the highest wanted one may be a zero. It is measured against
        the gap to the next value, until its error, the residual's square over that gap, is within
        `rtol` of it or at rounding. A value below it bounds no error, and so sets no scale. Nor do
        the guard vectors, which need not converge.
        """
        sizes, wanted = abs(norms.values) * norms.mass, norms.values[: self.wanted]
        bounds = self.rtol * sizes
        if wanted[-1] > 0:
            gap = wanted[wanted >= min(self.rtol, 1) * wanted[-1]][0] * norms.mass
            error = np.maximum(bounds, self.rounding(norms))
            bounds = np.maximum(bounds, np.minimum(self.rtol * gap, np.sqrt(error * gap)))
        return np.maximum(bounds, self.atol)

    def rounding(self, norms: Norms) -> np.ndarray:
        """The residual norms that one rounding of each term of A x - λ B x would cause."""
        return self.eps * (norms.stiffness + abs(norms.values) * norms.mass)

    def excess(self, norms: Norms, allowance: float = 1) -> np.ndarray:
        """Each residual norm over its bound. A pair has converged at 1."""
        return norms.residual / np.maximum(self.requested(norms), allowance * self.rounding(norms))

    def worst(self, norms: Norms, allowance: float = 1) -> float:
        """The largest `excess` of a wanted pair."""
        return float(self.excess(norms, allowance)[: self.wanted].max())
