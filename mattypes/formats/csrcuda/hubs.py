"""The most used columns of a power-law graph, whose elements of x are first copied together.

Scattered over x, each would take a whole line of a cache. Packed, the most used ones stay in each
multiprocessor's cache, and their gathers no longer reach the L2 cache, which bounds the product.
"""

from __future__ import annotations

from ...backend import Array
from ...core.layout import Source
from ...sparse.csr import INDEX_LIMIT

_BYTES = 1 << 20
_LEAST_ENTRIES, _LEAST_SHARE = 1 << 22, 0.2  # Below these, the extra launch does not pay.
_SAMPLING_STEP = 7


def find_hubs(source: Source) -> Array:
    """Return the columns, the most used first. There are none unless they pay."""
    xp, pattern = source.backend.xp, source.pattern
    count, columns = _BYTES // source.dtype.itemsize, pattern.shape[1]
    is_large = pattern.entries >= _LEAST_ENTRIES and 4 * count < columns <= pattern.entries
    packed = min(max(count, columns // 8), 4 * count)  # Fewer gathers from x then miss the L2.
    if source.backend.name == "cuda" and is_large and columns + packed < INDEX_LIMIT:
        sample, uses = pattern.columns[::_SAMPLING_STEP], xp.zeros(columns, xp.int32)
        xp.add.at(uses, sample, 1)
        hubs = xp.argsort(-uses, kind="stable")[:packed]
        # The sample would flatter the columns that it has chosen, so all entries are counted.
        is_hub = xp.zeros(columns, bool)
        is_hub[hubs[:count]] = True
        share = int(xp.count_nonzero(is_hub[pattern.columns])) / pattern.entries
        if share >= count / columns + _LEAST_SHARE:
            return hubs.astype(xp.int32)
    return xp.empty(0, xp.int32)
