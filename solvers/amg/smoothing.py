"""The damped Jacobi sweep that smooths the tentative prolongator, as a matrix: I - w D^-1 A."""

from __future__ import annotations

from mattypes.backend import Array
from mattypes.backend.twins import run_twin
from mattypes.ops.block_csr import BlockCsr, kept, select
from mattypes.ops.segments import offsets_of, owners

from .diagonal import RowFacts, team_for
from .shares import Share

_DAMPING = 4 / 3  # Over the largest eigenvalue of D^-1 A.


class JacobiSweep:
    """Where there is one mode, a rank's weak links move to the diagonal in such a way that the mode
    does not notice. That keeps the prolongator sparse. Inside `set_up()`."""

    def __init__(self, A: Share, is_strong: Array, modes: Array) -> None:
        backend, xp, pattern = A.space.backend, A.space.backend.xp, A.blocks.pattern
        self._pattern = None
        self._places, self._mode = xp.zeros(0, xp.int32), xp.zeros(0, A.space.dtype)
        if modes.shape[1:] == (1, 1):
            stays = is_strong | (pattern.columns == owners(xp, pattern.offsets) + A.rows.first)
            if A.space.comm:
                stays |= ~A.is_own()
            self._pattern = kept(backend, select(xp, pattern, xp.flatnonzero(stays)))
            self._places = backend.keep(xp.where(stays, offsets_of(xp, stays)[:-1], xp.int32(-1)))
            self._mode = backend.keep(modes.ravel())

    def __call__(self, A: Share, facts: RowFacts, largest_eigenvalue: float) -> Share:
        space, blocks = A.space, A.blocks
        pattern, side, size = self._pattern or blocks.pattern, blocks.block[0], facts.diagonal.size
        values = space.backend.xp.empty((pattern.entries, side, side), space.dtype)
        team = team_for(blocks.pattern.entries / max(A.rows.count, 1))
        sizes = size, team, side, A.rows.first, _DAMPING / largest_eigenvalue
        matrix = blocks.pattern.offsets, blocks.pattern.columns, blocks.values, facts.diagonal
        arguments = *sizes, *matrix, self._places, self._mode, values
        run_twin(space.backend, form_sweep, space.dtype, size * team, *arguments)
        return A.with_blocks(BlockCsr(pattern, values))


def form_sweep(
    size: int,
    team: int,
    side: int,
    first_node: int,
    damping: float,
    offsets: Array,
    columns: Array,
    values: Array,
    diagonal: Array,
    places: Array,
    mode: Array,
    out: Array,
) -> None:
    """`places` has each block's place in `out`, or -1 for a weak link; with none, all stay."""
    for row in range(size):
        node, r, factor = row // side, row % side, -damping / diagonal[row]
        lost, own = values.dtype.type(0), -1
        for entry in range(offsets[node], offsets[node + 1]):
            place, other = places[entry] if places.size else entry, columns[entry] - first_node
            if place < 0:
                lost += values[entry, 0, 0] * mode[other]
                continue
            own = place if other == node else own
            for c in range(side):
                out[place, r, c] = factor * values[entry, r, c]
        if own >= 0:
            out[own, r, r] += 1 + (
                factor * lost / mode[node] if lost != 0 and mode[node] != 0 else 0
            )
