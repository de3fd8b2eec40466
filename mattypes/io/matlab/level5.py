"""Level 5 MAT-files, from `save -v6` and `-v7`: nested elements, each after its type and size.

`scipy.io.loadmat` is not used. One damaged byte can crash it with the whole process, and it
cannot check a struct's field before it has loaded all of them.
"""

import io
import math
import struct
import zlib
from collections.abc import Iterator
from functools import partial
from typing import IO, Any

import numpy as np
from scipy import sparse

from ..containers import prefix_errors, read_up_to
from .variables import PROBLEM, Variable, check_size, from_columns, from_dense, to_complex

HEADER_BYTES = 128

_ARRAY, _COMPRESSED = 14, 15
_DTYPES = dict(enumerate(["i1", "u1", "i2", "u2", "i4", "u4", "f4"], 1))
_DTYPES |= {9: "f8", 12: "i8", 13: "u8", 16: "u1"}
_CLASSES = {1: "cell", 2: "struct", 4: "char", 5: "sparse"} | dict.fromkeys(range(6, 16), "dense")
_OPAQUE = 17  # the class of strings and tables, which have no dimensions
_COMPLEX, _LOGICAL = 0x800, 0x200  # flags
_PIECE = 1 << 16  # bytes; also the most that names or dimensions may take


def variables(stream: IO[bytes], byte_order: str) -> Iterator[Variable]:
    """List the variables in one pass, which verifies every checksum."""
    stream.seek(HEADER_BYTES)
    file = _Elements(stream, byte_order, HEADER_BYTES)
    while first := stream.read(1):
        with prefix_errors(f"the variable at byte {file.position}"):
            file.position += 1
            kind, size = struct.unpack(f"{byte_order}2I", first + file.read(7))
            end = file.position + size
            if kind == _COMPRESSED:
                inflated: Any = _Inflated(file, size)
                inner = _Elements(inflated, byte_order, 0)
                yield from _array(inner, inner.array_size())
                while inflated.read(_PIECE):
                    pass
            elif kind == _ARRAY:
                yield from _array(file, size)
            else:
                raise ValueError(f"the file is damaged: expected an array; found the type {kind}")
            file.skip_to(end)


class _Elements:
    """Reads forwards only, as a compressed stream must."""

    def __init__(self, stream: IO[bytes], byte_order: str, position: int) -> None:
        self._stream, self._byte_order, self.position = stream, byte_order, position

    def read(self, count: int) -> bytearray:
        content = read_up_to(self._stream, count)
        if len(content) < count:
            raise ValueError("the file is damaged or truncated: its data ends too early")
        self.position += count
        return content

    def skip_to(self, position: int) -> None:
        if position < self.position:
            raise ValueError("the file is damaged: an array is longer than it declares")
        while self.position < position:
            self.read(min(position - self.position, _PIECE))

    def array_size(self) -> int:
        kind, size = struct.unpack(f"{self._byte_order}2I", self.read(8))
        if kind != _ARRAY:
            raise ValueError(f"the file is damaged: expected an array; found the type {kind}")
        return int(size)

    def numbers(self, most: int, bytes_if_sized: int | None = None) -> np.ndarray:
        """The next element. It is read as bytes if its size is `bytes_if_sized`."""
        tag = self.read(8)
        kind, size = struct.unpack(f"{self._byte_order}2I", tag)
        is_in_tag = kind >> 16 != 0
        if is_in_tag:
            size, kind = divmod(kind, 1 << 16)
        if kind not in _DTYPES:
            raise ValueError(f"the file is damaged: expected numbers; found the type {kind}")
        dtype = np.dtype("u1" if size == bytes_if_sized else self._byte_order + _DTYPES[kind])
        if size % dtype.itemsize or size > (4 if is_in_tag else most * dtype.itemsize):
            raise ValueError(f"the file is damaged: an element has the wrong size, {size} bytes")
        content = tag[4:] if is_in_tag else self.read(size + -size % 8)
        return np.frombuffer(content, dtype, size // dtype.itemsize)

    def integers(self, least: int) -> list[int]:
        numbers = self.numbers(_PIECE)
        if numbers.dtype.kind == "f" or len(numbers) < least:
            raise ValueError("the file is damaged: the header of an array is incomplete")
        return list(numbers.tolist())


class _Inflated(io.RawIOBase):
    """The content of a compressed element, decompressed only as far as it is read."""

    def __init__(self, file: _Elements, size: int) -> None:
        self._file, self._end = file, file.position + size
        self._zlib = zlib.decompressobj()

    def read(self, size: int = -1) -> bytes:
        while size and not self._zlib.eof:
            piece = self._zlib.unconsumed_tail or self._file.read(
                min(self._end - self._file.position, _PIECE)
            )
            if content := self._zlib.decompress(piece, size):
                return content
            if not piece:
                raise ValueError("the file is damaged: its compressed data has no end")
        return b""


def _array(source: _Elements, size: int, field: str | None = None) -> Iterator[Variable]:
    """The array that `source` is at, or the fields of the Problem struct."""
    if not size:
        return
    flags, capacity = source.integers(2)[:2]
    kind = _CLASSES.get(flags & 0xFF, "object")
    shape = () if flags & 0xFF == _OPAQUE else tuple(source.integers(1))
    own_name = _name(source.numbers(_PIECE).tobytes())
    name = field or own_name
    if (name, kind, shape) == (PROBLEM, "struct", (1, 1)):
        length, names = max(source.integers(1)[0], 1), source.numbers(_PIECE).tobytes()
        for start in range(0, len(names), length):
            size = source.array_size()
            end = source.position + size
            yield from _array(source, size, f"{PROBLEM}.{_name(names[start : start + length])}")
            source.skip_to(end)
    elif kind == "sparse":
        yield Variable(name, kind, shape, partial(_load_sparse, source, shape, flags, capacity))
    elif name:  # A nameless array holds MATLAB's data about objects.
        yield Variable(name, kind, shape, partial(_load_dense, source, shape, flags))


def _name(text: bytes) -> str:
    return text.partition(b"\0")[0].decode(errors="replace")


def _load_dense(source: _Elements, shape: tuple[int, ...], flags: int) -> sparse.csc_array:
    check_size(shape, math.prod(shape))
    return from_dense(shape, _values(source, flags, math.prod(shape)))


def _load_sparse(
    source: _Elements, shape: tuple[int, ...], flags: int, capacity: int
) -> sparse.csc_array:
    check_size(shape, capacity)
    rows, pointers = source.numbers(capacity), source.numbers(shape[1] + 1)
    if flags & _LOGICAL:  # MATLAB writes one byte for each, but tags them as doubles.
        return from_columns(shape, rows, pointers, partial(source.numbers, capacity, len(rows)))
    return from_columns(shape, rows, pointers, partial(_values, source, flags, capacity))


def _values(source: _Elements, flags: int, most: int) -> np.ndarray:
    real = source.numbers(most)
    return to_complex(real, source.numbers(most)) if flags & _COMPLEX else real
