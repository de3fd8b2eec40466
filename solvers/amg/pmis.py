"""The coarse nodes of classical multigrid: a parallel modified independent set (PMIS)."""

from __future__ import annotations

import numpy as np

from mattypes.backend import Array, numba_kernel
from mattypes.sparse.csr import Pattern

from ..core.pseudorandom import random_priorities
from ..core.space import VectorSpace
from .independent_set import DistributedGraph
from .overlap import Overlap
from .partition import Partition


def coarse_nodes(
    space: VectorSpace, graph: Pattern, nodes: Overlap, distance: int
) -> tuple[Array, Partition]:
    """Each local node's index among the coarse nodes, or -1; and their ranks. Collective.

    `graph` has the nodes that each local node depends on. Every fine node that depends on any is
    within `distance` of a coarse one. Nodes on which many others depend are chosen first.
    """
    backend, xp = space.backend, space.backend.xp
    counts, once = xp.zeros(nodes.size, xp.int32), xp.empty(0, xp.int32)
    add_counts.run(backend, None, graph.entries, graph.entries, graph.columns, once, counts)
    if space.comm.is_parallel:
        shared, received = nodes.routes.shared, nodes.to_owners(counts)
        counts = counts[nodes.local].copy()
        add_counts.run(backend, None, shared.size, shared.size, shared, received, counts)
    depends = graph.offsets[1:] > graph.offsets[:-1]
    priorities = random_priorities(space, nodes.nodes.first, depends, counts)
    return DistributedGraph(space, graph, nodes).independent_set(priorities, distance)


@numba_kernel
def add_counts(size: int, indices: Array, amounts: Array, counts: Array) -> None:
    """With no `amounts`, each index counts once."""
    for k in range(size):
        counts[indices[k]] += amounts[k] if amounts.size else np.int32(1)
