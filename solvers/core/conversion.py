"""Turns what a user passes as a matrix or a preconditioner into a `LinearOperator`."""

from __future__ import annotations

import functools
import sys
from typing import Any

import numpy as np

from mattypes.api import create, select_backend
from mattypes.backend.tensors import is_tensor
from mattypes.core.matrix import Matrix, state_of
from mattypes.sparse.conversion import parse_shape, promote_scalar_type
from mattypes.sparse.csr import scalar_type

from .function_operator import Function, FunctionOperator, in_scalar_type
from .linear_operator import LinearOperator
from .matrix_operator import MatrixOperator
from .operator import DeviceOperator
from .space import VectorSpace


class _OfMatrix(LinearOperator):
    def __init__(self, matrix: Matrix) -> None:
        state = state_of(matrix)
        self.shape, self.dtype, self.backend = state.shape, state.dtype, state.backend
        self.matrices = (state,)

    def on(self, space: VectorSpace) -> DeviceOperator:
        (state,) = self.matrices
        offload = state.offload("a solve")
        copy = offload.read_device()
        return MatrixOperator(space, copy, offload.counters, transposed=state.transposed)


class _Foreign(LinearOperator):
    """An operator or a factorisation of another library, and the functions that apply it."""

    converts_vectors = True

    def __init__(
        self,
        shape: tuple[int, int],
        dtype: np.dtype,
        functions: tuple[Function, Function | None],
        on_host: bool,
    ) -> None:
        self.shape = parse_shape(tuple(shape))
        self.dtype = scalar_type(promote_scalar_type(dtype))
        self.backend = None if on_host else select_backend("cuda")
        self._functions, self._on_host = functions, on_host

    def on(self, space: VectorSpace) -> DeviceOperator:
        rows, columns = (space.resized(size) for size in self.shape)
        return FunctionOperator(rows, columns, self._functions, on_host=self._on_host)


def device_name(backend: Any) -> str:
    return "cpu" if backend.name == "cpu" else f"cuda:{backend.number}"


def as_matrix(A: Any, device: str | None = None, dtype: Any = None) -> Matrix:
    """A itself, or an autocuda copy of any library's sparse matrix or of a dense array."""
    if isinstance(A, Matrix):
        return A
    if is_operator(A):
        raise TypeError(f"this needs the entries of a matrix, which a {type(A).__name__} lacks")
    return create("autocuda", A, dtype=dtype, device=device)


def is_operator(A: Any) -> bool:
    """Whether A can only be applied: a linear operator of any library, or a factorisation."""
    if is_tensor(A):  # It has a method `solve`, which only raises.
        return False
    is_factorisation = callable(getattr(A, "solve", None)) and not callable(A)
    is_applicable = hasattr(A, "matvec") or is_factorisation
    return is_applicable and hasattr(A, "shape") and not isinstance(A, Matrix)


def as_operator(A: Any, device: str | None = None, dtype: Any = None) -> LinearOperator:
    """`device` and `dtype` are for a matrix that has to be copied."""
    if isinstance(A, LinearOperator):
        return A
    if not is_operator(A):
        return _OfMatrix(as_matrix(A, device, dtype))
    on_host = not _is_cupys(A)
    if hasattr(A, "matvec"):
        # SciPy may only have guessed the scalar type, so the vectors are passed as they are.
        own_type = np.dtype(getattr(A, "dtype", None))
        return _Foreign(A.shape, own_type, (A.matvec, getattr(A, "rmatvec", None)), on_host)
    # SuperLU does not tell its scalar type, but converts the narrowest type to it.
    own_type = A.solve((np if on_host else sys.modules["cupy"]).zeros(A.shape[0], "f")).dtype
    adjoint = in_scalar_type(functools.partial(A.solve, trans="H"), own_type)
    return _Foreign(A.shape[::-1], own_type, (in_scalar_type(A.solve, own_type), adjoint), on_host)


def _is_cupys(A: Any) -> bool:
    """By the names of its classes, so that CuPy need not be installed."""
    return any(base.__module__.startswith("cupyx.") for base in type(A).__mro__)
