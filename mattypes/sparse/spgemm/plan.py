"""SpGEMM plans: the symbolic phase runs once, and the numeric phase for each set of values.

Rows of the product that fit a hash table in shared memory go through hashing.py, and the others
through expand_sort.py. Both sum each entry in the order of A's row, so the result has the same
bits on every run and for every workspace size.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from ...backend import Array, Backend
from ..block_csr import BlockCsr, TransposePlan
from ..csr import Pattern, check_index_range
from ..scan import scan
from .expand_sort import ExpandSortRows
from .hashing import HashedRows


class SpgemmPlan:
    """The plan of C = A B. It holds C's `pattern`, and no reference to the arrays of A and B.

    `workspace` is the most bytes that expand-sort-compress may use to sort one batch. The default
    is a quarter of the device's free memory. `check` gets a lower bound on the number of C's
    entries, and then that number, before they are allocated. It may raise.
    """

    def __init__(
        self,
        backend: Backend,
        A: Pattern,
        B: Pattern,
        workspace: int | None = None,
        check: Callable[[int], None] | None = None,
    ) -> None:
        self._backend, xp = backend, backend.xp
        offsets = backend.empty((A.shape[0] + 1,), np.int32)
        self._hashed = hashed = HashedRows(backend, A, B, offsets)
        self._sorted, entries, longest = None, hashed.entries, hashed.longest
        if check:
            check(entries)  # Sorting is slow, and the hashed rows may be too many already.
        if hashed.overflow_rows.size:
            workspace = backend.free_bytes() // 4 if workspace is None else workspace
            self._sorted = ExpandSortRows(backend, A, B, hashed.overflow_rows, workspace)
            self._sorted.count_columns(A, B, hashed.lengths)
            _, entries, longest = scan(backend, hashed.lengths, offsets)
        if check:
            check(entries)
        check_index_range(entries, "entries of the product")
        columns = backend.empty((entries,), xp.int32)
        self.pattern = Pattern((A.shape[0], B.shape[1]), offsets, columns, longest)
        hashed.write_columns(A, B, self.pattern)
        if self._sorted:
            self._sorted.write_columns(self.pattern)

    @property
    def capturable(self) -> bool:
        """Whether `multiply` only launches kernels."""
        return self._sorted is None or self._sorted.is_cached

    def value_shape(self, block_rows: int, block_columns: int) -> tuple[int, int, int]:
        """Return the shape of C's values for blocks of this size."""
        shape = self.pattern.entries, block_rows, block_columns
        check_index_range(math.prod(shape), "entries of the product")
        return shape

    def multiply(self, A: BlockCsr, B: BlockCsr, out: Array | None = None) -> BlockCsr:
        """Return A B, with its values in `out`, or by default in a scratch array."""
        if out is None:
            shape = self.value_shape(A.block[0], B.block[1])
            out = self._backend.xp.empty(shape, A.values.dtype)
        C = BlockCsr(self.pattern, out)
        self._hashed.write_values(A, B, C)
        if self._sorted:
            self._sorted.add_values(A, B, C)
        return C


class PtapPlan:
    """The plan of the Galerkin product P^T (A P). It has the members of `SpgemmPlan`."""

    def __init__(
        self, backend: Backend, A: Pattern, P: Pattern, workspace: int | None = None
    ) -> None:
        self._transpose = TransposePlan(backend, P)
        self._ap = SpgemmPlan(backend, A, P, workspace)
        self._ptap = SpgemmPlan(backend, self._transpose.pattern, self._ap.pattern, workspace)
        self.pattern, self.value_shape = self._ptap.pattern, self._ptap.value_shape

    def multiply(self, A: BlockCsr, P: BlockCsr, out: Array | None = None) -> BlockCsr:
        """Return P^T A P, with its values in `out`, or by default in a scratch array."""
        return self._ptap.multiply(self._transpose.apply(P.values), self._ap.multiply(A, P), out)
