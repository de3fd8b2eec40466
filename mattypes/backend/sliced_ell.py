"""The arrays of cuSPARSE's sliced ELLPACK format. This module needs no GPU."""

from __future__ import annotations

from typing import Any

from .base import Array

_PADDING_COLUMN = -1
_MOST_SLOTS_FOR_AN_ENTRY = 4  # CSR wins long before that.


def from_csr(xp: Any, offsets: Array, columns: Array, values: Array, height: int) -> list[Array]:
    """The offsets, the columns and the values of slices of `height` rows, each stored by columns.

    Raises NotImplementedError if the padding would be too large.
    """
    rows, entries = offsets.size - 1, values.size
    lengths = xp.zeros(-(-rows // height) * height, "int64")
    lengths[:rows] = offsets[1:] - offsets[:-1]
    starts = xp.zeros(lengths.size // height + 1, "int64")
    starts[1:] = xp.cumsum(lengths.reshape(-1, height).max(axis=1)) * height
    slots = int(starts[-1])
    if slots >= 2**31 or slots > _MOST_SLOTS_FOR_AN_ENTRY * entries * max(height / rows, 1):
        raise NotImplementedError(
            f"SELL with slices of {height} rows would pad {entries:,} entries to {slots:,}"
        )
    entry = xp.arange(entries)
    row = xp.searchsorted(offsets.astype("int64"), entry, side="right") - 1
    places = starts[row // height] + (entry - offsets[row]) * height + row % height
    padded = xp.full(slots, _PADDING_COLUMN, "int32"), xp.zeros(slots, values.dtype)
    padded[0][places], padded[1][places] = columns, values
    return [starts.astype("int32"), *padded]
