"""Checks the arguments of a launch against a kernel's parameters, and packs them for the driver."""

from __future__ import annotations

import struct
from collections.abc import Sequence
from typing import Any

import numpy as np

from .declarations import Parameter, Pointer, Struct

_ADDRESS_BYTES = 8
_INTEGERS = (int, np.integer, np.bool_)
_REALS = (float, np.floating, *_INTEGERS)
_ACCEPTED_TYPES = {"f": _REALS, "c": (complex, np.complexfloating, *_REALS)}
_PLAIN_TYPES = {"f": float, "c": complex, "b": bool}
"""By the kind of a parameter, the Python type whose values need no check. The default is int."""
_LETTERS = {"l": "q", "L": "Q", "D": "dd"}  # Where NumPy's differ from those of `struct`.


class Signature:
    """The parameters of the kernel `name`, or those of them that follow the first `offset` bytes.

    Attributes
    ----------
    layout
        The layout of the parameter buffer.
    pack_numbers
        Packs arguments that are all numbers or addresses, with the fields of structs in line.
        It is faster than `pack`, and checks only their count and that integers are integers.
    """

    def __init__(self, name: str, parameters: Sequence[Parameter], offset: int = 0) -> None:
        self.name, self.parameters = name, tuple(parameters)
        self._format, self._count = "=", 0
        # Each list has positions in the arguments, as they are once the structs before are spread.
        self._structs: list[tuple[int, Struct, str]] = []
        self._pointers: list[tuple[int, np.dtype | None, str]] = []
        self._numbers: list[tuple[int, type, np.dtype, str]] = []
        self._complexes: list[int] = []
        for parameter in parameters:
            self._lay_out(parameter, offset, f"{name}: {parameter.name}")
        self.layout = struct.Struct(self._format)
        self.pack_numbers = self.layout.pack

    def _lay_out(self, parameter: Parameter, offset: int, where: str) -> None:
        def align() -> None:
            self._format += "x" * (-(offset + struct.calcsize(self._format)) % _align(parameter))

        align()
        if isinstance(parameter, Struct):
            self._structs.append((self._count, parameter, where))
            for field in parameter.fields:
                self._lay_out(field, offset, f"{where}.{field.name}")
            align()
            return
        if isinstance(parameter, Pointer):
            self._format += "Q"
            self._pointers.append((self._count, parameter.element, where))
        else:
            dtype = parameter.dtype
            self._format += _LETTERS.get(dtype.char, dtype.char)
            self._numbers.append((self._count, _PLAIN_TYPES.get(dtype.kind, int), dtype, where))
            self._complexes[:0] = [self._count] * (dtype.kind == "c")
        self._count += 1

    def pack(self, arguments: Sequence[Any]) -> bytes:
        """The kernel's parameter buffer. Raises TypeError if an argument does not fit.

        A set-up is bound by its launches, so the usual argument costs no call of a function.
        """
        if len(arguments) != len(self.parameters):
            raise TypeError(_wrong_count(self.name, self.parameters, arguments))
        flat = list(arguments)
        for k, parameter, where in self._structs:
            if not isinstance(value := flat[k], tuple):
                kind = type(value).__name__
                raise TypeError(f"{where} is a struct and must be a tuple, not {kind}")
            if len(value) != len(parameter.fields):
                raise TypeError(_wrong_count(where, parameter.fields, value))
            flat[k : k + 1] = value
        for k, plain, dtype, where in self._numbers:
            if type(flat[k]) is not plain:
                flat[k] = _checked_number(flat[k], dtype, where)
        for k, element, where in self._pointers:
            if (value := flat[k]) is None:
                flat[k] = 0
            elif type(value) is not int:
                try:
                    dtype, strides = value.dtype, value.strides
                    flat[k] = value.ctypes.data if isinstance(value, np.ndarray) else value.data.ptr
                except AttributeError:
                    expected, kind = "an array, an address or None", type(value).__name__
                    raise TypeError(f"{where} must be {expected}, not {kind}") from None
                if dtype is not element or strides[-1:] != (dtype.itemsize,):
                    _check_array(value, element, where)
        for k in self._complexes:
            flat[k : k + 1] = flat[k].real, flat[k].imag
        try:
            return self.pack_numbers(*flat)
        except struct.error as error:
            raise OverflowError(f"{self.name}: an argument is out of range: {error}") from None

    def split(self, leading: Sequence[Any]) -> tuple[bytes, Signature]:
        """The packed `leading` arguments, and the signature of the rest."""
        count = len(leading)
        packed = Signature(self.name, self.parameters[:count]).pack(leading)
        return packed, Signature(self.name, self.parameters[count:], len(packed))


def _align(parameter: Parameter) -> int:
    if isinstance(parameter, Struct):
        return max(map(_align, parameter.fields))
    return _ADDRESS_BYTES if isinstance(parameter, Pointer) else parameter.dtype.itemsize


def _wrong_count(where: str, parameters: Sequence[Parameter], arguments: Sequence[Any]) -> str:
    names = ", ".join(parameter.name for parameter in parameters)
    return f"{where} takes {len(parameters)} values ({names}), not {len(arguments)}"


def _checked_number(value: Any, dtype: np.dtype, where: str) -> Any:
    if not isinstance(value, _ACCEPTED_TYPES.get(dtype.kind, _INTEGERS)):
        raise TypeError(f"{where} must be {dtype}, not {type(value).__name__}")
    return bool(value) if type(value) is np.bool_ else value


def _check_array(array: Any, element: np.dtype | None, where: str) -> None:
    dtype, strides = array.dtype, array.strides
    if element is not None and dtype != element:
        raise TypeError(f"{where} must be an array of {element}, not of {dtype}")
    if len(strides) == 1 and strides[0] != dtype.itemsize and array.size > 1:
        raise TypeError(f"{where} must be contiguous, and its stride is {strides[0]} bytes")
