"""Expand-sort-compress (ESC) SpGEMM, for rows of C = A B of any length.

Each entry a_ik forms an intermediate product with every entry b_kj of row k of B. These products
are listed (expand), sorted by (i, j), and summed (compress). A's entries are taken in batches whose
products fit the workspace, and one row may span several batches.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from ...backend import Array, Backend, numba_kernel
from ..block_csr import BlockCsr
from ..csr import Pattern, check_index_range
from ..segments import sorted_unique
from .expansion import (
    Entries,
    SortedProducts,
    columns_of_keys,
    entries_in_rows,
    row_lengths,
    sort_products,
)
from .operands import CsrIndices, block_macros, indices_of

_SORT_BYTES, _CACHE_BYTES = 64, 16  # Per intermediate product.
_MAX_PRODUCTS = 2**30


class ExpandSortRows:
    """The given `rows` of A B.

    Sorted batches are cached while they fit in another `workspace` bytes. The others are sorted
    again in each numeric phase.
    """

    def __init__(
        self, backend: Backend, A: Pattern, B: Pattern, rows: Array, workspace: int
    ) -> None:
        self._backend, self._rows, self._workspace, xp = backend, rows, workspace, backend.xp
        entries, offsets = entries_in_rows(backend, A, rows)
        self._entries, count = Entries(*map(backend.keep, entries)), entries.rows.size
        product_offsets = xp.zeros(count + 1, xp.int64)
        products = row_lengths(backend, B, A.columns[entries.indices])
        product_offsets[1:] = xp.cumsum(products, dtype=xp.int64)
        total, batch_size = int(product_offsets[-1]), min(workspace // _SORT_BYTES, _MAX_PRODUCTS)
        if total > _MAX_PRODUCTS:
            # A row of C is at least as long as the mean of the rows of B that it combines.
            lower_bounds = xp.diff(product_offsets[offsets]) // xp.diff(offsets)
            check_index_range(int(lower_bounds.sum()), "or more entries of the product")
        fits = total <= batch_size
        self._batches = [slice(0, count)] if fits else _batches(xp, product_offsets, batch_size)
        self._cache: dict[int, SortedProducts] = {}

    @property
    def is_cached(self) -> bool:
        return len(self._cache) == len(self._batches)

    def _sort(self, A: Pattern, B: Pattern, batch: slice) -> tuple[SortedProducts, Array]:
        indices, rows = self._entries
        return sort_products(self._backend, A, B, Entries(indices[batch], rows[batch]))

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
            next_row = self._entries.rows[batch.stop : batch.stop + 1].astype(xp.int64)
            done = int(xp.searchsorted(keys, next_row * width)[0]) if next_row.size else keys.size
            keys, carried = keys[:done], keys[done:]
            self._columns.append(columns_of_keys(backend, keys, width, lengths))
            check_index_range(sum(c.size for c in self._columns), "or more entries of the product")

    def write_columns(self, C: Pattern) -> None:
        """Write these rows' columns into C, whose row offsets are final."""
        entries, _ = entries_in_rows(self._backend, C, self._rows)
        C.columns[entries.indices] = self._backend.xp.concatenate(self._columns)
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


def _batches(xp: Any, product_offsets: Array, size: int) -> list[slice]:
    """Runs of entries that have at most `size` products, or that are a single entry."""
    batches, start = [], 0
    while start < product_offsets.size - 1:
        limit = product_offsets[start : start + 1] + size
        stop = max(int(xp.searchsorted(product_offsets, limit, side="right")[0]) - 1, start + 1)
        batches.append(slice(start, stop))
        start = stop
    return batches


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
