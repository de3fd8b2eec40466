"""Expand-sort-compress (ESC) SpGEMM, for rows of C = A B of any length.

Each entry a_ik forms an intermediate product with every entry b_kj of row k of B. These products
are listed (expand), sorted by (i, j), and summed (compress). A's entries are taken in batches whose
products fit the workspace, and one row may span several batches.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ...backend import Array, Backend, numba_kernel
from ..block_csr import BlockCsr
from ..csr import Pattern, check_index_range
from ..segments import exclusive_scan, run_offsets, segment_ids, segmented_arange, sorted_unique
from .operands import CsrIndices, block_macros, indices_of

_SORT_BYTES, _CACHE_BYTES = 64, 16  # Per intermediate product.
_MAX_PRODUCTS = 2**30


class SortedProducts(NamedTuple):
    """The intermediate products of one batch, sorted into one segment per entry of C."""

    segments: Array
    """The offsets of the segments."""
    rows: Array
    """The row of C of each segment."""
    a_entries: Array
    b_entries: Array


class ExpandSortRows:
    """The given `rows` of A B.

    Sorted batches are cached while they fit in another `workspace` bytes. The others are sorted
    again in each numeric phase.
    """

    def __init__(
        self, backend: Backend, A: Pattern, B: Pattern, rows: Array, workspace: int
    ) -> None:
        self._backend, self._rows, self._workspace, xp = backend, rows, workspace, backend.xp
        lengths = A.lengths()[rows]
        offsets = exclusive_scan(xp, lengths)
        self._entries = backend.keep(segmented_arange(xp, offsets, A.offsets[rows]))
        self._entry_rows = backend.keep(rows[segment_ids(xp, offsets)])
        product_offsets = xp.zeros(self._entries.size + 1, xp.int64)
        product_offsets[1:] = xp.cumsum(B.lengths()[A.columns[self._entries]], dtype=xp.int64)
        # A row of C is at least as long as the mean of the rows of B that it combines.
        lower_bounds = (product_offsets[offsets[1:]] - product_offsets[offsets[:-1]]) // lengths
        check_index_range(int(lower_bounds.sum()), "or more entries of the product")

        batch_size = min(workspace // _SORT_BYTES, _MAX_PRODUCTS)
        self._batches: list[slice] = []
        start = 0
        while start < self._entries.size:
            limit = product_offsets[start : start + 1] + batch_size
            stop = max(int(xp.searchsorted(product_offsets, limit, side="right")[0]) - 1, start + 1)
            self._batches.append(slice(start, stop))
            start = stop
        self._cache: dict[int, SortedProducts] = {}

    @property
    def is_cached(self) -> bool:
        return len(self._cache) == len(self._batches)

    def _sort(self, A: Pattern, B: Pattern, batch: slice) -> tuple[SortedProducts, Array]:
        """Return the batch's sorted products, and the linear index in C of each segment."""
        xp, entries = self._backend.xp, self._entries[batch]
        b_rows = A.columns[entries]
        offsets = exclusive_scan(xp, B.offsets[b_rows + 1] - B.offsets[b_rows])
        sources = segment_ids(xp, offsets)
        b_entries = segmented_arange(xp, offsets, B.offsets[b_rows])
        keys = self._entry_rows[batch].astype(xp.int64)[sources] * B.shape[1] + B.columns[b_entries]
        order = xp.argsort(keys, kind="stable")
        keys = keys[order]
        segments = run_offsets(xp, keys)
        keys = keys[segments[:-1]]
        rows = (keys // max(B.shape[1], 1)).astype(xp.int32)
        return SortedProducts(segments, rows, entries[sources[order]], b_entries[order]), keys

    def count_columns(self, A: Pattern, B: Pattern, lengths: Array) -> None:
        """Find these rows' columns, and write the rows' `lengths`."""
        backend, xp, width = self._backend, self._backend.xp, max(B.shape[1], 1)
        self._columns: list[Array] = []
        # `carried` holds the keys of a row that continues in the next batch.
        carried, free_bytes = xp.zeros(0, xp.int64), self._workspace
        for batch in self._batches:
            products, keys = self._sort(A, B, batch)
            free_bytes -= _CACHE_BYTES * products.a_entries.size
            if free_bytes >= 0:
                self._cache[batch.start] = SortedProducts(*map(backend.keep, products))
            if carried.size:
                keys = sorted_unique(xp, xp.concatenate([carried, keys]))
            next_row = self._entry_rows[batch.stop : batch.stop + 1].astype(xp.int64)
            done = int(xp.searchsorted(keys, next_row * width)[0]) if next_row.size else keys.size
            keys, carried = keys[:done], keys[done:]
            starts = run_offsets(xp, rows := keys // width)
            lengths[rows[starts[:-1]]] = starts[1:] - starts[:-1]
            self._columns.append((keys % width).astype(xp.int32))
            check_index_range(sum(c.size for c in self._columns), "or more entries of the product")

    def write_columns(self, C: Pattern) -> None:
        """Write these rows' columns into C, whose row offsets are final."""
        xp, rows = self._backend.xp, self._rows
        entries = segmented_arange(xp, exclusive_scan(xp, C.lengths()[rows]), C.offsets[rows])
        C.columns[entries] = xp.concatenate(self._columns)
        del self._columns, self._rows

    def add_values(self, A: BlockCsr, B: BlockCsr, C: BlockCsr) -> None:
        """Add these rows' values to C."""
        operands = A.values, B.pattern.columns, B.values, indices_of(C.pattern), C.values
        backend, dtype, macros = self._backend, C.values.dtype, block_macros(A.block, B.block)
        for batch in self._batches:
            products = self._cache.get(batch.start) or self._sort(A.pattern, B.pattern, batch)[0]
            count = products.rows.size
            threads = count * C.block[0]
            compress_products.run(backend, dtype, threads, count, products, *operands, **macros)


@numba_kernel
def compress_products(
    count: int,
    products: SortedProducts,
    a: Array,
    b_columns: Array,
    b: Array,
    C: CsrIndices,
    c: Array,
) -> None:
    """c_ij += sum of a_ik b_kj over each of `count` segments, continuing earlier batches' sums."""
    (segments, rows, a_entries, b_entries), (c_offsets, c_columns) = products, C
    for segment in range(count):
        first, end = c_offsets[rows[segment]], c_offsets[rows[segment] + 1]
        column = b_columns[b_entries[segments[segment]]]
        c_entry = first + np.searchsorted(c_columns[first:end], column)
        for i in range(segments[segment], segments[segment + 1]):
            for r in range(c.shape[1]):
                for k in range(a.shape[2]):
                    for j in range(c.shape[2]):
                        c[c_entry, r, j] += a[a_entries[i], r, k] * b[b_entries[i], k, j]
