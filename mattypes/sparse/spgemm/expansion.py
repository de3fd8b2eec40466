"""The expand and sort steps of expand-sort-compress SpGEMM."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ...backend import Array, Backend, numpy_kernel
from ..csr import Pattern
from ..scan import scan
from .operands import SCALAR_MACROS, CsrIndices, indices_of


class Entries(NamedTuple):
    """Some entries of a pattern, in ascending order, and the row of each."""

    indices: Array
    rows: Array


class SortedProducts(NamedTuple):
    """Intermediate products, sorted into one segment per entry of C."""

    segments: Array
    """The offsets of the segments."""
    rows: Array
    """The row of C of each segment."""
    a_entries: Array
    b_entries: Array


def entries_in_rows(backend: Backend, pattern: Pattern, rows: Array) -> tuple[Entries, Array]:
    """The entries of the ascending `rows`, and the offsets of those rows among them."""
    offsets, total, _ = scan(backend, row_lengths(backend, pattern, rows))
    entries = Entries(*(backend.xp.empty(total, np.int32) for _ in range(2)))
    arguments = total, rows.size, rows, offsets, pattern.offsets, *entries
    list_entries.run(backend, None, total, *arguments, **SCALAR_MACROS)
    return entries, offsets


def row_lengths(backend: Backend, pattern: Pattern, rows: Array) -> Array:
    lengths = backend.xp.empty(rows.size, np.int32)
    arguments = rows.size, rows, pattern.offsets, lengths
    measure_rows.run(backend, None, rows.size, *arguments, **SCALAR_MACROS)
    return lengths


def sort_products(
    backend: Backend, A: Pattern, B: Pattern, entries: Entries
) -> tuple[SortedProducts, Array]:
    """The products of these `entries` of A, and each segment's key: its linear index in C."""
    xp, width, b_rows = backend.xp, max(B.shape[1], 1), A.columns[entries.indices]
    offsets, total, _ = scan(backend, row_lengths(backend, B, b_rows))
    keys, sources = xp.empty(total, np.int64), xp.empty((total, 2), np.int32)
    inputs = total, b_rows.size, width, offsets, *entries, b_rows, indices_of(B)
    expand_products.run(backend, None, total, *inputs, keys, sources, **SCALAR_MACROS)
    order, is_first = xp.argsort(keys, kind="stable"), xp.empty(total, bool)
    mark_segments.run(backend, None, total, total, order, keys, is_first, **SCALAR_MACROS)
    before, count, _ = scan(backend, is_first)
    outputs = [xp.empty(size, np.int32) for size in (count + 1, count, total, total)]
    distinct = xp.empty(count, np.int64)
    arguments = total, width, order, before, keys, sources, *outputs, distinct
    gather_products.run(backend, None, total + 1, *arguments, **SCALAR_MACROS)
    return SortedProducts(*outputs), distinct


def columns_of_keys(backend: Backend, keys: Array, width: int, lengths: Array) -> Array:
    """The sorted `keys` are those of whole rows. This also writes those rows' `lengths`."""
    columns = backend.xp.empty(keys.size, np.int32)
    arguments = keys.size, width, keys, columns, lengths
    split_keys.run(backend, None, keys.size, *arguments, **SCALAR_MACROS)
    return columns


@numpy_kernel
def measure_rows(count: int, rows: Array, offsets: Array, lengths: Array) -> None:
    lengths[...] = offsets[rows + 1] - offsets[rows]


@numpy_kernel
def list_entries(
    total: int,
    count: int,
    rows: Array,
    listed_offsets: Array,
    offsets: Array,
    indices: Array,
    entry_rows: Array,
) -> None:
    lengths = np.diff(listed_offsets)
    indices[...] = np.arange(total) + np.repeat(offsets[rows] - listed_offsets[:-1], lengths)
    entry_rows[...] = np.repeat(rows, lengths)


@numpy_kernel
def expand_products(
    total: int,
    count: int,
    width: int,
    offsets: Array,
    entries: Array,
    entry_rows: Array,
    b_rows: Array,
    B: CsrIndices,
    keys: Array,
    sources: Array,
) -> None:
    """`sources` gets each product's entry of A, and its entry of B."""
    lengths = np.diff(offsets)
    sources[:, 0] = np.repeat(entries, lengths)
    sources[:, 1] = np.arange(total) + np.repeat(B.offsets[b_rows] - offsets[:-1], lengths)
    keys[...] = np.repeat(entry_rows.astype(np.int64) * width, lengths) + B.columns[sources[:, 1]]


@numpy_kernel
def mark_segments(total: int, order: Array, keys: Array, is_first: Array) -> None:
    is_first[...] = np.diff(keys[order], prepend=-1) != 0


@numpy_kernel
def gather_products(
    total: int,
    width: int,
    order: Array,
    before: Array,
    keys: Array,
    sources: Array,
    segments: Array,
    rows: Array,
    a_entries: Array,
    b_entries: Array,
    distinct: Array,
) -> None:
    """`before` counts the segments that start before each sorted product."""
    segments[:-1], segments[-1] = np.flatnonzero(np.diff(before)), total
    distinct[...] = keys[order[segments[:-1]]]
    rows[...] = distinct // width
    a_entries[...], b_entries[...] = sources[order, 0], sources[order, 1]


@numpy_kernel
def split_keys(count: int, width: int, keys: Array, columns: Array, lengths: Array) -> None:
    rows, columns[...] = np.divmod(keys, width)
    starts = np.flatnonzero(np.diff(rows, prepend=-1))
    lengths[rows[starts]] = np.diff(starts, append=count)
