"""`Gathered`: the rows of an MPIAIJ matrix that a team holds, as one matrix on its owner's device.

The rows go straight from each rank's AIJ arrays to the device, so the host holds no copy of them.
"""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
from petsc4py import PETSc

from ..backend import Array
from ..backend.counters import Counters
from ..backend.threads import same_bits
from ..core.background import in_background
from ..core.offload import Offload
from ..core.spec import StorageSpec
from ..sparse import row_blocks
from ..sparse.csr import Csr, Pattern, check_index_range
from . import capi
from .fingerprint import EditWatch
from .teams import SharedTeam
from .tracked_block import UPLOADS, borrowed_csr, with_block_size

# In the time of so many entries of AIJ's SpMV on one rank: the messages of a product on the owner,
# a rank's copy of one element to or from the window, and that element's passage over the bus.
_MESSAGE_COST, _COPY_COST, _BUS_COST = 400_000, 0.3, 0.04


class Gathered:
    """It holds no reference to the matrix."""

    def __init__(self, team: SharedTeam, spec: StorageSpec, counters: Counters) -> None:
        self.team, self._spec, self.counters = team, spec, counters
        self.offloads: list[Offload] = []
        """On the owner, the diagonal block and, with several owners, the off-diagonal block."""
        self.ghost_columns: np.ndarray | None = None
        """The columns of the latter, in the owners' numbering."""
        self.version = 0
        self.is_stale = True
        """Whether this rank has found an edit since the last upload."""
        self.products: dict[bool, Any] = {}
        """What the solvers keep for the product and its transpose. An upload clears it."""
        self.outweighs_transfers: bool | None = None
        self._watches = EditWatch(), EditWatch()
        self._indices: list[np.ndarray] = []
        self._merge: row_blocks.Merge | None = None

    def gains_on_device(self, handle: int) -> bool:
        """Whether a product is quicker on the owners than on all ranks' cores. Collective."""
        if self.outweighs_transfers is None:
            matrix = capi.mat.from_handle(handle)
            entries = sum(map(capi.mat.entry_count, capi.mat.mpiaij_blocks(handle)))
            per_element = _COPY_COST + _BUS_COST * len(self.team.ranks)
            costs = np.array([entries, _MESSAGE_COST + per_element * sum(matrix.getLocalSize())])
            on_host, on_device = matrix.comm.tompi4py().allreduce(costs)
            self.outweighs_transfers = self.team.backend.name == "cuda" and on_host > on_device
        return bool(self.outweighs_transfers)

    def describe(self, handle: int) -> str:
        """Collective."""
        self.update(handle)
        text = self.team.run(lambda: self.offloads[0].read_device().describe())
        return f"{text}; with the rows of {len(self.team.ranks)} ranks"

    def detect_changes(self, handle: int, *, sample: bool = False) -> None:
        state = capi.objects.state(handle)
        for watch, block in zip(self._watches, capi.mat.mpiaij_blocks(handle), strict=True):
            self.is_stale |= watch.finds_change(block, state, sample=sample)

    def update(self, handle: int, *, sample: bool = False) -> None:
        """Upload what has changed on any rank. Collective."""
        self.detect_changes(handle, sample=sample)
        matrix = capi.mat.from_handle(handle)
        indices = _indices_of(matrix) if self.is_stale else self._indices
        is_new = self.is_stale and not (
            self._indices and all(map(same_bits, indices, self._indices))
        )
        counts = np.zeros(2, int)
        matrix.comm.tompi4py().Allreduce(np.array([self.is_stale, is_new], int), counts)
        if not counts[0]:
            return
        self.is_stale, self.products = True, {}
        if counts[1]:
            self._upload_all(matrix)
        else:
            send = self.team.share(functools.partial(self._send_values, handle))
            self.team.run(lambda: self._store_values(send))
        self.counters.add("value_uploads", 2)
        for k, block in enumerate(capi.mat.mpiaij_blocks(handle)):
            self._watches[k].record(block, self._indices[2 * k : 2 * k + 2])
        self.is_stale, self.version = False, next(UPLOADS)

    def _upload_all(self, matrix: PETSc.Mat) -> None:
        self.offloads, self._indices, self._merge = [], [], None
        send = self.team.share(functools.partial(self._send_rows, matrix))
        indices = _indices_of(matrix)
        with in_background(lambda: [each.copy() for each in indices]) as copies:
            self.team.run(lambda: self._store_rows(send, matrix))
        self._indices = copies.result()
        self.counters.add("pattern_uploads", 2)

    def _send_values(self, handle: int) -> list[Array]:
        blocks = map(borrowed_csr, capi.mat.mpiaij_blocks(handle))
        return [self.team.upload(block.values, self.counters) for block in blocks]

    def _send_rows(self, matrix: PETSc.Mat) -> tuple[Any, ...]:
        """Each block's shapes, row ends and columns; the ghosts' columns; the blocks' values."""
        upload = functools.partial(self.team.upload, counters=self.counters)
        blocks, borrowed = [], [*map(borrowed_csr, capi.mat.mpiaij_blocks(matrix.handle))]
        for pattern in (block.pattern for block in borrowed):
            shapes = self.team.gather((*pattern.shape, pattern.entries))
            check_index_range(int(np.sum(shapes, axis=0).max()), "rows or entries on one GPU")
            blocks.append((shapes, upload(pattern.offsets[1:]), upload(pattern.columns)))
        starts = matrix.getOwnershipRangesColumn().astype(np.int64)
        ghosts, new_starts = capi.mat.ghost_columns(matrix.handle), self._renumbered(starts)
        holders = np.searchsorted(starts, ghosts, "right") - 1
        shifts = new_starts - new_starts[self.team.ranks[0]] - starts[:-1]
        return blocks, upload(ghosts + shifts[holders]), [upload(each.values) for each in borrowed]

    def _renumbered(self, starts: np.ndarray) -> np.ndarray:
        """Each rank's first index in the owners' numbering."""
        order, new_starts = np.concatenate(self.team.teams), np.empty_like(starts[:-1])
        sizes = np.diff(starts)[order]
        new_starts[order] = np.cumsum(sizes) - sizes
        return new_starts

    def _store_rows(self, send: Any, matrix: PETSc.Mat) -> None:
        backend = self.team.backend
        with backend.set_up():
            blocks, ghosts, values = send()
            near, far = (row_blocks.block_diagonal(backend.xp, *block) for block in blocks)
            shapes = blocks[0][0]
            self._merge, near, far, remote = row_blocks.merge(backend, near, far, ghosts, shapes)
            values = self._merged(values)
            del blocks
            row_block, column_block = matrix.getBlockSizes()
            self.offloads = [self._offload(near, values[0], (row_block, column_block))]
            if self.team.owners is not None:
                self.offloads.append(self._offload(far, values[1], (row_block, 1)))
                starts = self._renumbered(matrix.getOwnershipRangesColumn().astype(np.int64))
                remote = backend.download(remote, self.counters)
                self.ghost_columns = remote + starts[self.team.ranks[0]]

    def _offload(self, pattern: Pattern, values: Array, block: tuple[int, int]) -> Offload:
        offload = Offload(with_block_size(self._spec, block, pattern.shape), self.counters)
        offload.write_device(lambda: Csr(pattern, values))
        return offload

    def _store_values(self, send: Any) -> None:
        with self.team.backend.set_up():
            for offload, values in zip(self.offloads, self._merged(send()), strict=False):
                offload.write_device_values(lambda: values)  # noqa: B023

    def _merged(self, values: list[Array]) -> list[Array]:
        (diagonal, off_diagonal), plan = values, self._merge
        assert plan is not None
        near = plan.joined(self.team.backend.xp, diagonal, off_diagonal[plan.near])
        return [near, off_diagonal[plan.far]]


def _indices_of(matrix: PETSc.Mat) -> list[np.ndarray]:
    """All that makes this rank's pattern, beginning with each block's offsets and columns."""
    blocks = capi.mat.mpiaij_blocks(matrix.handle)
    indices = [array for block in blocks for array in capi.mat.csr_arrays(block)[1:3]]
    shape = np.array([*matrix.getLocalSize(), *matrix.getBlockSizes()])
    return [*indices, capi.mat.ghost_columns(matrix.handle), shape]
