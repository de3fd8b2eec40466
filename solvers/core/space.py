"""`VectorSpace`: where a solver's vectors live, and the elementwise operations on them."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np

from mattypes.backend import Array, Kernel, Operand
from mattypes.backend.counters import Counters
from mattypes.backend.memory import ALIGNMENT, PAGE_BYTES, SMALL_BYTES

from . import vector_kernels
from .communicator import SERIAL, Communicator


@dataclasses.dataclass(frozen=True)
class VectorSpace:
    """Vectors of one size and scalar type on one back end. Its methods need `backend.active()`."""

    backend: Any
    size: int
    """The number of local rows."""
    dtype: np.dtype
    counters: Counters
    comm: Communicator = SERIAL
    allocate: Callable[[tuple[int, ...], Any], Array] | None = None
    """An allocator to use in place of `backend.empty`."""

    @property
    def on_gpu(self) -> bool:
        return bool(self.backend.name == "cuda")

    @property
    def is_complex(self) -> bool:
        return self.dtype.kind == "c"

    def resized(self, size: int) -> VectorSpace:
        return dataclasses.replace(self, size=size)

    def vector(self) -> Array:
        """A new vector of zeros."""
        vector = self.empty((self.size,))
        vector.fill(0)
        return vector

    def vectors(self, count: int) -> tuple[Array, ...]:
        """New vectors of zeros. On a GPU large ones share an allocation, as each of those is slow.

        Each starts where an allocation of its own could.
        """
        size = self.size * self.dtype.itemsize
        if not self.on_gpu or size <= SMALL_BYTES:
            return tuple(self.vector() for _ in range(count))
        unit = PAGE_BYTES if size > PAGE_BYTES // 2 else ALIGNMENT
        stride = -(-size // unit) * unit // self.dtype.itemsize
        block = self.resized(count * stride).vector()
        return tuple(block[k * stride : k * stride + self.size] for k in range(count))

    def empty(self, shape: tuple[int, ...]) -> Array:
        return (self.allocate or self.backend.empty)(shape, self.dtype)

    def upload(self, array: np.ndarray) -> Array:
        """A flat copy of the host's `array` on the device."""
        copy = self.backend.zeros(array.size, array.dtype)
        self.copy_in(array.ravel(), copy)
        return copy

    def copy_in(self, source: Operand, target: Array) -> None:
        """Fill the device's array `target` from a host array or a GPU address."""
        self.backend.copy_in(source, target, self.counters)

    def copy_out(self, source: Array, target: Operand) -> None:
        """Fill a host array or a GPU address from the device's array `source`."""
        self.backend.copy_out(source, target, self.counters)

    def operand(self, vector: Array) -> Operand:
        """A vector of the device, in the form that `copy_in` and `copy_out` take."""
        return self.backend.address(vector) if self.on_gpu else vector

    def max(self, array: Array) -> float:
        """The largest element on any rank, of an array with no negative one. Collective."""
        return self.comm.max(float(array.max()) if array.size else 0.0)

    def run(self, kernel: Kernel, vector: Array, *arguments: Any) -> None:
        """Run an elementwise kernel, with one thread for each element of `vector`.

        The host function gets `(vector, *arguments)`. The CUDA kernel gets the size before those.
        """
        if self.on_gpu:
            kernel.run(self.backend, self.dtype, vector.size, vector.size, vector, *arguments)
        else:
            kernel.host(vector, *arguments)

    def axpy(self, out: Array, a: float, x: Array, y: Array | None = None) -> None:
        """out = a x + y. Any two of the vectors may be the same."""
        self.run(vector_kernels.axpy, out, a, None, x, y)

    def multiply(self, out: Array, d: Array | None, x: Array) -> None:
        """out = d x, element by element. A d of None copies x."""
        self.run(vector_kernels.axpy, out, 1.0, d, x, None)
