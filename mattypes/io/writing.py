"""Write a vector atomically: to a temporary file, which then replaces the target."""

import errno
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import IO

import numpy as np

from . import petsc_binary
from .containers import COMPRESSIONS, FilePath
from .matrix_market import writing as matrix_market
from .text import column

_WRITERS: dict[str, Callable[[IO[bytes], np.ndarray], None]] = {
    ".mtx": matrix_market.write_vector,
    ".npy": np.save,
    ".txt": column.write,
    ".csv": column.write,
}
_TEMPORARY_FOLDERS: set[str] = set()


def write_vector(path: FilePath, values: np.ndarray) -> None:
    """Write a vector to a file. If writing fails, an existing file is left unchanged.

    Parameters
    ----------
    path : str or os.PathLike
        A name that ends in .mtx selects Matrix Market, .npy selects NumPy's format, .txt or .csv
        selects a column of text, and any other selects PETSc binary with 32-bit indices. A further
        .gz, .bz2 or .xz compresses the file. .npz is refused.
    values : numpy.ndarray
        A one-dimensional array of float32, float64 or complex128.

    Returns
    -------
    None

    Examples
    --------
    >>> import pathlib, tempfile
    >>> import numpy
    >>> import mattypes.io
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "x.mtx")
    ...     mattypes.io.write_vector(path, numpy.array([1.0, 0.1]))
    ...     print(path.read_text(), end="")
    %%MatrixMarket matrix array real general
    2 1
    1.0
    0.1
    """
    values = np.asarray(values)
    if values.ndim != 1 or values.dtype not in (np.float32, np.float64, np.complex128):
        raise ValueError(
            f"{os.fspath(path)}: only a vector of float32, float64 or complex128 can be written, "
            f"not {values.dtype} of shape {values.shape}"
        )
    name = Path(Path(path).name.lower())
    compression = COMPRESSIONS.get(name.suffix)
    suffix = "".join((name.stem if compression else name.name).rpartition(".")[1:])
    write = _WRITERS.get(suffix, petsc_binary.write_vector)
    with _temporary_file_for(path) as (temporary, target):
        with temporary.open("wb") as file:
            with compression.open(file, "wb") if compression else nullcontext(file) as stream:
                write(stream, values)
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, temporary)
        temporary.replace(target)


def check_writable(path: FilePath) -> None:
    """Raise the error that `write_vector` would raise for this path, without writing a file."""
    with _temporary_file_for(path):
        pass


def remove_temporary_files() -> None:
    """Remove the files of unfinished writes, before the process exits without clean-up."""
    for folder in _TEMPORARY_FOLDERS:
        shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def _temporary_file_for(path: FilePath) -> Iterator[tuple[Path, Path]]:
    """Yield a temporary path, and the target that it will replace. Errors name `path`."""
    if Path(path).suffix.lower() == ".npz":
        raise ValueError(
            f"{os.fspath(path)}: a vector is not written as .npz; end the name in .npy for NumPy, "
            "in .mtx for Matrix Market, or in .bin for PETSc binary"
        )
    target = Path(os.path.realpath(path))
    try:
        if target.exists():
            if not target.is_file():  # A rename would replace a device such as /dev/null.
                raise OSError(errno.EINVAL, "Not a regular file")
            if not os.access(target, os.W_OK):
                raise OSError(errno.EACCES, os.strerror(errno.EACCES))
        # In its own folder, the temporary file can have the final name and default permissions.
        with tempfile.TemporaryDirectory(prefix=".mattypes-", dir=target.parent) as folder:
            _TEMPORARY_FOLDERS.add(folder)
            yield Path(folder, target.name), target
            _TEMPORARY_FOLDERS.discard(folder)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
