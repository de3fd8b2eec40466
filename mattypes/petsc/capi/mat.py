"""Mat: its table of operations, the arrays of AIJ matrices, and matrix products."""

from __future__ import annotations

from ctypes import POINTER, byref, c_char_p, c_int, c_void_p
from typing import Any

import numpy as np

from .library import INDEX, SCALAR, Handle, HandleOut, Int, function, getter, petsc4py_constructor
from .memory import array_at

INITIAL_MATRIX, REUSE_MATRIX, INPLACE_MATRIX = 0, 1, 3  # MatReuse
_PRODUCT_TYPES = "unspecified", "AB", "AtB", "ABt", "PtAP", "RARt", "ABC"  # MatProductType

from_handle = petsc4py_constructor("Mat")
index_set_from_handle = petsc4py_constructor("IS")
operation = getter("MatGetOperation", c_void_p, Handle, c_int)
set_operation = function("MatSetOperation", Handle, c_int, c_void_p)
factor_type = getter("MatGetFactorType", c_int, Handle)
convert = function("MatConvert", Handle, c_char_p, c_int, HandleOut)
create_vectors = function("MatCreateVecs", *[Handle] * 3)
create_submatrix = function("MatCreateSubMatrix", *[Handle] * 3, c_int, HandleOut)

_get_blocks = function("MatMPIAIJGetSeqAIJ", Handle, HandleOut, HandleOut, c_void_p)
_get_csr = function("MatSeqAIJGetCSRAndMemType", Handle, *[HandleOut] * 3, c_void_p)
_get_local_size = function("MatGetLocalSize", Handle, POINTER(Int), POINTER(Int))


def block_sizes(handle: int) -> tuple[int, int]:
    rows, columns = Int(), Int()
    function("MatGetBlockSizes", Handle, POINTER(Int), POINTER(Int))(handle, rows, columns)
    return rows.value, columns.value


def row_layout(handle: int) -> int:
    """The address of the PetscLayout of the rows."""
    layout = Handle()
    function("MatGetLayouts", Handle, HandleOut, HandleOut)(handle, layout, None)
    return layout.value or 0


def transpose_symbolic(handle: int) -> Any:
    result = Handle()
    function("MatTransposeSymbolic", Handle, HandleOut)(handle, result)
    return _take_ownership(result)


def behind_transpose(handle: int, *, is_hermitian: bool) -> Any:
    """The matrix that a matrix of type transpose, or hermitiantranspose, refers to."""
    name = "MatHermitianTransposeGetMat" if is_hermitian else "MatTransposeGetMat"
    return from_handle(getter(name, c_void_p, Handle)(handle))


def _take_ownership(new: c_void_p) -> Any:
    """A petsc4py matrix that holds the only reference to `new`."""
    matrix = from_handle(new.value)
    matrix.decRef()
    return matrix


def create_square_product(handle: int) -> Any:
    """The product A A, before its symbolic phase."""
    result = Handle()
    function("MatProductCreate", *[Handle] * 3, HandleOut)(handle, handle, None, result)
    function("MatProductSetType", Handle, c_int)(result, _PRODUCT_TYPES.index("AB"))
    return _take_ownership(result)


def product_type(product: int) -> str:
    return _PRODUCT_TYPES[getter("MatProductGetType", c_int, Handle)(product)]


def product_operands(product: int) -> list[Any]:
    handles = [Handle() for _ in range(3)]
    function("MatProductGetMats", Handle, *[HandleOut] * 3)(product, *handles)
    return [from_handle(handle.value) for handle in handles if handle]


def product_set_from_options(product: int) -> None:
    """Let PETSc choose the product's implementation."""
    function("MatProductSetFromOptions", Handle)(product)


def mpiaij_blocks(handle: int) -> tuple[int, int]:
    """The diagonal and the off-diagonal block of an MPIAIJ matrix."""
    diagonal, off_diagonal = Handle(), Handle()
    _get_blocks(handle, diagonal, off_diagonal, None)
    return diagonal.value or 0, off_diagonal.value or 0


def ghost_columns(handle: int) -> np.ndarray:
    """The global index of each column of an MPIAIJ matrix's off-diagonal block."""
    off_diagonal, columns = Handle(), c_void_p()
    _get_blocks(handle, None, off_diagonal, byref(columns))
    return array_at(columns, from_handle(off_diagonal.value).getSize()[1], INDEX).copy()


def csr_arrays(handle: int) -> tuple[tuple[int, int], np.ndarray, np.ndarray, np.ndarray]:
    """The shape, row offsets, columns and values of a SeqAIJ matrix, in PETSc's own memory."""
    rows, columns, pointers = Int(), Int(), [c_void_p() for _ in range(3)]
    _get_local_size(handle, rows, columns)
    _get_csr(handle, *pointers, None)

    offsets = array_at(pointers[0], rows.value + 1, INDEX)
    entries = int(offsets[-1])
    if entries and not pointers[2]:
        raise ValueError("the matrix holds a pattern and no values")
    arrays = array_at(pointers[1], entries, INDEX), array_at(pointers[2], entries, SCALAR)
    return (rows.value, columns.value), offsets, *arrays


def entry_count(handle: int) -> int:
    return int(from_handle(handle).getInfo()["nz_used"])


def mark_rows_full(handle: int, columns: np.ndarray) -> None:
    """Report that all of a SeqAIJ matrix's preallocated room is used, by these `columns`."""
    if columns.size:
        function("MatSeqAIJSetColumnIndices", Handle, c_void_p)(handle, columns.ctypes.data)


def mark_values_changed(handle: int) -> None:
    """Report an edit of a SeqAIJ matrix's values, so that it drops its cached inverse diagonal."""
    array = c_void_p()
    for name in ("MatSeqAIJGetArray", "MatSeqAIJRestoreArray"):
        function(name, Handle, HandleOut)(handle, array)
