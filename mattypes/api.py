"""The package's functions. Each serves with or without PETSc, and imports it only if it must."""

from __future__ import annotations

import dataclasses
import os
from typing import Any

from . import backend, petsc, registry
from .counters import PROCESS
from .device_copy import Recipe
from .matrix import Matrix, from_csr
from .ops.sources import is_shape, to_csr
from .options import from_keywords


def create(
    type: str,  # noqa: A002
    source: Any,
    *,
    dtype: Any = None,
    device: str | None = None,
    **options: Any,
) -> Matrix:
    """A stand-alone matrix of a registered `type`, with that type's `options`.

    `source` is a SciPy sparse matrix or a dense array, which is copied and comes assembled, or a
    shape, which waits for `set_values` and `assemble`. `device` is "auto", "cuda", "cuda:N" or
    "cpu"; left out, it is what `-mattypes_device` says if PETSc is initialised, else "auto".
    """
    layout_type = registry.lookup(type)
    settings = from_keywords(layout_type.options, options)
    content = to_csr(source, dtype)
    if petsc.is_initialised() and device in (None, "auto", "cuda"):
        from .petsc import devices

        place = devices.select(device or devices.requested())
    else:
        place = backend.select(device or "auto")
    return from_csr(Recipe(layout_type, settings, place), content, assembled=not is_shape(source))


def read(path: str | os.PathLike[str], comm: Any = None) -> Any:
    """An assembled `PETSc.Mat` from a file, split over the ranks and typed by the options."""
    from .petsc import files

    return files.read(path, comm)


def stats(matrix: Any = None) -> dict[str, Any]:
    """This rank's counts of products and transfers: of a `Matrix`, a PETSc matrix, or in all."""
    if matrix is None:
        return dataclasses.asdict(PROCESS)
    if isinstance(matrix, Matrix):
        return matrix._stats()
    if petsc.is_initialised():
        from .petsc import shell

        if (found := shell.stats_of(matrix)) is not None:
            return found
    kind = type(matrix).__name__
    if hasattr(matrix, "getType"):
        kind = f"one of type {matrix.getType()}" if matrix.handle else "a destroyed one"
    raise TypeError(f"stats needs a matrix of mattypes, not {kind}")
