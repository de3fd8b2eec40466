"""A stable counting sort, which groups the indices of equal keys."""

from __future__ import annotations

import numpy as np

from ..backend import Array, Backend, Kernel
from .scan import scan
from .segments import counting_sort

count_keys = Kernel(__file__, "count_keys")
scatter_keys = Kernel(__file__, "scatter_keys")
sort_groups = Kernel(__file__, "sort_groups")
# The sort within a group is quadratic. Beyond both limits, a radix sort of all the keys is quicker.
_LONGEST_GROUP, _MOST_COMPARISONS = 512, 2**33


def group_by(backend: Backend, keys: Array, groups: range) -> tuple[Array, Array]:
    """Return the kept int32 arrays `offsets` and `order`, for contiguous int32 `keys`.

    `order[offsets[k] : offsets[k + 1]]` are the ascending indices whose key is `groups[k]`.
    """
    xp, size, first, count = backend.xp, keys.size, groups.start, len(groups)
    if backend.name != "cuda":
        order, offsets = counting_sort(np.clip(keys - first + 1, 0, count + 1), count + 2)
        return offsets[1:-1] - offsets[1], order[offsets[1] : offsets[-2]]
    lengths, tickets = xp.zeros(count, np.int32), xp.empty(size, np.int32)
    count_keys.run(backend, None, size, size, first, count, keys, lengths, tickets)
    offsets, total, longest = scan(backend, lengths, backend.empty((count + 1,), np.int32))
    order = backend.empty((total,), np.int32)
    if longest > _LONGEST_GROUP and total * longest > _MOST_COMPARISONS:
        order[...] = xp.argsort(xp.where(tickets < 0, groups.stop, keys), kind="stable")[:total]
        return offsets, order
    unsorted = xp.empty(total, np.int32)
    scatter_keys.run(backend, None, size, size, first, keys, tickets, offsets, unsorted)
    sort_groups.run(backend, None, total, total, first, keys, offsets, unsorted, order)
    return offsets, order
