"""A .npy file, alone or in a zip archive. Its header is validated before its data is read."""

import math
import tokenize
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

import numpy as np
from numpy.lib import format as npy

from .containers import peek, prefix_errors, read_up_to
from .limits import check_is_vector, check_shape

_DTYPE_KINDS = {"integers": "iu", "numbers": "biufc", "text": "SU"}
_MAX_ITEM_BYTES = 128


class NpyMember:
    """The array `name` of an archive. It must hold `kind`, which is a key of `_DTYPE_KINDS`."""

    def __init__(self, archive: zipfile.ZipFile, name: str, kind: str, ndim: int) -> None:
        self._archive, self.name = archive, f"{name}.npy"
        if self.name not in archive.namelist():
            raise ValueError(
                "not a sparse matrix from scipy.sparse.save_npz: the zip archive has no "
                f"{self.name}; it holds {', '.join(archive.namelist()[:8]) or 'nothing'}. "
                "Any other zip archive must be unpacked first"
            )
        member = archive.getinfo(self.name)
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            # With bzip2 or LZMA, zipfile sets no limit on what a short read decompresses.
            raise ValueError(
                f"{self.name}: it is neither stored nor deflated; save it again with save_npz"
            )
        with self.open() as stream:
            self.shape, self.is_fortran, self.dtype = _read_header(stream)
            dtype, self.size = self.dtype, math.prod(self.shape)
            _check_kind(dtype, kind)
            if len(self.shape) != ndim or min(self.shape, default=0) < 0:
                raise ValueError(f"expected {ndim} dimensions; found the shape {self.shape}")
            self.data_offset = stream.tell()
            declared, held = self.size * dtype.itemsize, member.file_size - self.data_offset
            if held != declared:
                raise ValueError(f"its header declares {declared} bytes, but it holds {held}")

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        """Open the member. A ValueError raised while it is open is prefixed with its name."""
        with prefix_errors(self.name), self._archive.open(self.name) as stream:
            yield stream

    def load(self) -> np.ndarray:
        with self.open() as stream:
            return npy.read_array(stream, allow_pickle=False)


def is_npy(stream: IO[bytes]) -> bool:
    return peek(stream, len(npy.MAGIC_PREFIX)) == npy.MAGIC_PREFIX


def read_vector(stream: IO[bytes]) -> np.ndarray:
    """Read an array of one dimension, one column or one row, as float64 or complex128."""
    shape, _, dtype = _read_header(stream)
    _check_kind(dtype, "numbers")
    if len(shape) not in (1, 2):
        raise ValueError(f"expected a vector; found an array of the shape {shape}")
    shape = (*shape, 1)[:2]
    check_shape(*shape)
    check_is_vector(shape)
    # numpy.load would allocate the declared size first, and would ignore what follows the array.
    declared = math.prod(shape) * dtype.itemsize
    content = read_up_to(stream, declared)
    if len(content) < declared:
        raise ValueError(
            f"the file is truncated: its header declares {declared} bytes, "
            f"but it holds {len(content)}"
        )
    if stream.read(1):
        raise ValueError("more data follows the array; save one array to a file")
    return as_double(np.frombuffer(content, dtype))


def as_double(values: np.ndarray) -> np.ndarray:
    """Convert to float64 or complex128."""
    try:
        with np.errstate(over="raise"):
            return values.astype(complex if values.dtype.kind == "c" else float, copy=False)
    except FloatingPointError:
        raise ValueError("a value is beyond the range of float64") from None


def _check_kind(dtype: np.dtype, kind: str) -> None:
    if dtype.kind not in _DTYPE_KINDS[kind] or not 0 < dtype.itemsize <= _MAX_ITEM_BYTES:
        found = "pickled objects, which are never loaded" if dtype.hasobject else dtype
        raise ValueError(f"expected {kind}; found {found}")


def _read_header(stream: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    try:
        if npy.read_magic(stream) != (1, 0):  # NumPy uses later ones only for structured arrays.
            raise ValueError("not a plain array in version 1.0 of the .npy format")
        return npy.read_array_header_1_0(stream)
    except ValueError as error:
        if str(error).startswith("EOF"):
            raise ValueError("the file is truncated: it ends inside the header") from None
        raise
    except (SyntaxError, TypeError, tokenize.TokenError):
        raise ValueError("its header is damaged") from None
