"""The host's kernel for pkt."""

from __future__ import annotations

import numpy as np

from ...backend import Array
from ...backend.cuda import WARP
from ...backend.intrinsics import store_row
from .layout import ENDS_ROW


def multiply_packets(
    threads: int,
    square: bool,
    first_slots: Array,
    order: Array,
    halo_starts: Array,
    halo: Array,
    warp_starts: Array,
    counts: Array,
    codes: Array,
    values: Array,
    alpha: float,
    x: Array,
    beta: float,
    z: Array,
    y: Array,
) -> None:
    held = np.zeros(ENDS_ROW, values.dtype)
    for packet in range(first_slots.size - 1):
        first = first_slots[packet]
        own = first_slots[packet + 1] - first if square else 0
        for k in range(own):
            held[1 + k] = x[order[first + k] if order.size else first + k]
        for k in range(halo_starts[packet + 1] - halo_starts[packet]):
            held[1 + own + k] = x[halo[halo_starts[packet] + k]]
        for thread in range(packet * threads, (packet + 1) * threads):
            start, seat = warp_starts[thread // WARP] + thread % WARP, thread % threads
            slot, total = first + seat, 0.0
            for position in range(start, start + counts[thread] * WARP, WARP):
                code = codes[np.uint64(position)]
                total += values[np.uint64(position)] * held[np.uint64(code & (ENDS_ROW - 1))]
                if code & ENDS_ROW:
                    store_row(order[slot] if order.size else slot, alpha, total, beta, z, y)
                    slot += 2 * (threads - seat) - 1
                    seat, total = threads - 1 - seat, 0.0
