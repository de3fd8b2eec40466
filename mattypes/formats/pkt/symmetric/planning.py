"""Whether a matrix gets symmetric packets, and which rows go together."""

from __future__ import annotations

import dataclasses
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from ....backend import Array
from ....core.layout import Source
from ....sparse.csr import Pattern
from ....sparse.dense_blocks import block_pattern
from ....sparse.sampling import spread_indices
from ....sparse.segments import exclusive_scan, sorted_unique
from ...block_detection import block_size
from .. import partition
from ..schedule import split_into_packets
from . import limits, roles, set_up
from .limits import LONGEST_ROW
from .roles import CUT, RECEIVED

# The partition aims at these shares of the limits. An entry needs about 0.44 cells.
_ENTRIES_PER_CELL, _SHARE_OF_ROWS = 2.0, 0.85
_WORST_REMAINDER, _LEAST_MEAN_LENGTH, _SAMPLED_ROWS = 0.4, 6, 1024
_LEAST_CACHES = 4


@dataclass(frozen=True)
class Plan:
    """The packets of a pattern of `side` x `side` blocks. Rows and entries here count blocks."""

    side: int
    blocks: Pattern
    method: str
    packets: Array
    """The packet of each row."""
    counts: Array
    """For each row, how many of its entries have each of the `roles`."""
    halo: Array
    """packet * rows + column, for each column that a packet needs from another, in order."""
    halo_offsets: Array
    remainder: float
    """The share of the entries that connect different packets."""
    bytes_per_entry: float


def look_ahead(source: Source) -> Plan | None:
    """The plan, if symmetric packets are the best that the matrix can have."""
    if source.settings["symmetric_storage"] is False or not _is_large(source):
        return None
    side = _side(source)
    if _is_grid(source.backend.xp, source.pattern, side):  # Slices then need almost no indices.
        return None
    plan = _make_plan(source, side)
    if isinstance(plan, str) or plan.remainder > _WORST_REMAINDER:
        return None
    source.memo[Plan] = plan  # autocuda would otherwise partition again for the layout.
    return plan


def take_plan(source: Source) -> Plan | str | None:
    """The plan, or why there is none although the user has asked for symmetric storage."""
    if Plan not in source.memo and not look_ahead(source):
        return _make_plan(source, _side(source)) if source.settings["symmetric_storage"] else None
    plan: Plan = source.memo.pop(Plan)
    return plan


def _is_large(source: Source) -> bool:
    """Nearer the cache's size, the plan takes as long as thousands of SpMVs would save."""
    backend, pattern = source.backend, source.pattern
    if backend.name != "cuda" or pattern.shape[0] != pattern.shape[1]:
        return False
    has_pairs = pattern.entries >= _LEAST_MEAN_LENGTH * pattern.shape[0]
    value_bytes = pattern.entries * source.dtype.itemsize
    return has_pairs and value_bytes > _LEAST_CACHES * backend.cache_bytes


def _side(source: Source) -> int:
    common = math.gcd(*block_size(source))
    return max(side for side in range(1, limits.LARGEST_SIDE + 1) if not common % side)


def _is_grid(xp: Any, pattern: Pattern, side: int) -> bool:
    """Whether most sampled rows begin and end as the row of the node before, moved by one node."""
    offsets, columns, count = pattern.offsets, pattern.columns, pattern.shape[0] - side
    rows = spread_indices(xp, _SAMPLED_ROWS, count, xp.int32)
    ends = offsets[rows[:, None] + xp.asarray([0, 1, side, side + 1])] - xp.asarray([0, 1, 0, 1])
    outer = columns[xp.clip(ends, 0, columns.size - 1)]
    return bool((outer[:, 2:] - outer[:, :2] == side).all(axis=1).mean() > 0.75)


def _make_plan(source: Source, side: int) -> Plan | str:
    backend, pattern, xp = source.backend, source.pattern, source.backend.xp
    if not pattern.entries:
        return "there are no entries"
    blocks = block_pattern(backend, pattern, (side, side)) if side > 1 else None
    if blocks is None:
        side, blocks = 1, pattern
    lengths = blocks.lengths()
    if int(lengths.max()) > LONGEST_ROW:
        return "some rows are long"
    if source.mirror() is None:
        return "the matrix is not exactly symmetric"

    rows, cells = blocks.shape[0], limits.cell_count(side, source.dtype.itemsize)
    most_rows = min(source.settings["packet_rows"] or 2**31, limits.most_rows(side))
    parts = max(blocks.entries / (_ENTRIES_PER_CELL * cells), rows / (_SHARE_OF_ROWS * most_rows))
    method = source.settings["partition"] or "grow"
    graph = dataclasses.replace(source, pattern=blocks)
    labels = partition.label_rows(graph, method, lengths, min(math.ceil(parts), rows))
    packets = split_into_packets(xp, labels, xp.ones(rows, xp.int32), most_rows)
    counts, halo, halo_offsets = _survey(source, blocks, packets)

    needed = halo_offsets[1:] - halo_offsets[:-1]
    xp.add.at(needed, packets, counts[:, RECEIVED].astype(xp.int32))
    if int(needed.max()) > cells:
        # An entry needs at most one cell, so the pieces are sure to fit.
        weights = xp.where(needed[packets] > cells, xp.maximum(lengths, 1), 1)
        packets = split_into_packets(xp, packets, weights, cells - LONGEST_ROW)
        counts, halo, halo_offsets = _survey(source, blocks, packets)

    remainder = int(counts[:, CUT].sum(dtype=np.int64)) / blocks.entries
    stored = 1 - int(counts[:, RECEIVED].sum(dtype=np.int64)) / blocks.entries
    indices = 2 * stored + (6 * rows + 4 * halo.size) / blocks.entries
    cost = stored * source.dtype.itemsize + indices / side**2
    return Plan(side, blocks, method, packets, counts, halo, halo_offsets, remainder, cost)


def _survey(source: Source, blocks: Pattern, packets: Array) -> tuple[Array, Array, Array]:
    """Return `Plan`'s counts, halo and halo offsets."""
    backend, xp, rows = source.backend, source.backend.xp, blocks.shape[0]
    graph = roles.PartitionedGraph(rows, blocks.offsets, blocks.columns, packets)
    counts = xp.empty((rows, roles.ROLES), xp.uint8)
    set_up.count_roles.run(backend, None, rows, graph, counts)
    cut_offsets = exclusive_scan(xp, counts[:, CUT])
    keys = xp.empty(int(cut_offsets[-1]), xp.int64)
    set_up.list_cut_entries.run(backend, None, rows, graph, cut_offsets, keys)
    halo = sorted_unique(xp, keys)
    starts = xp.arange(int(packets.max()) + 2, dtype=xp.int64) * rows
    return counts, halo, xp.searchsorted(halo, starts).astype(xp.int32)
