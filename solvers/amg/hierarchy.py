"""`Hierarchy`: the set-up of the multigrid, level by level."""

from __future__ import annotations

import dataclasses
from collections import defaultdict

from mattypes.backend import Array
from mattypes.backend.memory import Allowance

from ..core import progress
from ..core.operator import DeviceOperator
from ..core.preconditioner_method import Problem
from ..core.space import VectorSpace
from ..preconditioners.polynomial import Polynomial
from . import one_launch
from .arena import Arena
from .budget import Budget
from .coarsener import Coarsener
from .cycle import Stage, VCycle
from .diagonal import RowSummary
from .distributed import DistributedMatrix
from .level import Level
from .one_rank import Gathered, Gatherer, OnOneRank, as_serial
from .parts import CoarseSolver, Parts, Smoother
from .precision import Precision
from .replay import Replay, can_replay
from .report import Report
from .settings import Settings
from .split import Splitter

# A W-cycle visits a level twice only if it has at most this fraction of the finer one's entries.
# The work of a cycle then grows in step with the size.
_TWICE_VISITED_FRACTION = 0.4


class Hierarchy:
    """The levels for the pattern of A. A later `setup` reuses the coarsening while that fits.

    `vectors` is the finest level's near null space.
    """

    def __init__(
        self,
        A: DistributedMatrix,
        vectors: Array,
        settings: Settings,
        parts: Parts,
        is_symmetric: bool,
    ) -> None:
        self._settings, self._vectors, self._is_symmetric = settings, vectors, is_symmetric
        # The finest level is a small part of a dense cycle, so a copy would gain little.
        self._copies_finest = not parts.schemes[0].is_dense
        self._arena = Arena(A.space.backend)
        self._budget = Budget(A, vectors.shape[2], settings.max_complexity)
        self._allowance = Allowance(self._budget.held_bytes)
        self._coarsener = Coarsener(parts.schemes, settings, self._arena)
        self._smoothers: dict[int, Smoother] = defaultdict(parts.smoother)
        self._coarse_solvers: dict[int, CoarseSolver] = defaultdict(parts.coarse_solver)
        self._splitter = Splitter()
        self._gatherer: Gatherer | None = None
        self._replay: Replay | None = None

    def finest_level(
        self, A: DistributedMatrix, summary: RowSummary, problem: Problem, precision: Precision
    ) -> Level:
        """A is the matrix of `problem`."""
        space = dataclasses.replace(problem.space, allocate=self._arena)
        shared = self._vectors, precision, self._budget, self._splitter
        return Level(0, dataclasses.replace(A, space=space), summary, *shared, problem)

    def setup(self, finest: Level) -> DeviceOperator:
        """The new cycle, which overwrites the small levels of the last one."""
        self.report = Report(finest.space.comm)
        backend, size = finest.space.backend, finest.matrix.blocks.values.nbytes
        # On a GPU an allocation takes as long as several kernels, whatever its size.
        # New values have few temporary arrays, and less room beside what the hierarchy keeps.
        if not self._smoothers:
            backend.reserve_scratch(self._budget.reserved_bytes)
        with backend.sharing_blocks(size // 4, self._allowance):
            cycle = self._cycle_from(finest)
            if self._copies_finest:  # Only now is the scratch memory free to make room.
                finest.round_operator()
        cycle.description = f"multigrid of {len(self.report)} levels, on the solver's device"
        return cycle

    def _cycle_from(self, level: Level, finer_entries: int = 0) -> DeviceOperator:
        """The cycle over `level` and the coarser levels. The one before has `finer_entries`."""
        space, is_last = level.space, level.total_rows <= self._settings.coarse_rows
        if space.comm.is_parallel and level.depth and level.matrix.rows.owners.size == 1:
            return self._on_one_rank(space, level if space.size else None, finer_entries)
        if space.comm.is_parallel and is_last:
            return self._gathered(level)
        if is_last or level.depth + 1 == self._settings.levels:
            return self._coarsest(level)

        is_first_small = level.is_small and (
            level.depth == 1 or finer_entries > self._budget.small_entries
        )
        if is_first_small and (replayed := self._replayed(level)):
            return self._cycle_over(*replayed, finer_entries)

        level.keeps_entries = not self._smoothers[level.depth].capturable
        with progress.task(f"coarsening {level.total_rows} rows"):
            transfers, coarse, is_new, note = self._coarsener.coarsen(level, self.report.entries)
        if is_new:
            self._replay = None if transfers or not level.depth else self._replay
            for parts in self._smoothers, self._coarse_solvers:
                for depth in [depth for depth in parts if depth > level.depth]:
                    del parts[depth]
        if not (transfers and coarse):
            return self._coarsest(level, note)
        smoother = self._smoothers[level.depth].setup(level)
        stage = Stage(level, smoother, transfers, note, is_new)
        return self._cycle_over([stage], coarse, finer_entries, releases=True)

    def _replayed(self, level: Level) -> tuple[list[Stage], Level] | None:
        if self._replay and (self._replay.depth, self._replay.precision) != (
            level.depth,
            level.precision,
        ):
            self._replay = None
        if not self._replay and can_replay(level, self._coarsener, self._smoothers):
            self._replay = Replay(level, self._coarsener, self._smoothers)
        replayed = self._replay.run(level) if self._replay else None
        if not replayed:
            self._replay = None
        return replayed

    def _cycle_over(
        self, stages: list[Stage], last: Level, finer_entries: int, *, releases: bool = False
    ) -> DeviceOperator:
        """The cycle over the `stages`, and over the levels from `last` on."""
        if not stages:
            return self._cycle_from(last, finer_entries)
        (level, smoother, transfers, note, is_new), *others = stages
        space, entries = level.space, level.total_entries
        is_twice_visited = (
            self._settings.cycle == "w" and entries <= _TWICE_VISITED_FRACTION * finer_entries
        )
        notes = note, "visited twice" * is_twice_visited
        self.report.add_level(level, level.operator, *notes, is_reused=not is_new)
        if releases:
            level.release()
        rest = self._cycle_over(others, last, entries)
        joins_rest = (
            space.on_gpu
            and not space.comm.is_parallel
            and (others[0].level if others else last).total_entries <= one_launch.MOST_ENTRIES
            and (entries > one_launch.MOST_ENTRIES or not level.depth)
            and self.report.coarsest_rows <= one_launch.MOST_DENSE_ROWS
        )
        cycle = VCycle(level.operator, smoother, transfers, rest, self._is_symmetric, joins_rest)
        return Polynomial(level.operator, cycle, [(0.0, 1.0)] * 2) if is_twice_visited else cycle

    def _on_one_rank(
        self, space: VectorSpace, level: Level | None, finer_entries: int = 0
    ) -> OnOneRank:
        """`level` is None on the idle ranks. They wait here until the set-up has ended."""
        first = len(self.report)
        cycle = self._cycle_from(as_serial(level), finer_entries) if level else None
        self.report.share(space.comm, first)
        return OnOneRank(space, cycle)

    def _gathered(self, level: Level) -> Gathered:
        self._gatherer = gatherer = self._gatherer or Gatherer(level)
        whole = self._on_one_rank(gatherer.from_owner.space, gatherer.gather(level))
        return Gathered(gatherer, whole)

    def _coarsest(self, level: Level, note: str = "") -> DeviceOperator:
        solver = self._coarse_solvers[level.depth]
        if level.total_rows <= self._settings.coarse_rows or solver.supports_large_levels:
            operator = solver.setup(level)
            self.report.add_level(level, operator, note)
            return operator
        self.report.add_level(level, level.operator, note)
        smoother = self._smoothers[level.depth].setup(level)
        return smoother.of_odd_degree() if self._is_symmetric else smoother
