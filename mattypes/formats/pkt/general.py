"""The general layout of pkt: packets of rows, each multiplied with a local copy of part of x.

A packet indexes that copy by local column: index 0 holds a zero, the next indices are the columns
of the packet's own rows, and the rest are its halo. The remainder, the entries that connect
different packets, is therefore stored with the other entries. An entry's code is twice its local
column, plus 1 for the last entry of a row.
"""

from __future__ import annotations

import math
from pathlib import Path

from ...backend import WARP, Array, Backend, Kernel, Product
from ...core.layout import Layout, Source
from ...sparse.csr import Pattern, check_index_range
from ...sparse.segments import segment_ids, segmented_arange, sorted_unique
from ..block_values import BlockValues
from ..host_binding import bind_host
from ..long_rows import LongRows
from . import partition
from .arrays import PacketArrays
from .bit_packing import PackedCodes
from .schedule import assign_threads, split_into_packets

_LONGEST_ROW = 2048
_MIN_BITS = 11  # Of a local column, so that small matrices share one compiled kernel.
_SHARED_BYTES = 48 * 1024
_THREADS = 512
_CAPACITY = 28_000  # With one more row, a packet's local columns still fit in 15 bits.
_PKT_SPMV = Kernel(Path(__file__).with_name("kernels.cu"), "pkt_spmv")


class GeneralPackets(Layout):
    """Stores every entry, of a matrix of any shape."""

    name = "pkt"

    def __init__(self, source: Source) -> None:
        backend, pattern = source.backend, source.pattern
        self._backend = backend
        self._xp = xp = backend.xp
        self._shape, self._offsets = pattern.shape, backend.keep(pattern.offsets)
        self._is_square = pattern.shape[0] == pattern.shape[1]
        self._method = partition.choose_method(source)
        check_index_range(pattern.entries + 2 * pattern.shape[0], "entries and rows together")
        limit = int(min(max(4 * pattern.entries / max(pattern.shape[0], 1), 128), _LONGEST_ROW))
        self._long_rows, lengths = LongRows.split_off(backend, pattern, limit)
        work = xp.maximum(lengths, 1)  # An empty row gets a placeholder entry to flag its end.

        schedule = assign_threads(xp, self._assign_packets(source, work), work, _THREADS)
        self._order = backend.keep(schedule.order)
        self._packet_offsets = backend.keep(schedule.packet_offsets)
        self.thread_counts = backend.keep(schedule.counts)
        self._warp_offsets = backend.keep(schedule.warp_offsets)
        self._first_positions = backend.keep(schedule.first_positions)
        self._size_in_packets = self.size = int(schedule.warp_offsets[-1])
        if self._long_rows:
            self._long_rows.start = self._size_in_packets
            self.size += self._long_rows.size
            check_index_range(self.size, "stored values, padding included,")

        codes = xp.zeros(self.size, xp.uint16)
        codes[self.positions()] = self._local_columns(pattern, lengths) << xp.uint16(1)
        codes[schedule.first_positions + (work - 1) * WARP] |= xp.uint16(1)
        bits = max((self.local_size - 1).bit_length(), _MIN_BITS) + 1
        in_flight = 12 if source.dtype.itemsize <= 8 else 6  # As many loads as the registers hold.
        self._codes = PackedCodes(
            backend, codes[: self._size_in_packets], self._warp_offsets, bits, in_flight
        )
        read = self._codes, self._order, self.thread_counts, self._warp_offsets, self._halo
        self.index_bytes = sum(a.nbytes for a in read) + 4 * (self.size - self._size_in_packets)

    def _assign_packets(self, source: Source, work: Array) -> Array:
        # A row's weight bounds the local columns that it adds, so a packet's fit in 15 bits.
        weights = work + 1
        total = int(weights.sum()) if weights.size else 0
        blocks_to_fill = max(source.backend.resident_threads // _THREADS, 1)
        capacity = min(max(total // blocks_to_fill, 4096), _CAPACITY)
        if max_rows := source.settings["packet_rows"]:
            capacity = _CAPACITY
            weights = self._xp.maximum(weights, math.ceil(capacity / max_rows))
            total = int(weights.sum()) if weights.size else 0
        # A partition misses an even split by a few percent.
        spare = 1.25 if self._method == "grow" else 1.05
        parts = min(math.ceil(spare * total / capacity), weights.size) if total > capacity else 1
        labels = partition.label_rows(source, self._method, weights, parts)
        return split_into_packets(self._xp, labels, weights, capacity) if weights.size else labels

    def _slots(self) -> Array:
        """Return each row's slot: the inverse of the permutation `_order`."""
        slots = self._xp.empty_like(self._order)
        slots[self._order] = self._xp.arange(slots.size, dtype=slots.dtype)
        return slots

    def _local_columns(self, pattern: Pattern, lengths: Array) -> Array:
        """Find each packet's halo, and return each entry's local column."""
        xp, packet_offsets, columns = self._xp, self._packet_offsets, pattern.columns
        slots, rows = self._slots(), segment_ids(xp, pattern.offsets)
        packet = segment_ids(xp, packet_offsets)[slots][rows]
        interior_counts = (packet_offsets[1:] - packet_offsets[:-1]) * int(self._is_square)
        local = xp.zeros(columns.size, xp.int32)
        is_halo = lengths[rows] > 0  # Long rows keep their global columns.
        if self._is_square:
            local = slots[columns] - packet_offsets[packet]
            is_halo &= (local < 0) | (local >= interior_counts[packet])
        remainder = xp.flatnonzero(is_halo)
        packet, width = packet[remainder], max(pattern.shape[1], 1)
        keys = packet.astype(xp.int64) * width + columns[remainder]
        halo = sorted_unique(xp, keys)
        starts = xp.searchsorted(halo, xp.arange(packet_offsets.size, dtype=xp.int64) * width)
        local[remainder] = interior_counts[packet] + xp.searchsorted(halo, keys) - starts[packet]
        self._halo = self._backend.keep((halo % width).astype(xp.int32))
        self._halo_offsets = self._backend.keep(starts.astype(xp.int32))
        used = interior_counts + starts[1:] - starts[:-1]
        self.local_size = 1 + (int(used.max()) if used.size else 0)
        """The length of the longest of the packets' local copies of x."""
        self._remainder = remainder.size / max(columns.size, 1)
        return (local + 1).astype(xp.uint16)

    def positions(self) -> Array:
        positions = segmented_arange(self._xp, self._offsets, self._first_positions, WARP)
        if self._long_rows:
            self._long_rows.write_positions(positions, self._offsets)
        return positions

    def pattern(self) -> Pattern:
        xp, positions, packet_offsets = self._xp, self.positions(), self._packet_offsets
        columns = xp.empty(positions.size, xp.int32)
        in_packets = xp.flatnonzero(positions < self._size_in_packets)
        packet = segment_ids(xp, packet_offsets)[self._slots()][
            segment_ids(xp, self._offsets)[in_packets]
        ]
        local = (self._codes.unpack()[positions[in_packets]].astype(xp.int32) >> 1) - 1
        in_halo = local - (packet_offsets[1:] - packet_offsets[:-1])[packet] * int(self._is_square)
        index = xp.where(
            in_halo < 0,
            packet_offsets[packet] + local,
            self._order.size + self._halo_offsets[packet] + in_halo,
        )
        columns[in_packets] = xp.concatenate([self._order, self._halo])[index]
        if self._long_rows:
            columns[self._long_rows.entries(self._offsets)] = self._long_rows.columns
        return Pattern(self._shape, self._offsets, columns)

    def cuda_product(self, backend: Backend, values: Array) -> Product:
        spmv = self._bind_spmv(values, self._order, self._halo)
        return self._long_rows.append_to(spmv, BlockValues(values)) if self._long_rows else spmv

    host_product = cuda_product

    def own_order(self, values: Array) -> tuple[Array, Product] | None:
        if not self._is_square:
            return None
        # The permuted arrays are kept alive here: a launch holds only addresses.
        slots = self._slots()
        self._permuted_halo = self._backend.keep(slots[self._halo])
        spmv = self._bind_spmv(values, None, self._permuted_halo)
        if self._long_rows:
            self._permuted_long_rows = self._long_rows.permuted(slots)
            spmv = self._permuted_long_rows.append_to(spmv, BlockValues(values))
        return self._order, spmv

    def _bind_spmv(self, values: Array, order: Array | None, halo: Array) -> Product:
        """If `order` is None, x and y are in the order of the slots, and `halo` holds slots."""
        codes, on_gpu = self._codes, self._backend.name == "cuda"
        A = PacketArrays(
            is_square=self._is_square,
            packet_offsets=self._packet_offsets,
            order=self._order[:0] if order is None and not on_gpu else order,
            halo_offsets=self._halo_offsets,
            halo=halo,
            warp_offsets=self._warp_offsets,
            counts=self.thread_counts,
            group_offsets=codes.group_offsets,
            words=codes.words,
            values=values,
        )
        if not on_gpu:
            from . import host  # Importing Numba takes a second.

            return bind_host(host.pkt_spmv, _THREADS, codes.bits, codes.group, A)
        wanted = 1 << max((self.local_size - 1).bit_length(), _MIN_BITS)
        shared_size = min(wanted, _SHARED_BYTES // values.itemsize)
        macros = {
            "THREADS": _THREADS,
            "SHARED_SIZE": shared_size,
            "ALL_SHARED": self.local_size <= shared_size,
            "BITS": codes.bits,
            "IN_FLIGHT": codes.group,
        }
        grid = self._packet_offsets.size - 1, _THREADS
        return _PKT_SPMV.bind(self._backend, values.dtype, grid, *A, **macros)

    def describe(self) -> str:
        count = self._packet_offsets.size - 1
        parts = [
            "one packet" if count == 1 else f"{count} packets by {self._method}",
            f"remainder {self._remainder:.1%}",
            f"at most {self.local_size - 1} columns in a packet",
        ]
        return ", ".join(
            parts + ([f"long rows {self._long_rows.rows.size}"] if self._long_rows else [])
        )
