"""`Splitter`: makes a distributed matrix into an operator, whose SpMV overlaps its halo."""

from __future__ import annotations

import dataclasses

import numpy as np

from mattypes.backend import Array
from mattypes.sparse.block_csr import BlockCsr
from mattypes.sparse.csr import Pattern, keep_pattern
from mattypes.sparse.segments import exclusive_scan
from mattypes.sparse.selection import select

from ..core.halo import ByColumns, DistributedOperator, Halo
from ..core.operator import SparseOperator
from ..core.space import VectorSpace
from .distributed import DistributedMatrix
from .overlap import Overlap
from .precision import Precision
from .spmv import block_operator


class Splitter:
    """Splits any values of one pattern as PETSc's MPIAIJ does: into local and ghost columns.

    Its operators have arrays that outlast the set-up, and share one halo.
    """

    def __init__(self) -> None:
        self._parts: list[tuple[Pattern, Array]] = []
        self._adjoint_patterns: list[Pattern] = []
        self._halo: Halo | None = None

    def split(self, A: DistributedMatrix) -> list[BlockCsr]:
        """The diagonal block and the off-diagonal block."""
        self._parts = self._parts or _split_columns(A)
        return [BlockCsr(pattern, A.blocks.values[entries]) for pattern, entries in self._parts]

    def operator(self, A: DistributedMatrix, precision: Precision) -> SparseOperator:
        space = A.space.resized(A.rows.count * A.block_size)
        if not space.comm.is_parallel:
            return block_operator(space, A.blocks, precision)
        diagonal, off_diagonal = (block_operator(space, part, precision) for part in self.split(A))
        halo = self._halo_of(A.space, A.columns, A.blocks.block[1])
        return DistributedOperator(diagonal, off_diagonal, halo)

    def operator_by_columns(
        self, whole: VectorSpace, adjoint: BlockCsr, rows: Overlap, precision: Precision
    ) -> SparseOperator:
        """The operator A^H, from the `adjoint` of each rank's part of A, which has these `rows`."""
        height, backend, local = adjoint.block[0], whole.backend, rows.local
        space = whole.resized(rows.nodes.count * height)
        if not space.comm.is_parallel:
            return block_operator(space, adjoint, precision)
        xp, pattern = backend.xp, adjoint.pattern
        first, end = int(pattern.offsets[local.start]), int(pattern.offsets[local.stop])

        def split(array: Array) -> tuple[Array, Array]:
            return array[first:end], xp.concatenate([array[:first], array[end:]])

        if not self._adjoint_patterns:
            lengths = pattern.lengths()
            for own, columns in zip(
                (lengths[local], rows.ghost_part(lengths)), split(pattern.columns), strict=True
            ):
                part = Pattern((own.size, pattern.shape[1]), exclusive_scan(xp, own), columns)
                self._adjoint_patterns.append(keep_pattern(backend, part))
        diagonal, off_diagonal = (
            block_operator(space.resized(part.shape[0] * height), BlockCsr(part, values), precision)
            for part, values in zip(self._adjoint_patterns, split(adjoint.values), strict=True)
        )
        return ByColumns(diagonal, off_diagonal, self._halo_of(whole, rows, height))

    def _halo_of(self, whole: VectorSpace, columns: Overlap, width: int) -> Halo:
        if self._halo is None:
            space = whole.resized(columns.nodes.count * width)
            # It outlasts this set-up, so its arrays are not the arena's.
            self._halo = Halo(
                dataclasses.replace(space, allocate=None), ghost_columns(columns, width)
            )
        return self._halo


def ghost_columns(columns: Overlap, width: int) -> np.ndarray:
    """The global index of each scalar column of the off-diagonal block."""
    return (columns.ghosts[:, None] * width + np.arange(width)).ravel()


def _split_columns(A: DistributedMatrix) -> list[tuple[Pattern, Array]]:
    """The pattern of each of the two blocks, and which entries of A it has."""
    backend, xp, pattern = A.space.backend, A.space.backend.xp, A.blocks.pattern
    local, count = A.columns.local, A.columns.nodes.count
    is_local = (pattern.columns >= local.start) & (pattern.columns < local.stop)
    parts = [select(backend, pattern, stays, entries=True) for stays in (is_local, ~is_local)]
    diagonal, off = (part.pattern for part in parts)
    ghosts = xp.where(off.columns < local.start, off.columns, off.columns - count)
    patterns = (
        dataclasses.replace(
            diagonal, shape=(A.rows.count, count), columns=diagonal.columns - local.start
        ),
        dataclasses.replace(off, shape=(A.rows.count, A.columns.ghosts.size), columns=ghosts),
    )
    return [
        (keep_pattern(backend, renumbered), backend.keep(part.entries))
        for renumbered, part in zip(patterns, parts, strict=True)
    ]
