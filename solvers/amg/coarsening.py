"""From one level to the next. What depends on the pattern is kept, for new values."""

from __future__ import annotations

from mattypes.backend import Array
from mattypes.ops.block_csr import BlockCsr, kept, select
from mattypes.ops.csr import Pattern
from mattypes.ops.segments import owners

from .aggregation import aggregate
from .diagonal import RowFacts
from .products import as_map
from .shares import Adjoint, Nodes, Product, Share
from .strength import is_linked, strong_weights
from .tentative import tentative

_DAMPING = 4 / 3  # Over the largest eigenvalue of D^-1 A.


class Coarsening:
    """All its methods are collective, and run inside `set_up()`."""

    def __init__(self, A: Share, facts: RowFacts, modes: Array, threshold: float) -> None:
        backend, xp, pattern = A.space.backend, A.space.backend.xp, A.blocks.pattern
        linked = is_linked(A, facts)
        weights = strong_weights(A, facts, linked, modes, threshold)
        is_strong = weights > 0
        entries = xp.flatnonzero(is_strong & A.is_own() if A.space.comm else is_strong)
        links = select(xp, pattern, entries)
        links = Pattern(links.shape, links.offsets, links.columns - A.rows.first)
        aggregates, count = aggregate(backend, links, weights[entries], linked)

        self.nodes = Nodes.of(count, A.space.comm)
        T, coarse_modes = tentative(backend, aggregates, count, modes)
        shape, columns = (A.rows.count, self.nodes.total), T.pattern.columns + self.nodes.first
        T = BlockCsr(
            kept(backend, Pattern(shape, T.pattern.offsets, columns)), backend.keep(T.values)
        )
        self._T = Share(A.space, T, A.rows, self.nodes)
        self._members = backend.keep(xp.flatnonzero(aggregates >= 0).astype(xp.int32))
        self.modes = backend.keep(coarse_modes)

        # With one mode, weak links can be left out of the smoothing, which keeps P sparse.
        self._mode: Array = None
        self._is_kept: Array = None
        if modes.shape[1:] == (1, 1):
            is_kept = is_strong | (pattern.columns == owners(xp, pattern.offsets) + A.rows.first)
            if A.space.anywhere(not is_kept.all()):
                self._mode, self._is_kept = backend.keep(modes.ravel()), backend.keep(is_kept)
        self._smoothing, self._inner, self._outer = Product(), Product(), Product()
        self._adjoint = Adjoint()
        self._places_of_T: Array | None = None

    def prolongator(self, A: Share, facts: RowFacts, largest_eigenvalue: float) -> Share:
        """T after one damped Jacobi sweep."""
        backend, xp, T = A.space.backend, A.space.backend.xp, self._T.blocks
        factors = (-_DAMPING / largest_eigenvalue / facts.diagonal).reshape(-1, T.block[0], 1)
        own_part = T.values
        if self._is_kept is not None:
            own_part = own_part * (1 + factors * self._lumped(A))[self._members]
            A = A.with_blocks(A.only(self._is_kept))
        P = self._smoothing(A, self._T)
        pattern, values = P.blocks.pattern, P.blocks.values
        rows = owners(xp, pattern.offsets)
        if self._places_of_T is None:
            aggregates = xp.full(pattern.shape[0], -1, xp.int32)
            aggregates[self._members] = T.pattern.columns
            places = xp.flatnonzero(pattern.columns == aggregates[rows]).astype(xp.int32)
            self._places_of_T = backend.keep(places)
        values *= factors[rows]
        values[self._places_of_T] += own_part
        return P

    def _lumped(self, A: Share) -> Array:
        """What each diagonal entry must gain, for the weak links to go unnoticed by the mode."""
        xp, mode = A.space.backend.xp, self._mode
        lost = xp.empty_like(mode)
        as_map(A.with_blocks(A.only(~self._is_kept))).apply(mode, lost)
        return (lost / xp.where(mode == 0, 1, mode)).reshape(-1, 1, 1)

    def restrictor(self, P: Share) -> Share:
        return self._adjoint(P)

    def galerkin(self, R: Share, A: Share, P: Share) -> Share:
        return self._outer(R, self._inner(A, P))

    def coarse_scale(self, scale: Array) -> Array:
        xp = self._T.space.backend.xp
        largest = xp.zeros(self.nodes.count)
        xp.maximum.at(
            largest, self._T.blocks.pattern.columns - self.nodes.first, scale[self._members]
        )
        return largest
