"""The rounding errors of A x. No residual can show an error of x that stays within them."""

from __future__ import annotations

import numpy as np

from mattypes.backend import Array

from ..core.operator import DeviceOperator
from .sizes import norm

_TYPICAL = 1 / 4  # Times epsilon: the standard deviation of a sum's error, over its terms' sizes.


def row_norms(A: DeviceOperator) -> Array:
    """The 1-norm of each row, but never zero."""
    return A.cached(_row_norms)


def _row_norms(A: DeviceOperator) -> Array:
    backend = A.space.backend
    with backend.set_up():
        return backend.keep(backend.xp.maximum(A.row_norms(), np.finfo(A.space.dtype).tiny))


def rounding_of_product(A: DeviceOperator, x: Array) -> Array:
    """The typical error of each element of A x."""
    backend = A.space.backend
    with backend.set_up():
        return backend.keep(A.magnitudes()(abs(x)) * _unit(A))


def with_signs_of(x: Array, deviations: Array) -> Array:
    """Rows that are alike may all round the same way, which is worst for a nearly singular x."""
    return deviations * (x / (abs(x) + np.finfo(x.dtype).tiny))


def most_rounding(A: DeviceOperator, largest: float) -> Array:
    """A bound on `rounding_of_product` for every x up to `largest`, with no product."""
    return row_norms(A) * (largest * _unit(A))


def is_only_rounding(A: DeviceOperator, x: Array, r: Array) -> bool:
    """Whether the normwise backward error is at most epsilon, with the rows scaled to one size."""
    return norm(r / row_norms(A)) <= float(np.finfo(x.dtype).eps) * norm(x)


def _unit(A: DeviceOperator) -> float:
    return _TYPICAL * float(np.finfo(A.space.dtype).eps)
