"""The coarsenings: aggregates, and the coarse nodes of classical multigrid."""

from __future__ import annotations

from mattypes.backend import Array
from mattypes.sparse.selection import select

from . import pmis
from .aggregation import aggregate
from .classical_strength import classical_strength
from .level import Level
from .partition import Partition
from .strength import Strength, strength_of_connection


class MisCoarsening:
    """A connection is weak below `threshold` times the strongest connection of its row."""

    def __init__(self, threshold: float) -> None:
        self._threshold = threshold

    def strength(self, level: Level) -> Strength:
        vectors = level.near_null_space
        return strength_of_connection(level.matrix, level.summary, vectors, self._threshold)

    def aggregate(self, level: Level, strength: Strength) -> tuple[Array, Partition]:
        A, backend = level.matrix, level.space.backend
        graph, entries, _ = select(backend, A.blocks.pattern, strength.is_strong, entries=True)
        weights = strength.weights[entries]
        return aggregate(A.space, graph, A.columns, weights, level.summary.is_connected)


class PmisCoarsening:
    """Each aggregate is one coarse node. The first `aggressive_levels` coarsen twice as far."""

    def __init__(self, threshold: float, aggressive_levels: int) -> None:
        self._threshold, self._aggressive_levels = threshold, aggressive_levels

    def strength(self, level: Level) -> Strength:
        return classical_strength(level.matrix, level.summary, self._threshold)

    def aggregate(self, level: Level, strength: Strength) -> tuple[Array, Partition]:
        A = level.matrix
        graph = select(A.space.backend, A.blocks.pattern, strength.is_strong).pattern
        distance = 2 if level.depth < self._aggressive_levels else 1
        return pmis.coarse_nodes(A.space, graph, A.columns, distance)
