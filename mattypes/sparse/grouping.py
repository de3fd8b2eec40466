"""A stable counting sort, which groups the indices of equal keys."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..backend import Array, Backend, Kernel
from .scan import scan
from .segments import counting_sort

count_keys = Kernel(__file__, "count_keys")
scatter_keys = Kernel(__file__, "scatter_keys")
sort_groups = Kernel(__file__, "sort_groups")
# The sort within a group is quadratic. Beyond both limits, a radix sort of all the keys is quicker.
_LONGEST_GROUP, _MOST_COMPARISONS = 512, 2**33


class Groups(NamedTuple):
    """Group k has the ascending indices `order[offsets[k] : offsets[k + 1]]`. Both are kept."""

    offsets: Array
    order: Array
    longest: int


def group_by(backend: Backend, keys: Array, groups: range) -> Groups:
    """Group k is where the contiguous int32 `keys` equal `groups[k]`."""
    xp, size, first, count = backend.xp, keys.size, groups.start, len(groups)
    if backend.name != "cuda":
        order, offsets = counting_sort(np.clip(keys - first + 1, 0, count + 1), count + 2)
        longest = int(np.diff(offsets[1:-1]).max(initial=0))
        return Groups(offsets[1:-1] - offsets[1], order[offsets[1] : offsets[-2]], longest)
    lengths, tickets = xp.zeros(count, np.int32), xp.empty(size, np.int32)
    count_keys.run(backend, None, size, size, first, count, keys, lengths, tickets)
    offsets, total, longest = scan(backend, lengths, backend.empty((count + 1,), np.int32))
    order = backend.empty((total,), np.int32)
    if longest > _LONGEST_GROUP and total * longest > _MOST_COMPARISONS:
        order[...] = xp.argsort(xp.where(tickets < 0, groups.stop, keys), kind="stable")[:total]
        return Groups(offsets, order, longest)
    unsorted = xp.empty(total, np.int32)
    scatter_keys.run(backend, None, size, size, first, keys, tickets, offsets, unsorted)
    sort_groups.run(backend, None, total, total, first, keys, offsets, unsorted, order)
    return Groups(offsets, order, longest)
