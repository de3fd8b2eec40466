"""Conversion of a user's SciPy matrix, dense array or shape to a CSR matrix on the host."""

from __future__ import annotations

import numbers
from typing import Any

import numpy as np

from ..backend import threads
from .csr import Csr, Pattern, check_index_range, empty_pattern, scalar_type
from .triplets import cast


def is_shape(source: Any) -> bool:
    return isinstance(source, tuple) and all(isinstance(n, numbers.Integral) for n in source)


def parse_shape(shape: Any) -> tuple[int, int]:
    if not is_shape(shape) or len(shape) != 2 or min(shape) < 0:
        raise ValueError(f"a shape is two sizes, neither negative, not {shape}")
    check_index_range(max(shape), "rows or columns")
    return int(shape[0]), int(shape[1])


def to_csr(source: Any, dtype: Any = None) -> Csr:
    """Return a validated copy of `source`. Stored zeros are kept and duplicates are summed."""
    if is_shape(source):
        pattern = empty_pattern(parse_shape(source))
        return Csr(pattern, np.zeros(0, scalar_type(dtype)))

    import scipy.sparse

    given = type(source).__name__
    if not scipy.sparse.issparse(source):
        source = np.asarray(source)
    if source.ndim != 2 or source.dtype.kind not in "biufc":
        raise TypeError(
            "a matrix is made from a SciPy sparse matrix, a 2-D array of numbers or a shape, "
            f"not from {f'a {source.ndim}-D array of {source.dtype}' if source.ndim else given}"
        )
    dtype = scalar_type(promote_scalar_type(source.dtype) if dtype is None else dtype)
    check_index_range(max(source.shape), "rows or columns")
    if isinstance(source, np.ndarray):
        matrix = scipy.sparse.csr_array(cast(source, dtype, "the source"))
    elif source.format == "csr":
        arrays = cast(source.data, dtype, "the source"), source.indices, source.indptr
        if arrays[0].size > threads.PIECE_SIZE and _is_canonical(source.shape, *arrays):
            return _copy_on_threads(source, arrays[0])
        matrix = scipy.sparse.csr_array(arrays, shape=source.shape, copy=True)
    else:
        coo = source.tocoo()
        triplets = cast(coo.data, dtype, "the source"), (coo.row, coo.col)
        matrix = scipy.sparse.csr_array(triplets, shape=source.shape)
    matrix.check_format(full_check=True)  # Kernels do not check their indices.
    matrix.sum_duplicates()
    check_index_range(matrix.nnz, "entries")
    offsets, columns = (a.astype(np.int32, copy=False) for a in (matrix.indptr, matrix.indices))
    return Csr(Pattern(matrix.shape, offsets, columns), matrix.data)


def canonical(matrix: Csr) -> Csr:
    """`matrix` itself if its columns are sorted and distinct, or else a copy that has such."""
    shape, offsets, columns = matrix.pattern.shape, matrix.pattern.offsets, matrix.pattern.columns
    if not columns.size or _is_canonical(shape, matrix.values, columns, offsets):
        return matrix

    import scipy.sparse

    return to_csr(scipy.sparse.csr_array((matrix.values, columns, offsets), shape=shape))


def _is_canonical(shape: tuple[int, int], values: Any, columns: Any, offsets: Any) -> bool:
    """Whether these CSR arrays are valid, with sorted and distinct columns and no spare room.

    Any others are left to SciPy, which repairs them or names their fault, on one thread.
    """
    rows, entries = shape[0], values.size
    if not (
        all(isinstance(a, np.ndarray) and a.dtype.kind == "i" for a in (columns, offsets))
        and values.shape == columns.shape == (entries,)
        and offsets.shape == (rows + 1,)
        and (offsets[0], offsets[-1]) == (0, entries)
    ):
        return False

    def test(piece: slice) -> bool:
        bounds = offsets[piece.start : piece.stop + 1]
        if bounds[0] < 0 or bounds[-1] > entries or (bounds[1:] < bounds[:-1]).any():
            return False
        own = columns[bounds[0] : bounds[-1]]
        in_order = np.empty(own.size + 1, bool)
        np.greater(own[1:], own[:-1], out=in_order[1:-1])
        in_order[np.subtract(bounds, bounds[0], dtype=np.intp)] = True  # A row starts anywhere.
        return bool(in_order.all() and (not own.size or 0 <= own.min() <= own.max() < shape[1]))

    return threads.holds_everywhere(test, rows, max(rows * threads.PIECE_SIZE // entries, 1))


def _copy_on_threads(source: Any, values: np.ndarray) -> Csr:
    """A copy of a canonical CSR matrix. `values` are its own, or have been cast from them."""
    check_index_range(values.size, "entries")
    offsets, columns = (threads.copy(a, np.int32) for a in (source.indptr, source.indices))
    if np.may_share_memory(values, source.data):
        values = threads.copy(values)
    return Csr(Pattern(parse_shape(source.shape), offsets, columns), values)


def promote_scalar_type(dtype: np.dtype) -> np.dtype:
    """Return the scalar type of a matrix made from an array of `dtype`."""
    smallest = {"f": np.float32, "c": np.complex128}.get(dtype.kind, np.float64)
    return np.promote_types(dtype, smallest)
