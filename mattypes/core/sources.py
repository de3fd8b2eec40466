"""A new matrix from what a user has: a shape, a dense array, or any library's sparse matrix."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np

from ..backend import select
from ..sparse import foreign
from ..sparse.conversion import is_shape, promote_scalar_type, to_csr
from ..sparse.csr import Csr, scalar_type
from .offload import Offload
from .operands import as_array, on_gpu, shape_and_dtype, stream_scope
from .spec import StorageSpec
from .state import MatrixState

SpecFor = Callable[[tuple[int, int], "tuple[int, int] | None"], StorageSpec]
"""Gives the storage for the source's shape and the source's block size."""


def is_sparse(source: Any) -> bool:
    """Whether `source` is a sparse matrix of SciPy, CuPy or PyTorch."""
    return hasattr(source, "tocsr") or foreign.is_foreign(source)


def dtype_of(source: Any) -> np.dtype:
    """The type of the values of a matrix that `is_sparse`."""
    if foreign.is_foreign(source):
        return shape_and_dtype(foreign.arrays_of(source).values)[1]
    return np.dtype(source.dtype)


def copy_of(source: Any, dtype: Any, spec_for: SpecFor) -> MatrixState:
    """A validated copy, whose values are current on the side on which the source's are."""
    if foreign.is_foreign(source):
        return from_arrays(foreign.arrays_of(source), dtype, spec_for)
    if on_gpu(source):
        raise TypeError("a dense matrix must be on the host; a sparse one may be on the GPU")
    content = to_csr(source, dtype)
    block = source.blocksize if getattr(source, "format", None) == "bsr" else (1, 1)
    spec = spec_for(content.pattern.shape, None if block == (1, 1) else block)
    return MatrixState.from_csr(spec, content, assembled=not is_shape(source))


def stored_like(other: MatrixState, source: Any, dtype: np.dtype) -> MatrixState:
    """A copy of `source` with the type, the options and the device of `other`."""
    return copy_of(source, dtype, lambda _, block: dataclasses.replace(other.spec, block=block))


def from_arrays(source: foreign.SparseArrays, dtype: Any, spec_for: SpecFor) -> MatrixState:
    """`copy_of`, for the arrays of a sparse matrix."""
    given_type = shape_and_dtype(source.values)[1]
    dtype = scalar_type(promote_scalar_type(given_type) if dtype is None else dtype)
    spec = spec_for(source.shape, None if source.block == (1, 1) else source.block)
    if not on_gpu(source.values):
        return MatrixState.from_csr(spec, foreign.to_kept_csr(select("cpu"), source, dtype))
    backend = spec.backend

    def convert() -> Csr:
        values, *indices = (as_array(backend, each) for each in (source.values, *source.indices))
        viewed = source._replace(values=values, indices=tuple(indices))
        return foreign.to_kept_csr(backend, viewed, dtype)

    with stream_scope(backend, source.values, *source.indices), backend.set_up():
        content = convert()
    return from_device_csr(spec, content)


def from_device_csr(spec: StorageSpec, content: Csr) -> MatrixState:
    """A matrix that takes over kept arrays of the device. Its first SpMV builds the layout."""
    offload = Offload(spec)
    offload.write_device_csr(content)
    return MatrixState.from_offload(offload, content.values.dtype)
