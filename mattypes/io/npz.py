"""The .npz files of `scipy.sparse.save_npz`: zip archives of arrays.

`scipy.sparse.load_npz` decompresses every array before it checks any, and it accepts indices that
are out of range. To refuse a large invalid file early, this module checks the headers first, and
then the indices while it decompresses them. NumPy loads the values, and SciPy converts to CSR.
"""

import zipfile
from collections.abc import Callable
from typing import IO

import numpy as np
from scipy import sparse

from .containers import is_compressed, peek, prefix_errors
from .limits import check_entries, check_not_too_empty, check_shape
from .npy import NpyMember, as_double

_COMPRESSED_FORMATS = {"csr": sparse.csr_array, "csc": sparse.csc_array, "bsr": sparse.bsr_array}
_FORMATS = (*_COMPRESSED_FORMATS, "coo", "dia")
_CHUNK = 1 << 17  # indices decompressed at a time
_MAX_COMPRESSION_RATIO, _SMALL_BYTES = 100, 1 << 22

_Shape = tuple[int, int]


def is_npz(stream: IO[bytes]) -> bool:
    return peek(stream, 4) in (b"PK\x03\x04", b"PK\x05\x06")


def check_outer_compression(stream: IO[bytes], file_size: int) -> None:
    """Limit an .npz inside gzip, bzip2 or xz: a zip archive can only be checked from its end."""
    if is_compressed(stream):
        stream.seek(max(_MAX_COMPRESSION_RATIO * file_size, _SMALL_BYTES))
        if stream.read(1):
            raise ValueError(
                f"this zip archive is itself compressed, to under 1/{_MAX_COMPRESSION_RATIO} of "
                "its size; undo that compression first"
            )


def read(stream: IO[bytes], accept_shape: Callable[[_Shape], None]) -> sparse.csr_array:
    """Return the matrix in float64 or complex128, with duplicates summed and stored zeros kept.

    `accept_shape` may raise to refuse the shape before any entry is read.
    """
    try:
        with zipfile.ZipFile(stream) as archive:
            name = str(NpyMember(archive, "format", "text", 0).load().astype(str))
            if name not in _FORMATS:
                raise ValueError(f"format.npy: {name[:20]!r} is none of {', '.join(_FORMATS)}")
            sizes = NpyMember(archive, "shape", "integers", 1)
            if sizes.size != 2:
                raise ValueError(f"shape.npy: a matrix has 2 dimensions, not {sizes.size}")
            shape = tuple(sizes.load().tolist())
            check_shape(*shape)
            accept_shape(shape)
            values = NpyMember(archive, "data", "numbers", {"bsr": 3, "dia": 2}.get(name, 1))
            check_entries(values.size)
            check_not_too_empty(shape, values.size)
            if name in _COMPRESSED_FORMATS:
                matrix = _read_compressed(archive, shape, values, name).tocsr()
            else:
                matrix = (_read_coo if name == "coo" else _read_dia)(archive, shape, values).tocsr()
    except RuntimeError as error:  # a password, or an unknown zip version
        raise ValueError(f"the zip archive cannot be unpacked ({error})") from None
    matrix.sum_duplicates()
    return matrix


def _read_coo(archive: zipfile.ZipFile, shape: _Shape, values: NpyMember) -> sparse.coo_array:
    if "coords.npy" in archive.namelist():
        coords = _index_member(archive, "coords", 2, values.size)

        def bounds(positions: np.ndarray) -> np.ndarray:
            return np.take(shape, positions % 2 if coords.is_fortran else positions // values.size)

        rows, columns = _load_indices(coords, bounds)
    else:
        members = [_index_member(archive, name, values.size) for name in ("row", "col")]
        rows, columns = map(_load_indices, members, shape)
    return sparse.coo_array((_load_values(values), (rows, columns)), shape=shape)


def _read_dia(archive: zipfile.ZipFile, shape: _Shape, values: NpyMember) -> sparse.dia_array:
    offsets = _index_member(archive, "offsets", values.shape[0]).load()
    inside = (offsets > -shape[0]) & (offsets < shape[1])  # SciPy would wrap the others to 32 bits.
    return sparse.dia_array((_load_values(values)[inside], offsets[inside]), shape=shape)


def _read_compressed(
    archive: zipfile.ZipFile, shape: _Shape, values: NpyMember, name: str
) -> sparse.sparray:
    count, (height, width) = values.shape[0], values.shape[1:] or (1, 1)
    if not height or not width or shape[0] % height or shape[1] % width:
        raise ValueError(
            f"data.npy: blocks of {height} x {width} do not tile the {shape[0]} x {shape[1]} matrix"
        )
    major, minor = shape[::-1] if name == "csc" else (shape[0] // height, shape[1] // width)
    members = _index_member(archive, "indptr", major + 1), _index_member(archive, "indices", count)
    offsets, indices = _load_offsets(members[0], count), _load_indices(members[1], minor)
    return _COMPRESSED_FORMATS[name]((_load_values(values), indices, offsets), shape=shape)


def _index_member(archive: zipfile.ZipFile, name: str, *shape: int) -> NpyMember:
    member = NpyMember(archive, name, "integers", len(shape))
    if member.shape != shape:
        raise ValueError(f"{member.name}: expected the shape {shape}; found {member.shape}")
    return member


def _load_values(member: NpyMember) -> np.ndarray:
    values = member.load()
    with prefix_errors(member.name):
        return as_double(values)


def _load_offsets(member: NpyMember, count: int) -> np.ndarray:
    def check(chunk: np.ndarray, before: np.ndarray) -> None:
        start, end = int(chunk[0]), int(chunk[-1])
        starts_well = start >= int(before[-1]) if len(before) else start == 0
        ends_well = end <= count if len(before) + len(chunk) < member.size else end == count
        if not starts_well or not ends_well or (chunk[1:] < chunk[:-1]).any():
            raise ValueError(f"the offsets must rise from 0 to {count}")

    return _load_checked(member, check)


def _load_indices(
    member: NpyMember, bounds: int | Callable[[np.ndarray], np.ndarray]
) -> np.ndarray:
    """`bounds` is the exclusive upper bound of every index, or a function of their positions."""

    def check(chunk: np.ndarray, before: np.ndarray) -> None:
        limits = bounds(len(before) + np.arange(len(chunk))) if callable(bounds) else bounds
        if (outside := (chunk < 0) | (chunk >= limits)).any():
            entry = outside.argmax()
            last = np.broadcast_to(limits, len(chunk))[entry] - 1
            raise ValueError(
                f"entry {len(before) + entry} is {chunk[entry]}, outside the indices 0 to {last}"
            )

    return _load_checked(member, check)


def _load_checked(member: NpyMember, check: Callable[[np.ndarray, np.ndarray], None]) -> np.ndarray:
    """Load integers as int32. `check` gets each new chunk and the integers before that chunk."""
    result = np.empty(member.size, np.int32)
    with member.open() as stream:
        stream.read(member.data_offset)
        for first in range(0, member.size, _CHUNK):
            count = min(_CHUNK, member.size - first)
            chunk = np.frombuffer(stream.read(count * member.dtype.itemsize), member.dtype, count)
            check(chunk, result[:first])
            result[first : first + count] = chunk
    return result.reshape(member.shape, order="F" if member.is_fortran else "C")
