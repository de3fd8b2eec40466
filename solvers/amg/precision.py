"""The type in which a cycle's matrices are stored.

With float32 values a cycle reads fewer bytes. Its vectors, its sums and its coarsest solve stay in
float64, so it is still a fixed linear operator, as every Krylov method needs.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from mattypes.backend import Array, numpy_kernel

from ..core.space import VectorSpace
from .extremes import Extremes

# Rounding the entries changes a cycle by 1e-7 times the root of the condition number, in the energy
# norm. The ratio of the diagonal entries is the part of that number that no mesh explains.
_SAFE_RATIO = 1e12
_WIDEST_RATIO = 2.0**150
# The factor moves in such steps of its exponent, so that new values seldom change it.
_EXPONENT_STEP = 32


class Precision(NamedTuple):
    is_single: bool = False
    factor: float = 1.0
    """The power of two that brings the levels' entries into the range of float32."""

    def unscaled(self) -> Precision:
        """For the transfers, whose entries are about 1."""
        return Precision(self.is_single)

    def store(self, space: VectorSpace, values: Array) -> Array:
        """`factor` times the contiguous `values`, in a new array from `space`'s allocator."""
        allocate = space.allocate or space.backend.empty
        stored = allocate(values.shape, np.dtype(np.float32) if self.is_single else values.dtype)
        outputs = (None, stored) if self.is_single else (stored, None)
        arguments = values.size, self.factor, values, *outputs
        store_values.run(space.backend, values.dtype, values.size, *arguments)
        return stored


def choose_precision(float32: bool | None, dtype: np.dtype, extremes: Extremes) -> Precision:
    """`float32` is the option."""
    if float32 and dtype.kind == "c":
        raise ValueError("float32 levels need a real matrix")
    _, largest, least = extremes
    if dtype != np.float64 or float32 is False or not largest:
        return Precision()
    if float32 and largest > _WIDEST_RATIO * least:
        raise ValueError(
            f"float32 levels cannot hold diagonal entries from {least:.1e} to {largest:.1e}"
        )
    if not float32 and largest > _SAFE_RATIO * least:
        return Precision()
    steps = round((math.log2(largest) + math.log2(least)) / 2 / _EXPONENT_STEP)
    return Precision(True, 2.0 ** -max(steps * _EXPONENT_STEP, -1000))


def describe_precision(precision: Precision, float32: bool | None, dtype: np.dtype) -> str:
    if precision.is_single:
        return "in float32, with float64 vectors"
    if float32 is None and dtype == np.float64:
        return f"in float64, as the diagonal entries differ by over {_SAFE_RATIO:.0e} times"
    return f"in {dtype}"


@numpy_kernel
def store_values(
    size: int, factor: float, values: Array, out: Array | None, single: Array | None
) -> None:
    """Write `factor` times the `values` to `out`, or to `single` in float32."""
    np.multiply(values, factor, out=single if out is None else out)
