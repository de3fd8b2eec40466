"""The matrices of the levels as operators, and the SpMV over block CSR."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from mattypes.backend import THREADS_PER_BLOCK, WARP, Array, FusedProduct, jit, numpy_kernel
from mattypes.backend.update import Update, for_scaled_matrix, multiply_add
from mattypes.sparse.block_csr import BlockCsr, TransposePlan
from mattypes.sparse.csr import keep_pattern
from mattypes.sparse.row_group import LongRows, long_rows
from mattypes.sparse.spmm import bind_spmm

from ..core import counting
from ..core.operator import SparseOperator
from ..core.space import VectorSpace
from ..core.widened import WidenedMatrix
from .arena import Arena
from .precision import Precision


class BlockRows(NamedTuple):
    """As in block_rows.cuh."""

    nodes: int
    group_size: int
    height: int
    width: int
    is_single: bool
    offsets: Array
    columns: Array
    values: Array
    long_rows: LongRows


def block_operator(space: VectorSpace, blocks: BlockCsr, precision: Precision) -> BlockCsrOperator:
    """An operator whose arrays outlast the set-up. Values that the arena holds are not copied."""
    is_held = isinstance(space.allocate, Arena) and space.allocate.holds(blocks.values)
    if is_held and not precision.is_single:
        return BlockCsrOperator(space, blocks)
    stored = BlockCsr(blocks.pattern, precision.store(space, blocks.values))
    return BlockCsrOperator(space, stored, precision.factor)


class BlockCsrOperator(SparseOperator):
    """A matrix in block CSR, whose kept values are `factor` times its own and may be float32."""

    def __init__(self, space: VectorSpace, blocks: BlockCsr, factor: float = 1.0) -> None:
        backend, (height, width) = space.backend, blocks.block
        self.space, self._pattern = space, keep_pattern(backend, blocks.pattern)
        self._values, self._factor = blocks.values, factor
        self._macros = {"HEIGHT": height, "WIDTH": width}
        count = self._pattern.shape[0]
        length = self._pattern.entries / max(count, 1)
        # A thread takes about four values, and fewer while the GPU has threads to spare.
        spare = backend.resident_threads / max(count * height, 1)
        wanted = max(length * width / 6, min(spare, length), 1)
        most = WARP if height == 1 else THREADS_PER_BLOCK // height
        group_size = 2 ** int(math.log2(min(wanted, max(length, 1), most)))
        nodes_per_block = THREADS_PER_BLOCK // (group_size * height)
        long = long_rows(backend, self._pattern)
        self._threads = (long.number + math.ceil(count / nodes_per_block)) * THREADS_PER_BLOCK
        arrays = self._pattern.offsets, self._pattern.columns, self._values, long
        is_single = self._values.dtype != space.dtype
        self._rows = BlockRows(count, group_size, height, width, is_single, *arrays)
        self.description = "compressed rows"

    def multiply_add(self, alpha: float, x: Array, beta: float, z: Array, y: Array) -> None:
        self._update(x, multiply_add(alpha, beta, z, y))

    def with_update(self) -> FusedProduct | None:
        return self._update if self.space.on_gpu else None

    def _update(self, x: Array, update: Update) -> None:
        space, arguments = self.space, (self._rows, x, for_scaled_matrix(update, self._factor))
        block_spmv.run(space.backend, space.dtype, self._threads, *arguments, **self._macros)
        counting.add_flops(2 * self._values.size)

    def widened(self, width: int) -> WidenedMatrix:
        space, factor, flops = self.space, self._factor, 2 * self._values.size * width
        spmm = bind_spmm(space.backend, BlockCsr(self._pattern, self._values), space.dtype)

        def product(X: Array, update: Update) -> None:
            spmm(X, for_scaled_matrix(update, factor))
            counting.add_flops(flops)

        return WidenedMatrix(self, width, product)

    @property
    def domain(self) -> VectorSpace:
        return self.space.resized(self._pattern.shape[1] * self._values.shape[2])

    def adjoint(self) -> BlockCsrOperator:
        backend, dtype = self.space.backend, self._values.dtype
        with backend.set_up():
            values = backend.empty((len(self._values), *self._values.shape[:0:-1]), dtype)
            blocks = TransposePlan(backend, self._pattern).adjoint(self._values, values)
            return BlockCsrOperator(self.domain, blocks, self._factor)


@numpy_kernel
def block_spmv(A: BlockRows, x: Array, update: Update) -> None:
    """On the host, the update is only y = alpha A x + beta z."""
    y, z = update.y, update.y if update.z is None else update.z
    jit(_multiply_on_host)(A.offsets, A.columns, A.values, update.alpha, x, update.beta, z, y)


def _multiply_on_host(
    offsets: Array,
    columns: Array,
    values: Array,
    alpha: float,
    x: Array,
    beta: float,
    z: Array,
    y: Array,
) -> None:
    height, width = values.shape[1:]
    for row in range(offsets.size - 1):
        entries = range(np.uint64(offsets[row]), np.uint64(offsets[row + 1]))
        for r in range(height):
            total = y.dtype.type(0)
            if width == 1:
                for entry in entries:
                    total += values[entry, r, 0] * x[np.uint64(columns[entry])]
            else:
                for entry in entries:
                    for c in range(width):
                        total += values[entry, r, c] * x[np.uint64(columns[entry] * width + c)]
            y[row * height + r] = alpha * total + (beta * z[row * height + r] if beta else 0)
