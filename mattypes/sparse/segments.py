"""Segmented array primitives.

Segment i of an array is `array[offsets[i] : offsets[i + 1]]`, like row i of a CSR matrix.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from ..backend import Array


def exclusive_scan(xp: Any, lengths: Array) -> Array:
    """Return the n + 1 offsets of segments with these n `lengths`. The total must fit in int32."""
    offsets = xp.zeros(lengths.size + 1, xp.int32)
    if lengths.size:
        offsets[1:] = xp.cumsum(lengths, dtype=xp.int32)
    return offsets


def run_offsets(xp: Any, keys: Array) -> Array:
    """Return the offsets of the runs of equal consecutive keys, as in run-length encoding."""
    starts = xp.flatnonzero(keys[1:] != keys[:-1]).astype(xp.int32) + 1
    first = xp.zeros(min(keys.size, 1), xp.int32)
    return xp.concatenate([first, starts, xp.full(1, keys.size, xp.int32)])


def sorted_unique(xp: Any, keys: Array) -> Array:
    """Return `xp.unique(keys)`. NumPy's own uses a hash table, which is slower than a sort."""
    keys = xp.sort(keys)
    return keys[run_offsets(xp, keys)[:-1]]


def segmented_arange(xp: Any, offsets: Array, first: Array, step: int = 1) -> Array:
    """Return the int32 array whose segment i is first[i] + step * arange(its length)."""
    total = int(offsets[-1])
    increments = xp.full(total, step, xp.int32)
    if not total:
        return increments
    lengths = offsets[1:] - offsets[:-1]
    nonempty = xp.flatnonzero(lengths)
    jumps = first[nonempty]
    last = jumps + (lengths[nonempty] - 1) * xp.int32(step)
    jumps[1:] -= last[:-1]
    increments[offsets[nonempty]] = jumps
    return xp.cumsum(increments, dtype=xp.int32, out=increments)


def split_segments(xp: Any, offsets: Array, limit: int) -> tuple[Array, Array]:
    """Cut segments into chunks of at most `limit` elements.

    Return the offsets of the segments among the chunks, and those of the chunks in the array.
    """
    first_chunks = exclusive_scan(xp, (offsets[1:] - offsets[:-1] - 1) // limit + 1)
    starts = segmented_arange(xp, first_chunks, offsets[:-1], limit)
    return first_chunks, xp.concatenate([starts, offsets[-1:]])


def segment_ids(xp: Any, offsets: Array) -> Array:
    """Return the segment of each element. CSR row offsets give COO row indices."""
    return segmented_arange(xp, offsets, xp.arange(offsets.size - 1, dtype=xp.int32), step=0)


def counting_sort(keys: np.ndarray, count: int | None = None) -> tuple[np.ndarray, np.ndarray]:
    """Sort host keys in `range(count)`. Return the stable order, and each key's offset in it."""
    import scipy.sparse

    shape = 1, int(keys.max(initial=0)) + 1 if count is None else count
    arrays = np.arange(keys.size, dtype=np.int32), keys, np.array([0, keys.size], keys.dtype)
    by_key = scipy.sparse.csr_array(arrays, shape).tocsc()
    return by_key.data, by_key.indptr.astype(np.int32, copy=False)
