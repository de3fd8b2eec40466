"""How the threads of an SpMM share its dense columns. columns.cuh is the CUDA side."""

from __future__ import annotations

from typing import NamedTuple

from .base import Array

_MOST_LANES = 8
_MOST_SUMS = 24  # In one thread's registers.


class Columns(NamedTuple):
    number: int
    lanes: int
    x_row: int
    x_column: int
    y_row: int
    y_column: int


def share_columns(
    X: Array, Y: Array, block_rows: int, most_per_thread: int, *, fills_threads: bool
) -> tuple[Columns, dict[str, int]]:
    """The kernel's argument and its macro. Every array of the update has the strides of Y.

    Where X is stored by rows, neighbouring threads read neighbouring columns. With `fills_threads`,
    a thread takes as many columns as it may before another lane gets any. That suits a kernel
    whose entries are costly to load.
    """
    count = X.shape[1]
    strides = [stride // X.itemsize for stride in (*X.strides, *Y.strides)]
    lanes = _MOST_LANES if is_by_rows(X) else 1
    most = min(most_per_thread, max(_MOST_SUMS * 8 // X.itemsize // block_rows, 1))
    wanted = count if fills_threads else -(-count // lanes)
    per_thread = min(_power_of_two_from(wanted), 1 << most.bit_length() - 1)
    lanes = min(lanes, _power_of_two_from(-(-count // per_thread)))
    return Columns(count, lanes, *strides), {"COLUMNS_PER_THREAD": per_thread}


def is_by_rows(X: Array) -> bool:
    return bool(abs(X.strides[1]) < abs(X.strides[0]))


def _power_of_two_from(number: int) -> int:
    return 1 << (number - 1).bit_length()
