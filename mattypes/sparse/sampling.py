"""Samples of rows or entries that are the same on every run."""

from __future__ import annotations

from typing import Any

from ..backend import Array

_GOLDEN = (5**0.5 - 1) / 2  # Its multiples do not alias with the period of any stencil.


def spread_indices(xp: Any, count: int, size: int, dtype: Any) -> Array:
    """Return `count` indices that are spread evenly over `range(size)`, in no order."""
    return (xp.arange(count) * _GOLDEN % 1 * size).astype(dtype)
