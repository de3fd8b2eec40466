"""A layout that picks another to do its work. A shared part, not a matrix type."""

from __future__ import annotations

from typing import Any

from ..backend import Array, FusedProduct, Product
from ..core.layout import Layout, make_product
from ..sparse.csr import Pattern


class Delegating(Layout):
    """The subclass's constructor calls `delegate_to`."""

    def delegate_to(self, chosen: Layout) -> None:
        self.chosen, self.mirrored = chosen, chosen.mirrored
        self.size, self.index_bytes = chosen.size, chosen.index_bytes

    def positions(self) -> Array:
        return self.chosen.positions()

    def pattern(self) -> Pattern:
        return self.chosen.pattern()

    def cuda_product(self, backend: Any, values: Array) -> Product:
        return make_product(self.chosen, backend, values)

    host_product = cuda_product

    def cuda_product_with_dot(self, backend: Any, values: Array) -> tuple[Product, Array] | None:
        return self.chosen.cuda_product_with_dot(backend, values)

    def cuda_product_with_update(
        self, backend: Any, values: Array, dtype: Any
    ) -> FusedProduct | None:
        return self.chosen.cuda_product_with_update(backend, values, dtype)

    def cuda_product_of_columns(
        self, backend: Any, values: Array, dtype: Any
    ) -> FusedProduct | None:
        return self.chosen.cuda_product_of_columns(backend, values, dtype)

    def type_for_columns(self) -> tuple[str, int] | None:
        return self.chosen.type_for_columns()

    def own_order(self, values: Array) -> tuple[Array, Product] | None:
        return self.chosen.own_order(values)

    def own_order_with_dot(self, values: Array) -> tuple[Product, Array] | None:
        return self.chosen.own_order_with_dot(values)
