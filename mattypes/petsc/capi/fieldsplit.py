"""PCFIELDSPLIT and MATSCHURCOMPLEMENT."""

from __future__ import annotations

from ctypes import c_int, c_void_p
from typing import Any

from .library import Bool, Handle, HandleOut, Int, function, getter, petsc4py_constructor

kind = getter("PCFieldSplitGetType", c_int, Handle)
off_diagonal_uses_amat = getter("PCFieldSplitGetOffDiagUseAmat", Bool, Handle)
complement_solver = getter("MatSchurComplementGetKSP", c_void_p, Handle)
create_scatter = getter("VecScatterCreate", c_void_p, *[Handle] * 4)

_index_set = getter("PCFieldSplitGetISByIndex", c_void_p, Handle, Int)
_index_set_from_handle = petsc4py_constructor("IS")
_set_layout = function("VecSetLayout", Handle, c_void_p)
_get_schur_pre = function("PCFieldSplitGetSchurPre", Handle, c_void_p, c_void_p)
_get_blocks = function("PCFieldSplitGetSchurBlocks", Handle, *[HandleOut] * 4)
_get_submatrices = function("MatSchurComplementGetSubMatrices", Handle, *[HandleOut] * 5)


def index_set(pc: int, field: int) -> Any:
    """PETSc finds it by the field's name, so fields of one name give the first one's."""
    return _index_set_from_handle(_index_set(pc, field))


def schur_preconditioner_kind(pc: int) -> int:
    result = (c_int * 1)()
    _get_schur_pre(pc, result, None)
    return int(result[0])


def off_diagonal_blocks(pc: int) -> list[int | None]:
    """A01 and A10 of a split of the kind schur."""
    blocks = Handle(), Handle()
    _get_blocks(pc, None, *blocks, None)
    return [block.value for block in blocks]


def complement_blocks(matrix: int) -> list[int | None]:
    """A01, A10 and A11, which may be None."""
    blocks = Handle(), Handle(), Handle()
    _get_submatrices(matrix, None, None, *blocks)
    return [block.value for block in blocks]


def destroy_scatter(scatter: int) -> None:
    function("PetscSFDestroy", HandleOut)(Handle(scatter))


def set_layout(vector: int, matrix: int, *, is_left: bool) -> None:
    """Give a work vector the sizes of a matrix's rows, or of its columns. Its array stays."""
    rows, columns = Handle(), Handle()
    function("MatGetLayouts", Handle, HandleOut, HandleOut)(matrix, rows, columns)
    _set_layout(vector, rows if is_left else columns)


def copy_layout(source: int, vector: int) -> None:
    _set_layout(vector, getter("VecGetLayout", c_void_p, Handle)(source))
