"""Block sizes, and conversion between a scalar (CSR) pattern and a block (BSR) pattern."""

from __future__ import annotations

import numbers
from typing import Any

from ..backend import Array, Backend
from .csr import Pattern, check_index_range, pattern_from_linear_indices
from .dense_blocks import block_pattern, scalar_pattern
from .segments import exclusive_scan, segment_ids, segmented_arange, sorted_unique

MAX_BLOCK_SIDE = 12  # A thread holds a block, or one row of a block, in its registers.


def parse_block(given: Any) -> tuple[int, int] | None:
    """Return the block size (r, c) for an integer or a pair of integers. None stays None."""
    if given is None:
        return None
    sides = tuple(given) if isinstance(given, tuple | list) else (given, given)
    if len(sides) != 2 or not all(isinstance(n, numbers.Integral) and int(n) > 0 for n in sides):
        raise ValueError(f"a block size is a positive integer or a pair of them, not {given!r}")
    return int(sides[0]), int(sides[1])


def check_divides(block: tuple[int, int], shape: tuple[int, int]) -> None:
    if shape[0] % block[0] or shape[1] % block[1]:
        raise ValueError(
            f"the block size {block[0]} x {block[1]} does not divide "
            f"the {shape[0]} x {shape[1]} matrix"
        )


class BlockStrips:
    """The strips of a pattern of dense r x c blocks, in the order of the scalar CSR matrix.

    A strip is one row of one block. Its c values are consecutive in both CSR and BSR order.
    """

    def __init__(self, xp: Any, blocks: Pattern, block: tuple[int, int]) -> None:
        self._xp, self._r = xp, block[0]
        check_index_range(blocks.entries * block[0] * block[1], "entries")
        self._offsets = exclusive_scan(xp, xp.repeat(blocks.lengths(), self._r))
        first_blocks = xp.repeat(blocks.offsets[:-1], self._r)
        self.block_ids = segmented_arange(xp, self._offsets, first_blocks)
        """The block that each strip belongs to."""

    def positions(self) -> Array:
        """Return each strip's index in `bsr_values.reshape(-1, c)`."""
        return self.block_ids * self._r + segment_ids(self._xp, self._offsets) % self._r


def to_blocks(backend: Backend, pattern: Pattern, block: tuple[int, int]) -> tuple[Pattern, Array]:
    """Return the pattern of the blocks that hold an entry, and the block of each entry."""
    xp = backend.xp
    if blocks := block_pattern(backend, pattern, block):
        return blocks, xp.repeat(BlockStrips(xp, blocks, block).block_ids, block[1])
    return to_blocks_by_sorting(xp, pattern, block)


def to_blocks_by_sorting(
    xp: Any, pattern: Pattern, block: tuple[int, int]
) -> tuple[Pattern, Array]:
    """The general case of `to_blocks`, for blocks that need not be dense."""
    shape = pattern.shape[0] // block[0], pattern.shape[1] // block[1]
    keys = (segment_ids(xp, pattern.offsets) // block[0]).astype(xp.int64) * shape[1]
    keys += pattern.columns // block[1]
    blocks = sorted_unique(xp, keys)
    return pattern_from_linear_indices(xp, shape, blocks), xp.searchsorted(blocks, keys)


def to_scalars(backend: Backend, blocks: Pattern, block: tuple[int, int]) -> tuple[Pattern, Array]:
    """Return the scalar pattern of dense `blocks`, and each entry's index in the BSR values."""
    xp, pattern = backend.xp, scalar_pattern(backend, blocks, block)
    strips, in_strip = BlockStrips(xp, blocks, block), xp.arange(block[1], dtype=xp.int32)
    return pattern, ((strips.positions() * block[1])[:, None] + in_strip).ravel()
