"""The interpolations of aggregation: the tentative prolongator T, and P = (I - w D^-1 A) T."""

from __future__ import annotations

from mattypes.sparse.row_indices import row_indices

from .aggregates import Aggregates
from .distributed import Allocate, DistributedMatrix
from .distributed_products import DistributedProduct
from .level import Level
from .prolongator_filter import ProlongatorFilter
from .prolongator_smoother import ProlongatorSmoother
from .strength import Strength
from .tentative import tentative_prolongator


class PlainInterpolation:
    """T itself. The next level then has no more blocks than this one."""

    is_constant = True

    def __init__(self, level: Level, strength: Strength, aggregates: Aggregates) -> None:
        vectors = level.near_null_space
        self._tentative, self.coarse_near_null_space = tentative_prolongator(aggregates, vectors)

    @property
    def capturable(self) -> bool:
        return True

    def prolongator(self, level: Level, allocate: Allocate) -> DistributedMatrix:
        return self._tentative


class SmoothedInterpolation(PlainInterpolation):
    """New values keep T, the pattern of the smoother and the plan of their product."""

    is_constant = False
    _damping = 4 / 3
    """w times the largest eigenvalue of D^-1 A."""

    def __init__(self, level: Level, strength: Strength, aggregates: Aggregates) -> None:
        super().__init__(level, strength, aggregates)
        vectors = level.near_null_space
        self._smoother = ProlongatorSmoother(level.matrix, strength.is_strong, vectors)
        self._product = DistributedProduct()

    @property
    def capturable(self) -> bool:
        return self._product.capturable

    def prolongator(self, level: Level, allocate: Allocate) -> DistributedMatrix:
        diagonal, estimate = level.summary.diagonal, level.jacobi_spectrum
        A, T = level.matrix, self._tentative.blocks
        if not A.space.comm.is_parallel:
            # P outlasts the smoother, so it comes first. The pool is then left with no hole.
            plan = self._product.local.plan(A.space, self._smoother.pattern_for(A), T.pattern, 1)
            values = allocate(plan.value_shape(*T.block), A.space.dtype)
            allocate = lambda shape, dtype: values  # noqa: E731
        smoother = self._smoother.matrix(A, diagonal, self._damping, estimate)
        return self._product(smoother, self._tentative, allocate)


class FilteredInterpolation(SmoothedInterpolation):
    """For several near null vectors: a node reaches only its strong neighbours' aggregates."""

    # On plates, 4/3 takes up to 1.5 times the iterations.
    _damping = 2.0

    def __init__(self, level: Level, strength: Strength, aggregates: Aggregates) -> None:
        super().__init__(level, strength, aggregates)
        A, xp = level.matrix, level.space.backend.xp
        nodes = row_indices(A.space.backend, A.blocks.pattern) + A.columns.local.start
        stays = strength.is_strong | (A.blocks.pattern.columns == nodes)
        sparser = DistributedProduct()(A.selected(stays), self._tentative)
        whole = super().prolongator(level, xp.empty)
        self._filter = ProlongatorFilter(whole, sparser, self.coarse_near_null_space)

    def prolongator(self, level: Level, allocate: Allocate) -> DistributedMatrix:
        return self._filter(super().prolongator(level, level.space.backend.xp.empty), allocate)
