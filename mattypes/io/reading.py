"""Detect a file's format and call that format's reader."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import IO

import numpy as np
from scipy import sparse

from . import archives, boeing, foreign, matlab, npy, npz, petsc_binary, triangles
from .containers import FilePath, open_decompressed, prefix_errors
from .limits import check_is_vector
from .matrix_market.header import is_matrix_market
from .petsc_binary import PetscBinary, Scalars, is_petsc_binary
from .text import column as text_column
from .triangles import Triangle

_AcceptShape = Callable[[tuple[int, int]], None]


def read_matrix(
    path: FilePath, *, triangle: Triangle | None = None, scalars: Scalars | None = None
) -> sparse.csr_array:
    """Read a sparse matrix from a file.

    Parameters
    ----------
    path : str or os.PathLike
        A Matrix Market, Rutherford-Boeing or Harwell-Boeing file, a SuiteSparse tar archive, a
        MATLAB .mat, a SciPy .npz or a PETSc binary file. It may be compressed with gzip, bzip2 or
        xz. The format is detected from the content.
    triangle : {"symmetric", "hermitian", "triangular"}, optional
        How to read a file that stores one triangle: add its transpose, add its conjugate
        transpose, or keep it as stored. A PETSc binary file with only the upper triangle needs
        this argument, because that format does not record symmetry.
    scalars : {"float32", "float64", "complex64", "complex128"}, optional
        The scalar type of a PETSc binary file, which that format does not record. By default it
        is inferred, and an ambiguous file is refused. Other formats ignore this argument.

    Returns
    -------
    scipy.sparse.csr_array
        The matrix, with sorted column indices, duplicates summed and stored zeros kept. The values
        are float64 or complex128, or float32 from a single-precision PETSc binary file.

    Raises
    ------
    ValueError
        If the file is invalid or ambiguous. The message names the file, the position and the cause.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> import scipy.io, scipy.sparse
    >>> import mattypes.io
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "A.mtx")
    ...     scipy.io.mmwrite(path, scipy.sparse.coo_array([[2.0, -1.0], [0.0, 2.0]]))
    ...     stored = mattypes.io.read_matrix(path)
    ...     mirrored = mattypes.io.read_matrix(path, triangle="symmetric")
    >>> stored.toarray().tolist()
    [[2.0, -1.0], [0.0, 2.0]]
    >>> mirrored.toarray().tolist()
    [[2.0, -1.0], [-1.0, 2.0]]
    """
    triangles.check_choice(triangle)
    petsc_binary.check_choice(scalars)
    with open_decompressed(path, progress=True) as stream:
        if is_petsc_binary(stream):
            binary = PetscBinary(stream, scalars)
            matrix = binary.rows(0, binary.shape()[0])
        else:
            matrix = _read_whole_matrix(stream, path)
            if triangle is None:  # One triangle is not ambiguous in these formats.
                return matrix
    with prefix_errors(path):
        return triangles.interpret(matrix, matrix.shape[0], triangle, triangles.RowDistribution())


def read_vector(path: FilePath, *, scalars: Scalars | None = None) -> np.ndarray:
    """Read a vector file, or the first right-hand side that is stored with a matrix.

    Parameters
    ----------
    path : str or os.PathLike
        A NumPy .npy file, text with one number on each line, or a file that `read_matrix` reads
        and that holds a right-hand side, a vector, or a matrix of one column or one row. It may
        be compressed with gzip, bzip2 or xz.
    scalars : {"float32", "float64", "complex64", "complex128"}, optional
        The scalar type of a PETSc binary file, as for `read_matrix`.

    Returns
    -------
    numpy.ndarray
        The values, in one dimension.

    Raises
    ------
    ValueError
        If the file is invalid or ambiguous, or has no vector.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> import numpy, scipy.io
    >>> import mattypes.io
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "b.mtx")
    ...     scipy.io.mmwrite(path, numpy.array([[1.0], [2.5]]))
    ...     mattypes.io.read_vector(path).tolist()
    [1.0, 2.5]
    """
    petsc_binary.check_choice(scalars)
    with open_decompressed(path, progress=True) as stream:
        if is_petsc_binary(stream):
            return PetscBinary(stream, scalars).vector()
        if archives.is_archive(stream):
            return _read_archive_rhs(stream, path)
        if npy.is_npy(stream):
            return npy.read_vector(stream)
        if npz.is_npz(stream):
            return _to_vector(_read_npz(stream, path, check_is_vector))
        if matlab.is_matlab(stream):
            return _to_vector(matlab.read_vector(stream))
        if _has_embedded_rhs(stream):
            return boeing.read_rhs(stream)
        if is_matrix_market(stream) or _is_boeing(stream):
            return _to_vector(_read_text(stream, path, check_is_vector))
        foreign.refuse(stream)
        return text_column.read(stream, os.fspath(path))


def shape_if_splittable(path: FilePath, scalars: Scalars | None = None) -> tuple[int, int] | None:
    """The matrix's shape if `read_rows` can read the file, which is PETSc binary; else None."""
    with open_decompressed(path) as stream:
        return PetscBinary(stream, scalars).shape() if is_petsc_binary(stream) else None


def read_rows(
    path: FilePath, start: int, stop: int, scalars: Scalars | None = None, progress: bool = False
) -> sparse.csr_array:
    """Rows `start` to `stop` of a PETSc binary matrix as stored, without loading the others."""
    with open_decompressed(path, progress) as stream:
        return PetscBinary(stream, scalars).rows(start, stop)


def has_vector(path: FilePath, scalars: Scalars | None = None) -> bool:
    """Whether a matrix file also stores a right-hand side."""
    with open_decompressed(path) as stream:
        if is_petsc_binary(stream):
            return PetscBinary(stream, scalars).has_vector()
        if archives.is_archive(stream):
            return bool(archives.read_rhs(stream, lambda member: True, _has_embedded_rhs))
        return matlab.has_rhs(stream) if matlab.is_matlab(stream) else _has_embedded_rhs(stream)


def _read_whole_matrix(stream: IO[bytes], path: FilePath) -> sparse.csr_array:
    if archives.is_archive(stream):
        return archives.read_matrix(stream, partial(_read_text, path=path))
    if npz.is_npz(stream):
        return _read_npz(stream, path)
    if npy.is_npy(stream):
        raise ValueError(
            "a .npy file is read only as a vector; save a matrix with scipy.sparse.save_npz"
        )
    return matlab.read_matrix(stream) if matlab.is_matlab(stream) else _read_text(stream, path)


def _read_npz(
    stream: IO[bytes], path: FilePath, accept_shape: _AcceptShape = lambda shape: None
) -> sparse.csr_array:
    npz.check_outer_compression(stream, Path(path).stat().st_size)
    return npz.read(stream, accept_shape)


def _read_text(
    stream: IO[bytes], path: FilePath, accept_shape: _AcceptShape = lambda shape: None
) -> sparse.csr_array:
    if _is_boeing(stream):
        return boeing.read_matrix(stream, accept_shape)
    foreign.refuse(stream)
    from .matrix_market import entries  # Importing Arrow is slow, and only text needs it.

    return entries.read(stream, os.fspath(path), accept_shape)


def _is_boeing(stream: IO[bytes]) -> bool:
    return not is_matrix_market(stream) and boeing.is_boeing(stream)


def _has_embedded_rhs(stream: IO[bytes]) -> bool:
    return _is_boeing(stream) and boeing.has_rhs(stream)


def _read_archive_rhs(stream: IO[bytes], path: FilePath) -> np.ndarray:
    vector = archives.read_rhs(
        stream,
        lambda member: _to_vector(_read_text(member, path)[:, :1]),  # There may be several.
        lambda member: boeing.read_rhs(member) if _has_embedded_rhs(member) else None,
    )
    if vector is None:
        raise ValueError("the archive has no NAME/NAME_b.mtx, and no other right-hand side")
    return vector


def _to_vector(column: sparse.csr_array) -> np.ndarray:
    check_is_vector(column.shape)
    column = column.T.tocsr() if column.shape[0] == 1 else column
    vector = np.zeros(column.shape[0], column.dtype)
    vector[np.diff(column.indptr) > 0] = column.data  # toarray would turn -0.0 into 0.0.
    return vector
