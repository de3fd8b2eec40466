"""SciPy's .npz: a zip archive of arrays. SciPy's own loader trusts their sizes and indices.

The headers are checked first, then the indices as they are unpacked, and the values come last.
"""

import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import IO

import numpy as np
from scipy import sparse

from .containers import is_compressed, peek
from .limits import check_entries, check_filled, check_shape
from .npy import StoredArray

_FORMATS = ("csr", "csc", "coo", "bsr", "dia")
_MAX_RATIO, _SMALL = 100, 1 << 22  # of unpacked bytes to packed ones; bytes that cost nothing


def is_npz(stream: IO[bytes]) -> bool:
    return peek(stream, 4) in (b"PK\x03\x04", b"PK\x05\x06")


def check_directory_in_reach(stream: IO[bytes], file_size: int) -> None:
    """A zip archive is read from its end, so nothing in it is checked until that is unpacked."""
    if is_compressed(stream):
        stream.seek(max(_MAX_RATIO * file_size, _SMALL))
        if stream.read(1):
            raise ValueError(
                f"this zip archive is itself compressed, to under 1/{_MAX_RATIO} of its size; "
                "undo that compression first"
            )


def read(stream: IO[bytes], accept: Callable[[tuple[int, int]], None]) -> sparse.csr_array:
    """The matrix in float64 or complex128, with duplicates summed and stored zeros kept.

    `accept` may refuse its shape.
    """
    with _unsupported_refused(), zipfile.ZipFile(stream) as archive:
        name = str(StoredArray(archive, "format", "text", 0).load().astype(str))
        if name not in _FORMATS:
            raise ValueError(f"format.npy: {name[:20]!r} is none of {', '.join(_FORMATS)}")
        sizes = StoredArray(archive, "shape", "integers", 1)
        if sizes.size != 2:
            raise ValueError(f"shape.npy: a matrix has 2 dimensions, not {sizes.size}")
        shape = tuple(sizes.load().tolist())
        check_shape(*shape)
        accept(shape)
        values = StoredArray(archive, "data", "numbers", {"bsr": 3, "dia": 2}.get(name, 1))
        check_entries(values.size)
        check_filled(shape, values.size)
        if name == "coo":
            matrix = _coordinates(archive, shape, values)
        elif name == "dia":
            matrix = _diagonals(archive, shape, values)
        else:
            matrix = _compressed(archive, shape, values, name)
    matrix.sum_duplicates()
    return matrix


def _in_double_precision(values: np.ndarray, first: int) -> np.ndarray:
    try:
        with np.errstate(over="raise"):
            return values.astype(complex if values.dtype.kind == "c" else float, copy=False)
    except FloatingPointError:
        raise ValueError("a value is beyond the range of float64") from None


def _coordinates(
    archive: zipfile.ZipFile, shape: tuple[int, int], values: StoredArray
) -> sparse.csr_array:
    if "coords.npy" in archive.namelist():
        both = StoredArray(archive, "coords", "integers", 2)
        both.check_length(2)
        if both.shape[1] != values.size:
            raise ValueError(f"coords.npy: it has {both.shape[1]} entries for {values.size} values")

        def checked(chunk: np.ndarray, first: int) -> np.ndarray:
            places = np.arange(first, first + len(chunk))
            axes = places % 2 if both.is_fortran else places // values.size
            return _checked_indices(chunk, first, np.take(shape, axes))

        rows, columns = both.load(checked)
    else:
        stored = [_indices(archive, name, values.size) for name in ("row", "col")]
        rows, columns = map(_load_indices, stored, shape)
    return sparse.csr_array((values.load(_in_double_precision), (rows, columns)), shape=shape)


def _diagonals(
    archive: zipfile.ZipFile, shape: tuple[int, int], stored: StoredArray
) -> sparse.csr_array:
    """A diagonal is padded with zeros, so those are not entries."""
    offsets = _indices(archive, "offsets", stored.shape[0]).load()
    values = stored.load(_in_double_precision)
    diagonals, columns = np.nonzero(values[:, : shape[1]])
    rows = columns - offsets.astype(float)[diagonals]  # no integer type holds every difference
    inside = (rows >= 0) & (rows < shape[0])
    places = rows[inside].astype(np.int32), columns[inside].astype(np.int32)
    return sparse.csr_array((values[diagonals, columns][inside], places), shape=shape)


def _compressed(
    archive: zipfile.ZipFile, shape: tuple[int, int], values: StoredArray, name: str
) -> sparse.csr_array:
    count, (height, width) = values.shape[0], values.shape[1:] or (1, 1)
    if not height or not width or shape[0] % height or shape[1] % width:
        raise ValueError(
            f"data.npy: blocks of {height} x {width} do not tile the {shape[0]} x {shape[1]} matrix"
        )
    major, minor = shape[::-1] if name == "csc" else (shape[0] // height, shape[1] // width)
    stored = _indices(archive, "indptr", major + 1), _indices(archive, "indices", count)
    pointers, indices = _load_pointers(stored[0], count), _load_indices(stored[1], minor)
    kind = {"csr": sparse.csr_array, "csc": sparse.csc_array, "bsr": sparse.bsr_array}[name]
    return kind((values.load(_in_double_precision), indices, pointers), shape=shape).tocsr()


def _indices(archive: zipfile.ZipFile, name: str, length: int) -> StoredArray:
    stored = StoredArray(archive, name, "integers", 1)
    stored.check_length(length)
    return stored


def _load_pointers(stored: StoredArray, count: int) -> np.ndarray:
    last = 0

    def checked(chunk: np.ndarray, first: int) -> np.ndarray:
        nonlocal last
        if len(chunk):
            start, end = int(chunk[0]), int(chunk[-1])
            starts_well = start >= last if first else start == 0
            ends_well = end <= count if first + len(chunk) < stored.size else end == count
            if not starts_well or not ends_well or (chunk[1:] < chunk[:-1]).any():
                raise ValueError(f"the pointers must rise from 0 to {count}")
            last = end
        return chunk.astype(np.int32, copy=False)

    return stored.load(checked)


def _load_indices(stored: StoredArray, limit: int) -> np.ndarray:
    return stored.load(lambda chunk, first: _checked_indices(chunk, first, limit))


def _checked_indices(indices: np.ndarray, first: int, limits: int | np.ndarray) -> np.ndarray:
    outside = (indices < 0) | (indices >= limits)
    if outside.any():
        entry = outside.argmax()
        last = np.broadcast_to(limits, len(indices))[entry] - 1
        raise ValueError(
            f"entry {first + entry} is {indices[entry]}, outside the indices 0 to {last}"
        )
    return indices.astype(np.int32, copy=False)


@contextmanager
def _unsupported_refused() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:  # a password, or an unknown version
        raise ValueError(f"the zip archive cannot be unpacked ({error})") from None
