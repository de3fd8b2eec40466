"""Builds symmetric packets from a plan. rows.cuh explains the product."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from ....backend import WARP, Array, FusedProduct, Product
from ....core.layout import Layout, Source
from ....sparse.csr import Pattern, check_index_range, keep_pattern
from ....sparse.dense_blocks import scalar_pattern
from ....sparse.segments import exclusive_scan, run_offsets, segment_ids, sorted_unique
from . import roles, set_up
from .arrays import PacketArrays
from .limits import LONGEST_ROW
from .planning import Plan
from .products import Products
from .roles import CUT, DIAGONAL, RECEIVED, SENT


class SymmetricPackets(Layout):
    """Rows, columns and positions count blocks, except in the methods of `Layout`."""

    name, mirrored = "pkt", True

    def __init__(self, source: Source, plan: Plan) -> None:  # type: ignore[override]
        self._backend = backend = source.backend
        xp, size = backend.xp, plan.blocks.shape[0]
        self._side, self._method, self._remainder = plan.side, plan.method, plan.remainder
        self._blocks, self._packets = keep_pattern(backend, plan.blocks), backend.keep(plan.packets)
        stored = plan.counts[:, SENT] + plan.counts[:, CUT]
        row_counts, first_slices, slots = _assign_slots(xp, plan.packets, stored)
        slice_count, self._most_rows = int(first_slices[-1]), int(row_counts.max())

        def by_slot(items: Array, padding: int = 0) -> Array:
            spread = xp.full(slice_count * WARP, padding, xp.int32)
            spread[slots] = items
            return spread.reshape(slice_count, WARP)

        stored, received = by_slot(stored), by_slot(plan.counts[:, RECEIVED])
        widths = 1 + stored[:, 0]
        self.size = int(widths.sum(dtype=np.int64)) * WARP * plan.side**2
        check_index_range(self.size, "stored values, padding included,")
        halo_counts = plan.halo_offsets[1:] - plan.halo_offsets[:-1]
        packet, mailboxes = segment_ids(xp, first_slices), exclusive_scan(xp, received.sum(axis=1))
        rows = by_slot(xp.arange(size, dtype=xp.int32), -1)
        slices = xp.empty((slice_count, 4), xp.int32)
        slices[:, 0] = exclusive_scan(xp, widths * WARP)[:-1]
        slices[:, 1] = mailboxes[:-1] + (halo_counts - mailboxes[first_slices[:-1]])[packet]
        slices[:, 2] = exclusive_scan(xp, (rows >= 0).sum(axis=1))[:-1]
        lanes = xp.arange(WARP, dtype=xp.int32)
        slices[:, 3] = (by_slot(plan.counts[:, DIAGONAL]) << lanes).sum(axis=1, dtype=xp.int32)
        packets = xp.stack([first_slices[:-1], row_counts, plan.halo_offsets[:-1], halo_counts], 1)
        halo = (plan.halo % size).astype(xp.int32)

        counts = (received << 8 | stored).astype(xp.uint16).ravel()
        arrays = packets[_launch_order(source, plan, halo)], slices, rows.ravel(), counts, halo
        packets, slices, rows, counts, halo = map(backend.keep, arrays)
        codes = backend.zeros(self.size // plan.side**2, np.dtype(np.uint16))
        self._arrays = A = PacketArrays(packets, slices, rows, counts, halo, codes)
        tables = A.slices, A.rows, plan.halo_offsets, A.halo, self._stored_positions(), codes
        set_up.encode_columns.run(backend, None, A.rows.size, A.rows.size, self._graph(), *tables)
        self.index_bytes = sum(array.nbytes for array in A) - 2 * A.rows.size
        self._products = Products(backend, A, self._side, self._most_rows, own_order=False)

    def _graph(self) -> roles.PartitionedGraph:
        blocks = self._blocks
        return roles.PartitionedGraph(
            blocks.shape[0], blocks.offsets, blocks.columns, self._packets
        )

    def _stored_positions(self) -> Array:
        backend, A = self._backend, self._arrays
        positions = backend.xp.empty(self._blocks.entries, np.int32)
        arguments = A.rows.size, self._graph(), A.slices, A.rows, positions
        set_up.place_stored.run(backend, None, A.rows.size, *arguments)
        return positions

    def positions(self) -> Array:
        backend, graph, side = self._backend, self._graph(), self._side
        stored = self._stored_positions()
        positions = stored if side == 1 else backend.xp.empty(stored.size * side**2, np.int32)
        set_up.place_scalars.run(backend, None, graph.size, graph, side, stored, positions)
        return positions

    def pattern(self) -> Pattern:
        blocks, side = self._blocks, self._side
        return blocks if side == 1 else scalar_pattern(self._backend, blocks, (side, side))

    def cuda_product(self, backend: Any, values: Array) -> Product:
        return self._products.plain(values)

    host_product = cuda_product

    def cuda_product_with_dot(self, backend: Any, values: Array) -> tuple[Product, Array]:
        return self._products.with_dot(values)

    def cuda_product_with_update(self, backend: Any, values: Array, dtype: Any) -> FusedProduct:
        return self._products.with_update(values, dtype)

    def type_for_columns(self) -> tuple[str, int]:
        """Shared memory has no room for the mailboxes of several columns."""
        return "bsr" if self._side > 1 else "sellcuda", self._side

    @functools.cached_property
    def _reordered(self) -> tuple[Array, Products]:
        backend, xp, A, side = self._backend, self._backend.xp, self._arrays, self._side
        order = A.rows[xp.flatnonzero(A.rows >= 0)]
        ranks = xp.empty_like(order)
        ranks[order] = xp.arange(order.size, dtype=xp.int32)
        A = A._replace(halo=backend.keep(ranks[A.halo]))
        order = backend.keep((order[:, None] * side + xp.arange(side, dtype=xp.int32)).ravel())
        return order, Products(backend, A, side, self._most_rows, own_order=True)

    def own_order(self, values: Array) -> tuple[Array, Product]:
        order, products = self._reordered
        return order, products.plain(values)

    def own_order_with_dot(self, values: Array) -> tuple[Product, Array]:
        return self._reordered[1].with_dot(values)

    def describe(self) -> str:
        count, side = len(self._arrays.packets), self._side
        packets = "one packet" if count == 1 else f"{count} packets by {self._method}"
        blocks = f"{side} x {side} blocks, " if side > 1 else ""
        return f"{blocks}{packets}, remainder {self._remainder:.1%}, symmetric storage"


def _assign_slots(xp: Any, packets: Array, stored: Array) -> tuple[Array, Array, Array]:
    """Return the packets' row counts and offsets among the slices, and each row's slot.

    A packet's rows are sorted, those that store the most first.
    """
    order = xp.argsort(packets.astype(xp.int64) * (LONGEST_ROW + 1) - stored, kind="stable")
    packet = packets[order]
    offsets = run_offsets(xp, packet)
    row_counts = offsets[1:] - offsets[:-1]
    first_slices = exclusive_scan(xp, (row_counts + WARP - 1) // WARP)
    slots = xp.empty_like(packets)
    slots[order] = xp.arange(order.size, dtype=xp.int32) + (first_slices * WARP - offsets)[packet]
    return row_counts, first_slices, slots


def _launch_order(source: Source, plan: Plan, halo: Array) -> Array:
    """Neighbouring packets should run at about the same time, to share x and y in the cache."""
    import scipy.sparse
    from scipy.sparse.csgraph import reverse_cuthill_mckee

    backend, count = source.backend, plan.halo_offsets.size - 1
    pairs = sorted_unique(backend.xp, plan.halo // plan.packets.size * count + plan.packets[halo])
    ends = np.divmod(backend.download(pairs, source.counters), count)
    graph = scipy.sparse.csr_array((np.ones(pairs.size, bool), ends), (count, count))
    order = reverse_cuthill_mckee(graph, symmetric_mode=True)
    return backend.upload(np.ascontiguousarray(order), source.counters)
