"""The launches of sellcuda's CUDA kernels."""

from __future__ import annotations

import functools
import math
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ...backend import Array, Product
from .tuning import WARP

if TYPE_CHECKING:
    from ...backend.cuda import CudaBackend
    from .layout import SlicedEllpack

OVERRUN = 1 << 14
"""More than any kernel's counter passes its bound by."""

_FOLDER = Path(__file__).parent
_BLOCK = 256
_WARPS_IN_BLOCK = _BLOCK // WARP


def encode(backend: CudaBackend, lines: Array, columns: Array, *outputs: Array) -> None:
    launch = backend.kernel(_FOLDER / "encode.cu", "encode_slices", "iiPPPPPP", np.dtype(float))
    count = lines.size - 1
    addresses = [array.data.ptr for array in (lines, columns, *outputs)]
    launch(math.ceil(count / _WARPS_IN_BLOCK), _BLOCK, count, columns.shape[1], *addresses)


def product(backend: CudaBackend, layout: SlicedEllpack, values: Array) -> Product:
    sliced = _sliced_product(backend, layout, values)
    if not layout.long:
        return sliced
    source, long = _FOLDER / "long_rows.cu", layout.long
    sum_pieces = backend.kernel(source, "sum_pieces", "iPPPPP", values.dtype)
    add_pieces = backend.kernel(source, "add_pieces", "iPPPdP", values.dtype)
    pieces, rows = long.piece_offsets.size - 1, long.rows.size
    sums = backend.zeros(pieces, values.dtype)
    long_values = values[layout.sliced_size :]
    entries = [array.data.ptr for array in (long.piece_offsets, layout.long_columns, long_values)]
    owners = [array.data.ptr for array in (long.rows, long.first_pieces)]
    piece_blocks, row_blocks = (math.ceil(count / _WARPS_IN_BLOCK) for count in (pieces, rows))

    def run(alpha: float, x: int, beta: float, z: int, y: int) -> None:
        sliced(alpha, x, beta, z, y)
        sum_pieces(piece_blocks, _BLOCK, pieces, *entries, x, sums.data.ptr)
        add_pieces(row_blocks, _BLOCK, rows, *owners, sums.data.ptr, alpha, y)

    return run


def _sliced_product(backend: CudaBackend, layout: SlicedEllpack, values: Array) -> Product:
    height, threads, index = layout.tuning.height, layout.tuning.threads_per_row, layout.indices
    shape = {"HEIGHT": height, "THREADS_PER_ROW": threads}
    source = _FOLDER / "kernels.cu"
    launch = backend.kernel(source, "multiply_slices", "iPPPPPPdPdPP", values.dtype, **shape)
    block = max(_BLOCK, height * threads)
    blocks = math.ceil(len(index.slices) * height * threads / block)
    arrays = index.slices, index.tables, index.codes, index.columns, layout.rows, values
    addresses = [0 if array is None else array.data.ptr for array in arrays]
    return functools.partial(launch, blocks, block, layout.shape[0], *addresses)
