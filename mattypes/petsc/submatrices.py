"""MatCreateSubMatrix of a sequential AIJ matrix that is on the device anyway.

PETSc cuts out a block on one core, which also has to touch each new page of it first. The device
finds the entries at once, and several threads write them to the host.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from petsc4py import PETSc

from ..backend import Array
from ..sparse.csr import Csr, Pattern, keep_pattern, submatrix
from . import capi, fieldsplit, local_blocks, operations
from .factor_settings import allows_inodes
from .local_blocks import LocalBlocks

_MIN_ENTRIES = 500_000  # in the chosen rows. PETSc scans fewer before the device has answered.


class _Source(NamedTuple):
    blocks: LocalBlocks
    at_any_size: bool
    on_block: Callable[[PETSc.Mat], None]
    made: list[tuple[PETSc.Mat, Csr]]
    """Each block, and the same on the device."""


_SOURCES: dict[int, _Source] = {}


@contextlib.contextmanager
def cut_on_device(
    blocks: LocalBlocks,
    *,
    at_any_size: bool,
    on_block: Callable[[PETSc.Mat], None] = lambda block: None,
) -> Iterator[None]:
    """Inside, the new submatrices of this SeqAIJ matrix are found on its device.

    They also stay there, so nothing inside may edit them. `on_block` is called with each.
    """
    with operations.replaced(blocks.handle, "create_submatrix", _hook()):
        _SOURCES[blocks.handle] = source = _Source(blocks, at_any_size, on_block, [])
        try:
            yield
        finally:
            del _SOURCES[blocks.handle]
    for block, on_device in source.made:  # Only now have they their prefix and their options.
        found = local_blocks.of(block, block.getOptionsPrefix())
        if found and found.backend is blocks.backend:
            found.adopt(on_device)


@functools.cache
def _hook() -> int:
    def create(handle: int, rows: int, columns: int, reuse: int, result: Any) -> None:
        index_sets = [capi.mat.index_set_from_handle(each) for each in (rows, columns)]
        if reuse == capi.mat.INITIAL_MATRIX:
            with contextlib.suppress(MemoryError):  # PETSc's own needs no room on the device.
                if block := _cut(capi.mat.from_handle(handle), index_sets):
                    block.incRef()
                    result[0] = block.handle
                    return
        with operations.replaced(handle, "create_submatrix", None):
            capi.mat.create_submatrix(handle, rows, columns, reuse, result)

    return capi.callbacks.to_c("submatrix", create)


def _cut(matrix: PETSc.Mat, index_sets: list[PETSc.IS]) -> PETSc.Mat | None:
    """The block, or None if it is left to PETSc."""
    blocks, at_any_size, on_block, made = _SOURCES[matrix.handle]
    backend, counters, shape = blocks.backend, blocks.counters, matrix.getSize()
    indices = [fieldsplit.local_indices(each, 0) for each in index_sets]
    if not all(map(_is_ascending_within, indices, shape)):
        return None
    entries = capi.mat.entry_count(matrix.handle) * len(indices[0]) // shape[0]
    if entries < _MIN_ENTRIES and not at_any_size:
        return None

    def on_device(chosen: np.ndarray | range) -> Array:
        if isinstance(chosen, range):
            return backend.xp.arange(chosen.start, chosen.stop, chosen.step, dtype=np.int32)
        return backend.upload(chosen.astype(np.int32, copy=False), counters)

    (offload,) = blocks.offloads()
    block = PETSc.Mat().create(matrix.comm)
    block.setSizes([(len(each), len(each)) for each in indices])
    block.setBlockSizes(*(each.getBlockSize() for each in index_sets))
    block.setType(matrix.getType())
    with backend.set_up():
        found = submatrix(backend.xp, offload.read_device_csr(), *map(on_device, indices))
        lengths = found.pattern.lengths().astype(PETSc.IntType, copy=False)
        block.setPreallocationNNZ(backend.download(lengths, counters))
        _, _, columns, values = capi.mat.csr_arrays(block.handle)
        backend.copy_out(found.pattern.columns.astype(columns.dtype, copy=False), columns, counters)
        backend.copy_out(found.values, values, counters)
        kept = Csr(keep_pattern(backend, found.pattern), backend.keep(found.values))
        skips_inodes = allows_inodes(block.handle) and not _may_have_inodes(found.pattern)
        del found, lengths
    capi.mat.mark_rows_full(block.handle, columns)
    if skips_inodes:  # The search for them is most of an assembly.
        block.setOption(PETSc.Mat.Option.USE_INODES, False)
    block.assemble()
    if skips_inodes:
        block.setOption(PETSc.Mat.Option.USE_INODES, True)
    made.append((block, kept))
    on_block(block)
    return block


def _may_have_inodes(pattern: Pattern) -> bool:
    """Whether a fifth of the rows may have the columns of the row before. PETSc needs as many."""
    lengths = pattern.lengths()
    if not lengths.all():
        return True
    first = pattern.columns[pattern.offsets[:-1]]
    return bool(((first[1:] == first[:-1]) & (lengths[1:] == lengths[:-1])).sum() * 5 >= first.size)


def _is_ascending_within(indices: np.ndarray | range, size: int) -> bool:
    if not len(indices) or indices[0] < 0 or indices[-1] >= size:
        return False
    if isinstance(indices, range):
        return indices.step > 0
    return bool((indices[1:] > indices[:-1]).all())
