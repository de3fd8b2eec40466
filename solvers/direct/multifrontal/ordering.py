"""The fill-reducing order of the columns."""

from __future__ import annotations

import math

import numpy as np

from mattypes.sparse.csr import Csr, Pattern

from ...core import progress

_MAX_EDGES_PER_ENTRY = 256
_SLOW_EDGES = 2_000_000  # METIS takes about two seconds over them.


def nested_dissection(pattern: Pattern) -> np.ndarray:
    """METIS's order for the graph of A^T A, in which columns that share a row are adjacent."""
    import pymetis

    columns = pattern.shape[1]
    # Dense rows are left out. They would fill the graph, and say nothing about a good order.
    lengths = np.sort(pattern.lengths()).astype(np.int64)
    affordable = lengths[np.cumsum(lengths**2) <= _MAX_EDGES_PER_ENTRY * pattern.entries]
    too_long = lengths[affordable.size :].min(initial=max(17, int(10 * math.sqrt(columns))))
    is_sparse = pattern.lengths() < too_long
    rows = Csr(pattern, np.ones(pattern.entries, bool)).to_scipy()[is_sparse]
    graph = (rows.T @ rows).tocsr()
    graph.data = graph.indices != np.repeat(np.arange(columns), np.diff(graph.indptr))
    graph.eliminate_zeros()
    if not graph.nnz:
        return np.arange(columns, dtype=np.int32)
    if graph.nnz >= _SLOW_EDGES:
        progress.show_now()
    index = pymetis.zero_copy_dtype()
    adjacency = pymetis.CSRAdjacency(graph.indptr.astype(index), graph.indices.astype(index))
    return np.asarray(pymetis.nested_dissection(adjacency)[0], np.int32)
