"""Write a vector, whole or not at all."""

import errno
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

import numpy as np

from . import petsc_binary
from .containers import COMPRESSIONS, FilePath
from .matrix_market import writing as matrix_market

_DRAFT_FOLDERS: set[str] = set()


def write_vector(path: FilePath, values: np.ndarray) -> None:
    """Write Matrix Market for .mtx, else PETSc binary. A final .gz, .bz2 or .xz compresses."""
    values = np.asarray(values)
    if values.ndim != 1 or values.dtype not in (np.float32, np.float64, np.complex128):
        raise ValueError(
            f"{os.fspath(path)}: only a vector of float32, float64 or complex128 can be written, "
            f"not {values.dtype} of shape {values.shape}"
        )
    name = Path(Path(path).name.lower())
    compression = COMPRESSIONS.get(name.suffix)
    is_text = (name.stem if compression else name.name).endswith(".mtx")
    write = matrix_market.write_vector if is_text else petsc_binary.write_vector
    with _draft_of(path) as (draft, target):
        with draft.open("wb") as file:
            with compression.open(file, "wb") if compression else nullcontext(file) as stream:
                write(stream, values)
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)


def check_writable(path: FilePath) -> None:
    """Raise now the error that `write_vector` would. Leaves nothing behind."""
    with _draft_of(path):
        pass


def discard_drafts() -> None:
    """For a process that is about to end with no clean-up."""
    for folder in _DRAFT_FOLDERS:
        shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def _draft_of(path: FilePath) -> Iterator[tuple[Path, Path]]:
    """A scratch path, and the file that it is to replace. Errors name `path`."""
    if Path(path).suffix.lower() in (".npy", ".npz"):
        raise ValueError(
            f"{os.fspath(path)}: NumPy's formats are not written; "
            "end the name in .mtx for Matrix Market, or in .bin for PETSc binary"
        )
    target = Path(os.path.realpath(path))
    try:
        if target.exists():
            if not target.is_file():  # a rename would replace a device such as /dev/null
                raise OSError(errno.EINVAL, "Not a regular file")
            if not os.access(target, os.W_OK):
                raise OSError(errno.EACCES, os.strerror(errno.EACCES))
        # In a folder of its own the draft gets the final name and the usual permissions.
        with tempfile.TemporaryDirectory(prefix=".mattypes-", dir=target.parent) as folder:
            _DRAFT_FOLDERS.add(folder)
            yield Path(folder, target.name), target
            _DRAFT_FOLDERS.discard(folder)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
