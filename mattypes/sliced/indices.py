"""The column indices of the slices, compressed.

An index is taken relative to its slice's anchor. A slice whose columns then fall into at most
31 aligned runs of 2048 keeps a table of the runs and a 16-bit code for each entry: 5 bits pick the
run and 11 the column in it. Slices with the same table and codes, as nearly all of a structured
grid's are, share one copy, which stays in cache. Any other slice keeps 32-bit columns.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..backend import Array, Backend
from ..ops.segments import offsets_of, owners, ramps
from . import cuda
from .codes import IN_RUN, MOST_RUNS, RUN_BITS, TABLE_SIZE


@dataclass(frozen=True)
class Indices:
    slices: Array
    """Four int32 for each slice: the position of its first value, how many it has, where its
    codes or columns start, and where its table starts, or -1 where it has 32-bit columns."""
    tables: Array
    codes: Array
    columns: Array
    """-1 marks padding."""

    def mostly_shared(self, size: int) -> bool:
        """Whether `size` indices have shrunk to next to nothing, as a structured grid's do."""
        return bool(not self.columns.size and 4 * self.codes.size < size)

    @property
    def nbytes(self) -> int:
        return sum(a.nbytes for a in (self.slices, self.tables, self.codes, self.columns))


def compress(backend: Backend, columns: Array, widths: Array, anchors: Array | None) -> Indices:
    """Compress `columns`, which has a line for each column of each slice; with no anchors, not."""
    xp, height = backend.xp, columns.shape[1]
    lines = offsets_of(xp, widths)
    every_slice = xp.arange(widths.size, dtype=xp.int32)
    if anchors is None or not columns.size:
        slices = _records(xp, lines, height, lines[:-1], xp.int32(-1))
        unused = xp.zeros(0, xp.int32), xp.zeros(0, xp.uint16)
        return Indices(*map(backend.keep, (slices, *unused, columns.ravel())))

    codes, tables, runs, hashes = _encode(backend, lines, anchors, columns)
    owner = _first_twins(xp, hashes, lines, codes, tables, runs)
    coded = runs <= MOST_RUNS
    stores_codes = (coded & (owner == every_slice)).astype(xp.int32)
    code_lines = offsets_of(xp, widths * stores_codes)
    table_starts = offsets_of(xp, runs * stores_codes)
    column_lines = offsets_of(xp, widths * (~coded).astype(xp.int32))

    index_lines = xp.where(coded, code_lines[owner], column_lines[:-1])
    own_tables = xp.where(coded, table_starts[owner], xp.int32(-1))
    slices = _records(xp, lines, height, index_lines, own_tables)
    # A warp loads a whole table's length wherever one starts.
    packed_tables = xp.zeros(int(table_starts[-1]) + TABLE_SIZE, xp.int32)
    in_tables = ramps(xp, table_starts, xp.zeros_like(runs))
    packed_tables[: in_tables.size] = tables[owners(xp, table_starts), in_tables]
    return Indices(
        backend.keep(slices),
        backend.keep(packed_tables),
        backend.keep(codes[ramps(xp, code_lines, lines[:-1])].ravel()),
        backend.keep(columns[ramps(xp, column_lines, lines[:-1])].ravel()),
    )


def _records(xp: Any, lines: Array, height: int, index_lines: Array, table_starts: Array) -> Array:
    slices = xp.empty((lines.size - 1, 4), xp.int32)
    for field, in_lines in enumerate((lines[:-1], lines[1:] - lines[:-1], index_lines)):
        slices[:, field] = in_lines * xp.int32(height)
    slices[:, 3] = table_starts
    return slices


def _encode(backend: Any, lines: Array, anchors: Array, columns: Array) -> tuple[Array, ...]:
    """Codes for every slice, its table, the number of runs that it needs, and a hash of all."""
    xp, count = backend.xp, lines.size - 1
    codes, tables = xp.zeros(columns.shape, xp.uint16), xp.zeros((count, TABLE_SIZE), xp.int32)
    outputs = codes, tables, xp.zeros(count, xp.int32), xp.zeros(count, xp.int64)
    if backend.name == "cuda":
        cuda.encode(backend, lines, anchors, columns, *outputs)
    else:
        from . import host  # Numba takes a second to import.

        host.encode(backend, lines, anchors, columns, *outputs)
    return outputs


def _first_twins(
    xp: Any, hashes: Array, lines: Array, codes: Array, tables: Array, runs: Array
) -> Array:
    """For each slice the first with the same indices. Hashes propose it; a comparison decides."""
    every_slice = xp.arange(hashes.size, dtype=xp.int32)
    order = xp.argsort(hashes, kind="stable").astype(xp.int32)
    owner = order[xp.searchsorted(hashes[order], hashes)]
    widths = lines[1:] - lines[:-1]
    owner = xp.where((widths[owner] == widths) & (runs[owner] == runs), owner, every_slice)
    other_codes = xp.flatnonzero(codes[ramps(xp, lines, lines[owner])] != codes)
    other_tables = xp.flatnonzero(tables[owner] != tables)
    if other_codes.size or other_tables.size:
        for unlike in owners(xp, lines)[other_codes // codes.shape[1]], other_tables // TABLE_SIZE:
            owner[unlike] = every_slice[unlike]
    return owner


def expand(xp: Any, indices: Indices, height: int, anchors: Array) -> Array:
    """The column at each stored position of the slices; at padding, anything."""
    lines = offsets_of(xp, indices.slices[:, 1] // np.int32(height))
    slice_of_line = owners(xp, lines)
    source = ramps(xp, lines, indices.slices[:, 2] // np.int32(height))
    table_start = indices.slices[:, 3][slice_of_line]
    coded, plain = xp.flatnonzero(table_start >= 0), xp.flatnonzero(table_start < 0)
    columns = xp.empty((source.size, height), xp.int32)
    columns[plain] = indices.columns.reshape(indices.columns.size // height, height)[source[plain]]
    codes = indices.codes.reshape(indices.codes.size // height, height)[source[coded]]
    codes = codes.astype(xp.int32)
    run = indices.tables[table_start[coded][:, None] + (codes >> RUN_BITS)]
    columns[coded] = anchors[slice_of_line[coded]][:, None] + run + (codes & IN_RUN)
    return columns.ravel()
