"""cuSPARSE's products, as peers to time. No operation of ours uses them.

They are called directly, as CuPy wraps neither the preprocessing nor the block products, which
make them faster. Importing this needs a GPU, and ties it to the current one.
"""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Callable
from ctypes import byref, c_double, c_int64, c_size_t, c_void_p
from typing import Any

import cupy
import numpy as np

from . import sliced_ell

_INT32, _PLAIN, _ZERO_BASED = 2, 0, 0
_INDEXING = _INT32, _INT32, _ZERO_BASED
_CSR_ALGORITHM_1, _CSR_ALGORITHM_2, _BSR_ALGORITHM, _ROW_MAJOR = 2, 3, 6, 2
_SELL_ALGORITHM, _COLUMN_MAJOR = 5, 1
# The format, the cusparseSpMMAlg_t, and whether preprocessing has an effect.
_SPMMS = {
    "CSR 1": ("Csr", 4, True),
    "CSR 2": ("Csr", 6, False),
    "CSR 3": ("Csr", 12, True),
    "BSR": ("Bsr", 14, False),
}
_BY_ROWS, _BY_COLUMNS = 0, 1
_DATA_TYPES = {"float64": 1, "complex128": 5}
_BLOCK_PRODUCTS = {"float64": "Dbsrmv", "complex128": "Zbsrmv"}
# Complex numbers, of which a real product reads the first half.
_ONE, _ZERO = (c_double * 2)(1, 0), (c_double * 2)(0, 0)

Multiply = Callable[[], None]


def _call(name: str, *arguments: Any) -> None:
    if status := getattr(_library, f"cusparse{name}")(*arguments):
        raise RuntimeError(f"cusparse{name} failed with status {status}")


def _create(name: str, *arguments: Any) -> c_void_p:
    made = c_void_p()
    _call(f"Create{name}", byref(made), *arguments)
    return made


def _address(array: Any) -> c_void_p:
    return c_void_p(array.data.ptr)


cupy.cuda.device.get_cusparse_handle()  # CuPy knows where the library is, and loads it.
_library = ctypes.CDLL("libcusparse.so.12")
_handle = _create("")


def _upload(matrix: Any) -> list[Any]:
    indices = (array.astype(np.int32, copy=False) for array in (matrix.indptr, matrix.indices))
    return [cupy.asarray(np.ascontiguousarray(array)) for array in (*indices, matrix.data)]


def _bound(name: str, arguments: tuple[Any, ...], arrays: list[Any]) -> Multiply:
    """The call, holding the arrays whose addresses it passes."""

    def multiply(held: list[Any] = arrays) -> None:
        _call(name, *arguments)

    return multiply


def _generic(descriptor: c_void_p, algorithm: int, arrays: list[Any], x: Any, y: Any) -> Multiply:
    scalar = _DATA_TYPES[x.dtype.name]
    x_, y_ = (_create("DnVec", c_int64(v.size), _address(v), scalar) for v in (x, y))
    common = _handle, _PLAIN, _ONE, descriptor, x_, _ZERO, y_, scalar, algorithm
    size = c_size_t()
    _call("SpMV_bufferSize", *common, byref(size))
    workspace = cupy.empty(size.value + 8, "uint8")
    # The preprocessing came with CUDA 12.4.
    if algorithm != _BSR_ALGORITHM and hasattr(_library, "cusparseSpMV_preprocess"):
        try:
            _call("SpMV_preprocess", *common, _address(workspace))
        except RuntimeError:
            if algorithm != _SELL_ALGORITHM:  # It is optional, and SELL may have none.
                raise
    return _bound("SpMV", (*common, _address(workspace)), [*arrays, workspace, x, y])


def _csr(algorithm: int, matrix: Any, x: Any, y: Any) -> Multiply:
    arrays, sizes = _upload(matrix), map(c_int64, (*matrix.shape, matrix.nnz))
    scalar = _DATA_TYPES[x.dtype.name]
    descriptor = _create("Csr", *sizes, *map(_address, arrays), *_INDEXING, scalar)
    return _generic(descriptor, algorithm, arrays, x, y)


def _sell(height: int, matrix: Any, x: Any, y: Any) -> Multiply:
    offsets, columns, values = _upload(matrix)
    arrays = sliced_ell.from_csr(cupy, offsets, columns, values, height)
    sizes = map(c_int64, (*matrix.shape, matrix.nnz, arrays[-1].size, height))
    scalar = _DATA_TYPES[x.dtype.name]
    try:
        descriptor = _create("SlicedEll", *sizes, *map(_address, arrays), *_INDEXING, scalar)
        return _generic(descriptor, _SELL_ALGORITHM, arrays, x, y)
    except (RuntimeError, AttributeError) as error:
        raise NotImplementedError(f"this cuSPARSE has no SELL product: {error}") from error


def _block_counts(blocks: Any) -> tuple[int, int, int]:
    rows, columns = (int(size // blocks.blocksize[0]) for size in blocks.shape)
    return rows, columns, blocks.indices.size


def _bsr(direction: int, blocks: Any, x: Any, y: Any) -> Multiply:
    offsets, columns, values = _upload(blocks)
    if direction == _BY_COLUMNS:
        values = values.transpose(0, 2, 1).copy()
    arrays = [values, offsets, columns]
    described = _create("MatDescr"), *map(_address, arrays), int(blocks.blocksize[0])
    sizes = _handle, direction, _PLAIN, *_block_counts(blocks)
    arguments = *sizes, _ONE, *described, _address(x), _ZERO, _address(y)
    return _bound(_BLOCK_PRODUCTS[x.dtype.name], arguments, [*arrays, x, y])


def _generic_bsr(blocks: Any, x: Any, y: Any) -> Multiply:
    arrays, sizes = _upload(blocks), map(c_int64, (*_block_counts(blocks), *blocks.blocksize))
    scalar = _DATA_TYPES[x.dtype.name]
    try:
        descriptor = _create("Bsr", *sizes, *map(_address, arrays), *_INDEXING, scalar, _ROW_MAJOR)
        return _generic(descriptor, _BSR_ALGORITHM, arrays, x, y)
    except (RuntimeError, AttributeError) as error:
        raise NotImplementedError(f"this cuSPARSE has no generic BSR product: {error}") from error


class Spmm:
    """The SpMMs of a SciPy matrix in CSR, and in BSR too if `block_size` is over 1.

    `algorithms` has their names.
    """

    def __init__(self, matrix: Any, block_size: int) -> None:
        self._rows, self._scalar = matrix.shape[0], _DATA_TYPES[matrix.dtype.name]
        self._forms = {"Csr": ((*matrix.shape, matrix.nnz), _upload(matrix))}
        if block_size > 1:
            blocks = matrix.tobsr((block_size, block_size))
            self._forms["Bsr"] = (*_block_counts(blocks), *blocks.blocksize), _upload(blocks)
        self.algorithms = [name for name, (form, *_) in _SPMMS.items() if form in self._forms]

    def product(self, name: str, X: Any) -> Callable[[], Any]:
        """A function that returns A X, for a contiguous X. It or this may raise RuntimeError."""
        form, algorithm, is_preprocessed = _SPMMS[name]
        sizes, arrays = self._forms[form]
        described = *map(c_int64, sizes), *map(_address, arrays), *_INDEXING, self._scalar
        # A descriptor remembers its preprocessed workspace, so no two products share one.
        A = _create(form, *described, *[_ROW_MAJOR] * (form == "Bsr"))
        Y = cupy.zeros((self._rows, X.shape[1]), X.dtype, "C" if X.flags.c_contiguous else "F")
        x, y = map(self._dense, (X, Y))
        common = _handle, _PLAIN, _PLAIN, _ONE, A, x, _ZERO, y, self._scalar, algorithm
        size = c_size_t()
        _call("SpMM_bufferSize", *common, byref(size))
        workspace = cupy.empty(size.value + 8, "uint8")
        if is_preprocessed:
            _call("SpMM_preprocess", *common, _address(workspace))
        multiply = _bound("SpMM", (*common, _address(workspace)), [*arrays, workspace, X])

        def result() -> Any:
            multiply()
            return Y

        return result

    def _dense(self, X: Any) -> c_void_p:
        order, leading = (
            (_ROW_MAJOR, X.shape[1]) if X.flags.c_contiguous else (_COLUMN_MAJOR, len(X))
        )
        sizes = map(c_int64, (*X.shape, leading))
        return _create("DnMat", *sizes, _address(X), self._scalar, order)


# Each takes a SciPy matrix in CSR or BSR, and CuPy's x and y, all of float64 or all of complex128.
# It uploads the matrix, and returns what sets y = A x. Blocks are square. SELL is made on the GPU.
CSR_PRODUCTS: dict[str, Callable[[Any, Any, Any], Multiply]] = {
    "cuSPARSE CSR 1": functools.partial(_csr, _CSR_ALGORITHM_1),
    "cuSPARSE CSR 2": functools.partial(_csr, _CSR_ALGORITHM_2),
    "cuSPARSE SELL 32": functools.partial(_sell, 32),
    "cuSPARSE SELL 256": functools.partial(_sell, 256),
}
BSR_PRODUCTS: dict[str, Callable[[Any, Any, Any], Multiply]] = {
    "cuSPARSE BSR by rows": functools.partial(_bsr, _BY_ROWS),
    "cuSPARSE BSR by columns": functools.partial(_bsr, _BY_COLUMNS),
    "cuSPARSE BSR generic": _generic_bsr,
}
