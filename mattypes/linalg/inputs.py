"""What SciPy's functions accept, as our arrays and matrices, and SciPy's scalar types."""

from __future__ import annotations

import math
import sys
from typing import Any

import numpy as np
import scipy.sparse

from ..api import from_triplets, select_backend
from ..backend import Array
from ..core.matrix import Matrix
from ..core.operands import as_array, on_gpu
from ..core.sources import dtype_of, is_sparse
from ..solvers.core.arguments import tolerance, whole_number
from ..solvers.core.conversion import as_matrix, is_operator

_NO_LIMIT = 2**31 - 1


def array_of(given: Any, name: str) -> Array:
    """`given` as CuPy's array if it is on the GPU, and otherwise as NumPy's."""
    if is_sparse(given) or isinstance(given, Matrix):
        raise TypeError(f"{name} must be a dense array, not {type(given).__name__}")
    array = as_array(select_backend("cuda") if on_gpu(given) else None, given)
    if array.dtype.kind not in "biufc":
        raise TypeError(f"{name} must hold numbers, not {array.dtype}")
    return array


def module_of(array: Array) -> Any:
    """NumPy or CuPy."""
    return sys.modules["cupy"] if on_gpu(array) else np


def vector_of(given: Any, name: str, size: int) -> Array:
    """A vector from one of shape (size,) or (size, 1)."""
    array = array_of(given, name)
    if array.shape not in ((size,), (size, 1)) and (array.ndim or size != 1):
        raise ValueError(f"{name} has shape {array.shape}, and ({size},) is needed")
    return array.reshape(size)


def columns_of(given: Any, rows: int) -> Array:
    """A right-hand side: a vector, or several as columns."""
    b = array_of(given, "b")
    if b.ndim not in (1, 2):
        raise ValueError(f"b must be a vector or a matrix, and has shape {b.shape}")
    check_rows(b.shape, rows)
    return b


def check_rows(shape: tuple[int, ...], rows: int) -> None:
    if shape[0] != rows:
        raise ValueError(f"b is of incompatible size: it has shape {shape}, and A has {rows} rows")


def unwrapped(A: Any, name: str = "A") -> Any:
    """A as something with a shape and a scalar type, and as a matrix if it only wraps one."""
    if type(A).__name__ == "MatrixLinearOperator":  # From SciPy's or CuPy's `aslinearoperator`.
        (A,) = A.args
    if not (is_sparse(A) or is_operator(A) or isinstance(A, Matrix)):
        A = array_of(A, name)
    if len(A.shape) != 2:
        raise ValueError(f"{name} has shape {tuple(A.shape)}; expected 2-D")
    return A


def number_of(given: Any) -> Any:
    """The entry of a 0-D array, which is what CuPy's norms are. Anything else is unchanged."""
    return given.item() if getattr(given, "ndim", None) == 0 else given


def tolerance_of(name: str, given: Any) -> float:
    return tolerance(name, number_of(given))


def iteration_limit(name: str, given: Any, default: int) -> int:
    """Scripts also write such a limit as 1e3, or as infinity."""
    if (given := number_of(given)) is None:
        return default
    if isinstance(given, float) and (given.is_integer() or given == math.inf):
        given = int(min(given, _NO_LIMIT))
    return whole_number(name, given, 0)


def result_type(*operands: Any) -> np.dtype:
    """The scalar type of SciPy's result, in which integers count as float64."""
    types = [
        dtype_of(each) if is_sparse(each) else np.dtype(getattr(each, "dtype", None))
        for each in operands
        if each is not None
    ]
    return np.result_type(np.float32, *(each if each.kind in "fc" else float for each in types))


def in_double(dtype: np.dtype) -> np.dtype:
    return np.promote_types(dtype, np.float64)


def matrix_of(A: Any, dtype: np.dtype, device: str | None = None, *, copy: bool = False) -> Matrix:
    """A `Matrix` of `dtype`, from the result of `unwrapped`. With `copy` it is never A itself."""
    if isinstance(A, Matrix):
        return A.astype(dtype, copy=copy)
    if not is_sparse(A) and on_gpu(A):  # A CSR tensor raises when asked for its array interface.
        rows, columns = module_of(A).nonzero(A)
        triplets = rows, columns, A[rows, columns]
        return from_triplets("autocuda", A.shape, *triplets, dtype=dtype, device=device)[0]
    return as_matrix(A, device, dtype)


def on_host(A: Any) -> Any:
    """SciPy's CSC form of a matrix from `unwrapped`, as a copy."""
    if not (scipy.sparse.issparse(A) or isinstance(A, np.ndarray)):
        A = (A if isinstance(A, Matrix) else matrix_of(A, in_double(result_type(A)))).to_scipy()
    return scipy.sparse.csc_array(A, copy=True)
