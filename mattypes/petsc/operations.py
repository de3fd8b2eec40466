"""The slots of PETSc's table of matrix operations, and AIJ's own functions in them.

The MatOperation numbers differ between releases, and no header is available at run time, so they
are found by probing a scratch matrix.
"""

from __future__ import annotations

import contextlib
import functools
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from petsc4py import PETSc

from . import capi, scratch, structs

SEQUENTIAL, PARALLEL = BASES = "seqaij", "mpiaij"
RETRIEVE_VALUES = "MatRetrieveValues_C"
ANY_PRODUCT = "MatProductSetFromOptions_anytype_C"
COMPOSED = RETRIEVE_VALUES, ANY_PRODUCT

_OLDEST = (3, 21)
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

_PLACES_OF_RESULTS = {"duplicate": 2, "transpose_symbolic": 1, "create_submatrix": 4}


@dataclass(frozen=True)
class NativeOperations:
    """The operations of PETSc's own seqaij or mpiaij."""

    addresses: dict[str, int | None]
    """The address of each operation that a named type replaces, and of the `COMPOSED` functions."""
    call: dict[str, Callable[..., None]]


@functools.cache
def slots() -> dict[str, int]:
    """Each operation's slot: fill a matrix's table with probes, and see which one is called."""
    version = PETSc.Sys.getVersion()
    release = ".".join(map(str, version))
    if version < _OLDEST:
        raise RuntimeError(f"mattypes needs PETSc 3.21 or later, and this is {release}")
    with scratch.hidden():
        matrix = scratch.matrix(SEQUENTIAL)
        matrix.setPreallocationNNZ(1)
        matrix.assemble()
        x, y = matrix.createVecs()
        nothing = PETSc.IS().createStride(0, comm=PETSc.COMM_SELF)
        square = capi.mat.create_square_product(matrix.handle)
        nowhere = PETSc.Viewer().createASCII(os.devnull, comm=PETSc.COMM_SELF)
        calls: dict[str, Callable[[], Any]] = {
            "mult": lambda: matrix.mult(x, y),
            "mult_add": lambda: matrix.multAdd(x, y, y),
            "mult_transpose": lambda: matrix.multTranspose(x, y),
            "mult_transpose_add": lambda: matrix.multTransposeAdd(x, y, y),
            "duplicate": matrix.duplicate,
            "view": lambda: matrix.view(nowhere),
            "set_from_options": matrix.setFromOptions,
            "assembly_end": matrix.assemblyEnd,
            "transpose_symbolic": lambda: capi.mat.transpose_symbolic(matrix.handle),
            "create_submatrix": lambda: matrix.createSubMatrix(nothing, nothing.duplicate()),
            "create_vectors": lambda: capi.mat.create_vectors(matrix.handle, None, None),
            # The slots of a product's symbolic and numeric phases follow this one.
            "choose_product": lambda: capi.mat.product_set_from_options(square.handle),
            "convert": lambda: matrix.convert("constantdiagonal"),
        }
        called: list[int] = []

        def probe(slot: int, *arguments: int) -> None:
            called.append(slot)
            if name in _PLACES_OF_RESULTS:  # PETSc goes on to use it, so it has to be made.
                made = scratch.matrix(SEQUENTIAL)
                made.incRef()
                capi.memory.swap_pointer(arguments[_PLACES_OF_RESULTS[name]], made.handle)

        # The table ends where the matrix's first field, its row layout, begins.
        table = matrix.handle + structs.ops_table_offset()
        every_slot = range(capi.memory.pointers_before(table, capi.mat.row_layout(matrix.handle)))
        originals = [capi.mat.operation(matrix.handle, slot) for slot in every_slot]
        for slot in every_slot:
            address = capi.callbacks.to_c("any", functools.partial(probe, slot))
            capi.memory.swap_pointer(table + slot * capi.memory.POINTER_SIZE, address)
        found = {}
        try:
            for name, call in calls.items():
                called.clear()
                call()
                if len(called) != 1:
                    raise RuntimeError(
                        f"mattypes does not know PETSc {release}: "
                        f"it cannot find the matrix operation {name}"
                    )
                found[name] = called[0]
        finally:
            for slot, original in enumerate(originals):
                capi.memory.swap_pointer(table + slot * capi.memory.POINTER_SIZE, original)
        return found


@contextlib.contextmanager
def replaced(handle: int, name: str, address: int | None) -> Iterator[None]:
    """Inside, the matrix has the function at `address` for its operation `name`."""
    before = capi.mat.operation(handle, slots()[name])
    capi.mat.set_operation(handle, slots()[name], address)
    try:
        yield
    finally:
        capi.mat.set_operation(handle, slots()[name], before)


@functools.cache
def native(name: str) -> NativeOperations:
    with scratch.hidden():
        matrix = scratch.matrix(name)
    addresses = {key: capi.mat.operation(matrix.handle, slot) for key, slot in slots().items()}
    addresses |= {key: capi.objects.composed_function(matrix.handle, key) for key in COMPOSED}
    call = {
        key: capi.callbacks.from_c(SIGNATURES.get(key, "object"), at)
        for key, at in addresses.items()
    }
    return NativeOperations(addresses, call)


@functools.cache
def counted_retrieval(name: str) -> int:
    """MatRetrieveValues of the AIJ type `name`, made to increase the state as PETSc 3.26 does."""

    def retrieve(handle: int) -> None:
        native(name).call[RETRIEVE_VALUES](handle)
        capi.objects.advance_state(handle)

    return capi.callbacks.to_c("object", retrieve)
