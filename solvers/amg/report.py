"""The description of a hierarchy, for -ksp_view."""

from __future__ import annotations

from typing import NamedTuple

from ..core.communicator import Communicator
from ..core.operator import DeviceOperator
from .level import Level


class _Entry(NamedTuple):
    rows: int
    entries: int
    line: str
    is_reused: bool


class Report:
    def __init__(self, comm: Communicator) -> None:
        self._ranks = comm.size
        self._levels: list[_Entry] = []

    def __len__(self) -> int:
        return len(self._levels)

    @property
    def entries(self) -> int:
        """Of the levels so far."""
        return sum(level.entries for level in self._levels)

    @property
    def coarsest_rows(self) -> int:
        """Of the levels so far."""
        return self._levels[-1].rows

    def add_level(
        self, level: Level, operator: DeviceOperator, *notes: str, is_reused: bool = False
    ) -> None:
        """`operator` is the product with the level's matrix, or the coarse solver. Collective."""
        A, rows, entries = level.matrix, level.total_rows, level.total_entries
        blocks = f" in {A.block_size} x {A.block_size} blocks" if A.block_size > 1 else ""
        owners = f"on {A.rows.owners.size} of {self._ranks} owners" * (self._ranks > 1)
        size = f"level {len(self)}: {rows} rows, {entries} entries{blocks}"
        line = "; ".join(filter(None, (size, operator.description, *notes, owners)))
        self._levels.append(_Entry(rows, entries, line, is_reused))

    def share(self, comm: Communicator, first: int) -> None:
        """Give every rank the levels from `first` on, which only one has added. Collective."""
        added = comm.allgather(self._levels[first:])
        self._levels[first:] = [level for levels in added for level in levels]

    def reuse(self) -> str:
        """How much of the last set-up's coarsening this one has kept."""
        count = sum(level.is_reused for level in self._levels)
        if 0 < count < len(self) - 1:
            return f"reused up to level {count}"
        return "reused" if count else "new"

    def lines(self) -> list[str]:
        rows, entries, levels, _ = zip(*self._levels, strict=True)
        operator, grid = (sum(counts) / max(counts[0], 1) for counts in (entries, rows))
        return [f"operator complexity {operator:.3f}, grid complexity {grid:.3f}", *levels]
