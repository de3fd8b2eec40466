"""The csrcuda layout: the entries in CSR order, split into equal tiles that ignore the rows."""

from __future__ import annotations

import math
from pathlib import Path

from ...backend import WARP, Array, Backend, Kernel, Product
from ...core.layout import Layout, Proposal, Source
from ...sparse.csr import Pattern, check_index_range
from ...sparse.segments import exclusive_scan, run_offsets, segmented_arange
from ..block_values import block_macros
from ..host_binding import bind_host
from ..long_rows import bind_add_partial_sums
from .flags import ENDS_ROW, NO_COLUMN
from .hubs import find_hubs

_ITEMS_PER_THREAD, _THREADS = 8, 256
_TILE = WARP * _ITEMS_PER_THREAD
_UNEVEN = 1.5  # The coefficient of variation above which row lengths count as uneven.
_CSR_SPMV = Kernel(Path(__file__).with_name("kernels.cu"), "csr_spmv")
_GATHER_HUBS = Kernel(Path(__file__).with_name("kernels.cu"), "gather_hubs")


class BalancedRows(Layout):
    """Load-balanced CSR: equally many entries per warp, for power-law and very uneven rows."""

    name = "csrcuda"

    def __init__(self, source: Source) -> None:
        backend, pattern = source.backend, source.pattern
        self._xp = xp = backend.xp
        self._shape, self._offsets = pattern.shape, backend.keep(pattern.offsets)
        check_index_range(pattern.entries + pattern.shape[0], "entries and rows together")
        offsets = self._padded_offsets()
        self._tiles = math.ceil(int(offsets[-1]) / _TILE)
        self.size = self._tiles * _TILE

        columns = xp.full(self.size, NO_COLUMN, xp.int32)
        self._hubs = backend.keep(find_hubs(source))
        self._x_at_hubs = backend.empty(self._hubs.shape, source.dtype)
        columns[self.positions()] = self._encode(pattern.columns)
        columns[self._position_of(offsets[1:] - 1)] |= xp.int32(ENDS_ROW)
        tile_starts = xp.arange(self._tiles, dtype=xp.int32) * _TILE
        first_rows = xp.searchsorted(offsets[1:], tile_starts, side="right").astype(xp.int32)
        self._columns, self._first_rows = backend.keep(columns), backend.keep(first_rows)
        self.index_bytes = columns.nbytes + first_rows.nbytes

        # A tile's carry-out, the sum of its unfinished row, belongs to the next tile's first row.
        carry_rows = first_rows[1:]
        carry_offsets = run_offsets(xp, carry_rows)
        self._carry_rows = backend.keep(carry_rows[carry_offsets[:-1]])
        self._carry_offsets = backend.keep(carry_offsets)
        self._carries = backend.zeros(self._tiles, source.dtype)

    @classmethod
    def propose(cls, source: Source) -> Proposal | None:
        pattern = source.pattern
        if not pattern.entries:
            return None
        lengths, mean = pattern.lengths().astype(float), pattern.entries / pattern.shape[0]
        variation = math.sqrt(float(((lengths - mean) ** 2).sum()) / pattern.shape[0]) / mean
        reason = f"row lengths deviate by {variation:.1f} times their mean"
        # Uneven rows slow the other types down by more than their byte counts show.
        return Proposal(source.dtype.itemsize + (2 if variation > _UNEVEN else 4), reason)

    def _encode(self, columns: Array) -> Array:
        """Hub k gets the index k after the last column."""
        if not self._hubs.size:
            return columns
        xp, count = self._xp, self._shape[1]
        indices = xp.arange(count, dtype=xp.int32)
        indices[self._hubs] = xp.arange(count, count + self._hubs.size, dtype=xp.int32)
        return indices[columns]

    def _decode(self, indices: Array) -> Array:
        if not self._hubs.size:
            return indices
        xp = self._xp
        return xp.concatenate([xp.arange(self._shape[1], dtype=xp.int32), self._hubs])[indices]

    def _padded_offsets(self) -> Array:
        """Return the row offsets after each empty row gets a placeholder entry to flag its end."""
        return exclusive_scan(self._xp, self._xp.maximum(self._offsets[1:] - self._offsets[:-1], 1))

    def _position_of(self, items: Array) -> Array:
        """Transpose each tile: a lane takes consecutive items, and a warp's loads are coalesced.

        It overwrites `items`, as each temporary array is a third of the matrix.
        """
        in_tile = items % _TILE
        items -= in_tile
        items += in_tile // _ITEMS_PER_THREAD
        in_tile %= _ITEMS_PER_THREAD
        in_tile *= WARP
        items += in_tile
        return items

    def positions(self) -> Array:
        return self._position_of(
            segmented_arange(self._xp, self._offsets, self._padded_offsets()[:-1])
        )

    def pattern(self) -> Pattern:
        columns = self._decode(self._columns[self.positions()] & NO_COLUMN)
        return Pattern(self._shape, self._offsets, columns)

    def cuda_product(self, backend: Backend, values: Array) -> Product:
        grid = math.ceil(self._tiles * WARP / _THREADS), _THREADS
        arguments = self._tiles, self._first_rows, self._columns, values, self._carries
        count, x_at_hubs = self._hubs.size, self._x_at_hubs
        macros = {"ITEMS_PER_THREAD": _ITEMS_PER_THREAD, "HUBS": count > 0}
        spmv = _CSR_SPMV.bind(
            backend, values.dtype, grid, *arguments, self._shape[1], x_at_hubs, **macros
        )
        grid = math.ceil(count / _THREADS), _THREADS
        gather = _GATHER_HUBS.bind(
            backend, values.dtype, grid, count, self._hubs, x_at_hubs, **macros
        )
        carries = self._carry_rows, self._carry_offsets, self._carries
        add_carries = bind_add_partial_sums(backend, *carries, block_macros())

        def product(alpha: float, x: int, beta: float, z: int, y: int) -> None:
            if count:
                gather(x)
            spmv(alpha, x, beta, z, y)
            add_carries(alpha, y)

        return product

    def host_product(self, backend: Backend, values: Array) -> Product:
        from . import host  # Importing Numba takes a second.

        columns, values = (a.reshape(-1, _ITEMS_PER_THREAD, WARP) for a in (self._columns, values))
        return bind_host(host.csr_spmv, columns, values)

    def describe(self) -> str:
        hubs = f", {self._hubs.size} hubs" if self._hubs.size else ""
        return f"{self._tiles} tiles of {_TILE} entries{hubs}"
