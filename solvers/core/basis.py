"""An orthonormal basis, and the two kernels of classical Gram-Schmidt against it.

The kernels use the vectors from 0 to the state's `column`.
"""

from __future__ import annotations

import contextlib

from mattypes.backend import Array
from mattypes.backend.growing import GrowingArray
from mattypes.backend.libcuda import DriverError
from mattypes.backend.memory import PAGE_BYTES

from .space import VectorSpace
from .state import State
from .workspace import Workspace, fused_kernel

_TILE = 256  # Each vector is padded with zeros to whole tiles, so a warp reads it with no test.


def new_basis(space: VectorSpace, count: int) -> Array:
    """`count` vectors of zeros, as the rows of an array."""
    return _as_rows(space, space.backend.zeros(count * _stride(space), space.dtype), count)


class GrowingBasis:
    """As `new_basis`, but only the first `usable` of the `vectors` have memory."""

    def __init__(self, space: VectorSpace, count: int) -> None:
        self._stride, self.usable = _stride(space), 0
        self._memory = GrowingArray(space.backend, count * self._stride, space.dtype)
        self.vectors = _as_rows(space, self._memory.array, count)

    def extend(self, count: int) -> None:
        self._memory.extend(count * self._stride)
        self._memory.array[self.usable * self._stride : count * self._stride].fill(0)
        self.usable = count


def growing_basis(space: VectorSpace, count: int, first: int) -> GrowingBasis | None:
    """One with `first` usable vectors, if they are large and one GPU has room for all `count`."""
    size, is_alone = space.size * space.dtype.itemsize, not space.comm.is_parallel
    is_large = space.on_gpu and is_alone and size >= PAGE_BYTES and first < count
    if is_large and count * size < space.backend.free_bytes():
        with contextlib.suppress(DriverError):
            basis = GrowingBasis(space, count)
            basis.extend(first)
            return basis
    return None


def _stride(space: VectorSpace) -> int:
    return -(-space.size // _TILE) * _TILE


def _as_rows(space: VectorSpace, flat: Array, count: int) -> Array:
    return flat.reshape(count, _stride(space))[:, : space.size]


@fused_kernel(State)
def project(workspace: Workspace, V: Array, w: Array, d: Array | None, h: Array) -> None:
    """w = d w, if d is given; then h = V^H w."""
    if d is not None:
        w *= d
    count = workspace.state.column + 1
    h[:count] = workspace.allreduce(*(V[:count] @ w.conj()).conj())


@fused_kernel(State)
def subtract_projection(workspace: Workspace, V: Array, w: Array, h: Array) -> None:
    """w = w - V h"""
    count = workspace.state.column + 1
    w -= h[:count].astype(w.dtype) @ V[:count]
