"""A matrix as a device holds it: a layout, its values, and the product over them."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from .backend import Array, Backend, Product
from .counters import Counters
from .layout import Layout, Source, bind
from .ops.csr import Csr
from .ops.symmetry import first_difference, mirror_entries
from .ops.transpose import transpose


@dataclass(frozen=True)
class Recipe:
    """All that decides how a matrix is stored, besides its content."""

    layout_type: type[Layout]
    settings: Mapping[str, Any]
    backend: Backend
    block: tuple[int, int] | None = None

    def __post_init__(self) -> None:
        self.layout_type.check(self.settings)

    def transposed(self) -> Recipe:
        return dataclasses.replace(self, block=self.block and self.block[::-1])


class DeviceCopy:
    """Made and changed only inside `backend.set_up()`, from arrays on the device."""

    def __init__(self, recipe: Recipe, matrix: Csr, counters: Counters) -> None:
        self._recipe, self._counters = recipe, counters
        self.refreshed_often = False
        """Whether it pays to keep the positions, which layouts work out anew."""
        self._build(matrix)

    def _build(self, matrix: Csr) -> None:
        """Nothing changes until all is built, so a failure leaves the old copy."""
        recipe, backend, values = self._recipe, self._recipe.backend, matrix.values
        unequal: list[int] = []

        @functools.cache
        def mirror() -> Array | None:
            entries = mirror_entries(backend.xp, matrix.pattern)
            entry = (
                None if entries is None else first_difference(backend.xp, values[entries], values)
            )
            if entries is None or entry is None:
                return entries
            unequal.extend((entry, int(entries[entry])))
            return None

        facts = values.dtype, recipe.settings, recipe.block, mirror, self._counters
        layout = recipe.layout_type(Source(backend, matrix.pattern, *facts))
        mirror_of = backend.keep(mirror()) if layout.mirrored else None
        mirror.cache_clear()
        stored = backend.zeros(layout.size, values.dtype)
        stored[layout.positions()] = values
        self.product: Product = bind(layout, backend, stored)
        self.layout, self.values, self._entries = layout, stored, matrix.pattern.entries
        # Two mirrored entries that differ: while they do, symmetry needs no other check.
        self._unequal, self._mirror_of = unequal, mirror_of
        self._positions: Array | None = None
        self._transposed: tuple[DeviceCopy, Array] | None = None
        self.in_own_order: tuple[Array, Product] | None = None
        self.transposed_product = self.product if layout.mirrored else None
        """None while the transposed copy is missing or behind."""

    def put_values(self, values: Array) -> None:
        """Take new values, and a new layout if they have gained or lost their symmetry."""
        if self._symmetry_changes(values):
            self._build(Csr(self.layout.pattern(), values))
            return
        if self.refreshed_often and self._positions is None:
            self._positions = self._recipe.backend.keep(self.layout.positions())
        positions = self.layout.positions() if self._positions is None else self._positions
        self.values[positions] = values
        if not self.layout.mirrored:
            self.transposed_product = None

    def _symmetry_changes(self, values: Array) -> bool:
        xp = self._recipe.backend.xp
        if self._mirror_of is not None:
            return first_difference(xp, values[self._mirror_of], values) is not None
        pair = [values[entry : entry + 1] for entry in self._unequal]
        return bool(pair) and first_difference(xp, *pair) is None

    def get_values(self) -> Array:
        return self.values[self.layout.positions()]

    def get_matrix(self, transposed: bool) -> Csr:
        pattern, values = self.layout.pattern(), self.get_values()
        if not transposed:
            return Csr(pattern, values)
        pattern, origin = transpose(self._recipe.backend.xp, pattern)
        return Csr(pattern, values[origin])

    def update_transposed(self) -> Product:
        """Bring a second copy, of the transpose, up to date without leaving the device.

        Scattering into y with atomics would save its memory, but give other bits on each run.
        """
        backend = self._recipe.backend
        if self._transposed is None:
            pattern, origin = transpose(backend.xp, self.layout.pattern())
            sources = backend.keep(self.layout.positions()[origin])
            matrix = Csr(pattern, self.values[sources])
            copy = DeviceCopy(self._recipe.transposed(), matrix, self._counters)
            self._transposed = copy, sources
        else:
            copy, sources = self._transposed
            copy.put_values(self.values[sources])
        self.transposed_product = copy.product
        return copy.product

    @property
    def nbytes(self) -> int:
        """What a product reads of the matrix."""
        return int(self.values.nbytes + self.layout.index_bytes)

    def describe(self) -> str:
        line = f"{self.layout.name} on {self._recipe.backend.description}: {self.layout.describe()}"
        return (
            f"{line}, {self.nbytes / self._entries:.2f} bytes per entry" if self._entries else line
        )
