"""A maximal independent set of a graph, which Luby's method finds in parallel.

The ranks exchange their ghosts' values after each kernel, so with priorities that depend only on
the global indices, any number of ranks finds the same set.
"""

from __future__ import annotations

import itertools
from dataclasses import replace

import numpy as np

from mattypes.backend import Array, Kernel, numba_kernel, numpy_kernel
from mattypes.sparse.csr import Pattern, check_index_range
from mattypes.sparse.row_group import RowGroups, row_groups
from mattypes.sparse.scan import NEGATIVE, scan
from mattypes.sparse.segments import exclusive_scan

from ..core import counting
from ..core.space import VectorSpace
from .overlap import Overlap
from .partition import Partition

# The keys of decided nodes. An undecided node's key lies between them, and is its priority.
_EXCLUDED, _ROOT = 0, 2**32 - 1
_ROUNDS_PER_CHECK = 4  # A check for undecided nodes waits for the GPU.


class DistributedGraph:
    """`graph` has the local rows, and `nodes` as its columns. The methods are collective."""

    def __init__(self, space: VectorSpace, graph: Pattern, nodes: Overlap) -> None:
        self._space, self._nodes, xp = space, nodes, space.backend.xp
        if nodes.ghosts.size:  # The kernels take the ghosts as nodes with no neighbours.
            offsets = exclusive_scan(
                xp, nodes.join(graph.lengths(), xp.zeros(nodes.ghosts.size, "i4"))
            )
            graph = replace(graph, shape=(nodes.size, nodes.size), offsets=offsets)
        self._groups = row_groups(space.backend, graph)
        self._graph = graph

    def run(self, kernel: Kernel, *arrays: Array) -> None:
        """The kernel writes the last of the `arrays`, which is an extended one."""
        arguments = self._groups, self._graph.offsets, self._graph.columns, *arrays
        kernel.run(self._space.backend, None, self._groups.threads, *arguments)
        self._nodes.refresh(arrays[-1])

    def independent_set(self, priorities: Array, distance: int) -> tuple[Array, Partition]:
        """Each local node's index among the roots, or -1; and the ranks of the roots.

        The `priorities` are uint32, up to 2^31, and are overwritten. A node with 0 is no root, and
        every other node has a root within `distance`, which is 1 or 2.
        """
        space, nodes, backend = self._space, self._nodes, self._space.backend
        xp, keys = backend.xp, nodes.extend(priorities)
        other, states = xp.empty_like(keys), xp.empty(nodes.nodes.count, np.int32)

        def two_passes() -> None:
            if distance == 2:
                self.run(propagate_keys, keys, other)
                self.run(select_roots, other, keys, keys)
            else:
                self.run(select_roots, keys, keys, other)
                self.run(select_roots, other, other, keys)

        only_launches = space.on_gpu and not space.comm.is_parallel
        step = counting.prepack(backend, two_passes) if only_launches else two_passes
        for check in itertools.count():
            for _ in range(_ROUNDS_PER_CHECK * (1 if check else distance) * distance // 2):
                step()
            read_states.run(backend, None, states.size, states.size, keys[nodes.local], states)
            numbers, count, largest = scan(backend, states)
            if not space.comm.any(largest >= NEGATIVE):
                break
        roots = Partition.of(count, space.comm)
        check_index_range(roots.total, "coarse nodes over all ranks")
        number_roots.run(backend, None, states.size, states.size, roots.first, numbers, states)
        return states, roots


@numpy_kernel
def read_states(count: int, keys: Array, states: Array) -> None:
    """1 for a root, 0 for an excluded node, and -1 for an undecided one."""
    states[...] = np.select([keys == _ROOT, keys == _EXCLUDED], [1, 0], -1)


@numpy_kernel
def number_roots(count: int, first: int, numbers: Array, states: Array) -> None:
    """A root's state becomes `first` plus its number, and any other -1."""
    states[...] = np.where(states, numbers[:-1] + first, -1)


@numba_kernel
def propagate_keys(
    groups: RowGroups, offsets: Array, columns: Array, keys: Array, nearby: Array
) -> None:
    """Set `nearby` to the highest key of each node and its neighbours."""
    for node in range(groups.rows):
        highest = keys[node]
        for entry in range(offsets[node], offsets[node + 1]):
            highest = max(highest, keys[columns[entry]])
        nearby[node] = highest


@numba_kernel
def select_roots(
    groups: RowGroups, offsets: Array, columns: Array, nearby: Array, keys: Array, out: Array
) -> None:
    """A node whose key is the highest of the `nearby` around it is a root. A root's excludes it.

    `out` gets the new keys. It may be `keys`, but not `nearby`.
    """
    for node in range(groups.rows):
        out[node] = keys[node]
        if _EXCLUDED < keys[node] < _ROOT:
            highest = nearby[node]
            for entry in range(offsets[node], offsets[node + 1]):
                highest = max(highest, nearby[columns[entry]])
            if highest == _ROOT:
                out[node] = _EXCLUDED
            elif highest == keys[node]:
                out[node] = _ROOT
