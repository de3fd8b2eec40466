"""Keep a device copy up to date with a sequential AIJ matrix, which is its host copy."""

from __future__ import annotations

import dataclasses
import itertools

import numpy as np

from ..backend.counters import Counters
from ..core.offload import Mask, Offload
from ..core.spec import StorageSpec
from ..sparse.conversion import canonical
from ..sparse.csr import Csr, Pattern, check_index_range, scalar_type
from . import capi
from .fingerprint import EditWatch

# Uploading x and downloading y take as long as AIJ's SpMV over this many entries, plus one entry
# for each element of x and y.
_TRANSFER_COST_IN_ENTRIES = 60_000
UPLOADS = itertools.count(1)


def borrowed_csr(handle: int) -> Csr:
    """A sequential AIJ matrix as CSR over PETSc's arrays. 64-bit indices are copied.

    So is a matrix with unsorted or repeated columns. PETSc takes those unchecked from a user's
    arrays, passes them on to copies, and multiplies them correctly.
    """
    shape, offsets, columns, values = capi.mat.csr_arrays(handle)
    scalar_type(values.dtype)
    check_index_range(max(*shape, columns.size), "rows, columns or entries on one rank")
    offsets, columns = (array.astype(np.int32, copy=False) for array in (offsets, columns))
    return canonical(Csr(Pattern(shape, offsets, columns), values))


class TrackedBlock:
    """The device copy of an AIJ matrix. It holds no reference to that matrix."""

    def __init__(self, spec: StorageSpec, counters: Counters) -> None:
        self._spec = spec
        self.offload = Offload(spec, counters)
        self.outweighs_transfers = False
        self.version = 0
        """The serial number of the last upload, unique among all blocks."""
        self.watch = EditWatch()

    def detect_changes(self, handle: int, parent_state: int = 0, *, sample: bool = False) -> None:
        """Mark the device copy stale if the matrix has changed."""
        if self.watch.finds_change(handle, parent_state, sample=sample):
            shape, _, columns, _ = capi.mat.csr_arrays(handle)
            self.outweighs_transfers = columns.size > _TRANSFER_COST_IN_ENTRIES + sum(shape)
            self.offload.mark_borrowed_changed()

    def updated_offload(self, handle: int) -> Offload:
        """The offload, after uploading any change that `detect_changes` has found."""
        if self.offload.mask is Mask.CPU:
            rows = borrowed_csr(handle)
            self.offload.upload_borrowed(rows, self._spec_for(handle, rows))
            self._note_upload(handle)
        return self.offload

    def adopt(self, handle: int, on_device: Csr) -> None:
        """In place of a first upload, take kept arrays of the device that hold the same matrix."""
        self.detect_changes(handle)
        self.offload.adopt_borrowed(on_device, self._spec_for(handle, on_device))
        self._note_upload(handle)

    def _spec_for(self, handle: int, matrix: Csr) -> StorageSpec:
        return with_block_size(self._spec, capi.mat.block_sizes(handle), matrix.pattern.shape)

    def _note_upload(self, handle: int) -> None:
        self.watch.record(handle)
        self.version = next(UPLOADS)


def with_block_size(
    spec: StorageSpec, given: tuple[int, int], shape: tuple[int, int]
) -> StorageSpec:
    """`spec` with the block size that PETSc has `given`, or else with its own.

    An off-diagonal block keeps only the columns that it uses, so a block side that no longer
    divides the shape becomes 1.
    """
    if given == (1, 1):
        if spec.block is None:
            return spec
        given = spec.block
    row_block, column_block = (
        1 if size % side else side for size, side in zip(shape, given, strict=True)
    )
    return dataclasses.replace(spec, block=(row_block, column_block))
