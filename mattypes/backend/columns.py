"""How the threads of an SpMM share its dense columns. columns.cuh is the CUDA side."""

from __future__ import annotations

from typing import NamedTuple

from .base import Array
from .update import Update

PACK_BYTES = 16
"""The widest load."""
_MOST_LANES = 8
_SUM_BYTES = 192  # In one thread's registers.


class Columns(NamedTuple):
    number: int
    x: tuple[int, int]
    y: tuple[int, int]


def share_columns(X: Array, update: Update, block_side: int) -> tuple[Columns, dict[str, int]]:
    """The kernel's argument and its macros. The blocks of the update all have the strides of its y.

    Where X is stored by rows, neighbouring threads read neighbouring columns.
    """
    count, pack = X.shape[1], _pack_of(X)
    terms = [each for each in (update.b, update.z, update.v) if each is not None]
    y_pack = pack if _pack_of(update.y) >= pack and all(map(_is_aligned, terms)) else 1
    needed = _power_of_two_from(-(-count // pack))
    lanes = min(needed, _MOST_LANES) if is_by_rows(X) else 1
    fitting = max(_SUM_BYTES // (block_side * pack * X.itemsize), 1)
    packs = min(needed // lanes, 2 if lanes > 1 else 8, 1 << fitting.bit_length() - 1)
    macros = {"LANES": lanes, "PACKS": packs, "PACK": pack, "Y_PACK": y_pack}
    macros |= {"WHOLE_PASSES": count % (lanes * packs * pack) == 0, "HAS_TERMS": bool(terms)}
    macros["SHORT_STRIDES"] = all(0 <= each.strides[0] < 2**32 for each in (X, update.y))
    return Columns(count, X.strides, update.y.strides), macros


def is_by_rows(X: Array) -> bool:
    return bool(abs(X.strides[1]) < abs(X.strides[0]))


def _pack_of(X: Array) -> int:
    size = PACK_BYTES // X.itemsize
    is_whole = X.shape[1] % size == X.strides[0] % PACK_BYTES == 0
    return size if X.strides[1] == X.itemsize and is_whole and _is_aligned(X) else 1


def _is_aligned(array: Array) -> bool:
    return bool(array.data.ptr % PACK_BYTES == 0)


def _power_of_two_from(number: int) -> int:
    return 1 << (number - 1).bit_length()
