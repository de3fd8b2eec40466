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

from petsc4py import PETSc

from . import capi

SEQUENTIAL, PARALLEL = BASES = "seqaij", "mpiaij"
RETRIEVE_VALUES = "MatRetrieveValues_C"

_OLDEST = (3, 21)
_SLOTS = 100  # All that are needed lie below this, and every release has more.
_DUPLICATE = 34
SIGNATURES = {
    "mult": "mult",
    "mult_add": "mult_add",
    "mult_transpose": "mult",
    "mult_transpose_add": "mult_add",
    "duplicate": "duplicate",
    "view": "with_object",
    "set_from_options": "with_object",
    "convert": "convert",
}


@dataclass(frozen=True)
class Base:
    """PETSc's own seqaij or mpiaij."""

    addresses: dict[str, int | None]
    """Of each operation that we replace, and of `RETRIEVE_VALUES`."""
    call: dict[str, Callable[..., None]]
    products: dict[str, int]
    """Products with other types, which PETSc finds by a name; ours stands in it as {0}."""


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
        nowhere = PETSc.Viewer().createASCII(os.devnull, comm=PETSc.COMM_SELF)
        acts: dict[str, Callable[[], Any]] = {
            "mult": lambda: matrix.mult(x, y),
            "mult_add": lambda: matrix.multAdd(x, y, y),
            "mult_transpose": lambda: matrix.multTranspose(x, y),
            "mult_transpose_add": lambda: matrix.multTransposeAdd(x, y, y),
            "duplicate": matrix.duplicate,
            "view": lambda: matrix.view(nowhere),
            "set_from_options": matrix.setFromOptions,
            "convert": lambda: matrix.convert("constantdiagonal"),
        }
        called: list[int] = []
        originals = [capi.operation(matrix.handle, slot) for slot in range(_SLOTS)]
        for slot in range(_SLOTS):
            probe = capi.callback("object", lambda _, slot=slot: called.append(slot))
            capi.set_operation(matrix.handle, slot, probe)

        def duplicate(handle: int, option: int, result: Any) -> None:
            called.append(_DUPLICATE)
            copy = _scratch(SEQUENTIAL)
            copy.incRef()
            result[0] = copy.handle

        # PETSc goes on to use this one's result, so its probe has to make one.
        capi.set_operation(matrix.handle, _DUPLICATE, capi.callback("duplicate", duplicate))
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
                capi.set_operation(matrix.handle, slot, original)
        return found


@functools.cache
def table_offset() -> int:
    """Where the table of operations starts in any PETSc object: right after the common header."""
    with _unseen():
        matrix = _scratch(SEQUENTIAL)
    slot = numbers()["mult"]
    mult, address = capi.operation(matrix.handle, slot), matrix.handle
    while capi.pointer_at(address + slot * capi.POINTER_SIZE) != mult:
        address += capi.POINTER_SIZE
    return int(address - matrix.handle)


@functools.cache
def base(name: str) -> Base:
    with _unseen():
        matrix, dense = _scratch(name), _scratch(f"{name[:3]}dense")
    addresses = {key: capi.operation(matrix.handle, slot) for key, slot in numbers().items()}
    addresses[RETRIEVE_VALUES] = capi.composed_function(matrix.handle, RETRIEVE_VALUES)
    signatures = SIGNATURES | {RETRIEVE_VALUES: "object"}
    products = {}
    partners = [dense.getType(), f"{dense.getType()}cuda", "is", f"{name}cusparse", "transpose_{0}"]
    for partner in partners:
        for pair in (f"{{0}}_{partner}", f"{partner}_{{0}}"):
            key = f"MatProductSetFromOptions_{pair}_C"
            for holder in (matrix, dense):
                if address := capi.composed_function(holder.handle, key.format(name)):
                    products[key] = address
    call = {key: capi.native(signatures[key], address) for key, address in addresses.items()}
    return Base(addresses, call, products)
