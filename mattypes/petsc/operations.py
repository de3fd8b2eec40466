"""What this PETSc's AIJ matrices are made of, found by experiment.

The numbers of matrix operations move between releases, and no header is at hand at run time.
"""

from __future__ import annotations

import contextlib
import functools
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from petsc4py import PETSc

from . import capi

SEQUENTIAL, PARALLEL = BASES = "seqaij", "mpiaij"
RETRIEVE_VALUES = "MatRetrieveValues_C"
ANY_PRODUCT = "MatProductSetFromOptions_anytype_C"
COMPOSED = RETRIEVE_VALUES, ANY_PRODUCT

_OLDEST = (3, 21)
_MULT = 3
SIGNATURES = {
    "mult": "mult",
    "mult_add": "mult_add",
    "mult_transpose": "mult",
    "mult_transpose_add": "mult_add",
    "duplicate": "duplicate",
    "view": "with_object",
    "set_from_options": "with_object",
    "convert": "convert",
    "assembly_end": "with_number",
    "transpose_symbolic": "with_result",
}


@dataclass(frozen=True)
class Base:
    """PETSc's own seqaij or mpiaij."""

    addresses: dict[str, int | None]
    """Of each operation that we replace, and of the `COMPOSED` functions."""
    call: dict[str, Callable[..., None]]


@contextlib.contextmanager
def _unseen() -> Iterator[None]:
    """Keep the experiments apart from the user's options, and out of -log_view."""
    stage = PETSc.Log.Stage("Main Stage")
    was_active = stage.getActive()
    stage.setActive(False)
    try:
        with capi.no_options():
            yield
    finally:
        stage.setActive(was_active)


def _scratch(type_name: str) -> PETSc.Mat:
    matrix = PETSc.Mat().create(PETSc.COMM_SELF)
    matrix.setOptionsPrefix("mattypes_scratch_")  # -help lists each prefix's options only once.
    matrix.setSizes(1)
    matrix.setType(type_name)
    return matrix


@functools.cache
def numbers() -> dict[str, int]:
    """Each operation's slot: fill a matrix's table with probes, and see which one is called."""
    version = PETSc.Sys.getVersion()
    release = ".".join(map(str, version))
    if version < _OLDEST:
        raise RuntimeError(f"mattypes needs PETSc 3.21 or later, and this is {release}")
    with _unseen():
        matrix = _scratch(SEQUENTIAL)
        matrix.setPreallocationNNZ(1)
        matrix.assemble()
        x, y = matrix.createVecs()
        square = capi.unformed_square(matrix.handle)
        nowhere = PETSc.Viewer().createASCII(os.devnull, comm=PETSc.COMM_SELF)
        acts: dict[str, Callable[[], Any]] = {
            "mult": lambda: matrix.mult(x, y),
            "mult_add": lambda: matrix.multAdd(x, y, y),
            "mult_transpose": lambda: matrix.multTranspose(x, y),
            "mult_transpose_add": lambda: matrix.multTransposeAdd(x, y, y),
            "duplicate": matrix.duplicate,
            "view": lambda: matrix.view(nowhere),
            "set_from_options": matrix.setFromOptions,
            "assembly_end": matrix.assemblyEnd,
            "transpose_symbolic": lambda: capi.transpose_symbolic(matrix.handle),
            # The slots of a product's symbolic and numeric phases follow this one.
            "choose_product": lambda: capi.choose_product(square.handle),
            "convert": lambda: matrix.convert("constantdiagonal"),
        }
        called: list[int] = []

        def probe(slot: int, handle: int, second: int, third: int) -> None:
            called.append(slot)
            # PETSc goes on to use the results of these two, so they have to be made.
            if result := {"duplicate": third, "transpose_symbolic": second}.get(name):
                made = _scratch(SEQUENTIAL)
                made.incRef()
                capi.swap_pointer(result, made.handle)

        # The table ends where the matrix's first field, its row layout, begins.
        table = matrix.handle + table_offset()
        slots = range(capi.pointers_before(table, capi.row_layout(matrix.handle)))
        originals = [capi.operation(matrix.handle, slot) for slot in slots]
        for slot in slots:
            address = capi.callback("mult", functools.partial(probe, slot))
            capi.swap_pointer(table + slot * capi.POINTER_SIZE, address)
        found = {}
        try:
            for name, act in acts.items():
                called.clear()
                act()
                if len(called) != 1:
                    raise RuntimeError(
                        f"mattypes does not know PETSc {release}: "
                        f"it cannot find the matrix operation {name}"
                    )
                found[name] = called[0]
        finally:
            for slot, original in enumerate(originals):
                capi.swap_pointer(table + slot * capi.POINTER_SIZE, original)
        return found


@functools.cache
def table_offset() -> int:
    """Where the table of operations starts in any PETSc object: right after the common header."""
    with _unseen():
        matrix = _scratch(SEQUENTIAL)
    mult = capi.operation(matrix.handle, _MULT)
    return (capi.pointers_before(matrix.handle, mult) - _MULT) * capi.POINTER_SIZE


@functools.cache
def base(name: str) -> Base:
    with _unseen():
        matrix = _scratch(name)
    addresses = {key: capi.operation(matrix.handle, slot) for key, slot in numbers().items()}
    addresses |= {key: capi.composed_function(matrix.handle, key) for key in COMPOSED}
    call = {key: capi.native(SIGNATURES.get(key, "object"), at) for key, at in addresses.items()}
    return Base(addresses, call)


@functools.cache
def counted_retrieval(name: str) -> int:
    """MatRetrieveValues of the base `name`, moving the matrix's state as it does from 3.26 on."""

    def retrieve(handle: int) -> None:
        base(name).call[RETRIEVE_VALUES](handle)
        capi.advance_state(handle)

    return capi.callback("object", retrieve)


def owns_values(handle: int) -> bool:
    """False for a SeqAIJ matrix over arrays that its maker may still write to."""
    return any(capi.bytes_at(capi.pointer_at(handle + _data_offset()) + _ownership_offset(), 1))


@functools.cache
def _data_offset() -> int:
    """Where a matrix points to the record of its type: after its row and column layouts."""
    with _unseen():
        matrix = _scratch(SEQUENTIAL)
    before = capi.pointers_before(matrix.handle, capi.row_layout(matrix.handle))
    return (before + 2) * capi.POINTER_SIZE


@functools.cache
def _ownership_offset() -> int:
    """PETSc has no call for the flag by which it frees the values. Of the record's bytes before
    its pointer to the row offsets, the flag is the last that is set only in a copy."""
    indices = np.arange(2, dtype=PETSc.IntType)
    arrays = indices, indices[:1], np.ones(1, PETSc.ScalarType)
    with _unseen():
        users = PETSc.Mat().createAIJWithArrays(1, arrays, comm=PETSc.COMM_SELF)
        copy = users.duplicate(copy=True)
    records = [capi.pointer_at(matrix.handle + _data_offset()) for matrix in (users, copy)]
    size = capi.pointers_before(records[0], indices.ctypes.data) * capi.POINTER_SIZE
    of_users, of_copy = (capi.bytes_at(record, size) for record in records)
    flag = int(np.flatnonzero(of_users != of_copy)[-1])
    if (of_users[flag], of_copy[flag]) != (0, 1):
        raise RuntimeError("mattypes does not know this PETSc: it cannot tell who owns an array")
    return flag
