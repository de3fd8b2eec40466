"""One of our matrices on one rank, as an operator."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from mattypes.backend import Array, FusedProduct, Product
from mattypes.backend.counters import Counters
from mattypes.backend.update import Update
from mattypes.core.device_copy import DeviceCopy
from mattypes.core.layout import make_product
from mattypes.sparse.diagonal import diagonal_blocks

from . import counting
from .columns import Apply
from .operator import SparseOperator, conjugate
from .space import VectorSpace
from .widened import WidenedMatrix


class MatrixOperator(SparseOperator):
    """The matrix of `copy`, or its transpose. It is good until that matrix changes.

    `space` gives the device and the scalar type. SpMVs are counted in `counters`, if given.
    """

    _is_reordered = False

    def __init__(
        self,
        space: VectorSpace,
        copy: DeviceCopy,
        counters: Counters | None = None,
        *,
        transposed: bool = False,
        product: Product | None = None,
    ) -> None:
        self._stored, self._is_transposed, self._counters = copy, transposed, counters
        self._copy = copy = copy.transposed() if transposed else copy
        self.space, self.description = space.resized(copy.shape[0]), copy.describe()
        self._product = product or copy.product
        # A product holds only addresses, and the copy drops these arrays when it is rebuilt.
        self._layout, self.values = copy.layout, copy.values

    @property
    def domain(self) -> VectorSpace:
        return self.space.resized(self._copy.shape[1])

    def multiply_add(self, alpha: float, x: Array, beta: float, z: Array, y: Array) -> None:
        self.space.backend.apply(self._product, alpha, x, beta, z, y)
        self._count()

    def _count(self) -> None:
        counting.add_flops(2 * self._copy.entries)
        if self._counters:
            counting.add_product(self._counters, self.space.backend.name)

    def transpose(self) -> MatrixOperator:
        transposed = not self._is_transposed
        return MatrixOperator(self.space, self._stored, self._counters, transposed=transposed)

    def adjoint(self) -> SparseOperator:
        return conjugate(self.transpose())

    def row_norms(self) -> Array:
        ones = self.space.backend.xp.ones(self._copy.shape[1], self.space.dtype)
        return self.magnitudes()(ones)

    def magnitudes(self) -> Callable[[Array], Array]:
        backend, dtype = self.space.backend, self.space.dtype
        values = abs(self.values).astype(dtype, copy=False)

        def multiply(x: Array) -> Array:
            x, y = x.astype(dtype, order="C", copy=False), backend.xp.zeros(self.space.size, dtype)
            backend.apply(make_product(self._layout, backend, values), 1.0, x, 0.0, y, y)
            return y.real

        return multiply

    def diagonal_blocks(self, block_size: int) -> Array:
        return diagonal_blocks(self.space.backend.xp, self._copy.to_csr(False), block_size)

    def cached(self, compute: Callable[[Any], Array | None]) -> Array | None:
        cache = self._copy.cache
        if compute not in cache:
            cache[compute] = compute(self)
        return cache[compute]

    def with_dot(self) -> tuple[Callable[[Array, Array], None], Array] | None:
        if not self.space.on_gpu:
            return None
        with self.space.backend.set_up():
            if self._is_reordered:
                fused = self._layout.own_order_with_dot(self.values)
            else:
                fused = self._layout.cuda_product_with_dot(self.space.backend, self.values)
        return fused and (self._with_product(fused[0]).apply, fused[1])

    def fused_product(self, values: Array) -> FusedProduct | None:
        """The layout's SpMV with an update, over `values` that are stored as its own are."""
        space = self.space
        product = self._layout.cuda_product_with_update(space.backend, values, space.dtype)

        def counted(x: Array, update: Any) -> None:
            assert product is not None
            product(x, update)
            self._count()

        return counted if product else None

    def apply_block(self, X: Array, Y: Array) -> None:
        if X.shape[1]:
            self.for_block(X.shape[1])(X, Y)

    def for_block(self, width: int) -> Apply:
        spmm = self.product_of_columns(width)
        return (lambda X, Y: spmm(X, Update(Y, 1.0))) if spmm else super().for_block(width)

    def widened(self, width: int) -> WidenedMatrix | None:
        spmm = self.product_of_columns(width)
        return WidenedMatrix(self, width, spmm) if spmm else None

    def product_of_columns(self, width: int, values: Array | None = None) -> FusedProduct | None:
        """The SpMM, or that of the layout itself over other stored `values`."""
        copy = self._copy
        if values is None and self._product is copy.product:
            product = copy.product_of_columns(width)
        elif values is not None:
            product = self._product_of_other_values(values)
        else:  # The copy has other values by now, or this is a variant of its SpMV.
            return None

        def counted(X: Array, update: Any) -> None:
            assert product is not None
            product(X, update)
            for _ in range(width):
                self._count()

        return counted if product else None

    def _product_of_other_values(self, values: Array) -> FusedProduct | None:
        backend, layout = self.space.backend, self._layout
        if layout is self._copy.layout and (other := self._copy.for_columns()):
            with backend.set_up():
                moved = backend.zeros(other.layout.size, values.dtype)
                moved[other.layout.positions()] = values[layout.positions()]
            layout, values = other.layout, moved
        return layout.cuda_product_of_columns(backend, values, self.space.dtype)

    def with_values(self, values: Array) -> MatrixOperator:
        """The matrix of this layout with other stored `values`."""
        values = self.space.backend.keep(values)
        other = self._with_product(make_product(self._layout, self.space.backend, values))
        other.values = values
        return other

    def reordered(self) -> tuple[Array, MatrixOperator] | None:
        if not (found := self._copy.own_order()):
            return None
        reordered = self._with_product(found[1])
        reordered._is_reordered = True
        return found[0], reordered

    def _with_product(self, product: Product) -> MatrixOperator:
        return MatrixOperator(self.space, self._copy, self._counters, product=product)
