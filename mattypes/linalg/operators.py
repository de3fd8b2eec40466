"""A and M of an iterative solver, as operators of the solve's scalar type."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..api import select_backend
from ..backend import Array
from ..core.matrix import Matrix, state_of
from ..core.operands import on_gpu
from ..solvers.core.complex_parts import needs_parts
from ..solvers.core.conversion import as_operator, device_name, is_operator
from ..solvers.core.linear_operator import LinearOperator
from ..solvers.core.operator import DeviceOperator
from ..solvers.core.space import VectorSpace
from ..solvers.preconditioners.sor import Shifted
from .inputs import matrix_of
from .superlu import SuperLU, inverse_of


def backend_for(b: Array, *operands: Any) -> Any:
    """The device of an operand that has one. Functions alone stay where b is."""
    for each in operands:
        if isinstance(each, Matrix):
            return state_of(each).backend
        if is_operator(each) and (backend := _wrapped(each).backend):
            return backend
    has_entries = not is_operator(operands[0])
    return select_backend(None if has_entries else "cuda" if on_gpu(b) else "cpu")


def operator_of(A: Any, dtype: np.dtype, backend: Any) -> LinearOperator:
    """The operator for a result of `unwrapped`. A matrix that is not ours is copied."""
    if not is_operator(A):
        return as_operator(matrix_of(A, dtype, device_name(backend)))
    operator = _wrapped(A)
    return operator if operator.dtype == dtype else _InScalarType(operator, dtype)


def _wrapped(A: Any) -> LinearOperator:
    return inverse_of(A) if isinstance(A, SuperLU) else as_operator(A)


class ShiftedOperator(LinearOperator):
    """A - shift I."""

    def __init__(self, A: LinearOperator, shift: float) -> None:
        self._A, self._shift = A, shift
        self.shape, self.dtype = A.shape, A.dtype
        self.backend, self.matrices = A.backend, A.matrices

    def on(self, space: VectorSpace) -> DeviceOperator:
        return Shifted(self._A.on(space), -self._shift)


class _InScalarType(LinearOperator):
    def __init__(self, A: LinearOperator, dtype: np.dtype) -> None:
        self._A, self.shape, self.dtype = A, A.shape, dtype
        self.converts_vectors = A.converts_vectors
        self.backend, self.matrices = A.backend, A.matrices

    def on(self, space: VectorSpace) -> DeviceOperator:
        A = self._A
        if A.converts_vectors:
            return A.on(space)
        return _Converting(space, A.on(A.space_on(space.backend)))


class _Converting(DeviceOperator):
    """Applies A in its own scalar type: a real one to each part of a complex vector."""

    def __init__(self, space: VectorSpace, A: DeviceOperator) -> None:
        self._A, self.space, self.description = A, space.resized(A.space.size), A.description
        self._x, self._y = A.domain.vector(), A.space.vector()

    @property
    def domain(self) -> VectorSpace:
        return self.space.resized(self._A.domain.size)

    def apply(self, x: Array, y: Array) -> None:
        is_split = needs_parts(self._A.space.dtype, self.space.dtype)
        for source, target in [(x.real, y.real), (x.imag, y.imag)] if is_split else [(x, y)]:
            self._x[...] = source
            self._A.apply(self._x, self._y)
            target[...] = self._y

    def adjoint(self) -> _Converting:
        return _Converting(self.space, self._A.kept_adjoint)

    def as_preconditioner(self) -> _Converting:
        return _Converting(self.space, self._A.as_preconditioner())
