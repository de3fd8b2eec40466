"""Between a pattern of entries and a pattern of r x c blocks."""

from __future__ import annotations

import numbers
from typing import Any

from ..backend import Array
from .csr import Pattern, check_index_range
from .segments import offsets_of, owners, ramps, runs


def parse_block(given: Any) -> tuple[int, int] | None:
    """A block size from one side or from two."""
    if given is None:
        return None
    sides = tuple(given) if isinstance(given, tuple | list) else (given, given)
    if len(sides) != 2 or not all(isinstance(n, numbers.Integral) and int(n) > 0 for n in sides):
        raise ValueError(f"a block size is a positive whole number, or two, not {given!r}")
    return int(sides[0]), int(sides[1])


def check_divides(block: tuple[int, int], shape: tuple[int, int]) -> None:
    if shape[0] % block[0] or shape[1] % block[1]:
        raise ValueError(
            f"the block size {block[0]} x {block[1]} does not divide "
            f"the {shape[0]} x {shape[1]} matrix"
        )


def from_cells(xp: Any, shape: tuple[int, int], cells: Array) -> Pattern:
    """The pattern of these cells, which are distinct, ascending and numbered row by row."""
    row_starts = xp.arange(shape[0] + 1, dtype=xp.int64) * shape[1]
    offsets = xp.searchsorted(cells, row_starts) if shape[1] else row_starts
    return Pattern(shape, offsets.astype(xp.int32), (cells % max(shape[1], 1)).astype(xp.int32))


def distinct(xp: Any, keys: Array) -> Array:
    """The keys, ascending, each once."""
    keys = xp.sort(keys)
    return keys[runs(xp, keys)[:-1]]


def if_full(xp: Any, pattern: Pattern, block: tuple[int, int]) -> tuple[Pattern, Array] | None:
    """If the entries fill their blocks: the pattern of those, and `refine`'s places. No sort."""
    height, width = block
    lengths = pattern.lengths()
    if not pattern.entries or pattern.entries % (height * width):
        return None
    counts = lengths[::height] // width
    if xp.flatnonzero(lengths.reshape(-1, height) != (counts * width)[:, None]).size:
        return None
    offsets = offsets_of(xp, counts)
    columns = pattern.columns[ramps(xp, offsets, pattern.offsets[:-1:height], width)] // width
    blocks = Pattern((pattern.shape[0] // height, pattern.shape[1] // width), offsets, columns)
    filled, places = refine(xp, blocks, block)
    return None if xp.flatnonzero(filled.columns != pattern.columns).size else (blocks, places)


def coarsen(xp: Any, pattern: Pattern, block: tuple[int, int]) -> tuple[Pattern, Array]:
    """The pattern of the blocks that hold an entry, and the block of each entry."""
    if found := if_full(xp, pattern, block):
        return found[0], found[1] // (block[0] * block[1])
    shape = pattern.shape[0] // block[0], pattern.shape[1] // block[1]
    cells = (owners(xp, pattern.offsets) // block[0]).astype(xp.int64) * shape[1]
    cells += pattern.columns // block[1]
    blocks = distinct(xp, cells)
    return from_cells(xp, shape, blocks), xp.searchsorted(blocks, cells)


def refine(xp: Any, blocks: Pattern, block: tuple[int, int]) -> tuple[Pattern, Array]:
    """The pattern of full blocks, and where each entry is among their values, each row-major."""
    height, width = block
    check_index_range(blocks.entries * height * width, "entries")
    # A strip is one row of one block.
    strips = offsets_of(xp, xp.repeat(blocks.lengths(), height))
    block_of_strip = ramps(xp, strips, xp.repeat(blocks.offsets[:-1], height))
    across = xp.arange(width, dtype=xp.int32)
    columns = (blocks.columns[block_of_strip] * width)[:, None] + across
    sources = ((block_of_strip * height + owners(xp, strips) % height) * width)[:, None] + across
    shape = blocks.shape[0] * height, blocks.shape[1] * width
    return Pattern(shape, strips * width, columns.ravel()), sources.ravel()
