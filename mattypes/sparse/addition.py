"""The sum and the difference of two CSR matrices."""

from __future__ import annotations

from typing import Any

import numpy as np

from .csr import Csr, Pattern, check_index_range, pattern_from_linear_indices
from .segments import segment_ids, sorted_unique
from .triplets import linear_indices


def add(xp: Any, first: Csr, second: Csr, *, subtract: bool) -> Csr:
    """Return first + second, or first - second, on the union of the patterns, with new values."""
    operation = xp.subtract if subtract else xp.add
    dtype = np.promote_types(first.values.dtype, second.values.dtype)
    left, right = (matrix.values.astype(dtype, copy=False) for matrix in (first, second))
    if _are_equal(first.pattern, second.pattern):
        return Csr(first.pattern, operation(left, right))
    shape = first.pattern.shape
    left_keys, right_keys = (
        linear_indices(shape, segment_ids(xp, pattern.offsets), pattern.columns)
        for pattern in (first.pattern, second.pattern)
    )
    keys = sorted_unique(xp, xp.concatenate([left_keys, right_keys]))
    check_index_range(keys.size, "entries of the sum")
    values = xp.zeros(keys.size, dtype)
    values[xp.searchsorted(keys, left_keys)] = left
    places = xp.searchsorted(keys, right_keys)
    values[places] = operation(values[places], right)
    return Csr(pattern_from_linear_indices(xp, shape, keys), values)


def _are_equal(first: Pattern, second: Pattern) -> bool:
    """`same_pattern`, for one shape and for arrays of either device."""
    if first is second or first.entries == second.entries == 0:
        return True
    return first.entries == second.entries and bool(
        (first.offsets == second.offsets).all() and (first.columns == second.columns).all()
    )
