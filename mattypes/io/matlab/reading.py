"""Choose the matrix and the right-hand side among a file's variables."""

from collections.abc import Callable, Generator
from contextlib import closing
from typing import IO

import numpy as np
from scipy import sparse

from ..containers import peek, prefix_errors
from ..limits import check_entries, check_is_vector
from . import hdf5, level5
from .variables import PROBLEM, Variable

_MATRIX, _ZEROS, _RHS = (f"{PROBLEM}.{field}" for field in ("A", "Zeros", "b"))
_LEVEL_5 = {b"\x00\x01IM": "<", b"\x01\x00MI": ">"}  # the end of the header, and the byte order
_HDF5 = (b"\x00\x02IM", b"\x02\x00MI")
_OCTAVE = (b"# Created by Octave", b"Octave-1-")


def is_matlab(stream: IO[bytes]) -> bool:
    start = peek(stream, level5.HEADER_BYTES)
    return start[-4:] in (*_LEVEL_5, *_HDF5) or start.startswith((b"MATLAB 5.0 MAT", *_OCTAVE))


def read_matrix(stream: IO[bytes]) -> sparse.csr_array:
    """Return the matrix in float64 or complex128, with the zeros of Problem.Zeros stored."""
    listed, loaded = _scan(
        stream, lambda new, before: new.name == _ZEROS or _matrices([*before, new]) == [new]
    )
    matrices = _matrices(listed)
    if len(matrices) != 1:
        raise ValueError(
            f"the file has {'several matrices' if matrices else 'no matrix'}: save one alone, or "
            f"as a sparse matrix named A; it holds {_describe(listed)}"
        )
    matrix = loaded[matrices[0].name]
    if _ZEROS in loaded:
        matrix = _with_zeros(matrix.tocoo(), loaded[_ZEROS].tocoo())
    result = sparse.csr_array(matrix)
    result.sum_duplicates()
    return result


def read_vector(stream: IO[bytes]) -> sparse.csr_array:
    """The first right-hand side, or else the only vector, as a matrix of one column or one row."""
    listed, loaded = _scan(stream, lambda new, before: _vectors([*before, new]) == [new])
    vectors = _vectors(listed)
    if len(vectors) != 1:
        raise ValueError(
            f"the file has {'several vectors' if vectors else 'no vector'}: save one alone, or "
            f"name it b; it holds {_describe(listed)}"
        )
    (chosen,) = vectors
    columns = loaded[chosen.name]
    if any(other != chosen and other.shape[0] == chosen.shape[0] for other in _matrices(listed)):
        columns = columns[:, :1]
    with prefix_errors(chosen.name):
        check_is_vector(columns.shape)
    result = sparse.csr_array(columns)
    result.sum_duplicates()
    return result


def has_rhs(stream: IO[bytes]) -> bool:
    listed, _ = _scan(stream, lambda variable, before: False)
    return any(vector.name in (_RHS, "b") for vector in _vectors(listed))


def _matrices(listed: list[Variable]) -> list[Variable]:
    """The variables with the best claim to be the matrix."""
    numeric = [variable for variable in listed if variable.is_numeric and variable.name != "b"]
    if _has_problem(listed):
        return [variable for variable in numeric if variable.name == _MATRIX]
    matrices = [variable for variable in numeric if min(variable.shape) > 1] or [
        variable for variable in numeric if variable.kind == "sparse" or variable.name == "A"
    ]
    named = [variable for variable in matrices if variable.name == "A"]
    sparse_ones = [variable for variable in matrices if variable.kind == "sparse"]
    if named and named[0].kind == "dense":  # Beside a sparse matrix, either may be meant.
        return named + sparse_ones
    return named or sparse_ones or matrices


def _vectors(listed: list[Variable]) -> list[Variable]:
    """The variables with the best claim to be the vector."""
    numeric = [variable for variable in listed if variable.is_numeric and all(variable.shape)]
    if _has_problem(listed):
        return [variable for variable in numeric if variable.name == _RHS]
    named = [variable for variable in numeric if variable.name == "b"]
    vectors = [variable for variable in numeric if 1 in variable.shape]
    longer = [variable for variable in vectors if max(variable.shape) > 1]
    return named or longer or (vectors if len(numeric) == 1 else [])


def _has_problem(listed: list[Variable]) -> bool:
    return any(variable.name.startswith(f"{PROBLEM}.") for variable in listed)


def _scan(
    stream: IO[bytes], should_load: Callable[[Variable, list[Variable]], bool]
) -> tuple[list[Variable], dict[str, sparse.csc_array]]:
    """List the variables in one pass, and load each that is the best choice so far."""
    listed: list[Variable] = []
    loaded = {}
    with closing(_variables(stream)) as variables:
        for variable in variables:
            if variable.is_numeric and variable.load and should_load(variable, listed):
                with prefix_errors(variable.name):
                    loaded[variable.name] = variable.load()
            listed.append(variable)
    return listed, loaded


def _variables(stream: IO[bytes]) -> Generator[Variable, None, None]:
    start = peek(stream, level5.HEADER_BYTES)
    if start.startswith(_OCTAVE):
        raise ValueError("this is Octave's own format; save the file again with `save -v7`")
    if start[-4:] in _HDF5:
        yield from hdf5.variables(stream)
    elif start[-4:] in _LEVEL_5:
        yield from level5.variables(stream, _LEVEL_5[start[-4:]])
    else:
        raise ValueError("the file is damaged or truncated: its MATLAB header has no version")


def _describe(listed: list[Variable]) -> str:
    return ", ".join(map(str, listed[:12])) + ", ..." * (len(listed) > 12) or "nothing"


def _with_zeros(matrix: sparse.coo_array, zeros: sparse.coo_array) -> sparse.coo_array:
    """MATLAB stores no zeros, so the collection keeps their pattern in a second matrix."""
    if zeros.shape != matrix.shape:
        raise ValueError(f"{_ZEROS} has the shape {zeros.shape}, and {_MATRIX} {matrix.shape}")
    check_entries(matrix.nnz + zeros.nnz)
    rows, columns = np.append(matrix.row, zeros.row), np.append(matrix.col, zeros.col)
    values = np.append(matrix.data, np.zeros(zeros.nnz))
    return sparse.coo_array((values, (rows, columns)), shape=matrix.shape)
