"""`Replay`: the set-up of the small levels for new values, as one CUDA graph.

The graph keeps every temporary array, which only small levels can afford. It starts at the first of
those, and ends before the coarsest solver.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping

import numpy as np

from ..core import counting
from .arena import Arena
from .coarsener import Coarsener
from .cycle import Stage
from .level import Level
from .parts import Smoother
from .staleness import has_too_many_changes


def can_replay(level: Level, coarsener: Coarsener, smoothers: Mapping[int, Smoother]) -> bool:
    depths, space = coarsener.kept_depths(level), level.space
    is_serial_gpu = space.on_gpu and not space.comm.is_parallel
    return bool(is_serial_gpu and depths) and all(
        coarsener.is_capturable(depth) and smoothers[depth].capturable for depth in depths
    )


class Replay:
    """For any values of the pattern of `level`, while `coarsener` keeps its coarsening."""

    def __init__(
        self, level: Level, coarsener: Coarsener, smoothers: Mapping[int, Smoother]
    ) -> None:
        backend, self.depth, self.precision = level.space.backend, level.depth, level.precision
        depths, arena = coarsener.kept_depths(level), Arena(backend)
        self._changes = backend.empty((len(depths),), np.int32)
        self._stages: list[Stage] = []

        def set_up() -> None:
            self._first = self._last = level.with_empty_arrays(arena)
            for k, depth in enumerate(depths):
                finer = self._last
                transfers, self._last, note = coarsener.repeat(finer, arena, self._changes[k:])
                smoother = smoothers[depth].setup(finer)
                self._stages.append(Stage(finer, smoother, transfers, note, is_new=False))

        with backend.reserving() as self._memory:
            self._launch = counting.capture(backend, set_up)

    def run(self, level: Level) -> tuple[list[Stage], Level] | None:
        """The stages from `level` on, and the level after them; or None if one has gone stale."""
        space = level.space
        self._first.copy_arrays_from(level)
        self._changes.fill(0)
        self._launch()
        changes = space.backend.download(self._changes, space.counters)
        if any(map(has_too_many_changes, (stage.level for stage in self._stages), changes)):
            return None
        for stage in self._stages:
            stage.smoother.drop_adjoint()
        matrix = dataclasses.replace(self._last.matrix, space=level.matrix.space)
        return self._stages, dataclasses.replace(self._last, matrix=matrix)
