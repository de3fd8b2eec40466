"""The launches of the sliced ELLPACK SpMV and SpMM kernels on a GPU."""

from __future__ import annotations

import math
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ...backend import THREADS_PER_BLOCK, WARP, Array, Backend, FusedProduct, Kernel, Product
from ...backend.columns import SummingUpdate, is_by_rows, share_columns, temporary_by_rows
from ..block_values import BlockValues
from .indices import SellStructure

_SELL_SPMV = Kernel(Path(__file__).with_name("kernels.cu"), "sell_spmv")
_SELL_UPDATE = Kernel(Path(__file__).with_name("fused.cu"), "sell_update")
_SELL_SPMM = Kernel(Path(__file__).with_name("spmm.cu"), "sell_spmm")
_MIN_THREADS = 256  # Per block, as in rows.cuh.
_GATHERS_FOR_A_COPY, _LEAST_GATHERS = 8, 1 << 24  # For each element of X, and in all.
# Beyond this share, the running blocks' values fill the L2 cache, and a prefetch evicts them.
_LOOKAHEAD_BYTES, _MOST_LOOKAHEAD_SHARE = 1 << 20, 12 << 10
_MOST_STAGED_BYTES = 128  # Of a block in shared memory.


class _SpmmShape(NamedTuple):
    crew: int
    rows: int
    chunk: int
    in_flight: int
    wanted_blocks: int


def _grid(A: SellStructure, height: int) -> tuple[int, int]:
    slice_threads = height * A.threads_per_row
    threads = max(_MIN_THREADS, slice_threads)
    return math.ceil(len(A.indices.slices) * slice_threads / threads), threads


def warp_count(A: SellStructure, height: int) -> int:
    return math.prod(_grid(A, height)) // WARP


def bind_spmv(
    backend: Backend, A: SellStructure, stored: BlockValues, dots: Array | None = None
) -> Product:
    """Return the SpMV. If `dots` is given, each warp also writes its part of y^H x there."""
    arguments, macros = _operands(A, stored)
    dtype, grid = stored.values.dtype, _grid(A, stored.height)
    ahead = _lookahead(backend, stored.values, grid[0]) if macros["MIRRORED"] else None
    macros |= {"LOOKS_AHEAD": ahead is not None, "DOT": dots is not None}
    return _SELL_SPMV.bind(backend, dtype, grid, *arguments, ahead or (0, 0, 0), dots, **macros)


def _lookahead(backend: Backend, values: Array, blocks: int) -> tuple[int, int, int] | None:
    """The `Lookahead` of kernels.cu, or None where a prefetch does not pay."""
    share = (values.size // max(blocks, 1) // 4 + 1) * 4  # Whole pieces of 16 bytes in any type.
    share_bytes = share * values.itemsize
    if share_bytes > _MOST_LOOKAHEAD_SHARE or values.nbytes <= backend.cache_bytes:
        return None
    return _LOOKAHEAD_BYTES // share_bytes, values.size, share


def bind_update(
    backend: Backend, A: SellStructure, stored: BlockValues, dtype: np.dtype
) -> FusedProduct:
    """Return the SpMV fused with an update, for vectors of `dtype`."""
    (arguments, macros), grid = _operands(A, stored), _grid(A, stored.height)
    macros["SINGLE"] = stored.values.dtype != dtype

    def launch(x: Array, update: Any) -> None:
        _SELL_UPDATE.launch(backend, dtype, grid, *arguments, x, update, **macros)

    return launch


def bind_spmm(
    backend: Backend, A: SellStructure, stored: BlockValues, dtype: np.dtype
) -> FusedProduct:
    """Return the SpMM with an update, for columns of `dtype`."""
    positions = A.mirrored_positions or A.indices
    arguments = A.row_count, A.indices, positions, A.rows, stored.values, stored.is_entry
    macros = stored.macros() | {
        "MIRRORED": A.mirrored_positions is not None,
        "SINGLE": stored.values.dtype != dtype,
    }
    entries = stored.values.size // math.prod(stored.block)
    is_scattered = A.mirrored_positions is None and not A.indices.mostly_shared(entries)

    def launch(X: Array, update: Any) -> None:
        # Off a grid, each gather from a column fetches a sector for one number.
        gathers = entries * stored.block[1] * X.shape[1]
        is_worth_a_copy = gathers >= max(_GATHERS_FOR_A_COPY * X.size, _LEAST_GATHERS)
        if is_scattered and is_worth_a_copy and X.shape[1] >= 8 and not is_by_rows(X):
            X = temporary_by_rows(backend, X)
        columns, shares = share_columns(X, update, max(stored.block))
        shape = _spmm_shape(shares, math.prod(stored.block), dtype.itemsize)
        threads = -(-A.row_count // shape["ROWS"]) * shape["LANES"]
        terms = None
        if isinstance(update, SummingUpdate):
            if update.terms.array is None:
                warps = -(-threads // THREADS_PER_BLOCK) * THREADS_PER_BLOCK // WARP
                wide = np.promote_types(dtype, float)
                update.terms.array = backend.empty((warps * X.shape[1],), wide)
            terms = update.terms.array
        shape |= macros | {"SUMS": terms is not None}
        _SELL_SPMM.run(backend, dtype, threads, *arguments, terms, columns, X, update, **shape)

    return launch


def _spmm_shape(shares: dict[str, int], block_size: int, item_bytes: int) -> dict[str, int]:
    """The macros that spmm.cu describes. Latency bounds it, so it needs many resident threads."""
    lanes, is_light = shares["LANES"], shares["PACKS"] == 1 and item_bytes <= 8
    if lanes < 4 or block_size * item_bytes > _MOST_STAGED_BYTES:
        shape = _SpmmShape(0, 1, 0, 2 if block_size == 1 else 1, 1)
    elif block_size == 1:
        shape = _SpmmShape(WARP, 2, 8, 2, 6) if is_light else _SpmmShape(256, 2, 2 * lanes, 2, 4)
    elif block_size <= 9:
        shape = _SpmmShape(256, 1, lanes, 2, 4) if is_light else _SpmmShape(256, 1, lanes, 1, 3)
    else:
        shape = _SpmmShape(256, 1, lanes, 1, 2)
    return shares | {name.upper(): value for name, value in shape._asdict().items()}


def _operands(A: SellStructure, stored: BlockValues) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """The arguments and the macros that both SpMV kernels have."""
    macros = stored.macros() | {
        "SLICE_THREADS": stored.height * A.threads_per_row,
        "MIRRORED": A.mirrored_positions is not None,
    }
    positions = A.mirrored_positions or A.indices
    indices = *A.indices, positions.slices, positions.tables, positions.codes
    return (A.row_count, *indices, A.rows, stored.values, stored.is_entry), macros
