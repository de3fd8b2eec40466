"""The sellcuda layout, built on the device from a pattern."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from ...backend import Array, Backend, Product
from ...layout import Layout
from ...ops.csr import Pattern, check_index_range
from ...ops.segments import offsets_of, ramps
from . import cuda, indices, long_rows, slicing, tuning

if TYPE_CHECKING:
    from ...backend.cuda import CudaBackend
    from ...backend.host import HostBackend


class SlicedEllpack(Layout):
    """Sliced ELLPACK: rows in slices of one height, column-major and padded within each slice."""

    name = "sellcuda"
    options = tuning.OPTIONS

    def __init__(
        self, backend: Backend, pattern: Pattern, dtype: np.dtype, settings: Mapping[str, Any]
    ) -> None:
        self._xp = xp = backend.xp
        self.shape, self.entries = pattern.shape, pattern.entries
        self.tuning = tuning.choose(backend, pattern, settings)
        self._offsets = backend.keep(pattern.offsets)
        self._value_bytes = dtype.itemsize

        lengths = pattern.offsets[1:] - pattern.offsets[:-1]
        too_long = xp.flatnonzero(lengths > self.tuning.long_row).astype(xp.int32)
        self.long: long_rows.LongRows | None = None
        if too_long.size:
            self.long = long_rows.gather(backend, too_long, lengths[too_long])
            lengths[too_long] = 0
        cut = slicing.cut(xp, lengths, self.tuning)
        self.sliced_size = cut.size
        self.size = cut.size + (int(self.long.offsets[-1]) if self.long else 0)
        # The kernels count a block of threads past the end before they stop.
        check_index_range(self.size + cuda.OVERRUN, "stored values, padding included,")
        check_index_range(self.shape[0] + cuda.OVERRUN, "rows, padding included,")
        self.window = cut.window
        self.rows = None if cut.rows is None else backend.keep(cut.rows)

        height = self.tuning.height
        columns = xp.full(self.size, -1, xp.int32)
        columns[self._positions(cut.widths * xp.int32(height))] = pattern.columns
        self.long_columns = backend.keep(columns[cut.size :])
        sliced = columns[: cut.size].reshape(cut.size // height, height)
        self.indices = indices.compress(backend, sliced, cut.widths, self.tuning.compress)

    @classmethod
    def check(cls, settings: Mapping[str, Any]) -> None:
        tuning.check(settings)

    def positions(self) -> Array:
        return self._positions(self.indices.slices[:, 1])

    def _positions(self, slice_sizes: Array) -> Array:
        """Worked out anew when asked for: kept, they would add half to the matrix's memory."""
        xp, height = self._xp, self.tuning.height
        starts = offsets_of(xp, slice_sizes)[:-1]
        first = (starts[:, None] + xp.arange(height, dtype=xp.int32)).ravel()
        if self.rows is not None:
            first[self.rows] = first.copy()
        positions = ramps(xp, self._offsets, first, height)
        if self.long:
            entries = ramps(xp, self.long.offsets, self._offsets[self.long.rows])
            positions[entries] = xp.arange(self.sliced_size, self.size, dtype=xp.int32)
        return positions

    def pattern(self) -> Pattern:
        sliced = indices.expand(self._xp, self.indices, self.tuning.height)
        columns = self._xp.concatenate([sliced, self.long_columns])
        return Pattern(self.shape, self._offsets, columns[self.positions()])

    def cuda_product(self, backend: CudaBackend, values: Array) -> Product:
        return cuda.product(backend, self, values)

    def host_product(self, backend: HostBackend, values: Array) -> Product:
        from . import host  # Numba takes a second to import.

        return host.product(backend, self, values)

    @property
    def nbytes(self) -> int:
        """What a product reads of the matrix."""
        rows = 0 if self.rows is None else self.rows.nbytes
        index_bytes = self.indices.nbytes + self.long_columns.nbytes + rows
        return int(self.size * self._value_bytes + index_bytes)

    def describe(self) -> str:
        threads = self.tuning.threads_per_row
        parts = [
            f"slice height {self.tuning.height}",
            "row kernel" if threads == 1 else f"tiled kernel with {threads} threads per row",
            "rows unsorted" if self.window == 1 else f"sort window {self.window}",
        ]
        if self.long:
            parts.append(f"long rows {self.long.rows.size}")
        if self.entries:
            parts.append(f"padding {self.size / self.entries - 1:.1%}")
            parts.append(f"{self.nbytes / self.entries:.2f} bytes per entry")
        return ", ".join(parts)
