"""The sellcuda layout: sliced ELLPACK with scalar entries."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ...backend import Array, Backend, FusedProduct, Product
from ...core.layout import Layout, Proposal, Source
from ...sparse.csr import Pattern
from .. import sliced


class SlicedEllpack(Layout):
    """Sliced ELLPACK: rows in slices of one height, column-major and padded within each slice."""

    name = "sellcuda"
    options = sliced.declare_options("-mat_sell_")

    def __init__(self, source: Source) -> None:
        self.slices = sliced.Slices(source, source.pattern, (1, 1), source.mirror)
        self.size, self.index_bytes = self.slices.size, self.slices.index_bytes
        self.mirrored = self.slices.mirrored_positions is not None

    @classmethod
    def check(cls, settings: Mapping[str, Any]) -> None:
        sliced.check_settings(settings)

    @classmethod
    def propose(cls, source: Source) -> Proposal:
        return Proposal(source.dtype.itemsize + 2.5, "no structure favours another type")

    def positions(self) -> Array:
        return self.slices.positions()

    def pattern(self) -> Pattern:
        return self.slices.pattern()

    def cuda_product(self, backend: Backend, values: Array) -> Product:
        return self.slices.product(values)

    host_product = cuda_product

    def cuda_product_with_dot(
        self, backend: Backend, values: Array
    ) -> tuple[Product, Array] | None:
        return self.slices.product_with_dot(values)

    def cuda_product_with_update(
        self, backend: Backend, values: Array, dtype: Any
    ) -> FusedProduct | None:
        return self.slices.product_with_update(values, dtype)

    def cuda_product_of_columns(
        self, backend: Backend, values: Array, dtype: Any
    ) -> FusedProduct | None:
        return self.slices.product_of_columns(values, dtype)

    def describe(self) -> str:
        return self.slices.describe()
