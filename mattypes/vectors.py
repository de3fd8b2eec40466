"""Products on the arrays that users bring: NumPy's, and any with `__cuda_array_interface__`."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from typing import Any

import numpy as np

from .backend import Array, Backend, Operand
from .ops.triplets import check_castable

Multiply = Callable[[Operand, "Operand | None", Operand], None]


def on_gpu(array: Any) -> bool:
    return hasattr(array, "__cuda_array_interface__")


def layout_of(array: Any) -> tuple[tuple[int, ...], np.dtype]:
    """The shape and the scalar type of an array on either side; of None, those of no numbers."""
    if on_gpu(array):
        interface = array.__cuda_array_interface__
        return tuple(interface["shape"]), np.dtype(interface["typestr"])
    array = np.asarray([] if array is None else array)
    return array.shape, array.dtype


def scope_of(backend: Any, *arrays: Any) -> contextlib.AbstractContextManager[None]:
    """The scope in which `backend` may work on the user's `arrays`."""
    if not any(map(on_gpu, arrays)):
        return contextlib.nullcontext()
    if backend.name != "cuda":
        raise TypeError("the array is on a GPU and the matrix on the host; use the device cuda")
    return backend.for_user_arrays(*arrays)


class Vectors:
    """Checks and converts the operands of one product with a matrix of `shape` and `dtype`."""

    def __init__(
        self,
        backend: Backend,
        shape: tuple[int, int],
        dtype: np.dtype,
        names: tuple[str, str] = ("x", "z"),
    ) -> None:
        """`names` are what errors call x and z."""
        self._names = names
        self._backend: Any = backend
        self._shape = shape
        self._dtype = dtype

    def apply(self, multiply: Multiply, x: Any, z: Any, y: Any) -> Any:
        """y = A x + z through `multiply`. A missing y is made where x is."""
        rows, columns = self._shape
        with scope_of(self._backend, x, z, y):
            source = self._input(x, self._names[0], columns)
            addend = None if z is None else self._input(z, self._names[1], rows)
            if y is None:
                y = self._module(source).empty(rows, self._dtype)
            result = self._output(y, rows)
            if _overlap(source, result):
                source = source.copy()
            if addend is not None and _overlap(addend, result):
                addend = result if _address(addend) == _address(result) else addend.copy()
            multiply(
                _operand(source), None if addend is None else _operand(addend), _operand(result)
            )
        return y

    def apply_to_columns(self, multiply: Multiply, x: Any) -> Array:
        """A x for a vector, or for each column of a dense matrix."""
        with scope_of(self._backend, x):
            x = self._array(x)
            if x.ndim != 2:
                return self.apply(multiply, x, None, None)
            if x.shape[0] != self._shape[1]:
                raise ValueError(f"x has {x.shape[0]} rows, and {self._shape[1]} are needed")
            result = self._module(x).empty((self._shape[0], x.shape[1]), self._dtype, order="F")
            for k in range(x.shape[1]):
                self.apply(multiply, x[:, k], None, result[:, k])
            return result

    def _module(self, array: Array) -> Any:
        return np if isinstance(array, np.ndarray) else self._backend.xp

    def _array(self, given: Any) -> Array:
        return self._backend.view(given) if on_gpu(given) else np.asarray(given)

    def _input(self, given: Any, name: str, size: int) -> Array:
        array = self._array(given)
        _check_shape(array, name, size)
        check_castable(array.dtype, self._dtype, name)
        array = self._module(array).ascontiguousarray(array, self._dtype)
        return array if _is_aligned(array) else array.copy()

    def _output(self, given: Any, size: int) -> Array:
        if not (on_gpu(given) or isinstance(given, np.ndarray)):
            raise TypeError(
                f"y must be an array that can be written to, not {type(given).__name__}"
            )
        array = self._array(given)
        _check_shape(array, "y", size)
        if array.dtype != self._dtype:
            raise TypeError(f"y is {array.dtype}, and the matrix {self._dtype}")
        locked = (
            given.__cuda_array_interface__["data"][1] if on_gpu(given) else not array.flags["W"]
        )
        if locked or not array.flags.c_contiguous or not _is_aligned(array):
            raise ValueError("y must be writable, contiguous and aligned")
        return array


def _check_shape(array: Array, name: str, size: int) -> None:
    if array.shape != (size,):
        raise ValueError(f"{name} has shape {array.shape}, and ({size},) is needed")


def _address(array: Array) -> int:
    return int(array.ctypes.data if isinstance(array, np.ndarray) else array.data.ptr)


def _is_aligned(array: Array) -> bool:
    if isinstance(array, np.ndarray):
        return array.flags.aligned
    return bool(array.data.ptr % array.itemsize == 0)


def _overlap(a: Array, b: Array) -> bool:
    """Host and GPU addresses share one space, so this holds for any two contiguous arrays."""
    return bool(_address(a) < _address(b) + b.nbytes and _address(b) < _address(a) + a.nbytes)


def _operand(array: Array) -> Operand:
    return array if isinstance(array, np.ndarray) else int(array.data.ptr)
