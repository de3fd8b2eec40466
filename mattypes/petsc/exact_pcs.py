"""Preconditioners that compare the type's name with AIJ's, and would refuse ours or change course.

Their set-up is shown the plain AIJ matrix that ours is.
"""

from __future__ import annotations

from . import capi, named, operations

_NAMES = ("cp", "ilu", "tfs")


def install() -> None:
    for name in _NAMES:
        if constructor := capi.constructor("PC", name):
            _wrap(name, constructor)


def _wrap(name: str, constructor: int) -> None:
    natives: list[int] = []

    def set_up(pc: int) -> None:
        with named.as_plain_aij(capi.as_pc(pc).getOperators()[1]):
            capi.native("object", natives[0])(pc)

    ours = capi.callback("object", set_up)

    def construct(pc: int) -> None:
        capi.native("object", constructor)(pc)
        natives[:] = [capi.swap_pointer(pc + operations.table_offset(), ours)]  # Set-up is first.

    capi.register("PC", name, capi.callback("object", construct))
