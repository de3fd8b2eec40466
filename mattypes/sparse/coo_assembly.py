"""COO assembly on the device: the triplets are sorted once, and new values reuse that order."""

from __future__ import annotations

import math

import numpy as np

from ..backend import THREADS_PER_BLOCK, Array, Backend, Kernel, jit
from . import blocks
from .csr import Csr, check_index_range, pattern_from_linear_indices
from .segments import run_offsets, split_segments

_MAX_SEGMENT = 256  # The most terms that one thread sums.
_SEGMENTED_SUM = Kernel(__file__, "segmented_sum")


class CooAssemblyPlan:
    """The map from triplets to matrix entries. `shape` and the triplets' indices count blocks.

    Duplicate triplets are summed in the order in which they were given, so the result has the same
    bits on every run and on both devices. More than 256 duplicates are summed as a tree.
    """

    def __init__(self, backend: Backend, shape: tuple[int, int], block: tuple[int, int]) -> None:
        self._backend, self._block, self._shape = backend, block, shape
        self._levels: list[Array] = []
        """The segment offsets of each level of the summation tree."""
        self._gather: Array | None = None
        """The index of each CSR entry among the sums; None for the identity."""
        self._dropped: Array | None = None

    def _sort(self, rows: Array, columns: Array) -> Array:
        """Sort the triplets by linear index, and return the distinct linear indices."""
        backend, xp, shape = self._backend, self._backend.xp, self._shape
        check_index_range(rows.size, "triplets")
        keys = rows.astype(xp.int64) * shape[1] + columns.astype(xp.int64, copy=False)
        order = xp.argsort(keys, kind="stable")
        keys = keys[order]
        offsets = run_offsets(xp, keys)
        keys = keys[offsets[:-1]]
        self._order = backend.keep(order.astype(xp.int32))
        while rows.size and int((offsets[1:] - offsets[:-1]).max()) > _MAX_SEGMENT:
            offsets, chunk_offsets = split_segments(xp, offsets, _MAX_SEGMENT)
            self._levels.append(backend.keep(chunk_offsets))
        self._levels.append(backend.keep(offsets))
        return keys

    def assemble(
        self,
        rows: Array,
        columns: Array,
        values: Array | None,
        *,
        drop_zeros: bool,
        dtype: np.dtype,
    ) -> Csr:
        """Build the pattern and sum the first `values`. Without values, the matrix holds zeros."""
        backend, xp, size = self._backend, self._backend.xp, math.prod(self._block)
        keys, kept = self._sort(rows, columns), None
        check_index_range(keys.size * size, "entries")
        sums = xp.zeros(keys.size * size, dtype) if values is None else self._sum_duplicates(values)
        if drop_zeros:
            is_kept = xp.zeros(keys.size, bool)
            is_kept[xp.flatnonzero(sums != 0) // size] = True
            kept = xp.flatnonzero(is_kept).astype(xp.int32)
            self._dropped = backend.keep(xp.flatnonzero(~is_kept).astype(xp.int32))
            keys = keys[kept]
        pattern, gather = pattern_from_linear_indices(xp, self._shape, keys), kept
        if size > 1:
            pattern, gather = blocks.to_scalars(backend, pattern, self._block)
            if kept is not None:
                gather = kept[gather // size] * size + gather % size
        self._gather = None if gather is None else backend.keep(gather)
        return Csr(pattern, sums if gather is None else sums[gather])

    def sum_values(self, values: Array) -> Array:
        """Return the CSR values for new `values` of the same triplets."""
        sums, xp = self._sum_duplicates(values), self._backend.xp
        if self._dropped is not None and self._dropped.size:
            size = math.prod(self._block)
            lost = xp.flatnonzero(sums.reshape(-1, size)[self._dropped] != 0)
            if lost.size:
                triplet = self._dropped[lost[0] // size]
                for offsets in reversed(self._levels):
                    triplet = offsets[triplet]
                raise ValueError(
                    f"triplet {int(self._order[triplet])} gives a value to an entry that was "
                    "dropped as zero; assemble the matrix again, or use drop_zeros=False"
                )
        return sums if self._gather is None else sums[self._gather]

    def _sum_duplicates(self, items: Array) -> Array:
        backend, width, order = self._backend, math.prod(self._block), self._order
        for offsets in self._levels:
            sums = backend.xp.empty((offsets.size - 1) * width, items.dtype)
            if backend.name == "cuda":
                grid = math.ceil(sums.size / THREADS_PER_BLOCK), THREADS_PER_BLOCK
                arrays = offsets, order if order.size else None, items, sums
                _SEGMENTED_SUM.launch(backend, items.dtype, grid, sums.size, width, *arrays)
            else:
                jit(_segmented_sum)(width, offsets, order, items, sums)
            items, order = sums, order[:0]
        return items


def _segmented_sum(width: int, offsets: Array, order: Array, items: Array, sums: Array) -> None:
    """sums[s] = sum of items[order[i]] over segment s. An empty `order` is the identity."""
    for segment in range(offsets.size - 1):
        for i in range(offsets[segment], offsets[segment + 1]):
            item = np.int64(order[i] if order.size else i)
            for k in range(width):
                value, target = items[item * width + k], segment * width + k
                sums[target] = value if i == offsets[segment] else sums[target] + value
