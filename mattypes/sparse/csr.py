"""CSR patterns and matrices, which every layout is built from and exported to."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from ..backend import Array, Backend, threads
from .segments import exclusive_scan, segmented_arange

if TYPE_CHECKING:
    import scipy.sparse

INDEX_LIMIT = 2**31 - 1
INDEX_MARGIN = 1 << 14  # No loop counter of a kernel overshoots its bound by this much.
SCALAR_TYPES = tuple(map(np.dtype, ("float32", "float64", "complex128")))


def check_index_range(count: int, what: str) -> None:
    """Raise ValueError if 32-bit indices cannot address `count` items, which `what` names."""
    if count > INDEX_LIMIT - INDEX_MARGIN:
        raise ValueError(
            f"{count} {what} exceed the range of 32-bit indices; "
            "split the matrix over more MPI ranks"
        )


def scalar_type(dtype: Any) -> np.dtype:
    """Return `dtype` as a NumPy type. Raise TypeError unless a matrix can hold it."""
    if np.dtype(dtype) not in SCALAR_TYPES:
        names = ", ".join(each.name for each in SCALAR_TYPES)
        raise TypeError(f"a matrix cannot hold {np.dtype(dtype)}; the choices are {names}")
    return np.dtype(dtype)


@dataclass(frozen=True, eq=False)
class Pattern:
    """A sparsity pattern in compressed sparse row (CSR) form.

    A layout gets a pattern as `Source.pattern` and returns one from `Layout.pattern`. The arrays
    are NumPy's on the host and CuPy's on a GPU. They are neither copied nor checked, and must not
    be modified.

    Parameters
    ----------
    shape : tuple of int
        The number of rows and the number of columns. Either may be 0.
    offsets : int32 array of length ``shape[0] + 1``
        The row offsets, SciPy's `indptr`: row i has the entries ``offsets[i]:offsets[i + 1]``.
    columns : int32 array
        The column of each entry, SciPy's `indices`: sorted within a row, with no duplicates.
    longest_row : int, optional
        No row has more entries than this. It saves the search for long rows.

    Examples
    --------
    >>> import numpy as np
    >>> import mattypes
    >>> offsets, columns = np.array([0, 2, 3], np.int32), np.array([0, 2, 1], np.int32)
    >>> pattern = mattypes.Pattern((2, 3), offsets, columns)
    >>> pattern.entries
    3
    """

    shape: tuple[int, int]
    offsets: Array
    columns: Array
    longest_row: int | None = None

    @property
    def entries(self) -> int:
        """The number of stored entries, SciPy's `nnz`."""
        return int(self.columns.size)

    def lengths(self) -> Array:
        """Return the number of entries in each row.

        Returns
        -------
        int32 array of length ``shape[0]``
            A new array, on the same device as `offsets`.

        Examples
        --------
        >>> import numpy as np
        >>> import mattypes
        >>> offsets, columns = np.array([0, 2, 3], np.int32), np.array([0, 2, 1], np.int32)
        >>> mattypes.Pattern((2, 3), offsets, columns).lengths().tolist()
        [2, 1]
        """
        return self.offsets[1:] - self.offsets[:-1]


def empty_pattern(shape: tuple[int, int]) -> Pattern:
    return Pattern(shape, np.zeros(shape[0] + 1, np.int32), np.zeros(0, np.int32))


def copy_pattern(pattern: Pattern) -> Pattern:
    return Pattern(pattern.shape, threads.copy(pattern.offsets), threads.copy(pattern.columns))


def keep_pattern(backend: Backend, pattern: Pattern) -> Pattern:
    """Return `pattern` in memory that outlasts `backend.set_up()`."""
    offsets, columns = backend.keep(pattern.offsets), backend.keep(pattern.columns)
    if offsets is pattern.offsets and columns is pattern.columns:
        return pattern
    return Pattern(pattern.shape, offsets, columns, pattern.longest_row)


def select_entries(xp: Any, pattern: Pattern, entries: Array) -> Pattern:
    """Return the pattern of only the given `entries`, a sorted array of entry indices."""
    offsets = xp.searchsorted(entries, pattern.offsets).astype(xp.int32)
    return Pattern(pattern.shape, offsets, pattern.columns[entries])


def pattern_from_linear_indices(xp: Any, shape: tuple[int, int], keys: Array) -> Pattern:
    """Return the pattern of sorted, distinct linear indices `row * shape[1] + column`."""
    row_starts = xp.arange(shape[0] + 1, dtype=xp.int64) * shape[1]
    offsets = xp.searchsorted(keys, row_starts) if shape[1] else row_starts
    return Pattern(shape, offsets.astype(xp.int32), (keys % max(shape[1], 1)).astype(xp.int32))


def same_pattern(first: Pattern, second: Pattern) -> bool:
    return first is second or (
        first.shape == second.shape
        and threads.equal(first.offsets, second.offsets)
        and threads.equal(first.columns, second.columns)
    )


@dataclass(frozen=True, eq=False)
class Csr:
    """A CSR matrix. The pattern is never modified, so several matrices may share it."""

    pattern: Pattern
    values: Array

    @property
    def dtype(self) -> np.dtype:
        return np.dtype(self.values.dtype)

    def to_scipy(self) -> scipy.sparse.csr_array:
        """Return a SciPy matrix that shares these host arrays."""
        import scipy.sparse

        arrays = self.values, self.pattern.columns, self.pattern.offsets
        return scipy.sparse.csr_array(arrays, shape=self.pattern.shape)


class ArrivingCsr(Csr):
    """A matrix whose values are still on their way to the device. Reading `values` waits."""

    def __init__(self, pattern: Pattern, dtype: np.dtype, arrived: Callable[[], Array]) -> None:
        object.__setattr__(self, "pattern", pattern)  # The base class is frozen.
        self._dtype, self._arrived = dtype, arrived

    @property
    def dtype(self) -> np.dtype:
        return self._dtype

    @property
    def values(self) -> Array:
        return self._arrived()


def submatrix(xp: Any, matrix: Csr, rows: Array, columns: Array) -> Csr:
    """Return `matrix[rows][:, columns]`, for strictly ascending int32 indices."""
    pattern = matrix.pattern
    places = xp.full(pattern.shape[1], -1, xp.int32)
    places[columns] = xp.arange(columns.size, dtype=xp.int32)
    offsets = exclusive_scan(xp, pattern.lengths()[rows])
    entries = segmented_arange(xp, offsets, pattern.offsets[rows])
    whole_rows = Pattern((rows.size, columns.size), offsets, places[pattern.columns[entries]])
    kept = xp.flatnonzero(whole_rows.columns >= 0)
    return Csr(select_entries(xp, whole_rows, kept), matrix.values[entries[kept]])
