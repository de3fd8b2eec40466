"""The transpose of a CSR pattern."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..backend import Array
from .csr import Csr, Pattern
from .segments import counting_sort, segment_ids


def transpose(xp: Any, pattern: Pattern) -> tuple[Pattern, Array]:
    """Return the transposed pattern, and `order` such that its values are `values[order]`."""
    rows, columns = pattern.shape
    if xp is np:
        order, offsets = counting_sort(pattern.columns, columns)
    else:
        order = xp.argsort(pattern.columns, kind="stable")
        offsets = xp.searchsorted(pattern.columns[order], xp.arange(columns + 1, dtype=xp.int32))
    row_of_entry = segment_ids(xp, pattern.offsets)
    return Pattern((columns, rows), offsets.astype(xp.int32), row_of_entry[order]), order


def transposed_csr(xp: Any, matrix: Csr) -> Csr:
    pattern, order = transpose(xp, matrix.pattern)
    return Csr(pattern, matrix.values[order])
