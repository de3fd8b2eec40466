"""Operators on blocks of columns that are stored by rows. See `DeviceOperator.widened`."""

from __future__ import annotations

from mattypes.backend import Array, FusedProduct
from mattypes.backend.update import Update, multiply_add

from .columns import one_by_one, staged
from .operator import DeviceOperator, SparseOperator


class _Widened(DeviceOperator):
    def __init__(self, A: DeviceOperator, width: int) -> None:
        self.space, self._width = A.space.resized(A.space.size * width), width
        self.description, self.capturable = A.description, A.capturable

    def _block(self, vector: Array) -> Array:
        return vector.reshape(vector.size // self._width, self._width)

    def adjoint(self) -> SparseOperator:
        raise NotImplementedError("widen the adjoint instead")


class WidenedMatrix(_Widened, SparseOperator):
    """`spmm` is the SpMM of A, which takes two-dimensional arrays."""

    def __init__(self, A: DeviceOperator, width: int, spmm: FusedProduct) -> None:
        super().__init__(A, width)
        self._spmm = spmm

    def multiply_add(self, alpha: float, x: Array, beta: float, z: Array, y: Array) -> None:
        self._update(x, multiply_add(alpha, beta, z, y))

    def with_update(self) -> FusedProduct | None:
        return self._update if self.space.on_gpu else None

    def _update(self, x: Array, update: Update) -> None:
        z = None if update.z is None else self._block(update.z)
        self._spmm(self._block(x), update._replace(y=self._block(update.y), z=z))


class _ColumnByColumn(_Widened):
    def __init__(self, A: DeviceOperator, width: int) -> None:
        super().__init__(A, width)
        self._apply = staged(one_by_one(A.apply), A.space, by_rows=False)

    def apply(self, x: Array, y: Array) -> None:
        self._apply(self._block(x), self._block(y))


def widen(A: DeviceOperator, width: int) -> DeviceOperator:
    """`A.widened(width)`, or failing that an operator that applies A to each column."""
    return A.widened(width) or _ColumnByColumn(A, width)
