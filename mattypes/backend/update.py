"""`Update`: what a smoother does with a product, in a form that an SpMV's kernel can do too."""

from __future__ import annotations

from typing import NamedTuple

from .base import Array


class Update(NamedTuple):
    """y = alpha A x + omega d (b - sigma A x) + beta z + gamma v, element by element.

    A d of None is 1, and any other vector of None is 0. y may be z or v, but not x. update.cuh is
    the CUDA side.
    """

    y: Array
    alpha: float = 0.0
    omega: float = 0.0
    sigma: float = 0.0
    beta: float = 0.0
    gamma: float = 0.0
    d: Array | None = None
    b: Array | None = None
    z: Array | None = None
    v: Array | None = None


def multiply_add(alpha: float, beta: float, z: Array, y: Array) -> Update:
    """y = alpha A x + beta z. z is not read if beta is 0."""
    return Update(y, alpha, beta=beta, z=z if beta else None)


def for_scaled_matrix(update: Update, factor: float) -> Update:
    """The same update, for a kernel that has `factor` A."""
    if factor == 1:
        return update
    return update._replace(alpha=update.alpha / factor, sigma=update.sigma / factor)
