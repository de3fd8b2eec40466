"""Makes the state of a preconditioner count its set-ups, of which PETSc keeps no record."""

from __future__ import annotations

import functools

from petsc4py import PETSc

from . import capi, operations

_NATIVE: dict[bytes, int] = {}


def count(pc: PETSc.PC) -> None:
    """From now on, until its type changes."""
    replaced = capi.swap_pointer(pc.handle + operations.table_offset(), _ours())  # The first.
    if replaced != _ours():
        _NATIVE[capi.type_name(pc.handle)] = replaced
        capi.advance_state(pc.handle)


@functools.cache
def _ours() -> int:
    def set_up(handle: int) -> None:
        capi.advance_state(handle)
        capi.native("object", _NATIVE[capi.type_name(handle)])(handle)

    return capi.callback("object", set_up)
