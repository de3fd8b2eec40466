"""Norms of a vector on either device, and the error beyond which an x counts as wrong."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from mattypes.backend import Array

_THREE_DIGITS = 1e-3
_USUAL_CONDITION = 1000


def allowed_error(rtol: float) -> float:
    """As a fraction of x."""
    return max(_THREE_DIGITS, _USUAL_CONDITION * rtol)


def max_norm(vector: Array) -> float:
    return float(abs(vector).max()) if vector.size else 0.0


def norm(vector: Array) -> float:
    return Sizes.of(vector).norm


class Sizes(NamedTuple):
    norm: float
    """The 2-norm, with no overflow in the squares."""
    largest: float

    @classmethod
    def of(cls, vector: Array) -> Sizes:
        sizes = abs(vector).astype(np.float64, copy=False)
        largest = float(sizes.max()) if sizes.size else 0.0
        if not 0 < largest < math.inf:
            return cls(largest, largest)
        sizes /= largest
        return cls(largest * math.sqrt(float((sizes * sizes).sum())), largest)
