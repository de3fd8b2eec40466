"""Detection of a pattern's block size from a sample of its rows. A shared part, not a type."""

from __future__ import annotations

from typing import Any
from weakref import WeakKeyDictionary

from ..core.layout import Source
from ..sparse.blocks import MAX_BLOCK_SIDE
from ..sparse.csr import Pattern
from ..sparse.segments import exclusive_scan, segment_ids, segmented_arange

MIN_FILL = 0.88
_WINDOWS, _WINDOW_ROWS = 8, 840
_INDEX_BYTES = 2.5

# By pattern and item size. Detection is slow, and autocuda asks for each proposal and the layout.
_DETECTED: WeakKeyDictionary[Pattern, dict[int, tuple[int, int]]] = WeakKeyDictionary()


def block_size(source: Source, sample: RowSample | None = None) -> tuple[int, int]:
    """Return the matrix's own block size if it has one, and otherwise the best for its pattern."""
    if source.block:
        return largest_tile(source.block)
    known, itemsize = _DETECTED.setdefault(source.pattern, {}), source.dtype.itemsize
    if itemsize not in known:
        sample = sample or RowSample(source.backend.xp, source.pattern)
        known[itemsize] = sample.best_block(itemsize)
    return known[itemsize]


def bytes_per_entry(block: tuple[int, int], fill: float, itemsize: int) -> float:
    """Estimate the bytes that an SpMV reads for each entry."""
    return (itemsize + _INDEX_BYTES / (block[0] * block[1])) / fill


def largest_tile(block: tuple[int, int]) -> tuple[int, int]:
    """Return `block`, or if it is too large for a thread, the largest tile that divides it."""
    r, c = (max(_divisors(side)) for side in block)
    return r, c


def _divisors(size: int) -> list[int]:
    return [side for side in range(1, MAX_BLOCK_SIDE + 1) if not size % side]


class RowSample:
    """The entries of a few windows of consecutive rows, spread evenly over the matrix."""

    def __init__(self, xp: Any, pattern: Pattern) -> None:
        self._xp, self._shape = xp, pattern.shape
        count = pattern.shape[0]
        self._window_rows = _WINDOW_ROWS if count > _WINDOWS * _WINDOW_ROWS else max(count, 1)
        self._step = max(count // _WINDOWS, self._window_rows)
        starts = xp.arange(0, count, self._step, dtype=xp.int64)
        rows = (starts[:, None] + xp.arange(self._window_rows, dtype=xp.int64)).ravel()
        rows = rows[rows < count]
        offsets = exclusive_scan(xp, pattern.lengths()[rows])
        self._columns = pattern.columns[segmented_arange(xp, offsets, pattern.offsets[rows])]
        self._rows = rows[segment_ids(xp, offsets)]

    def fill(self, block: tuple[int, int]) -> float:
        """Return the fraction of the values in blocks of this size that would be entries."""
        xp, (r, c) = self._xp, block
        if r * c == 1:
            return 1.0
        in_window = self._rows % self._step - self._rows % r
        complete = (in_window >= 0) & (in_window + r <= self._window_rows)
        keys = xp.sort((self._rows // r * self._shape[1] + self._columns // c)[complete])
        blocks = 1 + int(xp.count_nonzero(keys[1:] != keys[:-1]))
        return keys.size / (blocks * r * c)

    def best_block(self, itemsize: int) -> tuple[int, int]:
        """Return the block size that takes the fewest bytes, among those filled to MIN_FILL."""

        def best(blocks: list[tuple[int, int]]) -> tuple[int, int]:
            fills: dict[tuple[int, int], float] = {}
            for r, c in blocks:  # A block is no fuller than the smaller ones that tile it.
                parts = (fill for (m, n), fill in fills.items() if not (r % m or c % n))
                fills[r, c] = self.fill((r, c)) if min(parts, default=1) >= MIN_FILL else 0
            full = [block for block in blocks if fills[block] >= MIN_FILL]
            return min(full, key=lambda block: bytes_per_entry(block, fills[block], itemsize))

        r = best([(side, 1) for side in _divisors(self._shape[0])])[0]
        return best([(r, side) for side in _divisors(self._shape[1])])
