"""Block CSR (BSR) matrices, the operands of SpGEMM, and reusable plans that produce them."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ..backend import Array, Backend, numpy_kernel
from . import blocks, dense_blocks
from .csr import Pattern, check_index_range, keep_pattern
from .grouping import group_by
from .row_indices import row_indices


@dataclass(frozen=True, eq=False)
class BlockCsr:
    """A pattern of blocks, with values of shape (blocks, r, c). Scalars are 1 x 1 blocks."""

    pattern: Pattern
    values: Array

    @property
    def block(self) -> tuple[int, int]:
        return self.values.shape[1], self.values.shape[2]


class CsrToBsrPlan:
    """Converts any CSR values of one scalar pattern to BSR."""

    def __init__(self, backend: Backend, pattern: Pattern, block: tuple[int, int]) -> None:
        self._backend, xp = backend, backend.xp
        self.block, self._positions, (r, c) = block, None, block
        is_scalar = block == (1, 1)
        block_pattern = (
            pattern if is_scalar else dense_blocks.block_pattern(backend, pattern, block)
        )
        if block_pattern is None:
            block_pattern, block_ids = blocks.to_blocks_by_sorting(xp, pattern, block)
            check_index_range(block_pattern.entries * r * c, "values in blocks")
            rows = block_ids.astype(xp.int32) * r + row_indices(backend, pattern) % r
            self._positions = backend.keep(rows * c + pattern.columns % c)
        elif pattern.longest_row is not None:
            block_pattern = replace(block_pattern, longest_row=pattern.longest_row // c)
        self.pattern = keep_pattern(backend, block_pattern)
        self.is_full = block_pattern.entries * r * c == pattern.entries
        """Whether every block is dense, so that the conversion adds no zeros."""

    def apply(self, values: Array) -> BlockCsr:
        shape = self.pattern.entries, *self.block
        if self.block == (1, 1):
            result = values.reshape(shape)
        elif self._positions is None:
            result = dense_blocks.block_values(self._backend, self.pattern, self.block, values)
        else:
            result = self._backend.xp.zeros(shape, values.dtype)
            result.ravel()[self._positions] = values
        return BlockCsr(self.pattern, result)


class TransposePlan:
    """Transposes any BSR values of one block pattern."""

    def __init__(self, backend: Backend, pattern: Pattern) -> None:
        self._backend, (rows, columns) = backend, pattern.shape
        offsets, self._permutation, longest = group_by(backend, pattern.columns, range(columns))
        indices = backend.empty((pattern.entries,), np.int32)
        row_indices(backend, pattern).take(self._permutation, out=indices)
        self.pattern = Pattern((columns, rows), offsets, indices, longest)

    def apply(self, values: Array, out: Array | None = None) -> BlockCsr:
        """Return the transpose, with its values in `out`, or by default in a scratch array."""
        return self._gather(values, out, conjugates=False)

    def adjoint(self, values: Array, out: Array | None = None) -> BlockCsr:
        """As `apply`, for the conjugate transpose."""
        return self._gather(values, out, conjugates=True)

    def _gather(self, values: Array, out: Array | None, conjugates: bool) -> BlockCsr:
        backend, (count, height, width) = self._backend, values.shape
        out = backend.xp.empty((count, width, height), values.dtype) if out is None else out
        arguments = values.size, height, width, conjugates, self._permutation, values, out
        gather_transposed.run(backend, values.dtype, values.size, *arguments)
        return BlockCsr(self.pattern, out)


@numpy_kernel
def gather_transposed(
    size: int, height: int, width: int, conjugates: bool, order: Array, values: Array, out: Array
) -> None:
    """Block k of `out` is the transpose of block `order[k]` of `values`."""
    values.transpose(0, 2, 1).take(order, 0, out, mode="clip")
    if conjugates and out.dtype.kind == "c":
        out.imag *= -1
