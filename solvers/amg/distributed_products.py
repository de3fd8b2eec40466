"""SpGEMM of distributed matrices, with plans for new values.

Each is a product of one rank, before or after which the rows of the ghosts are exchanged.
"""

from __future__ import annotations

from contextlib import AbstractContextManager, nullcontext

from mattypes.sparse.block_csr import BlockCsr, TransposePlan
from mattypes.sparse.csr import Pattern
from mattypes.sparse.spgemm import SpgemmPlan

from ..core.space import VectorSpace
from .budget import Limit, TooDenseError
from .distributed import Allocate, DistributedMatrix
from .overlap import Overlap
from .row_exchange import GhostRows, SumAtOwners


def temporary_plans(space: VectorSpace) -> AbstractContextManager[None]:
    """The scope of products that are not repeated. On several ranks their columns must last."""
    return nullcontext() if space.comm.is_parallel else space.backend.keeping_nothing()


class LocalProduct:
    """The ranks' results together may have `copies` times the entries of the `limit`.

    If it `forgets`, each plan is in scratch arrays, and serves one product.
    """

    def __init__(self, limit: Limit | None, copies: int = 1, *, forgets: bool = False) -> None:
        self._limit, self._copies, self._forgets = limit, copies, forgets
        self._plan: SpgemmPlan | None = None

    @property
    def capturable(self) -> bool:
        return self._plan is not None and self._plan.capturable

    def plan(self, space: VectorSpace, A: Pattern, B: Pattern, side: int) -> SpgemmPlan:
        """A block of the product has `side` entries."""
        limit = self._limit

        def check(blocks: int) -> None:
            if limit and space.comm.sum(blocks * side) > self._copies * limit.entries:
                raise TooDenseError

        workspace = limit.workspace if limit else None
        if not self._plan:
            with space.backend.keeping_nothing() if self._forgets else nullcontext():
                self._plan = SpgemmPlan(space.backend, A, B, workspace, check)
        return self._plan

    def __call__(
        self, space: VectorSpace, A: BlockCsr, B: BlockCsr, allocate: Allocate | None
    ) -> BlockCsr:
        plan = self.plan(space, A.pattern, B.pattern, A.block[0] * B.block[1])
        if self._forgets:
            self._plan = None
        shape = plan.value_shape(A.block[0], B.block[1])
        return plan.multiply(A, B, allocate(shape, space.dtype) if allocate else None)


class DistributedProduct:
    """Computes A B, for any values of one pair of patterns."""

    def __init__(self, limit: Limit | None = None, *, forgets: bool = False) -> None:
        self.local = LocalProduct(limit, forgets=forgets)
        self._ghost_rows: GhostRows | None = None

    @property
    def capturable(self) -> bool:
        return self.local.capturable

    def __call__(
        self, A: DistributedMatrix, B: DistributedMatrix, allocate: Allocate | None = None
    ) -> DistributedMatrix:
        space, right, columns = A.space, B.blocks, B.columns
        if space.comm.is_parallel:
            self._ghost_rows = self._ghost_rows or GhostRows(B, A.columns)
            right, columns = self._ghost_rows(right.values), self._ghost_rows.columns
        product = self.local(space, A.blocks, right, allocate)
        return DistributedMatrix(space, product, A.rows, columns)


class ProductByColumns:
    """Computes R B, where each rank has the columns of R that meet its rows of B."""

    def __init__(self, limit: Limit, ranks: int, *, forgets: bool = False) -> None:
        self.local, self._limit = LocalProduct(limit, ranks, forgets=forgets), limit
        self._sum: SumAtOwners | None = None

    @property
    def capturable(self) -> bool:
        return self.local.capturable

    def __call__(
        self, R: BlockCsr, rows: Overlap, B: DistributedMatrix, allocate: Allocate
    ) -> DistributedMatrix:
        """`rows` says what the rows of R are."""
        space = B.space
        product = self.local(space, R, B.blocks, allocate)
        if not space.comm.is_parallel:
            return DistributedMatrix(space, product, rows.nodes, B.columns)
        is_new = self._sum is None
        self._sum = self._sum or SumAtOwners(space, product.pattern, rows, B.columns)
        total = self._sum(product.values)
        if is_new and space.comm.sum(int(total.blocks.values.size)) > self._limit.entries:
            raise TooDenseError
        return total


def distributed_adjoint(A: DistributedMatrix) -> DistributedMatrix:
    """A^H, for a square A, in scratch arrays. Collective."""
    space = A.space
    local = TransposePlan(space.backend, A.blocks.pattern).adjoint(A.blocks.values)
    if not space.comm.is_parallel:
        return A.with_blocks(local)
    return SumAtOwners(space, local.pattern, A.columns, Overlap(space, A.rows))(local.values)
