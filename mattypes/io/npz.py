"""SciPy's .npz: a zip archive of arrays. SciPy's own loader trusts their sizes and indices."""

import math
import tokenize
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

import numpy as np
from numpy.lib import format as npy
from scipy import sparse

from .containers import peek, refusals_in
from .limits import check_entries, check_filled, check_shape

_CHUNK = 1 << 22  # bytes read at a time
_FORMATS = ("csr", "csc", "coo", "bsr", "dia")
_KINDS = {"integers": "iu", "numbers": "biufc", "text": "SU"}


def is_npz(stream: IO[bytes]) -> bool:
    return peek(stream, 4) in (b"PK\x03\x04", b"PK\x05\x06")


def read(stream: IO[bytes]) -> sparse.csr_array:
    """The matrix in float64 or complex128, with duplicates summed and stored zeros kept."""
    with _unsupported_refused(), zipfile.ZipFile(stream) as archive:
        name = str(_array(archive, "format", "text", 0).astype(str))
        if name not in _FORMATS:
            raise ValueError(f"format.npy: {name[:20]!r} is none of {', '.join(_FORMATS)}")
        shape = tuple(_array(archive, "shape", "integers", 1).tolist())
        if len(shape) != 2:
            raise ValueError(f"shape.npy: a matrix has 2 dimensions, not {len(shape)}")
        check_shape(*shape)
        values = _array(archive, "data", "numbers", {"bsr": 3, "dia": 2}.get(name, 1))
        check_entries(values.size)
        check_filled(shape, values.size)
        values = _in_double_precision(values)
        if name == "coo":
            matrix = _coordinates(archive, shape, values)
        elif name == "dia":
            matrix = _diagonals(archive, shape, values)
        else:
            matrix = _compressed(archive, shape, values, name)
    matrix.sum_duplicates()
    return matrix


def _in_double_precision(values: np.ndarray) -> np.ndarray:
    try:
        with np.errstate(over="raise"):
            return values.astype(complex if values.dtype.kind == "c" else float, copy=False)
    except FloatingPointError:
        raise ValueError("data.npy: a value is beyond the range of float64") from None


def _coordinates(
    archive: zipfile.ZipFile, shape: tuple[int, int], values: np.ndarray
) -> sparse.csr_array:
    if "coords.npy" in archive.namelist():
        both = _array(archive, "coords", "integers", 2)
        _check_length("coords", both, 2)
        named = [("coords", both[0]), ("coords", both[1])]
    else:
        named = [(name, _array(archive, name, "integers", 1)) for name in ("row", "col")]
    rows, columns = (
        _checked_indices(name, indices, len(values), size)
        for (name, indices), size in zip(named, shape, strict=True)
    )
    return sparse.csr_array((values, (rows, columns)), shape=shape)


def _diagonals(
    archive: zipfile.ZipFile, shape: tuple[int, int], values: np.ndarray
) -> sparse.csr_array:
    """A diagonal is padded with zeros, so those are not entries."""
    offsets = _array(archive, "offsets", "integers", 1)
    _check_length("offsets", offsets, len(values))
    diagonals, columns = np.nonzero(values[:, : shape[1]])
    rows = columns - offsets.astype(float)[diagonals]  # no integer type holds every difference
    inside = (rows >= 0) & (rows < shape[0])
    places = rows[inside].astype(np.int32), columns[inside].astype(np.int32)
    return sparse.csr_array((values[diagonals, columns][inside], places), shape=shape)


def _compressed(
    archive: zipfile.ZipFile, shape: tuple[int, int], values: np.ndarray, name: str
) -> sparse.csr_array:
    height, width = values.shape[1:] or (1, 1)
    if not height or not width or shape[0] % height or shape[1] % width:
        raise ValueError(
            f"data.npy: blocks of {height} x {width} do not tile the {shape[0]} x {shape[1]} matrix"
        )
    major, minor = shape[::-1] if name == "csc" else (shape[0] // height, shape[1] // width)
    pointers = _array(archive, "indptr", "integers", 1)
    _check_length("indptr", pointers, major + 1)
    if pointers[0] != 0 or pointers[-1] != len(values) or (pointers[1:] < pointers[:-1]).any():
        raise ValueError(f"indptr.npy: the pointers must rise from 0 to {len(values)}")
    indices = _array(archive, "indices", "integers", 1)
    indices = _checked_indices("indices", indices, len(values), minor)
    kind = {"csr": sparse.csr_array, "csc": sparse.csc_array, "bsr": sparse.bsr_array}[name]
    return kind((values, indices, pointers.astype(np.int32)), shape=shape).tocsr()


def _check_length(name: str, array: np.ndarray, length: int) -> None:
    if len(array) != length:
        raise ValueError(f"{name}.npy: its length is {len(array)} where {length} is due")


def _checked_indices(name: str, indices: np.ndarray, length: int, limit: int) -> np.ndarray:
    _check_length(name, indices, length)
    outside = (indices < 0) | (indices >= limit)
    if outside.any():
        entry = outside.argmax()
        raise ValueError(
            f"{name}.npy: entry {entry} is {indices[entry]}, outside the indices 0 to {limit - 1}"
        )
    return indices.astype(np.int32, copy=False)


def _array(archive: zipfile.ZipFile, name: str, kind: str, dimensions: int) -> np.ndarray:
    """An array that grows as its bytes arrive, whatever size its header claims."""
    name += ".npy"
    if name not in archive.namelist():
        raise ValueError(
            f"not a sparse matrix from scipy.sparse.save_npz: the zip archive has no {name}; "
            f"it holds {', '.join(archive.namelist()[:8]) or 'nothing'}. "
            "Any other zip archive must be unpacked first"
        )
    with refusals_in(name), archive.open(name) as stream:
        shape, is_fortran, dtype = _header(stream)
        if dtype.kind not in _KINDS[kind] or not dtype.itemsize:
            found = "pickled objects, which are never loaded" if dtype.hasobject else dtype
            raise ValueError(f"expected {kind}; found {found}")
        if len(shape) != dimensions or min(shape, default=0) < 0:
            raise ValueError(f"expected {dimensions} dimensions; found the shape {shape}")
        size, content = math.prod(shape) * dtype.itemsize, bytearray()
        while len(content) <= size and (chunk := stream.read(_CHUNK)):
            content += chunk
        if len(content) != size:
            found = str(len(content)) if len(content) < size else "more"
            raise ValueError(f"its header declares {size} bytes, but it holds {found}")
        return np.frombuffer(content, dtype).reshape(shape, order="F" if is_fortran else "C")


def _header(stream: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    if npy.read_magic(stream) != (1, 0):  # later versions are for records
        raise ValueError("not a plain array in version 1.0 of the .npy format")
    try:
        return npy.read_array_header_1_0(stream)
    except (SyntaxError, TypeError, tokenize.TokenError):
        raise ValueError("its header is damaged") from None


@contextmanager
def _unsupported_refused() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:  # a password, or an unknown compression or version
        raise ValueError(f"the zip archive cannot be unpacked ({error})") from None
