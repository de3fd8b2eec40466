"""`DistributedMatrix`: a block sparse matrix whose rows are split over the ranks."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from mattypes.backend import Array
from mattypes.sparse.block_csr import BlockCsr
from mattypes.sparse.csr import Pattern
from mattypes.sparse.selection import select

from ..core.space import VectorSpace
from .overlap import Overlap
from .partition import Partition

Allocate = Callable[[tuple[int, ...], Any], Array]
"""Takes a shape and a scalar type, and returns an array for a matrix's values."""


@dataclass(frozen=True, eq=False)
class DistributedMatrix:
    """`blocks` holds the local rows. Its column indices are positions in `columns`.

    `space` gives the device, the scalar type and the ranks.
    """

    space: VectorSpace
    blocks: BlockCsr
    rows: Partition
    columns: Overlap

    @property
    def block_size(self) -> int:
        """The number of rows in a node."""
        return self.blocks.block[0]

    def with_blocks(self, blocks: BlockCsr) -> DistributedMatrix:
        return DistributedMatrix(self.space, blocks, self.rows, self.columns)

    def columns_of(self, part: Pattern) -> tuple[Pattern, Overlap]:
        """A `part` of the pattern, and columns for it with only the ghosts that it needs."""
        space, columns = self.space, self.columns
        if not space.comm.is_parallel:
            return part, columns
        return compress_columns(space, part.offsets, columns.indices()[part.columns], columns.nodes)

    def selected(self, stays: Array) -> DistributedMatrix:
        """`stays` has a boolean for each block."""
        part, entries, _ = select(self.space.backend, self.blocks.pattern, stays, entries=True)
        return self.with_part(BlockCsr(part, self.blocks.values[entries]))

    def with_part(self, part: BlockCsr) -> DistributedMatrix:
        """As `with_blocks`, but with only the ghosts that `part` needs."""
        pattern, columns = self.columns_of(part.pattern)
        return DistributedMatrix(self.space, BlockCsr(pattern, part.values), self.rows, columns)


def compress_columns(
    space: VectorSpace, offsets: Array, indices: Array, nodes: Partition
) -> tuple[Pattern, Overlap]:
    """The pattern and the columns of local rows whose columns have these global `indices`."""
    if space.comm.is_parallel:
        columns = Overlap.of(space, nodes, indices)
        indices = columns.positions(indices)
    else:
        columns = Overlap(space, nodes)
    return Pattern((offsets.size - 1, columns.size), offsets, indices), columns
