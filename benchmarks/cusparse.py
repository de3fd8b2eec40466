"""cuSPARSE's products, called directly, as peers."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Iterator
from ctypes import byref, c_double, c_int64, c_size_t, c_void_p
from typing import Any

import cupy
import scipy.sparse

_FLOAT64, _INT32, _PLAIN, _ZERO_BASED = 1, 2, 0, 0
_CSR_ALGORITHMS = {"cuSPARSE CSR 1": 2, "cuSPARSE CSR 2": 3}
_BSR_ALGORITHM, _ROW_MAJOR = 6, 2
_ONE, _ZERO = byref(c_double(1)), byref(c_double(0))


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


def _generic(descriptor: c_void_p, algorithm: int, x: Any, y: Any) -> Callable[[], None]:
    x_, y_ = (_create("DnVec", c_int64(v.size), _address(v), _FLOAT64) for v in (x, y))
    common = _handle, _PLAIN, _ONE, descriptor, x_, _ZERO, y_, _FLOAT64, algorithm
    size = c_size_t()
    _call("SpMV_bufferSize", *common, byref(size))
    workspace = cupy.empty(size.value + 8, "uint8")
    if algorithm != _BSR_ALGORITHM:
        _call("SpMV_preprocess", *common, _address(workspace))
    return lambda: _call("SpMV", *common, _address(workspace))


def products(
    matrix: scipy.sparse.csr_array, block: int, x: Any, y: Any
) -> Iterator[tuple[str, Callable[[], None]]]:
    """Each of cuSPARSE's ways to set y = A x. One is valid until the next is asked for."""
    indexing = _INT32, _INT32, _ZERO_BASED, _FLOAT64
    arrays = [cupy.asarray(a) for a in (matrix.indptr, matrix.indices, matrix.data)]
    for name, algorithm in _CSR_ALGORITHMS.items():
        sizes = map(c_int64, (*matrix.shape, matrix.nnz))
        descriptor = _create("Csr", *sizes, *map(_address, arrays), *indexing)
        yield name, _generic(descriptor, algorithm, x, y)
    if block == 1:
        return
    blocks = matrix.tobsr((block, block))
    counts = matrix.shape[0] // block, matrix.shape[1] // block, blocks.indices.size
    offsets, columns, values = map(cupy.asarray, (blocks.indptr, blocks.indices, blocks.data))
    for direction, order in enumerate(("by rows", "by columns")):
        stored = values if direction == 0 else values.transpose(0, 2, 1).copy()
        described = _create("MatDescr"), *map(_address, (stored, offsets, columns)), block
        call = (
            _handle,
            direction,
            _PLAIN,
            *counts,
            _ONE,
            *described,
            _address(x),
            _ZERO,
            _address(y),
        )
        yield f"cuSPARSE BSR {order}", lambda call=call: _call("Dbsrmv", *call)  # type: ignore[misc]
    try:
        sizes = map(c_int64, (*counts, block, block))
        addresses = map(_address, (offsets, columns, values))
        descriptor = _create("Bsr", *sizes, *addresses, *indexing, _ROW_MAJOR)
        generic = _generic(descriptor, _BSR_ALGORITHM, x, y)
    except RuntimeError as error:
        print(f"This cuSPARSE has no generic BSR product: {error}")
    else:
        yield "cuSPARSE BSR generic", generic
