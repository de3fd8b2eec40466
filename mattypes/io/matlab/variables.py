"""A variable of a .mat file, whatever the file's version."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ..limits import check_entries, check_not_too_empty, check_shape
from ..npy import as_double

PROBLEM = "Problem"  # the struct whose fields are listed as variables, such as Problem.A


class Variable(NamedTuple):
    """`kind` is sparse, dense or another class. `load` works until the next variable is listed."""

    name: str
    kind: str
    shape: tuple[int, ...] = ()
    load: Callable[[], sparse.csc_array] | None = None

    @property
    def is_numeric(self) -> bool:
        return self.kind in ("sparse", "dense") and len(self.shape) == 2 and min(self.shape) >= 0

    def __str__(self) -> str:
        size = " x ".join(map(str, self.shape))
        return f"{self.name} ({f'{size} {self.kind}'.lstrip()})"


def check_size(shape: tuple[int, ...], entries: int) -> None:
    rows, columns = shape
    check_shape(rows, columns)
    check_entries(entries)
    check_not_too_empty((rows, columns), entries)


def from_dense(shape: tuple[int, ...], values: np.ndarray) -> sparse.csc_array:
    """`values` is in column-major order. Its zeros are kept."""
    if len(values) != math.prod(shape):
        raise ValueError(f"{len(values)} values for the size {shape[0]} x {shape[1]}")
    rows = np.tile(np.arange(shape[0], dtype=np.int32), shape[1])
    pointers = np.arange(shape[1] + 1, dtype=np.int32) * shape[0]
    return sparse.csc_array((as_double(values), rows, pointers), shape=shape)


def from_columns(
    shape: tuple[int, ...], rows: np.ndarray, pointers: np.ndarray, load: Callable[[], np.ndarray]
) -> sparse.csc_array:
    """Check the pattern, and then `load` the values. Both may have spare room at the end."""
    if rows.dtype.kind not in "iu" or pointers.dtype.kind not in "iu":
        raise ValueError("its indices are not integers")
    if len(pointers) != shape[1] + 1:
        raise ValueError(f"{len(pointers)} column pointers for {shape[1]} columns")
    count = int(pointers[-1])
    if pointers[0] != 0 or count > len(rows) or (pointers[1:] < pointers[:-1]).any():
        raise ValueError(f"the column pointers must rise from 0 to at most {len(rows)}")
    check_size(shape, count)
    rows = rows[:count]
    if (outside := (rows < 0) | (rows >= shape[0])).any():
        entry = outside.argmax()
        raise ValueError(f"entry {entry} has row {rows[entry]}, outside 0 to {shape[0] - 1}")
    values = load()
    if len(values) < count:
        raise ValueError(f"{len(values)} values for {count} entries")
    arrays = as_double(values[:count]), rows.astype(np.int32), pointers.astype(np.int32)
    return sparse.csc_array(arrays, shape=shape)


def to_complex(real: np.ndarray, imaginary: np.ndarray) -> np.ndarray:
    if len(real) != len(imaginary):
        raise ValueError(f"{len(real)} real parts and {len(imaginary)} imaginary parts")
    values = real.astype(complex)
    values.imag = imaginary  # Multiplying by 1j would make NaN of an infinite part.
    return values
