"""Hash-based SpGEMM, for the rows of C = A B that fit a hash table in shared memory.

A group of threads takes one row, and its table holds 8 columns per thread. A row that overflows is
retried with a group four times as large. Short rows go to merging.py first. The host kernels
follow Gustavson's algorithm, with a dense array in place of the hash table.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ...backend import THREADS_PER_BLOCK, Array, Backend, numba_kernel, numpy_kernel
from ..block_csr import BlockCsr
from ..csr import Pattern
from ..scan import NEGATIVE, scan
from . import merging
from .operands import SCALAR_MACROS, CsrIndices, block_macros, indices_of

GROUP_SIZES = (4, 16, 64, 256)
_COLUMNS_PER_THREAD = 8
_ENTRIES_PER_THREAD = 32  # Limits A's row, which the numeric phase scans for each entry of C.
_PRODUCTS_PER_COLUMN = 3  # An estimate that only selects the first group size.
_MOST_IDLE_THREADS = 1 << 23  # Launching so many takes as long as listing the rows that are left.


class RowBatch(NamedTuple):
    """The rows that one launch of `spgemm_symbolic` tries with one group size."""

    row_count: int
    group_size: int
    lanes: int
    """How many threads of a group read one row of B together."""
    width: int
    """The number of columns of C."""
    is_retry: bool
    """Whether an earlier launch has given each row its group size, or 0."""
    rows: Array
    """Empty for all rows."""


class HashedRows:
    """The rows of A B that fit a hash table. The constructor writes C's row `offsets`.

    Those and `entries` count the other rows as empty. `longest` holds only if there are none.
    """

    def __init__(self, backend: Backend, A: Pattern, B: Pattern, offsets: Array) -> None:
        self._backend, xp, count = backend, backend.xp, A.shape[0]
        self._group_sizes = backend.empty((count,), np.int16)
        """The group size that each row fits, or 0."""
        self._batches: list[RowBatch] = []
        rows = nothing = xp.empty(0, xp.int32)
        self.lengths = xp.empty(count, xp.int32)
        """Of the rows of A B. Those of `overflow_rows` are -1."""
        self.overflow_rows = nothing
        """The rows that fit no group."""
        self._merges = merging.pays(backend, A, B)
        lanes = 1 << max(B.entries // max(B.shape[0], 1) - 1, 0).bit_length()
        for attempt, size in enumerate([*[None] * self._merges, *self._sizes_to_try(A, B)]):
            if size is None:
                merging.count_columns(backend, A, B, self._group_sizes, self.lengths)
            else:
                if attempt and count * size > _MOST_IDLE_THREADS:
                    count = (rows := self._rows_left()).size
                batch = RowBatch(count, size, min(size, lanes), B.shape[1], attempt > 0, rows)
                self._batches.append(batch)
                self._run_symbolic(batch, A, B, self.lengths, nothing)
            _, self.entries, self.longest = scan(backend, self.lengths, offsets)
            if self.longest < NEGATIVE:
                break
        else:
            self.overflow_rows = self._rows_left()
        self._merges_all = not self._batches

    def _rows_left(self) -> Array:
        return self._backend.xp.flatnonzero(self.lengths < 0).astype(np.int32)

    def _sizes_to_try(self, A: Pattern, B: Pattern) -> list[int]:
        """Skip the groups that are too small for the mean row, or to occupy the GPU."""
        products = A.entries / max(A.shape[0], 1) * B.entries / max(B.shape[0], 1)
        for_mean_row = products / _PRODUCTS_PER_COLUMN / _COLUMNS_PER_THREAD
        for_occupancy = self._backend.resident_threads / max(A.shape[0], 1) / 2
        smallest, on_gpu = max(for_mean_row, for_occupancy), self._backend.name == "cuda"
        return [size for size in GROUP_SIZES if on_gpu and size >= smallest] or [GROUP_SIZES[-1]]

    def _run_symbolic(
        self, batch: RowBatch, A: Pattern, B: Pattern, out: Array, columns: Array
    ) -> None:
        arguments = batch, indices_of(A), indices_of(B), self._group_sizes, out, columns
        threads = batch.row_count * batch.group_size
        spgemm_symbolic.run(self._backend, None, threads, *arguments, **SCALAR_MACROS)

    def write_columns(self, A: Pattern, B: Pattern, C: Pattern) -> None:
        """Write these rows' columns into C, whose row offsets are final."""
        if self._merges:
            merging.write_columns(self._backend, A, B, self._group_sizes, C)
        for batch in self._batches if C.entries else ():
            self._run_symbolic(batch, A, B, C.offsets, C.columns)
        # The row of every 256th entry narrows the binary search by which a thread finds its row.
        count = -(-C.entries // THREADS_PER_BLOCK) + 1
        self._first_rows = self._backend.empty((count,), np.int32)
        arguments = count, C.shape[0], C.offsets, self._first_rows
        find_first_rows.run(self._backend, None, count, *arguments, **SCALAR_MACROS)
        del self._batches, self.overflow_rows, self.lengths

    def write_values(self, A: BlockCsr, B: BlockCsr, C: BlockCsr) -> None:
        """Write these rows' values into C, and zeros into the overflow rows."""
        if self._merges_all and A.block == B.block == (1, 1):
            merging.write_values(self._backend, A, B, C)
            return
        entries, macros = C.pattern.entries, block_macros(A.block, B.block)
        operands = [part for M in (A, B, C) for part in (indices_of(M.pattern), M.values)]
        arguments = entries, C.pattern.shape[1], self._first_rows, self._group_sizes, *operands
        threads = entries * C.block[0]
        spgemm_numeric.run(self._backend, C.values.dtype, threads, *arguments, **macros)


@numpy_kernel
def find_first_rows(count: int, rows: int, offsets: Array, first_rows: Array) -> None:
    first_rows[...] = np.searchsorted(offsets[1:-1], np.arange(count) * THREADS_PER_BLOCK, "right")


@numba_kernel
def spgemm_symbolic(
    batch: RowBatch, A: CsrIndices, B: CsrIndices, group_sizes: Array, out: Array, c_columns: Array
) -> None:
    """Find the columns of the rows of C = A B in `batch`, in two passes.

    First, with `c_columns` empty: write each row's length to `out` and its group size to
    `group_sizes`, or -1 and 0 if it does not fit. Second, with C's row offsets as `out`: write the
    sorted columns of the rows that fit.
    """
    (a_offsets, a_columns), (b_offsets, b_columns) = A, B
    size, rows = batch.group_size, batch.rows
    marker = np.zeros(batch.width, np.int32)
    found = np.empty(_COLUMNS_PER_THREAD * size + 1, np.int32)
    for k in range(batch.row_count):
        row, length = rows[k] if rows.size else k, 0
        first, end = a_offsets[row], a_offsets[row + 1]
        if not c_columns.size and not batch.is_retry:
            out[row], group_sizes[row] = -1, 0
        is_wanted = group_sizes[row] == (size if c_columns.size else 0)
        if not is_wanted or end - first > _ENTRIES_PER_THREAD * size:
            continue
        for b_row in a_columns[first:end]:
            for b_entry in range(np.uint64(b_offsets[b_row]), np.uint64(b_offsets[b_row + 1])):
                column = np.uint64(b_columns[b_entry])
                if marker[column] != row + 1:
                    if length == found.size:
                        break
                    marker[column], found[length] = row + 1, column
                    length += 1
        if c_columns.size:
            for i in range(length):  # Insertion sort, because the columns arrive nearly in order.
                position = out[row] + i
                while position > out[row] and c_columns[position - 1] > found[i]:
                    c_columns[position] = c_columns[position - 1]
                    position -= 1
                c_columns[position] = found[i]
        elif length < found.size:
            out[row], group_sizes[row] = length, size


@numba_kernel
def spgemm_numeric(
    entries: int,
    width: int,
    first_rows: Array,
    group_sizes: Array,
    A: CsrIndices,
    a: Array,
    B: CsrIndices,
    b: Array,
    C: CsrIndices,
    c: Array,
) -> None:
    """c_ij = sum over k of a_ik b_kj in the rows that have a group size, and 0 in the others."""
    (a_offsets, a_columns), (b_offsets, b_columns), (c_offsets, c_columns) = A, B, C
    entry_of_column = np.empty(width, np.uint32)
    c.fill(0)
    for row in range(group_sizes.size):
        if not group_sizes[row]:
            continue
        for c_entry in range(c_offsets[row], c_offsets[row + 1]):
            entry_of_column[c_columns[c_entry]] = c_entry
        for a_entry in range(a_offsets[row], a_offsets[row + 1]):
            b_row, factor = a_columns[a_entry], a[a_entry, 0, 0]
            b_entries = range(np.uint64(b_offsets[b_row]), np.uint64(b_offsets[b_row + 1]))
            if c.size == entries and a.shape[2] == 1:  # All blocks are 1 x 1.
                for b_entry in b_entries:
                    column = np.uint64(b_columns[b_entry])
                    c[entry_of_column[column], 0, 0] += factor * b[b_entry, 0, 0]
                continue
            for b_entry in b_entries:
                c_entry = entry_of_column[np.uint64(b_columns[b_entry])]
                for r in range(c.shape[1]):
                    for k in range(a.shape[2]):
                        for j in range(c.shape[2]):
                            c[c_entry, r, j] += a[a_entry, r, k] * b[b_entry, k, j]
