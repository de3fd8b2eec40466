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

        A value below `rtol` times the largest wanted one is zero, for this purpose. It is measured
        against the least that is not. The guard vectors set no scale, as they need not converge.
        """
        sizes = abs(norms.values)
        wanted = sizes[: self.wanted]
        least = wanted[wanted >= min(self.rtol, 1) * wanted.max()].min()
        return np.maximum(self.rtol * np.maximum(sizes, least) * norms.mass, self.atol)

    def rounding(self, norms: Norms) -> np.ndarray:
        """The residual norms that one rounding of each term of A x - λ B x would cause."""
        return self.eps * (norms.stiffness + abs(norms.values) * norms.mass)

    def excess(self, norms: Norms, allowance: float = 1) -> np.ndarray:
        """Each residual norm over its bound. A pair has converged at 1."""
        return norms.residual / np.maximum(self.requested(norms), allowance * self.rounding(norms))

    def worst(self, norms: Norms, allowance: float = 1) -> float:
        """The largest `excess` of a wanted pair."""
        return float(self.excess(norms, allowance)[: self.wanted].max())
