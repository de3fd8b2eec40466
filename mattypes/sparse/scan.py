"""An exclusive scan that also gives the host its totals, in two launches and one wait."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from ..backend import THREADS_PER_BLOCK, Array, Kernel

sum_chunks = Kernel(__file__, "sum_chunks")
scan_chunks = Kernel(__file__, "scan_chunks")
_TILE = 8 * THREADS_PER_BLOCK  # As ITEMS in scan.cu.
_TILES_FOR_ONE_BLOCK, _MOST_BLOCKS = 8, 1024
NEGATIVE = 2**31
"""`Scan.largest` is at least this if a length is negative."""


class Scan(NamedTuple):
    offsets: Array
    """The n + 1 int32 offsets. They are right only if the `total` fits that type."""
    total: int
    largest: int


def scan(backend: Any, lengths: Array, out: Array | None = None) -> Scan:
    """Of contiguous int32 `lengths`, or of booleans. A negative length counts as 0."""
    count, xp, is_flags = lengths.size, backend.xp, lengths.dtype == bool
    offsets = xp.empty(count + 1, np.int32) if out is None else out
    if backend.name != "cuda":
        counted = lengths if is_flags else np.maximum(lengths, 0)
        offsets[0] = 0
        np.cumsum(counted, dtype=np.int32, out=offsets[1:])
        largest = (lengths if is_flags else lengths.view(np.uint32)).max(initial=0)
        return Scan(offsets, int(counted.sum(dtype=np.int64)), int(largest))
    tiles = count // _TILE + 1
    per_block = tiles if tiles <= _TILES_FOR_ONE_BLOCK else -(-tiles // _MOST_BLOCKS)
    blocks = -(-tiles // per_block)
    source = count, per_block * _TILE, *((None, lengths) if is_flags else (lengths, None))
    of_chunks = None
    if blocks > 1:
        of_chunks = xp.empty((blocks - 1, 2), np.int64)
        sum_chunks.run(backend, None, (blocks - 1) * THREADS_PER_BLOCK, source, of_chunks)
    arguments = blocks * THREADS_PER_BLOCK, source, of_chunks, offsets
    totals = backend.two_counts_from(lambda out: scan_chunks.run(backend, None, *arguments, out))
    return Scan(offsets, *totals)
