"""Rows too long for a slice. They follow the slices, unpadded, in pieces for a warp each."""

from __future__ import annotations

from dataclasses import dataclass

from ...backend import Array, Backend
from ...ops.segments import offsets_of, ramps

PIECE = 1024


@dataclass(frozen=True)
class LongRows:
    rows: Array
    offsets: Array
    """Where each row's entries start, counted from the end of the slices."""
    first_pieces: Array
    piece_offsets: Array


def gather(backend: Backend, rows: Array, lengths: Array) -> LongRows:
    xp = backend.xp
    offsets = offsets_of(xp, lengths)
    first_pieces = offsets_of(xp, (lengths - 1) // xp.int32(PIECE) + 1)
    piece_offsets = xp.concatenate([ramps(xp, first_pieces, offsets[:-1], PIECE), offsets[-1:]])
    return LongRows(*map(backend.keep, (rows, offsets, first_pieces, piece_offsets)))
