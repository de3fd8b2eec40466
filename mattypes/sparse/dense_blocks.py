"""Conversion between CSR and BSR where every block is dense, in one launch each."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from ..backend import Array, Backend, Kernel, numba_kernel
from .csr import Pattern, check_index_range
from .row_group import group_size_for


class Shape(NamedTuple):
    rows: int
    group_size: int
    height: int
    width: int


def _run(
    kernel: Kernel,
    backend: Backend,
    dtype: Any,
    blocks: Pattern,
    block: tuple[int, int],
    *arrays: Array,
) -> None:
    rows = blocks.shape[0] * block[0]
    group_size = group_size_for(2 * blocks.entries * block[1] / max(blocks.shape[0], 1))
    kernel.run(backend, dtype, rows * group_size, Shape(rows, group_size, *block), *arrays)


def block_pattern(backend: Backend, pattern: Pattern, block: tuple[int, int]) -> Pattern | None:
    """Return the pattern of the blocks, or None unless `pattern` consists of dense ones."""
    (height, width), (rows, columns), xp = block, pattern.shape, backend.xp
    if not pattern.entries or pattern.entries % (height * width):
        return None
    sizes = rows // height + 1, pattern.entries // (height * width)
    blocks = Pattern((rows // height, columns // width), *(xp.empty(n, np.int32) for n in sizes))
    is_wrong = xp.zeros(1, np.int32)
    arrays = pattern.offsets, pattern.columns, blocks.offsets, blocks.columns, is_wrong
    _run(find_blocks, backend, None, blocks, block, *arrays)
    return None if is_wrong[0] else blocks


def scalar_pattern(backend: Backend, blocks: Pattern, block: tuple[int, int]) -> Pattern:
    """Return the pattern of the entries of dense `blocks`."""
    entries, xp = blocks.entries * block[0] * block[1], backend.xp
    check_index_range(entries, "entries")
    shape = blocks.shape[0] * block[0], blocks.shape[1] * block[1]
    offsets = xp.empty(shape[0] + 1, np.int32) if shape[0] else xp.zeros(1, np.int32)
    pattern = Pattern(shape, offsets, xp.empty(entries, np.int32))
    arrays = blocks.offsets, blocks.columns, offsets, pattern.columns
    _run(expand_blocks, backend, None, blocks, block, *arrays)
    return pattern


def block_values(backend: Backend, blocks: Pattern, block: tuple[int, int], values: Array) -> Array:
    """Return the CSR `values` of the dense `blocks` in BSR order, in a scratch array."""
    out = backend.xp.empty(values.size, values.dtype)
    _run(copy_to_blocks, backend, values.dtype, blocks, block, blocks.offsets, values, out)
    return out.reshape(blocks.entries, *block)


@numba_kernel
def find_blocks(
    shape: Shape,
    offsets: Array,
    columns: Array,
    block_offsets: Array,
    block_columns: Array,
    is_wrong: Array,
) -> None:
    rows, _, height, width = shape
    block_offsets[0] = 0
    for row in range(rows):
        first, top = offsets[row], offsets[row - row % height]
        length, first_block = offsets[row + 1] - first, top // (height * width)
        whole = offsets[row - row % height + height] - top
        if length % width or length * height != whole:
            is_wrong[0] = 1
            return
        block_offsets[row // height + 1] = first_block + length // width
        for k in range(length // width):
            block_columns[first_block + k] = column = columns[top + k * width] // width
            for c in range(width):
                is_wrong[0] |= columns[first + k * width + c] != column * width + c


@numba_kernel
def expand_blocks(
    shape: Shape, block_offsets: Array, block_columns: Array, offsets: Array, columns: Array
) -> None:
    rows, _, height, width = shape
    offsets[0] = entry = 0
    for row in range(rows):
        for block in range(block_offsets[row // height], block_offsets[row // height + 1]):
            for c in range(width):
                columns[entry + c] = block_columns[block] * width + c
            entry += width
        offsets[row + 1] = entry


@numba_kernel
def copy_to_blocks(shape: Shape, block_offsets: Array, values: Array, out: Array) -> None:
    (rows, _, height, width), entry = shape, 0
    for row in range(rows):
        for block in range(block_offsets[row // height], block_offsets[row // height + 1]):
            for c in range(width):
                out[(block * height + row % height) * width + c] = values[entry + c]
            entry += width
