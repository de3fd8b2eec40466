"""A scalar matrix in CSR, for kernels that first measure its rows and then fill them."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from mattypes.backend import Array
from mattypes.sparse.block_csr import BlockCsr
from mattypes.sparse.csr import Pattern
from mattypes.sparse.scan import scan

from .distributed import Allocate, DistributedMatrix


class Rows(NamedTuple):
    """The arrays, as one kernel argument."""

    offsets: Array
    columns: Array
    values: Array


def rows_of(A: BlockCsr) -> Rows:
    return Rows(A.pattern.offsets, A.pattern.columns, A.values)


def unfilled_pattern(like: DistributedMatrix, lengths: Array, allocate: Allocate) -> Pattern:
    """Only the offsets are written."""
    offsets = allocate((lengths.size + 1,), np.int32)
    _, total, longest = scan(like.space.backend, lengths, offsets)
    return Pattern(like.blocks.pattern.shape, offsets, allocate((total,), np.int32), longest)


def unfilled(like: DistributedMatrix, pattern: Pattern, allocate: Allocate) -> BlockCsr:
    return BlockCsr(pattern, allocate((pattern.entries, 1, 1), like.space.dtype))
