"""The dense columns of an SpMM: their order, and how threads share them, as in columns.cuh."""

from __future__ import annotations

from typing import Any, NamedTuple

from .base import Array
from .kernel import THREADS_PER_BLOCK, Kernel
from .update import Update

PACK_BYTES = 16
"""The widest load."""
_MOST_LANES = 8
_SUM_BYTES = 192  # In one thread's registers.
_TILE, _TILE_COLUMNS = 2048, 32  # As in columns.cu.

copy_tiles = Kernel(__file__, "copy_tiles")


class ScaledUpdate(Update):
    """An update whose product is A (d x) in place of A x. Only an SpMM takes it."""


class Terms:
    """Rows whose sum is each column's inner product. An SpMM that can sum makes the `array`."""

    array: Array | None = None


class SummingUpdate(Update):
    """An update that also asks for the `terms` of y^H b, or of y^H x if y is only a product."""

    terms: Terms

    @classmethod
    def of(cls, update: Update, terms: Terms) -> SummingUpdate:
        summing = cls(*update)
        summing.terms = terms
        return summing

    def _replace(self, **fields: Any) -> SummingUpdate:
        return self.of(super()._replace(**fields), self.terms)


class Columns(NamedTuple):
    number: int
    x: tuple[int, int]
    y: tuple[int, int]


def share_columns(X: Array, update: Update, block_side: int) -> tuple[Columns, dict[str, int]]:
    """The kernel's argument and its macros. The blocks of the update all have the strides of its y.

    Where X is stored by rows, neighbouring threads read neighbouring columns.
    """
    count, pack = X.shape[1], _pack_of(X)
    addends = [each for each in (update.b, update.z, update.v) if each is not None]
    y_pack = pack if _pack_of(update.y) >= pack and all(map(_is_aligned, addends)) else 1
    needed = _power_of_two_from(-(-count // pack))
    lanes = min(needed, _MOST_LANES) if is_by_rows(X) else 1
    fitting = max(_SUM_BYTES // (block_side * pack * X.itemsize), 1)
    packs = min(needed // lanes, 2 if lanes > 1 else 8, 1 << fitting.bit_length() - 1)
    macros = {"LANES": lanes, "PACKS": packs, "PACK": pack, "Y_PACK": y_pack}
    macros |= {"WHOLE_PASSES": count % (lanes * packs * pack) == 0, "HAS_ADDENDS": bool(addends)}
    macros["SCALES_X"] = isinstance(update, ScaledUpdate)
    macros["SHORT_STRIDES"] = all(0 <= each.strides[0] < 2**32 for each in (X, update.y))
    return Columns(count, X.strides, update.y.strides), macros


def copy_block(backend: Any, X: Array, Y: Array) -> None:
    """Y = X, in a form that a graph can replay."""
    if backend.name != "cuda":
        Y[...] = X
        return
    x, y = (tuple(stride // X.itemsize for stride in array.strides) for array in (X, Y))
    for first in range(0, X.shape[1], _TILE_COLUMNS):
        source, target = (array[:, first : first + _TILE_COLUMNS] for array in (X, Y))
        shift = (source.shape[1] - 1).bit_length()
        threads = -(-len(X) // (_TILE >> shift)) * THREADS_PER_BLOCK
        copy_tiles.run(backend, X.dtype, threads, *source.shape, shift, source, x, target, y)


def temporary_by_rows(backend: Any, X: Array) -> Array:
    """A copy of X by rows; or X itself if the memory is short, or if a graph is being recorded."""
    if backend.is_recording:
        return X
    try:
        copy = backend.xp.empty(X.shape, X.dtype)
    except MemoryError:
        return X
    copy_block(backend, X, copy)
    return copy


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
