"""Aggregation around a distance-2 maximal independent set.

The nodes of that set are the roots. Every other node joins the aggregate of a root near it.
"""

from __future__ import annotations

from mattypes.backend import Array, numba_kernel
from mattypes.sparse.csr import Pattern
from mattypes.sparse.row_group import RowGroups

from ..core.pseudorandom import random_priorities
from ..core.space import VectorSpace
from .independent_set import DistributedGraph
from .overlap import Overlap
from .partition import Partition


def aggregate(
    space: VectorSpace, graph: Pattern, nodes: Overlap, weights: Array, is_connected: Array
) -> tuple[Array, Partition]:
    """Each local node's aggregate, or -1 unless it `is_connected`; and the ranks of the roots.

    `graph` has the local rows, and `nodes` as its columns. Collective.
    """
    xp, distributed = space.backend.xp, DistributedGraph(space, graph, nodes)
    priorities = random_priorities(space, nodes.nodes.first, is_connected)
    aggregates, roots = distributed.independent_set(priorities, 2)
    aggregates = nodes.extend(aggregates)
    joined = xp.empty_like(aggregates)
    distributed.run(join_aggregates, weights, aggregates, joined)
    distributed.run(join_aggregates, weights, joined, aggregates)
    return aggregates[nodes.local], roots


@numba_kernel
def join_aggregates(
    groups: RowGroups,
    offsets: Array,
    columns: Array,
    weights: Array,
    before: Array,
    after: Array,
) -> None:
    """A node with no aggregate joins its strongest neighbour that has one; of equals, the last."""
    for node in range(groups.rows):
        after[node], strongest = before[node], 0.0
        if before[node] < 0:
            for entry in range(offsets[node], offsets[node + 1]):
                if before[columns[entry]] >= 0 and weights[entry] >= strongest:
                    after[node], strongest = before[columns[entry]], weights[entry]
