"""Diagonal and block-diagonal operators."""

from __future__ import annotations

from mattypes.backend import Array
from mattypes.sparse.triplets import check_castable

from . import counting, vector_kernels
from .operator import DeviceOperator
from .space import VectorSpace


class Diagonal(DeviceOperator):
    """A diagonal operator. The Krylov methods fuse it into their own kernels.

    Parameters
    ----------
    space : VectorSpace
        The space of its vectors.
    entries : array, optional
        One for each local row. They are copied unless they are a vector of `space`. None gives
        the identity.

    Examples
    --------
    >>> from mattypes import solvers
    >>> class Unscaled(solvers.PreconditionerMethod):
    ...     name = "unscaled"
    ...     def setup(self, problem):
    ...         return solvers.Diagonal(problem.space)
    """

    capturable = True

    def __init__(self, space: VectorSpace, entries: Array | None = None) -> None:
        self.space, self.entries = space, None if entries is None else _as_vector(space, entries)
        name = "none" if entries is None else "a diagonal"
        self.description = f"{name}, inside the solver's kernels"

    def apply(self, x: Array, y: Array) -> None:
        self.space.multiply(y, self.entries, x)

    def adjoint(self) -> Diagonal:
        if self.entries is None or not self.space.is_complex:
            return self
        entries = self.space.vector()
        self.space.run(vector_kernels.take_conjugate, entries, self.entries)
        return Diagonal(self.space, entries)

    def transpose(self) -> Diagonal:
        return self

    def widened(self, width: int) -> Diagonal:
        space = self.space.resized(self.space.size * width)
        if self.entries is None:
            return Diagonal(space)
        entries = space.empty((space.size,))
        entries.reshape(self.space.size, width)[...] = self.entries[:, None]
        return Diagonal(space, entries)

    def permuted(self, order: Array) -> Diagonal:
        """The diagonal whose entry i is this one's entry `order[i]`."""
        if self.entries is None:
            return self
        entries = self.space.vector()
        self.space.run(vector_kernels.gather, entries, self.entries, order)
        return Diagonal(self.space, entries)


def _as_vector(space: VectorSpace, entries: Array) -> Array:
    """Kernels see only an address, so the entries must be exactly what they expect."""
    xp = space.backend.xp
    array = xp.asarray(entries)
    if array.shape != (space.size,):
        raise ValueError(f"the diagonal has shape {array.shape}, and ({space.size},) is needed")
    if array is entries and array.dtype == space.dtype and array.flags.c_contiguous:
        return array
    check_castable(array.dtype, space.dtype, "the diagonal")
    vector = space.vector()
    vector[...] = array
    return vector


class BlockDiagonal(DeviceOperator):
    """Square blocks on the diagonal, stored as `multiply_block_diagonal` takes them."""

    capturable = True

    def __init__(self, space: VectorSpace, blocks: Array, block_size: int) -> None:
        self.space, self._blocks, self._block_size = space, blocks, block_size
        self.description = f"{block_size} x {block_size} blocks, on the solver's device"

    def apply(self, x: Array, y: Array) -> None:
        self.space.run(vector_kernels.multiply_block_diagonal, y, self._blocks, self._block_size, x)
        counting.add_flops(2 * self._blocks.size)

    def adjoint(self) -> BlockDiagonal:
        backend, size = self.space.backend, self._block_size
        with backend.set_up():
            swapped = self._blocks.reshape(size, -1, size).transpose(2, 1, 0)
            return BlockDiagonal(self.space, backend.keep(swapped.conj().ravel()), size)
