"""The error of any x, estimated from its residual and from one solve with a random vector.

b may lack the nearly singular vectors of A, and then so does its residual. A random z has a part of
about 1 along each, so no iteration gets |z - A y| far below 1 without finding them all.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from mattypes.backend import Array

from ..core.pseudorandom import fill_at_random
from ..core.space import VectorSpace
from .sizes import Sizes, max_norm, norm

UNDERESTIMATE = 10
"""By chance, a random vector may make an error seem so many times too small."""
RISK = 1e-3
"""About the chance that z's part along a given vector is within the tolerance."""

Solve = Callable[[Array, float], Array]
"""`solve(z, rtol)` gives y, or raises `AttemptError`."""


def random_vector(space: VectorSpace, size: float) -> Array:
    """Its elements have a mean of 0 and a standard deviation of `size`."""
    z = space.backend.xp.empty(space.size, space.dtype)
    with space.backend.active():
        fill_at_random(space, z)
    z *= size * math.sqrt(12)
    return z


def _tolerance(z: Array) -> float:
    return max(RISK / math.sqrt(z.size), float(np.finfo(z.dtype).eps))


def _dot(u: Array, v: Array) -> float:
    return float(abs((u.conj() * v).sum()))


class HermitianProbe:
    """With A y = z and A e = r, y^H r is z^H e, which is about |e| (Kenney and Laub, 1994).

    The tolerance of `solve` must be for the plain 2-norm. `size` keeps y within range.
    """

    caution = 1.0
    """How far `error` exceeds the error, for a residual that favours no direction."""

    def __init__(self, space: VectorSpace, solve: Solve, size: float, sums_to_zero: bool) -> None:
        z = random_vector(space, size)
        if sums_to_zero:  # A constant is no error.
            z -= z.mean()
        y = solve(z, _tolerance(z))
        y = y - y.mean() if sums_to_zero else y
        self._size, self._largest = size, max_norm(y)
        self._shape = y / self._largest
        self._spread = norm(self._shape)
        # If one vector dominates y, this is z's part along it, which may be small by chance.
        part = _dot(self._shape, z) / size / self._spread
        self._luck = 1 / min(max(part, RISK), 1)

    def error(self, x: Sizes, r: Array) -> float:
        """As a fraction of x: in the 2-norm, or in the largest element if the error is like y."""
        return self._relative(x, _dot(self._shape, r) * self._luck)

    def scatter(self, x: Sizes, deviations: Array) -> float:
        """The `error` that independent errors of the residual's elements would cause."""
        return self._relative(x, norm(self._shape * deviations))

    def _relative(self, x: Sizes, product: float) -> float:
        return product / self._size / min(x.norm, x.largest * self._spread) * self._largest


class GeneralProbe:
    """|y| is about the Frobenius norm of the inverse, so |y| |r| bounds the error.

    An adjoint solve would give a closer estimate, but it needs a transposed copy of every matrix.
    The rows are multiplied by the `weights`, as they must be in the tolerance of `solve`.
    """

    def __init__(
        self, space: VectorSpace, solve: Solve, size: float, weights: Array | None
    ) -> None:
        self._size, self._weights = size if weights is None else 1.0, weights
        z = random_vector(space, self._size)
        y = solve(z if weights is None else z / weights, _tolerance(z))
        self._y, self.caution = Sizes.of(y), math.sqrt(z.size)

    def error(self, x: Sizes, r: Array) -> float:
        """As a fraction of x, in the worse of the two norms."""
        size = norm(r if self._weights is None else self._weights * r) / self._size
        return max(size / own * growth for own, growth in zip(x, self._y, strict=True))

    def scatter(self, x: Sizes, deviations: Array) -> float:
        return self.error(x, deviations) / self.caution


Probe = HermitianProbe | GeneralProbe
