"""The host's kernel for pkt."""

from __future__ import annotations

import numpy as np

from ...backend import Array
from ...backend.cuda import WARP
from ...backend.intrinsics import store_row
from .words import WORD_BITS


def multiply_packets(
    threads: int,
    bits: int,
    group: int,
    square: bool,
    first_slots: Array,
    order: Array,
    halo_starts: Array,
    halo: Array,
    warp_starts: Array,
    counts: Array,
    first_groups: Array,
    words: Array,
    values: Array,
    alpha: float,
    x: Array,
    beta: float,
    z: Array,
    y: Array,
) -> None:
    held = np.zeros(1 << (bits - 1), values.dtype)
    for packet in range(first_slots.size - 1):
        first = first_slots[packet]
        own = first_slots[packet + 1] - first if square else 0
        for k in range(own):
            held[1 + k] = x[order[first + k] if order.size else first + k]
        for k in range(halo_starts[packet + 1] - halo_starts[packet]):
            held[1 + own + k] = x[halo[halo_starts[packet] + k]]
        for thread in range(packet * threads, (packet + 1) * threads):
            warp, lane, seat = thread // WARP, thread % WARP, thread % threads
            slot, total = first + seat, 0.0
            next_group, member = first_groups[warp], 0
            for step in range(counts[thread]):
                word, shift = divmod(member * bits, WORD_BITS)
                code = np.int64(words[next_group, word, lane]) >> shift
                if shift + bits > WORD_BITS:
                    code |= np.int64(words[next_group, word + 1, lane]) << (WORD_BITS - shift)
                code &= (1 << bits) - 1
                member += 1
                if member == group:
                    next_group, member = next_group + 1, 0
                total += values[warp_starts[warp] + step * WARP + lane] * held[code >> 1]
                if code & 1:
                    store_row(order[slot] if order.size else slot, alpha, total, beta, z, y)
                    slot += 2 * (threads - seat) - 1
                    seat, total = threads - 1 - seat, 0.0
