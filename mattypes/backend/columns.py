"""How the threads of an SpMM share its dense columns. columns.cuh is the CUDA side."""

from __future__ import annotations

from typing import NamedTuple

from .base import Array

_MOST_LANES, _MOST_COLUMNS_PER_THREAD = 8, 4
_MOST_SUMS = 24  # In one thread's registers.


class Columns(NamedTuple):
    number: int
    lanes: int
    x_row: int
    x_column: int
    y_row: int
    y_column: int


def share_columns(X: Array, Y: Array, block_rows: int) -> tuple[Columns, dict[str, int]]:
    """The kernel's argument and its macro. Every array of the update has the strides of Y.

    Where X is stored by rows, neighbouring threads read neighbouring columns. A thread that has
    loaded a whole block of the matrix uses it for as many columns as it can.
    """
    count = X.shape[1]
    strides = [stride // X.itemsize for stride in (*X.strides, *Y.strides)]
    lanes = _MOST_LANES if abs(strides[1]) < abs(strides[0]) else 1
    most = min(_MOST_COLUMNS_PER_THREAD, max(_MOST_SUMS * 8 // X.itemsize // block_rows, 1))
    wanted = count if block_rows > 1 else -(-count // lanes)
    per_thread = min(_power_of_two_from(wanted), 1 << most.bit_length() - 1)
    lanes = min(lanes, _power_of_two_from(-(-count // per_thread)))
    return Columns(count, lanes, *strides), {"COLUMNS_PER_THREAD": per_thread}


def _power_of_two_from(number: int) -> int:
    return 1 << (number - 1).bit_length()
