"""Graph partitioning of the rows, so that the rows of one part share many columns."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ...backend import Array
from ...core.layout import Source
from ...sparse.csr import Pattern
from ...sparse.segments import segment_ids
from . import growth

METHODS = ("metis", "grow", "rows")
_MAX_ENTRIES_FOR_METIS = 2_000_000  # METIS takes about a second per million entries.


def choose_method(source: Source) -> str:
    small = source.pattern.entries <= _MAX_ENTRIES_FOR_METIS
    return str(source.settings["partition"] or ("metis" if small else "grow"))


def label_rows(source: Source, method: str, weights: Array, parts: int) -> Array:
    """Return each row's part. There are about `parts` parts, of about equal weights."""
    xp, count = source.backend.xp, source.pattern.shape[0]
    if method == "rows" or parts <= 1 or not source.pattern.entries:
        return xp.zeros(count, xp.int32)
    offsets, neighbours = source.pattern.offsets, _neighbours(xp, source.pattern)
    if method == "grow":
        graph = growth.Graph(count, offsets, neighbours, weights.astype(xp.int32, copy=False))
        return growth.grow(source.backend, graph, parts)
    arrays = segment_ids(xp, offsets), neighbours, weights
    on_host = (source.backend.download(array, source.counters) for array in arrays)
    return source.backend.upload(_metis(*on_host, parts=parts), source.counters)


def _neighbours(xp: Any, pattern: Pattern) -> Array:
    """Return a row for each entry. A rectangular matrix's column stands for its last row."""
    if pattern.shape[0] == pattern.shape[1]:
        return pattern.columns
    last_rows = xp.zeros(pattern.shape[1], xp.int32)
    xp.maximum.at(last_rows, pattern.columns, segment_ids(xp, pattern.offsets))
    return last_rows[pattern.columns]


def _metis(rows: np.ndarray, neighbours: np.ndarray, weights: np.ndarray, *, parts: int) -> Array:
    import scipy.sparse

    try:
        import pymetis
    except ImportError as error:
        raise RuntimeError(
            "pkt's METIS partition needs the package pymetis; install it, "
            "or use -mat_pkt_partition grow"
        ) from error
    graph = scipy.sparse.csr_array((rows != neighbours, (rows, neighbours)), (weights.size,) * 2)
    graph = graph + graph.T  # The sum also drops the self-loops, which are stored as False.
    # METIS is slow on isolated vertices. They fit anywhere, so they all get the label 0.
    connected, label = np.flatnonzero(np.diff(graph.indptr)), np.zeros(weights.size, np.int32)
    parts = min(math.ceil(parts * weights[connected].sum() / weights.sum()), connected.size)
    if parts > 1:
        graph, index = graph[connected][:, connected], pymetis.zero_copy_dtype()
        adjacency = pymetis.CSRAdjacency(graph.indptr.astype(index), graph.indices.astype(index))
        # The sum of the weights must fit METIS's integers.
        scaled = np.maximum(weights[connected] // (int(weights.sum()) // 2**30 + 1), 1).astype(
            index
        )
        label[connected] = np.add(pymetis.part_graph(parts, adjacency, vweights=scaled)[1], 1)
    else:
        label[connected] = 1
    return label
