"""Reads the user's matrix as the `DistributedMatrix` of the finest level."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from mattypes.backend import Array
from mattypes.sparse.block_csr import BlockCsr, CsrToBsrPlan, TransposePlan
from mattypes.sparse.blocks import MAX_BLOCK_SIDE
from mattypes.sparse.csr import Csr, Pattern, check_index_range
from mattypes.sparse.scan import scan
from mattypes.sparse.segments import segment_ids

from ..core.preconditioner_method import Problem
from .distributed import DistributedMatrix
from .merge import MergePlan
from .overlap import Overlap
from .partition import Partition


def block_size_of(problem: Problem) -> int:
    rows, columns = problem.block or (1, 1)
    if rows != columns or rows > MAX_BLOCK_SIDE:
        raise ValueError(
            f"multigrid takes square blocks of up to {MAX_BLOCK_SIDE} rows, not {rows} x {columns}"
        )
    return rows


class FinestMatrix:
    """Reads any values of one pattern, without leaving the device."""

    _to_blocks: CsrToBsrPlan | None = None
    _transpose: TransposePlan | None = None
    _merge: MergePlan | None = None

    def read(self, problem: Problem) -> DistributedMatrix:
        space, size = problem.space, block_size_of(problem)
        backend = space.backend
        if self._to_blocks:
            parts = [each.read_device_values() for each in problem.offloads]
        else:
            pattern, parts = self._read_pattern(problem, size)
            # A scalar pattern is a third of the matrix, and is quick to read again.
            is_plain = size == 1 and not (self._merge or problem.transposed)
            if is_plain and not space.comm.is_parallel:
                blocks = BlockCsr(pattern, parts[0].reshape(-1, 1, 1))
                backend.trim_scratch()
                return DistributedMatrix(space, blocks, self._columns.nodes, self._columns)
            self._to_blocks = CsrToBsrPlan(backend, pattern, (size, size))
            del pattern
        values = self._merge.add(*parts) if self._merge else parts[0]
        del parts
        backend.trim_scratch()
        blocks = self._to_blocks.apply(values)
        if problem.transposed:
            self._transpose = self._transpose or TransposePlan(backend, blocks.pattern)
            blocks = self._transpose.apply(blocks.values)
        return DistributedMatrix(space, blocks, self._columns.nodes, self._columns)

    def _read_pattern(self, problem: Problem, size: int) -> tuple[Pattern, list[Array]]:
        """The scalar pattern of the local rows, and the values of the problem's blocks."""
        space, ghosts = problem.space, problem.ghost_columns
        nodes = Partition.of(space.size // size, space.comm)
        self._columns = Overlap(space, nodes, None if ghosts is None else np.unique(ghosts // size))
        parts = [each.read_device_csr() for each in problem.offloads]
        pattern = parts[0].pattern
        if ghosts is not None:
            self._merge = _merge_plan(problem, parts, self._columns, size)
            pattern = self._merge.pattern
        pattern = replace(pattern, longest_row=scan(space.backend, pattern.lengths()).largest)
        return pattern, [part.values for part in parts]


def _merge_plan(problem: Problem, parts: list[Csr], columns: Overlap, size: int) -> MergePlan:
    """Joins the diagonal and the off-diagonal block, with `size` columns for each of `columns`."""
    space, (diagonal, off_diagonal) = problem.space, (part.pattern for part in parts)
    backend, xp, width = space.backend, space.backend.xp, columns.size * size
    check_index_range(width, "local and ghost columns")
    ghosts = backend.upload(problem.ghost_columns, space.counters)
    positions = columns.positions(ghosts // size) * size + (ghosts % size).astype(xp.int32)
    local = diagonal.columns + columns.local.start * size
    base = Pattern((space.size, width), diagonal.offsets, local)
    rows = segment_ids(xp, off_diagonal.offsets)
    return MergePlan(backend, base, rows, positions[off_diagonal.columns])
