"""The kernels of set_up.py for the host. Positions count blocks, except in `place_scalars`."""

from __future__ import annotations

import numpy as np

from ....backend import WARP, Array
from ....backend.intrinsics import helper
from .roles import CUT, DIAGONAL, RECEIVED, SENT, PartitionedGraph


@helper
def _role(packets: Array, row: int, column: int) -> int:
    """A hash picks the sender, so that rows get even work in any numbering."""
    if packets[row] != packets[column]:
        return CUT
    if row == column:
        return DIAGONAL
    coin = np.int64(row ^ column) * 0x9E3779B1 >> 31 & 1
    return SENT if coin == (row < column) else RECEIVED


@helper
def _mirror(offsets: Array, columns: Array, row: int, column: int) -> int:
    entry: int = offsets[column]
    while columns[entry] != row:
        entry += 1
    return entry


def count_roles(graph: PartitionedGraph, counts: Array) -> None:
    size, offsets, columns, packets = graph
    counts[:] = 0
    for row in range(size):
        for entry in range(offsets[row], offsets[row + 1]):
            counts[row, _role(packets, row, columns[entry])] += 1


def list_cut_entries(graph: PartitionedGraph, cut_offsets: Array, keys: Array) -> None:
    """A key is packet * rows + column."""
    size, offsets, columns, packets = graph
    for row in range(size):
        at = cut_offsets[row]
        for entry in range(offsets[row], offsets[row + 1]):
            if _role(packets, row, columns[entry]) == CUT:
                keys[at] = np.int64(packets[row]) * size + columns[entry]
                at += 1


def place_stored(
    slot_count: int, graph: PartitionedGraph, slices: Array, rows: Array, positions: Array
) -> None:
    """The positions of all entries but those received. A slot's diagonal block comes first."""
    _, offsets, columns, packets = graph
    for slot in range(slot_count):
        row = rows[slot]
        if row < 0:
            continue
        first = last = slices[slot // WARP, 0] + slot % WARP
        for entry in range(offsets[row], offsets[row + 1]):
            role = _role(packets, row, columns[entry])
            if role == DIAGONAL:
                positions[entry] = first
            elif role != RECEIVED:
                last += WARP
                positions[entry] = last


def place_scalars(graph: PartitionedGraph, side: int, positions: Array, out: Array) -> None:
    """The position of each scalar entry. With a `side` of 1, `out` may be `positions`."""
    size, offsets, columns, packets = graph
    for row in range(size):
        first, length = offsets[row], offsets[row + 1] - offsets[row]
        for k in range(length):
            column = columns[first + k]
            role = _role(packets, row, column)
            entry = _mirror(offsets, columns, row, column) if role == RECEIVED else first + k
            lane = positions[entry] % WARP
            start = (positions[entry] - lane) * side * side + lane
            for r in range(side):
                for c in range(side):
                    is_flipped = role == RECEIVED or (role == DIAGONAL and c < r)
                    within = c * side + r if is_flipped else r * side + c
                    out[((first * side + r * length) + k) * side + c] = start + within * WARP


def encode_columns(
    slot_count: int,
    graph: PartitionedGraph,
    slices: Array,
    rows: Array,
    halo_offsets: Array,
    halo: Array,
    positions: Array,
    codes: Array,
) -> None:
    """Write the cell of each stored entry: one of the halo, or the mailbox of its mirror image."""
    _, offsets, columns, packets = graph
    entries = np.empty(WARP, np.int32)
    for slice_id in range(slot_count // WARP):
        own, mailbox = rows[slice_id * WARP : (slice_id + 1) * WARP], slices[slice_id, 1]
        own = own[own >= 0]
        entries[: own.size] = offsets[own]
        needed = halo[halo_offsets[packets[own[0]]] : halo_offsets[packets[own[0]] + 1]]
        while (entries[: own.size] < offsets[own + 1]).any():
            for lane, row in enumerate(own):  # Each takes a mailbox for its next received entry.
                while entries[lane] < offsets[row + 1]:
                    entry, column = entries[lane], columns[entries[lane]]
                    entries[lane] += 1
                    role = _role(packets, row, column)
                    if role == CUT:
                        codes[positions[entry]] = np.searchsorted(needed, column)
                    elif role == RECEIVED:
                        codes[positions[_mirror(offsets, columns, row, column)]] = mailbox
                        mailbox += 1
                        break
