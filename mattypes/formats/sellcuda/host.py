"""The host's kernels for sellcuda. Unsigned subscripts spare Numba its check for negative ones."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from ...backend import Array, Product
from ...backend.intrinsics import local_array, prefetch
from .codes import IN_RUN, MOST_RUNS, PADDING, RUN_BITS

if TYPE_CHECKING:
    from ...backend.host import HostBackend
    from .layout import SlicedEllpack

# The hardware alone keeps too few loads in flight to reach the bandwidth of one core.
_PREFETCH_DISTANCE = 512


def encode(backend: HostBackend, *arrays: Array) -> None:
    backend.kernel(_encode_slices)(*arrays)


def product(backend: HostBackend, layout: SlicedEllpack, values: Array) -> Product:
    index, long = layout.indices, layout.long
    rows = np.zeros(0, np.int32) if layout.rows is None else layout.rows
    lanes = (0,) * layout.tuning.height  # A tuple's length is part of its type, and so a constant.
    sliced = lanes, index.slices, index.tables, index.codes, index.columns, rows
    long_values, long_columns = values[layout.sliced_size :], layout.long_columns
    multiply, add_long_rows = backend.kernel(_multiply_slices), backend.kernel(_add_long_rows)

    def run(alpha: float, x: Array, beta: float, z: Array, y: Array) -> None:
        multiply(*sliced, values, alpha, x, beta, z, y)
        if long:
            add_long_rows(long.rows, long.offsets, long_columns, long_values, alpha, x, y)

    return run


def _encode_slices(
    lines: Array, columns: Array, codes: Array, tables: Array, runs: Array, hashes: Array
) -> None:
    height = columns.shape[1]
    for s in range(runs.size):
        count = slot = digest = 0
        for line in range(lines[s], lines[s + 1]):
            for lane in range(height):
                code = PADDING
                if columns[line, lane] >= 0 and count <= MOST_RUNS:
                    relative = columns[line, lane] - s * height
                    run = relative & ~IN_RUN
                    if count == 0 or tables[s, slot] != run:
                        slot = 0
                        while slot < count and tables[s, slot] != run:
                            slot += 1
                        if slot == count:
                            tables[s, slot] = run
                            count += 1
                    code = slot << RUN_BITS | relative & IN_RUN
                    digest += relative
                codes[line, lane] = code
                digest = (digest + code) * 0x2545F4914F6CDD1D + (digest >> 32)
        runs[s] = count
        hashes[s] = digest


def _multiply_slices(
    lanes: tuple[int, ...],
    slices: Array,
    tables: Array,
    codes: Array,
    columns: Array,
    rows: Array,
    values: Array,
    alpha: float,
    x: Array,
    beta: float,
    z: Array,
    y: Array,
) -> None:
    height = len(lanes)
    sums = local_array(values, lanes)
    for s in range(slices.shape[0]):
        start, size = slices[s, 0], slices[s, 1]
        index_start, table_start = slices[s, 2], slices[s, 3]
        first_slot = s * height
        for lane in range(height):
            sums[lane] = 0
        for line in range(0, size, height):
            value, index = start + line, index_start + line
            prefetch(values, value + _PREFETCH_DISTANCE)
            if table_start < 0:
                prefetch(columns, index + _PREFETCH_DISTANCE)
                prefetch(x, columns[np.uint64(index)] + _PREFETCH_DISTANCE // 8)
                for lane in range(height):
                    column = columns[np.uint64(index + lane)]
                    if column >= 0:
                        sums[lane] += values[np.uint64(value + lane)] * x[np.uint64(column)]
            else:
                for lane in range(height):
                    code = codes[np.uint64(index + lane)]
                    if code != PADDING:
                        run = tables[np.uint64(table_start + (code >> RUN_BITS))]
                        decoded = np.uint64(first_slot + run + (code & IN_RUN))
                        sums[lane] += values[np.uint64(value + lane)] * x[decoded]
        if alpha == 1 and beta == 0 and not rows.size and first_slot + height <= y.size:
            for lane in range(height):
                y[np.uint64(first_slot + lane)] = sums[lane]
            continue
        for lane in range(height):
            slot = first_slot + lane
            if slot >= y.size:
                continue
            row = np.uint64(rows[np.uint64(slot)] if rows.size else slot)
            # A real factor is applied only if it must be: (1 + 0j) times (inf + 0j) holds a NaN.
            result = sums[lane] if alpha == 1 else alpha * sums[lane]
            if beta != 0:
                result += z[row] if beta == 1 else beta * z[row]
            y[row] = result


def _add_long_rows(
    rows: Array, offsets: Array, columns: Array, values: Array, alpha: float, x: Array, y: Array
) -> None:
    for k in range(rows.size):
        total = 0.0
        for entry in range(offsets[k], offsets[k + 1]):
            total += values[np.uint64(entry)] * x[np.uint64(columns[np.uint64(entry)])]
        y[rows[k]] += total if alpha == 1 else alpha * total
