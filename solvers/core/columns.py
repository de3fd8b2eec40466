"""Functions that apply an operator of vectors to the columns of a dense matrix of any strides."""

from __future__ import annotations

from collections.abc import Callable

from mattypes.backend import Array
from mattypes.backend.columns import copy_block

from .space import VectorSpace

Apply = Callable[[Array, Array], None]


def staged(apply: Apply, space: VectorSpace, *, by_rows: bool) -> Apply:
    """For an `apply` that needs its operands contiguous: by rows, or else in each column.

    The copies of other operands are kept, so the result serves one number of columns.
    """
    buffers: dict[int, Array] = {}

    def fitting(role: int, array: Array) -> Array:
        if array.flags.c_contiguous if by_rows else array[:, :1].flags.f_contiguous:
            return array
        if role not in buffers:
            buffers[role] = space.backend.empty((array.size,), space.dtype)
        return buffers[role].reshape(array.shape, order="C" if by_rows else "F")

    def apply_to_copies(X: Array, Y: Array) -> None:
        source, target = fitting(0, X), fitting(1, Y)
        if source is not X:
            copy_block(space.backend, X, source)
        apply(source, target)
        if target is not Y:
            copy_block(space.backend, target, Y)

    return apply_to_copies


def one_by_one(apply: Apply) -> Apply:
    def apply_to_each(X: Array, Y: Array) -> None:
        for k in range(X.shape[1]):
            apply(X[:, k], Y[:, k])

    return apply_to_each
