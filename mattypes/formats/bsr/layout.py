"""The bsr layout: sliced ELLPACK with one column index for each r x c block."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ...backend import Array, Backend, FusedProduct, Product
from ...core.layout import Layout, Proposal, Source
from ...sparse import blocks
from ...sparse.csr import Pattern
from ...sparse.dense_blocks import scalar_pattern
from ...sparse.segments import segment_ids
from ...sparse.symmetry import mirror_entries
from .. import block_detection, sliced


class BlockRows(Layout):
    """Block sparse rows: one column index for each r x c block, laid out for coalesced loads."""

    name = "bsr"
    options = sliced.declare_options("-mat_bsr_")

    def __init__(self, source: Source) -> None:
        backend, pattern = source.backend, source.pattern
        xp = backend.xp
        self._given = source.block
        block = block_detection.block_size(source)
        block_pattern, block_ids = blocks.to_blocks(backend, pattern, block)
        stored = block_pattern.entries * block[0] * block[1]
        if not source.block and pattern.entries < 0.9 * block_detection.MIN_FILL * stored:
            block = 1, 1  # The sample was not representative.
            block_pattern, block_ids = blocks.to_blocks(backend, pattern, block)
        r, c = block

        def mirror() -> Array | None:
            return None if source.mirror() is None else mirror_entries(backend, block_pattern)

        self.slices = slices = sliced.Slices(source, block_pattern, block, mirror)
        self.size, self.index_bytes = slices.size * r * c, slices.index_bytes
        self.mirrored = slices.mirrored_positions is not None
        self._fill = (
            pattern.entries / (block_pattern.entries * r * c) if block_pattern.entries else 1
        )

        # Each entry's position among the interleaved values, as blocks.cuh computes it.
        height, block_position = slices.tuning.height, slices.positions()
        first = block_position // height * (height * r * c) + block_position % height
        rows, columns = segment_ids(xp, pattern.offsets), pattern.columns
        if self.mirrored:  # Diagonal blocks keep both their triangles.
            is_lower = columns // c < rows // r
            rows, columns = xp.where(is_lower, columns, rows), xp.where(is_lower, rows, columns)
        positions = first[block_ids]
        del block_ids  # These temporaries determine the peak memory.
        positions += rows % r * (c * height)
        del rows
        positions += columns % c * height
        self._positions = backend.keep(positions)
        self._is_entry = None
        if self._fill < 1:
            self._is_entry = backend.zeros(self.size, xp.dtype(bool))
            self._is_entry[positions] = True
        self._backend, self._shape = backend, pattern.shape
        self._offsets = backend.keep(pattern.offsets)

    @classmethod
    def check(cls, settings: Mapping[str, Any]) -> None:
        sliced.check_settings(settings)

    @classmethod
    def propose(cls, source: Source) -> Proposal | None:
        sample = block_detection.RowSample(source.backend.xp, source.pattern)
        r, c = block = block_detection.block_size(source, sample)
        if block == (1, 1) or (fill := sample.fill(block)) < block_detection.MIN_FILL:
            return None
        cost = block_detection.bytes_per_entry(block, fill, source.dtype.itemsize)
        return Proposal(cost, f"the entries nearly fill {r} x {c} blocks")

    def positions(self) -> Array:
        return self._positions

    def pattern(self) -> Pattern:
        """Each entry's column follows from its block's column and its position in the block."""
        xp, slices = self._backend.xp, self.slices
        if self._is_entry is None:
            return scalar_pattern(self._backend, slices.pattern(), slices.block)
        (r, c), height = slices.block, slices.tuning.height
        group_size = height * r * c  # The values of `height` interleaved blocks.
        group, rest = self._positions // group_size, self._positions % group_size
        block_position, in_block = group * height + rest % height, rest // height
        block_pattern = slices.pattern()
        block_rows, block_positions = segment_ids(xp, block_pattern.offsets), slices.positions()
        if not self.mirrored:
            column_at = xp.zeros(slices.size, xp.int32)
            column_at[block_positions] = block_pattern.columns
            return Pattern(self._shape, self._offsets, column_at[block_position] * c + in_block % c)
        # One stored block stands for (i, j) and (j, i). With i + j, either index gives the other.
        sum_at = xp.zeros(slices.size, xp.int32)
        sum_at[block_positions] = block_pattern.columns + block_rows
        i = segment_ids(xp, self._offsets) // r
        j = sum_at[block_position] - i
        columns = j * c + xp.where(j < i, in_block // c, in_block % c)
        return Pattern(self._shape, self._offsets, columns)

    def cuda_product(self, backend: Backend, values: Array) -> Product:
        return self.slices.product(values, self._is_entry)

    host_product = cuda_product

    def cuda_product_with_dot(
        self, backend: Backend, values: Array
    ) -> tuple[Product, Array] | None:
        return self.slices.product_with_dot(values, self._is_entry)

    def cuda_product_with_update(
        self, backend: Backend, values: Array, dtype: Any
    ) -> FusedProduct | None:
        return self.slices.product_with_update(values, dtype, self._is_entry)

    def cuda_product_of_columns(
        self, backend: Backend, values: Array, dtype: Any
    ) -> FusedProduct | None:
        return self.slices.product_of_columns(values, dtype, self._is_entry)

    def describe(self) -> str:
        r, c = self.slices.block
        origin = "detected" if self._given is None else "given"
        if self._given and self._given != self.slices.block:
            origin = "tiles of the given {} x {}".format(*self._given)
        return f"{r} x {c} blocks ({origin}), {self._fill:.0%} full, {self.slices.describe()}"
