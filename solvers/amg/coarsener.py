"""`Coarsener`: makes each next level, and keeps its coarsening for as long as that fits."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from mattypes.backend import Array

from .aggregates import Aggregates
from .arena import Arena
from .budget import TooDenseError
from .galerkin import Galerkin, Transfers
from .level import Level
from .parts import Scheme
from .settings import Settings
from .staleness import Snapshot
from .strength import Strength

# Coarsening has stalled if the next level would keep this fraction of the nodes.
_STALLED_FRACTION = 0.9


class _Kept(NamedTuple):
    scheme: int
    galerkin: Galerkin
    snapshot: Snapshot


class Coarsened(NamedTuple):
    transfers: Transfers | None
    level: Level | None
    """Both are None if there is no next level."""
    is_new: bool
    """Whether the next level's pattern may differ from that of the last set-up."""
    note: str


class Coarsener:
    def __init__(self, schemes: Sequence[Scheme], settings: Settings, arena: Arena) -> None:
        self._schemes, self._settings, self._arena = schemes, settings, arena
        self._kept: list[_Kept] = []

    def coarsen(self, level: Level, used_entries: int) -> Coarsened:
        """`used_entries` are those of the levels before this one. Collective."""
        depth, age = level.depth, ""
        if depth < len(self._kept):
            scheme, galerkin, snapshot = self._kept[depth]
            if not snapshot.is_stale(level, self._schemes[scheme].coarsening.strength(level)):
                level.release_node_summary()
                before, made = galerkin.lumped_pattern, galerkin.coarsen(level, self._arena)
                if is_new := galerkin.lumped_pattern is not before:
                    del self._kept[depth + 1 :]
                return Coarsened(*made, is_new, self._note(scheme))
            del self._kept[depth:], galerkin, snapshot
            age = "coarsened afresh, as its strong connections have changed"
        obstacle, earlier = "it does not coarsen", dict[int, Aggregates]()
        for scheme in range(self._kept[-1].scheme if depth else 0, len(self._schemes)):
            try:
                found = self._by_scheme(scheme, level, used_entries, earlier)
            except TooDenseError:
                level.restore_summary()
                obstacle = "any next level would be too dense"
                continue
            if not found:
                break
            return Coarsened(*found, True, "; ".join(filter(None, (self._note(scheme), age))))
        return Coarsened(None, None, True, obstacle)  # New values may do better, and try again.

    def kept_depths(self, level: Level) -> range:
        """Of the levels from this one on whose coarsening is kept."""
        return range(level.depth, len(self._kept))

    def is_capturable(self, depth: int) -> bool:
        """Whether `repeat` only launches kernels for this coarse level, if it is on one rank."""
        return self._kept[depth].galerkin.capturable

    def repeat(self, level: Level, arena: Arena, changes: Array) -> tuple[Transfers, Level, str]:
        """Use the kept coarsening, and leave its count of changed connections in `changes[0]`."""
        scheme, galerkin, snapshot = self._kept[level.depth]
        snapshot.count_changes(level, self._schemes[scheme].coarsening.strength(level), changes)
        return *galerkin.coarsen(level, arena, changes), self._note(scheme)

    def _note(self, scheme: int) -> str:
        return f"{self._schemes[scheme].name}, to bound the complexity" if scheme else ""

    def _aggregates(self, scheme: Scheme, level: Level, strength: Strength) -> Aggregates | None:
        A = level.matrix
        of_node, coarse_nodes = scheme.coarsening.aggregate(level, strength)
        if not coarse_nodes.total:
            return None
        if coarse_nodes.total >= _STALLED_FRACTION * A.rows.total:
            raise TooDenseError
        owners = self._settings.most_owners(coarse_nodes.total * level.near_null_space.shape[2])
        return Aggregates(A.space, A.rows, of_node, coarse_nodes.shrunk(owners))

    def _by_scheme(
        self, index: int, level: Level, used_entries: int, earlier: dict[int, Aggregates]
    ) -> tuple[Transfers, Level] | None:
        """`earlier` has the aggregates of the coarsenings that were tried on this level, by id."""
        scheme = self._schemes[index]
        strength = scheme.coarsening.strength(level)
        aggregates = earlier.get(id(scheme.coarsening)) or self._aggregates(scheme, level, strength)
        if not aggregates:
            return None
        earlier[id(scheme.coarsening)] = aggregates
        limit = level.budget.for_level(used_entries + level.total_entries)
        is_scaled = bool(scheme.restriction) and not level.depth
        snapshot = Snapshot(level, strength, scheme.keeps_weights, is_scaled)
        strength.release_weights()
        level.release_node_summary()
        galerkin = Galerkin(scheme, level, strength, aggregates, limit)
        del strength
        result = galerkin.coarsen(level, self._arena)
        self._kept.append(_Kept(index, galerkin, snapshot))
        return result
