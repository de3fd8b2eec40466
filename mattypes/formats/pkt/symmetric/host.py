"""The host SpMV kernel for symmetric packets. It takes the three steps of rows.cuh."""

from __future__ import annotations

import numpy as np

from ....backend import WARP, Array
from ....backend.intrinsics import helper, store_row
from .arrays import PacketArrays


@helper
def _exchange(
    slices: Array, counts: Array, first: int, size: int, own: Array, cells: Array, is_read: bool
) -> None:
    """Copy each row of `own` to its mailboxes, or add those to it."""
    for start in range(0, size, WARP):
        slice_id = first + start // WARP
        mailbox, k, has_more = slices[slice_id, 1], 0, True
        while has_more:
            has_more = False
            for lane in range(WARP):
                if k < counts[slice_id * WARP + lane] >> 8:
                    for c in range(own.shape[1]):
                        if is_read:
                            own[start + lane, c] += cells[mailbox, c]
                        else:
                            cells[mailbox, c] = own[start + lane, c]
                    mailbox, has_more = mailbox + 1, True
            k += 1


def spmv(
    A: PacketArrays,
    side: int,
    cell_count: int,
    own_order: bool,
    values: Array,
    alpha: float,
    x: Array,
    beta: float,
    z: Array,
    y: Array,
) -> None:
    """y = alpha A x + beta z."""
    packets, slices, rows, counts, halo, codes = A
    blocks, nodes = values.reshape(-1, side, side, WARP), x.reshape(-1, side)
    cells, sent = np.empty((cell_count, side), values.dtype), np.empty(side, values.dtype)
    for packet in range(len(packets)):
        first, size, halo_start, halo_count = packets[packet]
        own = rows[first * WARP : first * WARP + size]
        if own_order:
            own = np.arange(slices[first, 2], slices[first, 2] + size).astype(np.int32)
        own_x, sums = nodes[own], np.zeros((size, side), values.dtype)
        cells[:halo_count] = nodes[halo[halo_start : halo_start + halo_count]]
        _exchange(slices, counts, first, size, own_x, cells, False)
        for k in range(size):
            slice_id, lane = first + k // WARP, k % WARP
            line = slices[slice_id, 0] // WARP
            for r in range(side if slices[slice_id, 3] >> lane & 1 else 0):
                for c in range(side):
                    sums[k, r] += blocks[line, min(r, c), max(r, c), lane] * own_x[k, c]
            for step in range(line + 1, line + 1 + (counts[first * WARP + k] & 255)):
                cell, sent[:] = codes[step * WARP + lane], 0
                for r in range(side):
                    for c in range(side):
                        sums[k, r] += blocks[step, r, c, lane] * cells[cell, c]
                        sent[c] += blocks[step, r, c, lane] * own_x[k, r]
                for c in range(side if cell >= halo_count else 0):
                    cells[cell, c] = sent[c]
        _exchange(slices, counts, first, size, sums, cells, True)
        for k in range(size):
            for r in range(side):
                store_row(own[k] * side + r, alpha, sums[k, r], beta, z, y)
