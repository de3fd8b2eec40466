"""The user's matrix as the finest level of a cycle: in its own layout, fused with the smoother."""

from __future__ import annotations

from mattypes.backend import Array, FusedProduct
from mattypes.backend.update import Update, for_scaled_matrix, multiply_add

from ..core.matrix_operator import MatrixOperator
from ..core.operator import DeviceOperator, SparseOperator, conjugate
from ..core.space import VectorSpace
from ..core.widened import WidenedMatrix
from .precision import Precision


def finest_operator(A: DeviceOperator) -> DeviceOperator:
    """A itself, unless it is one rank's matrix on a GPU, in a layout that has a fused SpMV."""
    if isinstance(A, MatrixOperator) and A.space.on_gpu and A.fused_product(A.values):
        return LayoutOperator(A)
    return A


class LayoutOperator(SparseOperator):
    """It shares the indices of `matrix`, and until it is rounded its values too."""

    def __init__(self, matrix: MatrixOperator) -> None:
        self.space, self._matrix, self._precision = matrix.space, matrix, Precision()
        self._values, self._product = matrix.values, matrix.fused_product(matrix.values)
        self.description = matrix.description

    def round_to(self, precision: Precision, space: VectorSpace) -> None:
        """From now on, multiply by a copy from `space`'s allocator, if that is in float32."""
        if precision.is_single:
            self._precision, self._values = precision, precision.store(space, self._matrix.values)
            self._product = self._matrix.fused_product(self._values)

    def multiply_add(self, alpha: float, x: Array, beta: float, z: Array, y: Array) -> None:
        self._update(x, multiply_add(alpha, beta, z, y))

    def with_update(self) -> FusedProduct:
        return self._update

    def _update(self, x: Array, update: Update) -> None:
        assert self._product is not None
        self._product(x, for_scaled_matrix(update, self._precision.factor))

    def widened(self, width: int) -> WidenedMatrix | None:
        spmm, factor = self._matrix.product_of_columns(width, self._values), self._precision.factor
        if not spmm:
            return None
        return WidenedMatrix(self, width, lambda X, y: spmm(X, for_scaled_matrix(y, factor)))

    def adjoint(self) -> SparseOperator:
        transposed, precision = self._matrix.transpose(), self._precision
        if transposed.fused_product(transposed.values):
            operator = LayoutOperator(transposed)
            operator.round_to(precision, self.space)
            return conjugate(operator)
        if precision.is_single:  # The adjoint is exact only if it is rounded alike.
            with self.space.backend.set_up():
                single = precision.store(self.space, transposed.values)
                transposed = transposed.with_values(single.astype(float) / precision.factor)
        return conjugate(transposed)
