"""The matrix as the SpMV kernels of symmetric packets take it."""

from __future__ import annotations

from typing import NamedTuple

from ....backend import Array


class PacketArrays(NamedTuple):
    """The matrix's structure. A packet's rows fill slices of a warp's size, a row in each slot."""

    packets: Array
    """For each packet: its first slice, its rows, and the start and the length of its halo."""
    slices: Array
    """For each slice: its first position, its first mailbox, its first row in the layout's own
    order, and a bit for each slot that has a diagonal entry."""
    rows: Array
    """The row in each slot, or -1."""
    counts: Array
    """For each slot: 256 times its mailboxes, plus the entries that it stores off the diagonal."""
    halo: Array
    codes: Array
    """For each position, the cell of shared memory that has its factor."""
