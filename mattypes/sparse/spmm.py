"""SpMM: the product of a matrix in block CSR and dense columns, which reads the matrix once."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ..backend import THREADS_PER_BLOCK, WARP, Array, FusedProduct, Kernel, jit
from ..backend.columns import PACK_BYTES, share_columns
from ..backend.update import Update
from .block_csr import BlockCsr
from .row_group import RowGroups, long_rows

_WAVES = 3  # How often the threads may fill the GPU.

csr_spmm = Kernel(__file__, "csr_spmm")


def bind_spmm(backend: Any, A: BlockCsr, dtype: np.dtype) -> FusedProduct:
    """`product(X, update)`, for columns of `dtype` and any strides. A's arrays must be kept ones.

    On the host, the update is only Y = alpha A X + beta Z.
    """
    (height, width), count = A.block, A.pattern.shape[0]
    arrays, long = (A.pattern.offsets, A.pattern.columns, A.values), long_rows(backend, A.pattern)
    macros = {"HEIGHT": height, "WIDTH": width, "SINGLE": A.values.dtype != dtype}
    if backend.name == "cuda":
        block_bytes = height * width * A.values.itemsize
        aligned = math.gcd(PACK_BYTES, block_bytes, backend.address(A.values))
        macros["VALUE_PACK"] = aligned // A.values.itemsize

    def on_host(X: Array, update: Update) -> None:
        Y, Z = update.y, update.y if update.z is None else update.z
        jit(_multiply_on_host)(*arrays, update.alpha, X, update.beta, Z, Y)

    def launch(X: Array, update: Update) -> None:
        columns, shares = share_columns(X, update, max(height, width))
        size, shape = _shape(backend, A, shares)
        groups = RowGroups(count, size, 1, long)
        arguments = groups, *arrays, columns, X, update
        csr_spmm.run(backend, dtype, groups.threads, *arguments, **macros, **shape)

    return launch if backend.name == "cuda" else on_host


def _shape(backend: Any, A: BlockCsr, shares: dict[str, int]) -> tuple[int, dict[str, int]]:
    """The threads for each row, and the macros."""
    if shares["LANES"] == 8 and shares["PACKS"] == 1 and math.prod(A.block) <= 18:
        shares = shares | {"LANES": 4, "PACKS": 2}  # Half as many threads then load each entry.
    count, lanes, is_scalar = max(A.pattern.shape[0], 1), shares["LANES"], A.block == (1, 1)
    is_shuffled = is_scalar and lanes >= 4
    # Several teams share a row while the GPU has threads to spare, or if they read by columns.
    turns = A.pattern.entries // count // (lanes if is_shuffled else 1)
    spare = _WAVES * backend.resident_threads // (count * lanes)
    size = lanes * max(min(spare, turns), turns // 4 if lanes == 1 else 1, 1)
    if size >= THREADS_PER_BLOCK and count * THREADS_PER_BLOCK <= backend.resident_threads:
        size = THREADS_PER_BLOCK
    else:
        size = min(1 << size.bit_length() - 1, WARP)
    is_light = A.block[0] <= 3 and A.block[1] <= 6 and shares["PACKS"] == 1
    return size, shares | {
        "SHUFFLED": is_shuffled,
        "IN_FLIGHT": 1 if not is_scalar else 4 if shares["PACKS"] <= 2 else 2,
        "WANTED_BLOCKS": 4 if is_shuffled else 3 if is_light else 2,
    }


def _multiply_on_host(
    offsets: Array,
    columns: Array,
    values: Array,
    alpha: float,
    X: Array,
    beta: float,
    Z: Array,
    Y: Array,
) -> None:
    height, width = values.shape[1:]
    sums = np.empty(X.shape[1], Y.dtype)
    for row in range(Y.shape[0]):
        sums[:] = 0
        for entry in range(offsets[row // height], offsets[row // height + 1]):
            for c in range(width):
                value, column = values[entry, row % height, c], columns[entry] * width + c
                for k in range(sums.size):
                    sums[k] += value * X[column, k]
        for k in range(sums.size):
            Y[row, k] = alpha * sums[k] + (beta * Z[row, k] if beta else 0)
