"""CuPy's sparse matrices and PyTorch's sparse tensors, checked and converted to CSR on a device.

Neither library validates indices by default, so their flags for sorted or coalesced are not read.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from ..backend import Array, Backend, tensors
from .blocks import check_divides
from .conversion import parse_shape
from .coo_assembly import CooAssemblyPlan
from .csr import Csr, check_index_range, keep_pattern, pattern_from_linear_indices
from .segments import segment_ids
from .triplets import check_castable, check_indices, check_inside, linear_indices

_CUPY_INDICES = {
    "csr": ("indptr", "indices"),
    "csc": ("indptr", "indices"),
    "coo": ("row", "col"),
    "dia": ("offsets",),
}


class SparseArrays(NamedTuple):
    """The arrays of a sparse matrix, unchecked, and all on the host or all on the GPU."""

    format: str
    """One of coo, csr, csc, bsr, bsc and dia."""
    shape: tuple[int, int]
    values: Any
    indices: tuple[Any, ...]
    """Rows and columns; offsets and the other axis's indices; or the diagonals' offsets."""

    @property
    def block(self) -> tuple[int, int]:
        return tuple(self.values.shape[1:]) if self.format in ("bsr", "bsc") else (1, 1)


def is_foreign(source: Any) -> bool:
    """Whether `source` is a sparse matrix of CuPy or PyTorch. This imports neither."""
    if tensors.is_tensor(source):
        return tensors.is_sparse(source)
    return hasattr(source, "tocoo") and hasattr(
        getattr(source, "data", None), "__cuda_array_interface__"
    )


def arrays_of(source: Any) -> SparseArrays:
    """The arrays of a matrix that `is_foreign`, which share its memory."""
    if len(source.shape) != 2:
        raise TypeError(f"a matrix has two axes, and the source has shape {tuple(source.shape)}")
    if tensors.is_tensor(source):
        name, values, indices = tensors.sparse_arrays(source)
    else:
        name, values = source.format, source.data
        if name not in _CUPY_INDICES:
            raise TypeError(f"a GPU matrix must be {', '.join(_CUPY_INDICES)}, and it is {name}")
        indices = tuple(getattr(source, attribute) for attribute in _CUPY_INDICES[name])
    return SparseArrays(name, parse_shape(tuple(source.shape)), values, indices)


def to_kept_csr(backend: Backend, source: SparseArrays, dtype: np.dtype) -> Csr:
    """A validated copy of `source`, whose arrays are the back end's. Duplicates are summed."""
    xp, block = backend.xp, source.block
    check_castable(source.values.dtype, dtype, "the source")
    check_divides(block, source.shape)
    shape = source.shape[0] // block[0], source.shape[1] // block[1]
    rows, columns, values = _triplets(xp, source, shape)
    is_scalar = block == (1, 1)
    values = xp.ascontiguousarray(values, dtype).ravel()
    unit = "matrix" if is_scalar else "blocks of the matrix"
    check_inside(xp, shape, (rows, columns, values if is_scalar else None), unit)
    matrix = _if_canonical(xp, shape, rows, columns, values) if is_scalar else None
    if matrix is None:
        with backend.keeping_nothing():
            plan = CooAssemblyPlan(backend, shape, block)
            matrix = plan.assemble(rows, columns, values, drop_zeros=False, dtype=dtype)
    return Csr(keep_pattern(backend, matrix.pattern), backend.keep(matrix.values))


def _if_canonical(
    xp: Any, shape: tuple[int, int], rows: Array, columns: Array, values: Array
) -> Csr | None:
    """The matrix of triplets that are sorted and distinct, or else None."""
    keys = linear_indices(shape, rows, columns)
    if keys.size > 1 and (keys[1:] <= keys[:-1]).any():
        return None
    return Csr(pattern_from_linear_indices(xp, shape, keys), values)


def _triplets(xp: Any, source: SparseArrays, shape: tuple[int, int]) -> tuple[Array, Array, Array]:
    """Rows, columns and values. The indices and `shape` count blocks."""
    if source.format == "dia":
        return _triplets_of_diagonals(xp, source)
    (first, second), values = source.indices, source.values
    check_index_range(values.size, "entries")
    axes = 3 if source.format in ("bsr", "bsc") else 1
    for indices in source.indices if source.format == "coo" else [second]:
        if values.ndim != axes or indices.shape != values.shape[:1]:
            raise ValueError(
                f"the source has indices of shape {indices.shape} "
                f"for values of shape {values.shape}"
            )
    if source.format in ("csr", "bsr"):
        first = _expand(xp, first, shape[0], second.size, "row")
    elif source.format in ("csc", "bsc"):
        first, second = second, _expand(xp, first, shape[1], second.size, "column")
    check_indices(first, second)
    return first, second, values


def check_offsets(offsets: Any, count: int, entries: int, axis: str) -> None:
    """For `count` rows or columns. `offsets` may be NumPy's, CuPy's or PyTorch's."""
    if offsets.shape != (count + 1,):
        raise ValueError(
            f"the source needs {count + 1} integer {axis} offsets, "
            f"and has the shape {tuple(offsets.shape)}"
        )
    if (ends := (int(offsets[0]), int(offsets[-1]))) != (0, entries):
        raise ValueError(
            f"the source's {axis} offsets must run from 0 to {entries}, "
            f"and they run from {ends[0]} to {ends[1]}"
        )
    if (is_falling := offsets[1:] < offsets[:-1]).any():
        first = is_falling.tolist().index(True)
        raise ValueError(f"the source's {axis} offsets decrease at {axis} {first}")


def _expand(xp: Any, offsets: Array, count: int, entries: int, axis: str) -> Array:
    """The row, or column, of each entry."""
    if offsets.dtype.kind not in "iu":
        raise ValueError(f"the source needs integer {axis} offsets, and has {offsets.dtype}")
    check_offsets(offsets, count, entries, axis)
    return segment_ids(xp, offsets.astype(xp.int32))


def _triplets_of_diagonals(xp: Any, source: SparseArrays) -> tuple[Array, Array, Array]:
    """DIA cannot tell a stored zero from padding, so its zeros are left out, as SciPy does."""
    (offsets,), values, (height, width) = source.indices, source.values, source.shape
    if values.ndim != 2 or offsets.shape != values.shape[:1] or offsets.dtype.kind not in "iu":
        raise ValueError(
            f"the source needs an integer offset for each diagonal, and has {offsets.size} "
            f"of {offsets.dtype} for values of shape {values.shape}"
        )
    values = values[:, :width]
    length = values.shape[1]
    rows = (xp.arange(length, dtype=xp.int64) - offsets.astype(xp.int64)[:, None]).ravel()
    values = values.ravel()
    stored = xp.flatnonzero((rows >= 0) & (rows < height) & (values != 0))
    check_index_range(stored.size, "entries")
    return rows[stored], stored % max(length, 1), values[stored]
