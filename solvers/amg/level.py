"""`Level`: one level's matrix, as the parts of the multigrid get it during a set-up."""

from __future__ import annotations

import dataclasses
from functools import cached_property

import numpy as np

from mattypes.backend import Array
from mattypes.sparse.block_csr import BlockCsr
from mattypes.sparse.csr import empty_pattern

from ..core.diagonal import Diagonal
from ..core.operator import DeviceOperator
from ..core.preconditioner_method import Problem
from ..core.space import VectorSpace
from ..preconditioners import spectrum
from .budget import Budget
from .diagonal import RowSummary, invert, summarize_rows
from .distributed import Allocate, DistributedMatrix
from .extremes import extremes_on_device
from .layout_operator import LayoutOperator, finest_operator
from .precision import Precision
from .split import Splitter


@dataclasses.dataclass(eq=False)
class Level:
    """What several parts need is computed once, when the first of them asks. That is collective."""

    depth: int
    """The finest level has depth 0."""
    matrix: DistributedMatrix
    summary: RowSummary
    near_null_space: Array
    """Of shape (nodes, block size, vectors)."""
    precision: Precision
    budget: Budget
    splitter: Splitter
    """It lasts as long as the pattern of `matrix`."""
    problem: Problem | None = None
    """The user's problem, if the cycle multiplies by the user's matrix itself on this level."""
    keeps_entries: bool = True
    """Whether the entries of `matrix` have a use after the product A P."""

    @property
    def total_rows(self) -> int:
        return self.matrix.rows.total * self.matrix.block_size

    @cached_property
    def total_entries(self) -> int:
        return self.matrix.space.comm.sum(int(self.matrix.blocks.values.size))

    @property
    def is_small(self) -> bool:
        """Whether it is a coarse level whose set-up may keep any array for new values."""
        return bool(self.depth) and self.total_entries <= self.budget.small_entries

    @cached_property
    def space(self) -> VectorSpace:
        """The space of the cycle's vectors."""
        A = self.matrix
        return A.space.resized(A.rows.count * A.block_size)

    @cached_property
    def operator(self) -> DeviceOperator:
        if self.problem:
            return finest_operator(self.problem.operator)
        return self.splitter.operator(self.matrix, self.precision)

    @cached_property
    def _gershgorin_bound(self) -> Array:
        return extremes_on_device(self.space, self.summary.node_bounds, self.summary.scale)

    @cached_property
    def jacobi_spectrum(self) -> Array:
        """On the device: an estimate of the largest eigenvalue of D^-1 A, and an upper bound."""
        space, summary, bound = self.space, self.summary, self._gershgorin_bound
        entries = space.backend.xp.empty(space.size, space.dtype)
        space.run(invert, summary.diagonal, None, None, entries)
        # The finest `operator` is not rounded yet, and would need a kernel of its own.
        A = self.problem.operator if self.problem else self.operator
        return spectrum.largest_eigenvalue(A, Diagonal(space, entries), bound)

    def inverse_diagonal(self, *, is_l1: bool = False, divisor: Array | None = None) -> Diagonal:
        """With `is_l1`, each diagonal entry grows by the size of its row's other entries.

        The result is divided by `divisor[0]`, a number on the device.
        """
        space, summary, entries = self.space, self.summary, self.space.empty((self.space.size,))
        sums = summary.off_diagonal_sums if is_l1 else None
        space.run(invert, summary.diagonal, sums, divisor, entries)
        return Diagonal(space, entries)

    def round_operator(self) -> None:
        """Give the finest level's `operator` its own values, if the cycle uses it."""
        if isinstance(operator := vars(self).get("operator"), LayoutOperator):
            operator.round_to(self.precision, self.space)

    def release_node_summary(self) -> None:
        """On the finest level, which makes the peak, drop what only the strength needs."""
        if not (self.keeps_entries or self.depth):
            self._gershgorin_bound  # noqa: B018
            self.summary = self.summary._replace(node_bounds=None, factors=None)

    def release_scale(self) -> None:
        """It follows the rest of the nodes' summary, once the next level has its own."""
        if self.summary.factors is None:
            self.summary = self.summary._replace(scale=None)

    def restore_summary(self) -> None:
        """Collective."""
        if self.summary.factors is None:
            self.summary = summarize_rows(self.matrix)

    def release_entries(self) -> None:
        """Unless it `keeps_entries`, leave `matrix` with none. `operator` has its own."""
        if self.keeps_entries:
            return
        self.total_entries, self.problem or self.operator  # noqa: B018
        none = np.empty((0, *self.matrix.blocks.block))
        self.matrix = self.matrix.with_blocks(BlockCsr(empty_pattern((0, 0)), none))

    def release(self) -> None:
        """Drop the arrays that only this level's set-up needs, before the next level takes more."""
        del self.matrix, self.summary

    def with_empty_arrays(self, allocate: Allocate) -> Level:
        """A coarse level of the same pattern, whose values and summary come from `allocate`."""
        A = self.matrix
        values, *summary = (allocate(array.shape, array.dtype) for array in self._arrays())
        space = dataclasses.replace(A.space, allocate=allocate)
        matrix = DistributedMatrix(space, BlockCsr(A.blocks.pattern, values), A.rows, A.columns)
        return dataclasses.replace(self, matrix=matrix, summary=RowSummary(*summary))

    def copy_arrays_from(self, other: Level) -> None:
        for target, source in zip(self._arrays(), other._arrays(), strict=True):
            target[...] = source

    def _arrays(self) -> tuple[Array, ...]:
        return self.matrix.blocks.values, *self.summary

    def coarser(
        self, matrix: DistributedMatrix, summary: RowSummary, vectors: Array, splitter: Splitter
    ) -> Level:
        shared = self.precision, self.budget
        return Level(self.depth + 1, matrix, summary, vectors, *shared, splitter)
