"""A matrix as a device holds it: a layout, its values, and the product over them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from .backend import Array, Backend, Product
from .layout import Layout
from .ops.csr import Pattern
from .ops.transpose import transpose


@dataclass(frozen=True)
class Recipe:
    """All that decides how a pattern is stored."""

    layout_type: type[Layout]
    settings: Mapping[str, Any]
    backend: Backend

    def __post_init__(self) -> None:
        self.layout_type.check(self.settings)


class DeviceCopy:
    """Made and changed only inside `backend.set_up()`."""

    def __init__(self, recipe: Recipe, pattern: Pattern, dtype: np.dtype) -> None:
        backend: Any = recipe.backend
        self._recipe = recipe
        self.layout = recipe.layout_type(backend, pattern, dtype, recipe.settings)
        self.values = backend.zeros(self.layout.size, dtype)
        bind = self.layout.cuda_product if backend.name == "cuda" else self.layout.host_product
        self.product: Product = bind(backend, self.values)
        self.transposed_product: Product | None = None
        """None while the transposed copy is missing or behind."""
        self._transposed: tuple[DeviceCopy, Array] | None = None

    def put_values(self, values: Array) -> None:
        self.values[self.layout.positions()] = values
        self.transposed_product = None

    def get_values(self) -> Array:
        return self.values[self.layout.positions()]

    def update_transposed(self) -> Product:
        """Bring a second copy, of the transpose, up to date without leaving the device.

        Scattering into y with atomics would save its memory, but give other bits on each run.
        """
        backend = self._recipe.backend
        if self._transposed is None:
            pattern, origin = transpose(backend.xp, self.layout.pattern())
            sources = backend.keep(self.layout.positions()[origin])
            self._transposed = DeviceCopy(self._recipe, pattern, self.values.dtype), sources
        copy, sources = self._transposed
        copy.put_values(self.values[sources])
        self.transposed_product = copy.product
        return copy.product
