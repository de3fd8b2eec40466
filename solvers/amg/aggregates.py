"""`Aggregates`: the result of a coarsening. Each aggregate is a node of the next level."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from mattypes.backend import Array, numba_kernel
from mattypes.sparse.grouping import group_by

from ..core.space import VectorSpace
from .overlap import Overlap
from .partition import Partition


class Members(NamedTuple):
    """The nodes of the local aggregate k are `nodes[offsets[k] : offsets[k + 1]]`.

    They are positions in `overlap`, whose ghosts are the members that other ranks own. The arrays
    outlast the set-up.
    """

    offsets: Array
    nodes: Array
    overlap: Overlap

    def max(self, space: VectorSpace, values: Array) -> Array:
        """The largest of the nodes' nonnegative `values` in each local aggregate. Collective."""
        count, values = self.offsets.size - 1, self.overlap.extend(values)
        result = space.backend.xp.empty(count)
        arguments = count, self.offsets, self.nodes, values, result
        max_in_aggregates.run(space.backend, None, count, *arguments)
        return result


class Aggregates:
    """Disjoint sets of the `nodes`. `coarse_nodes` says which rank owns each. Collective."""

    def __init__(
        self, space: VectorSpace, nodes: Partition, of_node: Array, coarse_nodes: Partition
    ) -> None:
        self.space, self.nodes, self.coarse_nodes = space, nodes, coarse_nodes
        self.of_node = of_node
        """The global index of each local node's aggregate, or -1. It is a scratch array."""
        ghosts = self._foreign_members() if space.comm.is_parallel else None
        overlap = Overlap(space, nodes, ghosts)
        local = range(coarse_nodes.first, coarse_nodes.first + coarse_nodes.count)
        offsets, members, _ = group_by(space.backend, overlap.extend(of_node), local)
        self.members = Members(offsets, members, overlap)

    def _foreign_members(self) -> np.ndarray:
        """The nodes of other ranks that are in this rank's aggregates, in ascending order."""
        space, of_node, coarse = self.space, self.of_node, self.coarse_nodes
        is_elsewhere = (of_node < coarse.first) | (of_node >= coarse.first + coarse.count)
        leaving = space.backend.xp.flatnonzero(is_elsewhere & (of_node >= 0))
        nodes, aggregates = (
            space.backend.download(array, space.counters) for array in (leaving, of_node[leaving])
        )
        order = np.argsort(aggregates)
        messages = np.split(nodes[order] + self.nodes.first, coarse.splits(aggregates[order]))
        return np.sort(np.concatenate(space.comm.alltoall(messages)))


@numba_kernel
def max_in_aggregates(
    count: int, offsets: Array, nodes: Array, values: Array, largest: Array
) -> None:
    for aggregate in range(count):
        largest[aggregate] = 0
        for node in nodes[offsets[aggregate] : offsets[aggregate + 1]]:
            largest[aggregate] = max(largest[aggregate], values[node])
