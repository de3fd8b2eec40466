"""The device's copy of a matrix: a layout, its values, and the SpMV over them."""

from __future__ import annotations

import copy
import weakref
from typing import Any, Protocol

from ..backend import Array, FusedProduct, Product
from ..backend.counters import Counters
from ..sparse.block_csr import BlockCsr
from ..sparse.csr import Csr, keep_pattern
from ..sparse.spmm import bind_spmm
from ..sparse.symmetry import SymmetryTracker
from ..sparse.transpose import transpose, transposed_csr
from .layout import Source, make_product
from .spec import StorageSpec

_COLUMNS_WORTH_A_COPY = 4


class Borrower(Protocol):
    """Goes on using a copy, and wants to know before the matrix gets new values."""

    def keeps_values(self) -> bool:
        """Return whether the old values must stay as they are."""


class DeviceCopy:
    """A matrix in the layout that its `StorageSpec` names.

    Construct it, and set or get its values, inside `backend.set_up()`, with arrays of the device.
    """

    def __init__(
        self, spec: StorageSpec, matrix: Csr, counters: Counters, *, expect_updates: bool = False
    ) -> None:
        """With `expect_updates`, the index maps that `set_values` needs are made now and kept."""
        self._spec, self._counters, self._expect_updates = spec, counters, expect_updates
        self.shape = matrix.pattern.shape
        self._build(matrix)

    def _build(self, matrix: Csr) -> None:
        """No attribute changes until everything is built, so a failure leaves the old copy."""
        spec, backend = self._spec, self._spec.backend
        symmetry = SymmetryTracker(backend, matrix)
        source = Source(
            backend=backend,
            pattern=matrix.pattern,
            dtype=matrix.dtype,
            settings=spec.settings,
            block=spec.block,
            mirror=symmetry.mirror,
            counters=self._counters,
        )
        layout = spec.layout_type(source)
        symmetry.finish_set_up(layout.mirrored, keep_map=self._expect_updates)
        backend.trim_scratch()
        stored = backend.zeros(layout.size, matrix.dtype)
        positions = layout.positions()
        stored[positions] = matrix.values  # Read late, as they may be an `ArrivingCsr`'s.
        positions = backend.keep(positions) if self._expect_updates else None
        product = make_product(layout, backend, stored)
        self.layout, self.entries = layout, matrix.pattern.entries
        self._symmetry, self._positions = symmetry, positions
        self._take(stored, product)

    def _take(self, stored: Array, product: Product) -> None:
        self.values, self.product = stored, product
        self.cache: dict[object, Any] = {}
        """Results that other modules have computed from the values. New values clear it."""
        self._transposed: tuple[DeviceCopy, Array] | None = None
        self._transposed_is_current = False
        self._own_order: tuple[Array, Product] | None = None
        self.borrowers: weakref.WeakSet[Borrower] = weakref.WeakSet()

    def writable(self) -> DeviceCopy:
        """This copy; or if a borrower keeps that, one with the same layout and no values yet."""
        answers = [borrower.keeps_values() for borrower in self.borrowers]
        self.borrowers.clear()
        if not any(answers):
            return self
        fresh, backend = copy.copy(self), self._spec.backend
        stored = backend.zeros(self.layout.size, self.values.dtype)
        fresh._take(stored, make_product(self.layout, backend, stored))
        return fresh

    def set_values(self, values: Array) -> None:
        """Take new values in CSR order. A change of their symmetry rebuilds the layout."""
        if self._symmetry.needs_rebuild(values, self.layout.pattern):
            self._build(Csr(self.layout.pattern(), values))
            return
        positions = self.layout.positions() if self._positions is None else self._positions
        self.cache.clear()
        self.values[positions] = values
        self._transposed_is_current = False

    def set_multiple(self, source: DeviceCopy, factor: Any) -> None:
        """Take the values of `source`, which has this layout, times a finite, nonzero `factor`."""
        self.cache.clear()
        self._spec.backend.xp.multiply(source.values, factor, out=self.values)
        self._transposed_is_current = False

    def get_values(self, keep_positions: bool = False) -> Array:
        """The values in CSR order. `keep_positions` keeps the index map for the next call."""
        positions = self.layout.positions() if self._positions is None else self._positions
        if keep_positions and self._positions is None and not isinstance(positions, slice):
            self._positions = self._spec.backend.keep(positions)
        return self.values[positions]

    def to_csr(self, transposed: bool) -> Csr:
        """The matrix, or its transpose, in temporary arrays of the device."""
        matrix = Csr(self.layout.pattern(), self.get_values())
        return transposed_csr(self._spec.backend.xp, matrix) if transposed else matrix

    def product_of_columns(self, count: int) -> FusedProduct | None:
        """The SpMM for `count` columns, or None if an SpMV for each is quicker.

        For a layout that has no SpMM, a copy in another or in CSR is kept until the values change.
        """
        backend, dtype = self._spec.backend, self.values.dtype
        if count > 1 and backend.name == "cuda":
            cuda: Any = backend
            if own := self.layout.cuda_product_of_columns(cuda, self.values, dtype):
                return own
        if count < _COLUMNS_WORTH_A_COPY:
            return None
        if other := self.for_columns():
            return other.product_of_columns(count)
        if bind_spmm not in self.cache:
            with backend.set_up():
                pattern = keep_pattern(backend, self.layout.pattern())
                blocks = BlockCsr(pattern, backend.keep(self.get_values()).reshape(-1, 1, 1))
                self.cache[bind_spmm] = bind_spmm(backend, blocks, dtype)
        product: FusedProduct = self.cache[bind_spmm]
        return product

    def for_columns(self) -> DeviceCopy | None:
        """The same matrix in `Layout.type_for_columns`, if there is such a type."""
        backend, wanted = self._spec.backend, self.layout.type_for_columns()
        if backend.name != "cuda" or not wanted:
            return None
        if wanted not in self.cache:
            spec = StorageSpec.parse(wanted[0], {}, backend, self.shape, wanted[1])
            with backend.set_up():
                self.cache[wanted] = DeviceCopy(spec, self.to_csr(False), self._counters)
        other: DeviceCopy = self.cache[wanted]
        return other

    def own_order(self) -> tuple[Array, Product] | None:
        """`Layout.own_order`, computed once."""
        if self._own_order is None:
            with self._spec.backend.set_up():
                self._own_order = self.layout.own_order(self.values)
        return self._own_order

    def transposed(self) -> DeviceCopy:
        """An explicit transpose, which follows this copy without leaving the device.

        A scatter into y with atomics would save the memory, but its bits would vary between runs.
        """
        if self.layout.mirrored:
            return self
        if not self._transposed_is_current:
            with self._spec.backend.set_up():
                self._update_transposed()
        assert self._transposed is not None
        return self._transposed[0]

    def _update_transposed(self) -> None:
        backend = self._spec.backend
        if self._transposed is None:
            pattern, origin = transpose(backend.xp, self.layout.pattern())
            sources = backend.keep(self.layout.positions()[origin])
            matrix = Csr(pattern, self.values[sources])
            self._transposed = DeviceCopy(self._spec.transposed(), matrix, self._counters), sources
        else:
            transposed, sources = self._transposed
            transposed.set_values(self.values[sources])
        self._transposed_is_current = True

    @property
    def nbytes(self) -> int:
        """The bytes of the matrix that one SpMV reads."""
        return int(self.values.nbytes + self.layout.index_bytes)

    def describe(self) -> str:
        line = f"{self.layout.name} on {self._spec.backend.description}: {self.layout.describe()}"
        if not self.entries:
            return line
        return f"{line}, {self.nbytes / self.entries:.2f} bytes read per entry"
