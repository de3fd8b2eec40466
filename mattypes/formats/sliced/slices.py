"""The sliced ELLPACK layout of a pattern, built on the device."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ...backend import Array, FusedProduct, Product
from ...core.layout import Source
from ...sparse.csr import Pattern, check_index_range
from ...sparse.segments import exclusive_scan, segment_ids, segmented_arange
from ..block_values import BlockValues
from ..long_rows import LongRows
from . import compression, conversion, cuda, slicing, tuning
from .indices import SellStructure, SliceIndices


class Slices:
    """Each entry of `pattern` stands for a `block` of values, and positions count blocks.

    With symmetric storage the slices still hold a column index for every entry, but values only for
    the upper triangle. `mirrored_positions` then gives the position of each entry's value.
    `mirror` is as `Source.mirror`, for the entries of `pattern`.
    """

    def __init__(
        self,
        source: Source,
        pattern: Pattern,
        block: tuple[int, int],
        mirror: Callable[[], Array | None],
    ) -> None:
        self._backend = backend = source.backend
        self._xp = xp = backend.xp
        self.shape, self.block, self._entries = pattern.shape, block, pattern.entries
        self.tuning = tuning.choose(source, pattern, block[0] * block[1])
        self._offsets = backend.keep(pattern.offsets)
        height = self.tuning.height

        self._long_rows, lengths = LongRows.split_off(backend, pattern, self.tuning.long_row)
        in_slices = pattern.entries - (self._long_rows.size if self._long_rows else 0)
        plan = slicing.slice_rows(xp, lengths, in_slices, self.tuning)
        self.size = plan.size
        if self._long_rows:
            self._long_rows.start = plan.size
            self.size += -(-self._long_rows.size // height) * height
        check_index_range(self.size * block[0] * block[1], "stored values, padding included,")
        self._padded_entries, self._window = self.size, plan.window
        self.rows = None if plan.rows is None else backend.keep(plan.rows)

        width_offsets, slot_count = exclusive_scan(xp, plan.widths), plan.widths.size * height

        def in_slice_order(items: Array) -> Array:
            out = xp.empty(plan.size, xp.int32)
            arguments = slot_count, self._slot_map(), width_offsets, items, out
            conversion.csr_to_sell.run(backend, None, slot_count, *arguments)
            return out

        def compress(items: Array, origins: Array) -> SliceIndices:
            return compression.compress(
                backend, in_slice_order(items), width_offsets, height, origins
            )

        if self.tuning.compress:
            self.indices = compress(
                pattern.columns, xp.arange(0, slot_count, height, dtype=xp.int32)
            )
        else:
            self.indices = compression.uncompressed(
                backend, in_slice_order(pattern.columns), width_offsets, height
            )

        self.mirrored_positions: SliceIndices | None = None
        self._symmetry_requested = requested = source.settings["symmetric_storage"]
        self._why_not_symmetric = self._obstacle_to_symmetric_storage()
        if self._why_not_symmetric:
            return
        if not (self._symmetric_storage_pays(source) if requested is None else requested):
            return
        if (mirror_map := mirror()) is None:
            self._why_not_symmetric = "the matrix is not exactly symmetric"
            return
        starts, positions = self._lay_out_upper_triangle(pattern, mirror_map)
        compressed = compress(positions, starts[:-1])
        if compressed.columns.size:
            self._why_not_symmetric = "mirrored values lie too far apart"
        elif requested or compressed.mostly_shared(self.size):
            compressed.slices[:, 0] = starts[:-1]
            self.mirrored_positions, self.size = compressed, int(starts[-1])

    def _obstacle_to_symmetric_storage(self) -> str | None:
        obstacles = {
            "the blocks are not square": self.block[0] != self.block[1],
            "some rows are long": self._long_rows,
            "not all column indices fit 16 bits": self.indices.columns.size,
            "there are no entries": not self._entries,
        }
        return next((obstacle for obstacle, applies in obstacles.items() if applies), None)

    def _symmetric_storage_pays(self, source: Source) -> bool:
        """The lower triangle is read from the cache. That pays only if those reads are coalesced
        and their positions cost few bytes: on a structured grid too large for the cache."""
        value_bytes = self.size * self.block[0] ** 2 * source.dtype.itemsize
        large = source.backend.name == "cuda" and 2 * value_bytes > source.backend.cache_bytes
        return large and self.indices.mostly_shared(self.size)

    def _lay_out_upper_triangle(self, pattern: Pattern, mirror_map: Array) -> tuple[Array, Array]:
        """Return the slices' offsets in the upper triangle's values, and each entry's position."""
        xp, height = self._xp, self.tuning.height
        is_lower = pattern.columns < segment_ids(xp, pattern.offsets)
        lower_offsets = exclusive_scan(xp, is_lower)[pattern.offsets]
        lower_lengths = lower_offsets[1:] - lower_offsets[:-1]
        lengths = xp.zeros(len(self.indices.slices) * height, xp.int32)
        lengths[: self.shape[0]] = pattern.lengths() - lower_lengths
        if self.rows is not None:
            lengths = lengths[self.rows]
        starts = exclusive_scan(xp, lengths.reshape(-1, height).max(axis=1) * height)
        first = (starts[:-1, None] + xp.arange(height, dtype=xp.int32)).ravel()
        if self.rows is not None:
            first[self.rows] = first.copy()
        first = first[: self.shape[0]] - lower_lengths * height
        positions = segmented_arange(xp, pattern.offsets, first, height)
        return starts, xp.where(is_lower, positions[mirror_map], positions)

    def _slot_map(self) -> conversion.SlotMap:
        rows = self._xp.empty(0, np.int32) if self.rows is None else self.rows
        height, long_row = self.tuning.height, self.tuning.long_row
        return conversion.SlotMap(self.shape[0], height, long_row, rows, self._offsets)

    def _in_csr_order(self, field: int, indices: SliceIndices) -> Array:
        """Return `field` for each entry. The entries of long rows are left unset."""
        out = self._xp.empty(self._entries, np.int32)
        arguments = self._slot_map(), field, indices, out
        conversion.sell_to_csr.run(self._backend, None, self.shape[0], *arguments)
        return out

    def positions(self) -> Array:
        """The positions are recomputed each time: stored, they would add half to the memory."""
        if self.mirrored_positions:
            return self._in_csr_order(conversion.MIRRORED_POSITIONS, self.mirrored_positions)
        positions = self._in_csr_order(conversion.POSITIONS, self.indices)
        if self._long_rows:
            self._long_rows.write_positions(positions, self._offsets)
        return positions

    def pattern(self) -> Pattern:
        columns = self._in_csr_order(conversion.COLUMNS, self.indices)
        if self._long_rows:
            columns[self._long_rows.entries(self._offsets)] = self._long_rows.columns
        return Pattern(self.shape, self._offsets, columns)

    @property
    def index_bytes(self) -> int:
        long_columns = self._long_rows.columns if self._long_rows else None
        parts: list[Any] = [self.indices, self.mirrored_positions, self.rows, long_columns]
        return sum(part.nbytes for part in parts if part is not None)

    def _structure(self) -> SellStructure:
        arrays = self.rows, self.indices, self.mirrored_positions
        return SellStructure(self.shape[0], self.tuning.threads_per_row, *arrays)

    def product(self, values: Array, is_entry: Array | None = None) -> Product:
        """Return the SpMV. `is_entry` is as in `BlockValues`."""
        stored = BlockValues(values, self.block, self.tuning.height, is_entry)
        if self._backend.name == "cuda":
            spmv = cuda.bind_spmv(self._backend, self._structure(), stored)
        else:
            from . import host  # Importing Numba takes a second.

            spmv = host.bind_spmv(self._structure(), stored)
        return self._long_rows.append_to(spmv, stored) if self._long_rows else spmv

    def product_with_dot(
        self, values: Array, is_entry: Array | None = None
    ) -> tuple[Product, Array] | None:
        """Return the SpMV fused with y^H x, as `Layout.cuda_product_with_dot` describes."""
        if self._long_rows:
            return None
        A, stored = self._structure(), BlockValues(values, self.block, self.tuning.height, is_entry)
        dot_type = np.promote_types(values.dtype, float)
        dots = self._backend.zeros(cuda.warp_count(A, stored.height), dot_type)
        return cuda.bind_spmv(self._backend, A, stored, dots), dots

    def product_with_update(
        self, values: Array, dtype: np.dtype, is_entry: Array | None = None
    ) -> FusedProduct | None:
        """Return the fused SpMV that `Layout.cuda_product_with_update` describes."""
        if self._long_rows:
            return None
        stored = BlockValues(values, self.block, self.tuning.height, is_entry)
        return cuda.bind_update(self._backend, self._structure(), stored, dtype)

    def product_of_columns(
        self, values: Array, dtype: np.dtype, is_entry: Array | None = None
    ) -> FusedProduct | None:
        """Return the SpMM that `Layout.cuda_product_of_columns` describes."""
        if self._long_rows:
            return None
        stored = BlockValues(values, self.block, self.tuning.height, is_entry)
        return cuda.bind_spmm(self._backend, self._structure(), stored, dtype)

    def describe(self) -> str:
        threads = self.tuning.threads_per_row
        kernel = "row kernel" if threads == 1 else f"tiled kernel with {threads} threads per row"
        parts = [
            f"slice height {self.tuning.height}",
            kernel if self._backend.name == "cuda" else "host kernel",
            "rows unsorted" if self._window == 1 else f"sort window {self._window}",
        ]
        if self._long_rows:
            parts.append(f"long rows {self._long_rows.rows.size}")
        if self._entries:
            parts.append(f"padding {self._padded_entries / self._entries - 1:.1%}")
        if self.mirrored_positions:
            parts.append("symmetric storage")
        elif self._symmetry_requested:
            parts.append(f"both triangles stored, as {self._why_not_symmetric}")
        return ", ".join(parts)
