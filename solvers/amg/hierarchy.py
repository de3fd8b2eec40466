"""The set-up of the multigrid, level by level."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass
from typing import Any

import numpy as np

from mattypes.backend import Array
from mattypes.ops.block_csr import BlockCsr

from ..maps import Diagonal, Map
from ..smoothers import chebyshev, spectrum
from ..store import Store
from . import modes as near_null
from .coarsening import Coarsening
from .cycle import Level, OnEveryRank, alone
from .diagonal import RowFacts, row_facts
from .direct import dense_inverse
from .precision import InSingle
from .products import as_map, space_like
from .settings import Settings
from .shares import Share, gathered, gathered_array
from .strength import Strength

# A level of so few rows is gathered on every rank, as messages would take longer than the work.
_GATHERED_ROWS, _GATHERED_ROWS_A_RANK = 2000, 20
_STRANDED, _MOST_GATHERED_ROWS = 0.05, 2**19
_STALLED = 0.9  # The share of the rows at which a coarser level is not worth having.
_SMOOTHED_RANGE = 10  # The largest eigenvalue over the smallest that Chebyshev damps.


@dataclass(frozen=True)
class _Summary:
    rows: int
    entries: int
    side: int
    storage: str


class Multigrid:
    """Smoothed aggregation for one pattern, one near null space and one choice of settings.

    `modes` is the host's array of that space, or None for the constants.
    """

    def __init__(self, settings: Settings, modes: np.ndarray | None) -> None:
        self.settings, self._modes = settings, modes
        self._coarsenings: list[Coarsening] = []
        self._summaries: list[_Summary] = []
        self._store: Store | None = None
        self._stranded_depth: int | None = None
        self.reused = False

    def set_up(self, A: Share, finest: Map) -> Map:
        """The V-cycle for A, whose product `finest` is. Collective, and inside `set_up()`."""
        space, settings = finest.space, self.settings
        if not settings.reuse:
            self._coarsenings.clear()
        self.reused, self._summaries = bool(self._coarsenings), []
        self._store = store = self._store if self._store and self.reused else Store(space.backend)
        store.begin_round()
        A = dataclasses.replace(A, space=dataclasses.replace(space, allocate=store))
        self._dtype, facts = space.dtype, row_facts(A, None)
        if not settings.float32 or space.dtype == np.float32:
            return self._described(self._level(A, facts, None, finest))
        if space.dtype.kind == "c":
            raise ValueError("float32 levels need a real matrix")
        self._dtype = np.dtype(np.float32)
        factor = 1 / (_largest(A, facts.scale) or 1)
        A = A.with_blocks(BlockCsr(A.blocks.pattern, A.blocks.values * factor))
        single = self._level(A, row_facts(A, None), None, None)
        return self._described(InSingle(space, single, factor))

    def _level(self, A: Share, facts: RowFacts, modes: Array | None, own: Map | None) -> Map:
        space, settings, depth = A.space, self.settings, len(self._summaries)
        side = A.blocks.block[0]
        rows = A.rows.total * side
        if modes is None and not self._coarsenings:
            modes = self._finest_modes(A)
        is_new = depth == len(self._coarsenings) and rows > settings.coarse_rows
        strength = Strength(A, facts, modes, settings.threshold) if is_new else None
        if space.comm and self._gathers(A, depth, strength):
            facts = RowFacts(*(gathered_array(space, a) for a in vars(facts).values()))
            modes = None if modes is None else gathered_array(space, modes)
            whole = self._level(gathered(A, alone(space)), facts, modes, None)
            return OnEveryRank(space_like(space, A.rows.count * side, self._dtype), whole)
        if rows <= settings.coarse_rows:
            inverse = dense_inverse(A, facts, self._dtype)
            self._note(A, inverse)
            return inverse

        own = own or as_map(A, self._dtype, may_lay_out=True)
        self._note(A, own)
        smoother, largest_eigenvalue = self._smoother(A, own, facts)
        if depth + 1 == settings.levels:
            return smoother
        if strength:
            self._coarsenings.append(Coarsening(A, strength, modes))
        del strength
        step = self._coarsenings[depth]
        if not 0 < step.nodes.total * step.modes.shape[1] < _STALLED * rows:
            del self._coarsenings[depth:]  # Other values may do better.
            return smoother
        # Values that the cycle uses as they are go straight to where they stay.
        is_final = self._dtype == space.dtype and not space.comm
        allocate = space.allocate if is_final else space.backend.xp.empty
        assert allocate is not None
        R, P = step.transfers(A, facts, largest_eigenvalue, allocate)
        coarse = step.galerkin(R, A, P, allocate)
        restrict, prolong = as_map(R, self._dtype), as_map(P, self._dtype)
        del P, R
        space.backend.shed()
        below = self._level(
            coarse, row_facts(coarse, step.members.largest(facts.scale)), step.modes, None
        )
        return Level(own, smoother, restrict, prolong, below)

    def _gathers(self, A: Share, depth: int, strength: Strength | None) -> bool:
        """Whether the level is to go to every rank: as it is small, or as its strong links cross
        ranks, which aggregates cannot."""
        comm, rows = A.space.comm, A.rows.total * A.blocks.block[0]
        few = max(self.settings.coarse_rows, _GATHERED_ROWS * bool(depth))
        if rows <= max(few, _GATHERED_ROWS_A_RANK * comm.size):
            return True
        if strength is None:
            return depth == self._stranded_depth
        stranded = comm.allreduce(int(strength.stranded.sum()))
        gathers = stranded > _STRANDED * A.rows.total and rows <= _MOST_GATHERED_ROWS
        self._stranded_depth = depth if gathers else None
        return bool(gathers)

    def _finest_modes(self, A: Share) -> Array:
        space, nodes, side = A.space, A.rows.count, A.blocks.block[0]
        near_null.check(space, self._modes)
        if self._modes is None:
            return near_null.constants(space.backend.xp, nodes, side, space.dtype).reshape(
                nodes, side, side
            )
        modes = space.backend.upload(np.ascontiguousarray(self._modes, space.dtype), space.counters)
        return modes.reshape(nodes, side, modes.shape[1])

    def _smoother(self, A: Share, own: Map, facts: RowFacts) -> tuple[chebyshev.Polynomial, float]:
        """Also a bound on the eigenvalues of D^-1 A, without the margin that Chebyshev needs."""
        space, sweeps = space_like(A.space, own.space.size, self._dtype), self.settings.sweeps

        def dividing_by(divisors: Array) -> Diagonal:
            factors = space.empty((space.size,))
            factors[...] = 1 / divisors
            return Diagonal(space, factors)

        jacobi, dominance = dividing_by(facts.diagonal), facts.sums / abs(facts.diagonal)
        ceiling = _largest(A, dominance)  # Gershgorin's
        estimate = min(spectrum.largest_eigenvalue(own, jacobi) or ceiling, ceiling)
        if self.settings.smoother == "l1jacobi":
            l1_jacobi = dividing_by(facts.diagonal * dominance)
            return chebyshev.Polynomial(own, l1_jacobi, [(0.0, 1.0)] * sweeps), estimate
        highest = min(spectrum.SAFETY * estimate, ceiling)
        weights = chebyshev.first_kind(sweeps, highest / _SMOOTHED_RANGE, highest)
        return chebyshev.Polynomial(own, jacobi, weights), estimate

    def _note(self, A: Share, own: Map) -> None:
        comm, side, entries = A.space.comm, A.blocks.block[0], int(A.blocks.values.size)
        entries = comm.allreduce(entries) if comm else entries
        self._summaries.append(_Summary(A.rows.total * side, entries, side, own.description))

    def _described(self, cycle: Map) -> Map:
        assert self._store is not None
        self._store.end_round()
        levels = self._summaries
        operator = sum(level.entries for level in levels) / max(levels[0].entries, 1)
        grid = sum(level.rows for level in levels) / max(levels[0].rows, 1)
        settings, lines = self.settings, []
        for depth, level in enumerate(levels):
            blocks = f" in {level.side} x {level.side} blocks" if level.side > 1 else ""
            size = f"{level.rows} rows, {level.entries} entries{blocks}"
            lines.append(f"level {depth}: {size}; {level.storage}")
        self.report = [
            f"smoothed aggregation on {cycle.space.backend.description}, in {self._dtype}",
            f"V-cycle with {settings.sweeps} {settings.smoother} sweeps each way",
            f"threshold {settings.threshold}, aggregates {'reused' if self.reused else 'new'}",
            f"operator complexity {operator:.3f}, grid complexity {grid:.3f}",
            *lines,
        ]
        cycle.description = f"multigrid of {len(levels)} levels, on the solver's device"
        return cycle


def _largest(A: Share, array: Any) -> float:
    own = float(array.max()) if array.size else 0.0
    return max(A.space.comm.allgather(own)) if A.space.comm else own
