"""The scatters of a sequential PCFIELDSPLIT, made only when PETSc itself applies the split.

A split that runs on the device needs neither PETSc's scatters nor the memory of its work vectors.
For each field, PETSc's set-up cuts the block, asks it for two vectors, and makes the scatter. In
that last step we show it an empty field. The step ends as PETSc destroys its vector of all rows.
"""

from __future__ import annotations

import contextlib
import functools
import itertools
import mmap
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from petsc4py import PETSc

from . import capi, operations, scratch, solver_ops
from .attachments import attach
from .capi.memory import POINTER_SIZE, pointer_at, pointers_before, swap_pointer
from .hidden_settings import data_of
from .solver_ops import PC

_FIELD, _SET_TYPE = b"mattypes_field", "PCFieldSplitSetType_C"
_HOST_VECTORS = "standard", "seq"


class _Link(NamedTuple):
    """Where PETSc keeps the pointers of one field."""

    vector: int
    scatter: int
    index_set: int


class _SetUp:
    """One set-up of a split. As a MATPYTHON context, it learns when that vector is destroyed."""

    def __init__(self, pc: PETSc.PC) -> None:
        self._pc, self._is_making_scatters = pc, False
        self._undo = contextlib.ExitStack()

    def add_block(self, block: PETSc.Mat) -> None:
        if self._is_making_scatters:
            self._undo.enter_context(_making_vectors(block, self._field_vectors))

    def whole_vector(self, matrix: PETSc.Mat, has_left: bool) -> list[PETSc.Vec] | None:
        if has_left:
            return None
        vector, shell = _untouched_vector(matrix), PETSc.Mat().create(PETSc.COMM_SELF)
        shell.setType("python")
        shell.setPythonContext(self)
        vector.compose("mattypes_set_up", shell)
        shell.destroy()
        self._is_making_scatters = True
        return [vector]

    def _field_vectors(self, block: PETSc.Mat, has_left: bool) -> list[PETSc.Vec] | None:
        link = next((each for each in _links(self._pc) if not pointer_at(each.scatter)), None)
        rows, columns = block.getSize()
        if not (link and has_left and rows == columns and block.getVecType() in _HOST_VECTORS):
            return None
        x, y = _untouched_vector(block), _untouched_vector(block, is_left=True)
        empty = PETSc.IS().createStride(0, comm=block.comm)
        field = capi.mat.index_set_from_handle(pointer_at(link.index_set))
        empty.compose("nearnullspace", field.query("nearnullspace"))
        no_rows = PETSc.Vec().createSeq(0, comm=block.comm)
        capi.fieldsplit.copy_layout(no_rows.handle, x.handle)
        swap_pointer(link.index_set, empty.handle)

        @self._undo.callback
        def restore() -> None:
            swap_pointer(link.index_set, field.handle)
            empty.destroy()
            capi.fieldsplit.set_layout(x.handle, block.handle, is_left=False)
            if scatter := pointer_at(link.scatter):
                copy = field.duplicate()  # The script may yet edit its own.
                capi.objects.compose_object(scatter, _FIELD, copy.handle)
                copy.destroy()
                _hook_applications(self._pc)

        return [x, y]

    def destroy(self, shell: PETSc.Mat | None = None) -> None:
        self._is_making_scatters = False
        self._undo.close()


@contextlib.contextmanager
def deferred(pc: PETSc.PC) -> Iterator[Callable[[PETSc.Mat], None]]:
    """Around PETSc's set-up. Gives a function that takes each new block whose scatter can wait."""
    matrix, set_up = pc.getOperators()[1], _SetUp(pc)
    is_first = not solver_ops.is_set_up(pc.handle)
    if not (is_first and matrix.getVecType() in _HOST_VECTORS and _offsets()):
        yield lambda block: None
        return
    try:
        with _making_vectors(matrix, set_up.whole_vector):
            yield set_up.add_block
    finally:
        set_up.destroy()


def complete(pc: PETSc.PC) -> None:
    """Make the scatters that are waiting."""
    for link in _links(pc):
        scatter = pointer_at(link.scatter)
        if scatter and (field := capi.objects.composed_object(scatter, _FIELD)):
            whole = _untouched_vector(pc.getOperators()[1])
            made = capi.fieldsplit.create_scatter(
                whole.handle, field, pointer_at(link.vector), None
            )
            whole.destroy()
            capi.fieldsplit.destroy_scatter(swap_pointer(link.scatter, made))


def _hook_applications(pc: PETSc.PC) -> None:
    halves = "applysymmetricleft", "applysymmetricright"
    for name in "apply", "applytranspose", *halves, *solver_ops.pc_shortcuts():
        if PC.get(pc.handle, name):
            PC.wrap(pc.handle, name, "any", _complete_first)
    capi.objects.compose_function(pc.handle, _SET_TYPE, _set_type())


def _complete_first(native: Callable[..., None], handle: int, *arguments: Any) -> None:
    complete(capi.pc.from_handle(handle))
    native(handle, *arguments)


@functools.cache
def _set_type() -> int:
    """PCFieldSplitSetType, which overwrites the hooks."""
    with scratch.hidden():
        pc = PETSc.PC().create(PETSc.COMM_SELF)
        pc.setType("fieldsplit")
        address = capi.objects.composed_function(pc.handle, _SET_TYPE)
        pc.destroy()
    native = capi.callbacks.from_c("with_number", address)
    return capi.callbacks.to_c("with_number", functools.partial(_complete_first, native))


def _untouched_vector(matrix: PETSc.Mat, *, is_left: bool = False) -> PETSc.Vec:
    """As MatCreateVecs gives it, but the system zeroes each page only at its first use."""
    size = matrix.getSize()[not is_left]
    pages = mmap.mmap(-1, max(size, 1) * capi.library.SCALAR.itemsize, mmap.MAP_PRIVATE)
    array = np.frombuffer(pages, capi.library.SCALAR)[:size]
    vector = PETSc.Vec().createWithArray(array, comm=matrix.comm)
    attach(vector.handle, b"mattypes_array", array)
    capi.fieldsplit.set_layout(vector.handle, matrix.handle, is_left=is_left)
    return vector


_Maker = Callable[[PETSc.Mat, bool], "list[PETSc.Vec] | None"]
_MAKERS: dict[int, _Maker] = {}


@contextlib.contextmanager
def _making_vectors(matrix: PETSc.Mat, make: _Maker) -> Iterator[None]:
    """Inside, MatCreateVecs asks `make` for the right vector, and maybe the left one too."""
    slot = operations.slots()["create_vectors"]
    if capi.mat.operation(matrix.handle, slot):  # The script has its own.
        yield
        return
    _MAKERS[matrix.handle] = make
    try:
        with operations.replaced(matrix.handle, "create_vectors", _create_vectors()):
            yield
    finally:
        del _MAKERS[matrix.handle]


@functools.cache
def _create_vectors() -> int:
    def create(handle: int, right: int | None, left: int | None) -> None:
        if right and (vectors := _MAKERS[handle](capi.mat.from_handle(handle), bool(left))):
            for vector, result in zip(vectors, filter(None, (right, left)), strict=True):
                vector.incRef()
                swap_pointer(result, vector.handle)
            return
        with operations.replaced(handle, "create_vectors", None):
            capi.mat.create_vectors(handle, right, left)

    return capi.callbacks.to_c("mult", create)


def _links(pc: PETSc.PC) -> Iterator[_Link]:
    """A link begins with its KSP and its vector. Later come its scatter, its rows, its columns,
    and the next link."""
    head, rows = _offsets() or (0, 0)
    link = pointer_at(data_of(pc) + head)
    while link:
        yield _Link(link + POINTER_SIZE, link + rows - POINTER_SIZE, link + rows)
        link = pointer_at(link + rows + 2 * POINTER_SIZE)


@functools.cache
def _offsets() -> tuple[int, int] | None:
    """Of the first link in a split, and of the rows in a link. None if the layout is unknown."""
    with scratch.hidden(), contextlib.ExitStack() as stack:
        pc = PETSc.PC().create(PETSc.COMM_SELF)
        stack.callback(pc.destroy)
        pc.setType("fieldsplit")
        pc.setOperators(PETSc.Mat().createAIJ(2, csr=([0, 1, 2], [0, 1], [1, 1]), comm=pc.comm))
        fields = [PETSc.IS().createStride(1, k, 1, pc.comm) for k in range(2)]
        pc.setFieldSplitIS(*zip("01", fields, strict=True))
        bare = PETSc.PC().create(pc.comm)
        stack.callback(bare.destroy)
        bare.setType("fieldsplit")
        # Apart from their count, which is in the first words, fields add that one pointer.
        places = itertools.count(4 * POINTER_SIZE, POINTER_SIZE)
        structs = data_of(pc), data_of(bare)
        head = next(at for at in places if len({pointer_at(each + at) for each in structs}) > 1)
        link = pointer_at(structs[0] + head)
        if pointer_at(link) != pc.getFieldSplitSubKSP()[0].handle:
            return None
        rows = pointers_before(link, fields[0].handle) * POINTER_SIZE
        pc.setUp()
        following = pointer_at(link + rows + 2 * POINTER_SIZE)
        objects = pointer_at(link + POINTER_SIZE), pointer_at(link + rows - POINTER_SIZE)
        if not (following and all(objects)) or pointer_at(following + rows) != fields[1].handle:
            return None
        is_known = tuple(map(capi.objects.type_name, objects)) == (b"seq", b"basic")
        return (head, rows) if is_known else None
