"""From one level to the next: the transfer operators, and the product R A P."""

from __future__ import annotations

from typing import NamedTuple

from mattypes.backend import Array
from mattypes.sparse.block_csr import BlockCsr, TransposePlan
from mattypes.sparse.csr import Pattern, keep_pattern

from ..core.operator import SparseOperator
from . import lumping
from .aggregates import Aggregates
from .arena import Arena
from .budget import Limit
from .diagonal import summarize_rows
from .distributed import Allocate, DistributedMatrix
from .distributed_products import DistributedProduct, ProductByColumns
from .level import Level
from .overlap import Overlap
from .parts import Scheme
from .precision import Precision
from .split import Splitter
from .strength import Strength


class Transfers(NamedTuple):
    restriction: SparseOperator
    prolongator: SparseOperator
    are_adjoints: bool

    def adjoint(self) -> Transfers:
        """Those of the adjoint cycle, since the adjoint of P C R is R^H C^H P^H."""
        if self.are_adjoints:
            return self
        return Transfers(self.prolongator.adjoint(), self.restriction.adjoint(), False)


class _Restriction(NamedTuple):
    """A rank has the columns that meet its rows of the level, and so rows for ghosts too."""

    blocks: BlockCsr
    rows: Overlap


class Galerkin:
    """Keeps the aggregates, the interpolation and the plans of the products for new values.

    The constructor and the first `coarsen` raise `TooDenseError` if the next level would be over
    its `limit`, or another product over the level's budget.
    """

    def __init__(
        self, scheme: Scheme, level: Level, strength: Strength, aggregates: Aggregates, limit: Limit
    ) -> None:
        self._members, self._is_first = aggregates.members, True
        self._transpose: TransposePlan | None = None
        self._restriction: _Restriction | None = None
        """One that new values do not change."""
        self._splitter = self._restriction_splitter = Splitter()
        levels = scheme.restricted_levels
        # The restriction needs more scratch memory, so it comes before the prolongator is kept.
        if scheme.restriction and (levels is None or level.depth < levels):
            self._restriction = _kept_adjoint(scheme.restriction(level, strength, aggregates))
            self._restriction_splitter = Splitter()
        self._interpolation = scheme.interpolation(level, strength, aggregates)
        is_scalar, comm = level.matrix.block_size == 1, level.space.comm
        lumps = scheme.is_dense and is_scalar and level.total_entries >= lumping.LEAST_ENTRIES
        self._lumping = lumping.Lumping() if lumps else None
        forgets = not (scheme.keeps_plans or level.is_small or comm.is_parallel)
        self._inner_product = DistributedProduct(level.budget.for_product, forgets=forgets)
        self._outer_product = ProductByColumns(limit, comm.size, forgets=forgets and lumps)
        self._coarse_splitter = Splitter()

    @property
    def lumped_pattern(self) -> Pattern | None:
        """The next level's, if that is lumped. A `coarsen` with no `changes` may replace it."""
        return self._lumping.pattern if self._lumping else None

    @property
    def capturable(self) -> bool:
        """Whether the next `coarsen` only launches kernels, if it is on one rank."""
        parts = self._interpolation, self._inner_product, self._outer_product
        return all(part.capturable for part in parts)

    def coarsen(
        self, level: Level, arena: Arena, changes: Array | None = None
    ) -> tuple[Transfers, Level]:
        """`changes` is as for `Lumping`."""
        space, backend = level.matrix.space, level.space.backend
        scale = self._members.max(space, level.summary.scale)
        level.release_scale()
        # Values that the cycle uses as they are need no temporary array.
        is_final = not (level.precision.is_single or space.comm.is_parallel)
        allocate = arena if is_final else backend.xp.empty
        P = self._interpolation.prolongator(level, allocate)
        if self._interpolation.is_constant:
            self._restriction = self._restriction or _kept_adjoint(P)
            arena.mark_constant(P.blocks.values)
        if R := self._restriction:
            arena.mark_constant(R.blocks.values)
        else:
            self._transpose = self._transpose or TransposePlan(backend, P.blocks.pattern)
        if self._is_first and not space.comm.is_parallel:
            self._plan_products(level.matrix, P.blocks)
        self._is_first = False
        product = self._inner_product(level.matrix, P)
        if not space.comm.is_parallel:  # No product can be too dense any more.
            level.release_entries()
        if not R:
            assert self._transpose is not None
            R = _adjoint(P, self._transpose, allocate)
        # The next set-up needs constant transfers in full precision, and copies would add to them.
        stored = Precision() if self._interpolation.is_constant else level.precision.unscaled()
        prolongator = self._splitter.operator(P, stored)
        del P
        coarse = self._outer_product(
            R.blocks, R.rows, product, backend.xp.empty if self._lumping else allocate
        )
        del product
        if self._lumping:
            before, coarse = self.lumped_pattern, self._lumping(level, coarse, allocate, changes)
            if self.lumped_pattern is not before:
                self._coarse_splitter = Splitter()
        transfers = Transfers(
            self._restriction_splitter.operator_by_columns(space, R.blocks, R.rows, stored),
            prolongator,
            self._restriction_splitter is self._splitter,
        )
        del R
        summary = summarize_rows(coarse, scale)
        vectors = self._interpolation.coarse_near_null_space
        return transfers, level.coarser(coarse, summary, vectors, self._coarse_splitter)

    def _plan_products(self, A: DistributedMatrix, P: BlockCsr) -> None:
        """A level that would be too dense is then given up before A P takes its memory."""
        space, (height, width) = A.space, P.block
        R = self._restriction.blocks if self._restriction else self._transpose
        assert R is not None
        inner = self._inner_product.local.plan(space, A.blocks.pattern, P.pattern, height * width)
        self._outer_product.local.plan(space, R.pattern, inner.pattern, width * width)


def _adjoint(P: DistributedMatrix, plan: TransposePlan, allocate: Allocate) -> _Restriction:
    values = P.blocks.values
    out = allocate((len(values), *P.blocks.block[::-1]), values.dtype)
    return _Restriction(plan.adjoint(values, out), P.columns)


def _kept_adjoint(P: DistributedMatrix) -> _Restriction:
    backend = P.space.backend
    with backend.keeping_nothing():
        plan = TransposePlan(backend, P.blocks.pattern)
    R = _adjoint(P, plan, backend.empty)
    return R._replace(blocks=BlockCsr(keep_pattern(backend, plan.pattern), R.blocks.values))
