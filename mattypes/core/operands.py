"""SpMV on a user's vectors: NumPy arrays, and any array with `__cuda_array_interface__`."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from ..backend import Array, Backend, Operand
from ..backend.columns import is_by_rows
from ..sparse.triplets import check_castable

Multiply = Callable[[Operand, "Operand | None", Operand], object]


class Multiplier(Protocol):
    def multiply(self, x: Operand, z: Operand | None, y: Operand) -> None: ...

    def multiply_columns(self, X: Array, Y: Array) -> bool: ...


def on_gpu(array: Any) -> bool:
    return hasattr(array, "__cuda_array_interface__")


def as_array(backend: Any, given: Any) -> Array:
    """`given` as CuPy's array if it is on the GPU, and otherwise as NumPy's."""
    return backend.view(given) if on_gpu(given) else np.asarray(given)


def shape_and_dtype(array: Any) -> tuple[tuple[int, ...], np.dtype]:
    """The shape and the scalar type of a host or GPU array. None counts as an empty array."""
    if on_gpu(array):
        interface = array.__cuda_array_interface__
        return tuple(interface["shape"]), np.dtype(interface["typestr"])
    array = np.asarray([] if array is None else array)
    return array.shape, array.dtype


def stream_scope(backend: Any, *arrays: Any) -> contextlib.AbstractContextManager[None]:
    """A scope that orders the work of `backend` with the streams of the user's `arrays`."""
    if not any(map(on_gpu, arrays)):
        return contextlib.nullcontext()
    if backend.name != "cuda":
        raise TypeError("the array is on a GPU and the matrix on the host; use the device cuda")
    return backend.for_user_arrays(*arrays)


class OperandAdapter:
    """Checks and converts the operands of one product with a matrix of `shape` and `dtype`."""

    def __init__(
        self,
        backend: Backend,
        shape: tuple[int, int],
        dtype: np.dtype,
        names: tuple[str, str] = ("x", "z"),
        *,
        flatten: bool = False,
    ) -> None:
        """`names` are what errors call x and z. With `flatten`, either may be an n x 1 matrix."""
        self._flatten = flatten
        self._names = names
        self._backend: Any = backend
        self._shape = shape
        self._dtype = dtype

    def apply(self, multiply: Multiply, x: Any, z: Any, y: Any) -> Any:
        """Compute y = A x + z with `multiply`. If y is None, allocate it on the same side as x."""
        with stream_scope(self._backend, x, z, y):
            source, addend = self._inputs(x, z)
            if y is None:
                y = self._result(source, self._dtype)
                _multiply(multiply, source, addend, y)
                return y
            memory = self._output(y, self._shape[0])
            _multiply(multiply, source, addend, memory)
            if memory is not y and not isinstance(memory, np.ndarray):
                self._backend.finish_output(y, memory)
            return y

    def apply_to_columns(self, A: Multiplier, x: Any, *, conjugate: bool = False) -> Array:
        """A x, or conj(A) x, for a vector or for each column of a dense matrix."""
        with stream_scope(self._backend, x):
            x = as_array(self._backend, x)
            result = self._result(x, self._dtype)
            self._fill_columns(A, x.conj() if conjugate else x, result)
            return self._module(x).conjugate(result, out=result) if conjugate else result

    def apply_to_complex(self, A: Multiplier, x: Any) -> Array:
        """`apply_to_columns` for a real matrix and a complex x."""
        with stream_scope(self._backend, x):
            x = as_array(self._backend, x)
            result = self._result(x, np.result_type(self._dtype, np.complex64))
            part = self._module(x).empty_like(result, self._dtype)
            for source, target in (x.real, result.real), (x.imag, result.imag):
                self._fill_columns(A, source, part)
                target[...] = part
            return result

    def _fill_columns(self, A: Multiplier, x: Array, result: Array) -> None:
        if x.ndim != 2:
            _multiply(A.multiply, *self._inputs(x, None), result)
            return
        if x.shape[0] != self._shape[1]:
            raise ValueError(f"x has {x.shape[0]} rows, and {self._shape[1]} are needed")
        check_castable(x.dtype, self._dtype, self._names[0])
        x = x.astype(self._dtype, copy=False)
        x = x if _is_aligned(x) else x.copy()
        if x.size and result.size and A.multiply_columns(x, result):
            return
        for k in range(x.shape[1]):
            y = self._module(x).ascontiguousarray(result[:, k])
            _multiply(A.multiply, *self._inputs(x[:, k], None), y)
            if _address(y) != _address(result[:, k]):
                result[:, k] = y

    def _result(self, x: Array, dtype: np.dtype) -> Array:
        """It is stored by rows if x is."""
        shape = (self._shape[0], x.shape[1]) if x.ndim == 2 else self._shape[:1]
        order = "C" if x.ndim == 2 and is_by_rows(x) else "F"
        empty: Any = np.empty if isinstance(x, np.ndarray) else self._backend.result
        return empty(shape, dtype, order)

    def _inputs(self, x: Any, z: Any) -> tuple[Array, Array | None]:
        rows, columns = self._shape
        source = self._input(x, self._names[0], columns)
        return source, None if z is None else self._input(z, self._names[1], rows)

    def _module(self, array: Array) -> Any:
        return np if isinstance(array, np.ndarray) else self._backend.xp

    def _input(self, given: Any, name: str, size: int) -> Array:
        array = as_array(self._backend, given)
        if self._flatten and array.shape == (size, 1):
            array = array[:, 0]
        _check_shape(array, name, size)
        check_castable(array.dtype, self._dtype, name)
        array = self._module(array).ascontiguousarray(array, self._dtype)
        return array if _is_aligned(array) else array.copy()

    def _output(self, given: Any, size: int) -> Array:
        interface = getattr(given, "__cuda_array_interface__", None)
        if not (interface or isinstance(given, np.ndarray)):
            raise TypeError(
                f"y must be an array that can be written to, not {type(given).__name__}"
            )
        array = (self._backend.xp if interface else np).asarray(given)
        _check_shape(array, "y", size)
        if array.dtype != self._dtype:
            raise TypeError(f"y is {array.dtype}, and the matrix {self._dtype}")
        locked = interface["data"][1] if interface else not array.flags["W"]
        if locked or not array.flags.c_contiguous or not _is_aligned(array):
            raise ValueError("y must be writable, contiguous and aligned")
        return array


def _multiply(multiply: Multiply, x: Array, z: Array | None, y: Array) -> None:
    if _overlap(x, y):
        x = x.copy()
    if z is not None and _overlap(z, y):
        z = y if _address(z) == _address(y) else z.copy()
    multiply(_operand(x), None if z is None else _operand(z), _operand(y))


def _check_shape(array: Array, name: str, size: int) -> None:
    if array.shape != (size,):
        raise ValueError(f"{name} has shape {array.shape}, and ({size},) is needed")


def _address(array: Array) -> int:
    return int(array.ctypes.data if isinstance(array, np.ndarray) else array.data.ptr)


def _is_aligned(array: Array) -> bool:
    if isinstance(array, np.ndarray):
        return array.flags.aligned
    return not any(number % array.itemsize for number in (array.data.ptr, *array.strides))


def _overlap(a: Array, b: Array) -> bool:
    """Host and GPU addresses share one space, so this holds for any two contiguous arrays."""
    return bool(_address(a) < _address(b) + b.nbytes and _address(b) < _address(a) + a.nbytes)


def _operand(array: Array) -> Operand:
    return array if isinstance(array, np.ndarray) else int(array.data.ptr)
