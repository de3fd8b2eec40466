"""Sets up any `PreconditionerMethod` on a level, as its coarse solver or inside its smoother."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np

from mattypes.backend import Array
from mattypes.core.offload import Offload
from mattypes.core.spec import StorageSpec
from mattypes.sparse.block_csr import BlockCsr
from mattypes.sparse.blocks import to_scalars
from mattypes.sparse.csr import Csr, keep_pattern
from mattypes.sparse.segments import segment_ids

from ..core.operator import DeviceOperator
from ..core.preconditioner_method import PreconditionerMethod, Problem, set_up
from ..core.space import VectorSpace
from .level import Level
from .split import ghost_columns


class LevelPreconditioner:
    """One instance of `method`, for one level's pattern."""

    supports_large_levels = True

    def __init__(self, method: type[PreconditionerMethod], **options: Any) -> None:
        self.name = method.name
        self._method = method(**options)
        self._copies: list[_CsrCopy] = []
        self._near_null_space: Array = None

    def setup(self, level: Level) -> DeviceOperator:
        comm, where = level.space.comm, f"level {level.depth} of the multigrid"
        problem = dataclasses.replace(
            level.problem or self._problem_of(level),
            block=level.matrix.blocks.block,
            is_coarse_solver=True,
            failure=None,
        )
        refusal = None
        try:
            operator = set_up(self._method, problem)
        except ValueError as error:
            refusal = error
        # A method may refuse the rows of only one rank, and the others must not go on alone.
        for message in comm.allgather(refusal and str(refusal)):
            if message is not None:
                raise ValueError(f"{self.name} on {where}: {message}") from refusal
        return operator.as_preconditioner()

    def _problem_of(self, level: Level) -> Problem:
        # The method may keep arrays from one set-up to the next, so they are not the arena's.
        space = dataclasses.replace(level.space, allocate=None)
        blocks, ghosts = [level.matrix.blocks], None
        if space.comm.is_parallel:
            A = level.matrix
            blocks, ghosts = level.splitter.split(A), ghost_columns(A.columns, A.block_size)
        if not self._copies:
            self._copies = [_CsrCopy(space, each) for each in blocks]
            self._near_null_space = space.backend.keep(level.near_null_space)
        self._copies[0].update(blocks[0], level.summary.diagonal)
        for copy, off_diagonal in zip(self._copies[1:], blocks[1:], strict=True):
            copy.update(off_diagonal)
        vectors = self._near_null_space

        def near_null_space() -> np.ndarray:
            columns = space.backend.download(vectors, space.counters)
            return columns.reshape(space.size, vectors.shape[2]).astype(space.dtype)

        offloads = [copy.offload for copy in self._copies]
        return Problem(space, offloads, False, ghosts, near_null_space=near_null_space)


class _CsrCopy:
    """An `Offload` in the scalar type of `space`, for any values of one pattern of blocks."""

    def __init__(self, space: VectorSpace, blocks: BlockCsr) -> None:
        backend, self._space = space.backend, space
        pattern, positions = to_scalars(backend, blocks.pattern, blocks.block)
        self._pattern, self._positions = keep_pattern(backend, pattern), backend.keep(positions)
        spec = StorageSpec.parse("csrcuda", {}, backend, pattern.shape, None)
        self.offload = Offload(spec, space.counters)

    def update(self, blocks: BlockCsr, diagonal: Array | None = None) -> None:
        """`diagonal` replaces the matrix's own, which may be zero on a coarse level."""
        xp, pattern = self._space.backend.xp, self._pattern
        values = self._space.empty((pattern.entries,))
        values[...] = blocks.values.ravel()[self._positions]
        if diagonal is not None:
            entries = xp.flatnonzero(pattern.columns == segment_ids(xp, pattern.offsets))
            values[entries] = diagonal[pattern.columns[entries]].astype(values.dtype)
        self.offload.write_device_csr(Csr(pattern, values))
