"""What a matrix of a named type adds to AIJ: its settings, its device copies and its SpMV."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
from petsc4py import PETSc

from .. import backend
from ..backend.counters import Counters
from ..core.layout import Layout
from ..core.offload import Mask, Offload
from ..core.spec import StorageSpec
from ..sparse.csr import Csr
from . import capi, database, devices, operations, vectors
from .compiled_mult import CompiledMult
from .gathered import Gathered
from .teams import SharedTeam, Team, team_of, uninterrupted
from .tracked_block import TrackedBlock

PRODUCTS = ("mult", "mult_add", "mult_transpose", "mult_transpose_add")

_BLOCK_PRODUCTS: dict[int, Callable[..., None]] = {}
"""The SpMV of each sequential block, by its handle, while an MPIAIJ product is running."""


class Context:
    """The data that is attached to a matrix of a named type, and is freed with that matrix.

    Each method takes the AIJ matrix as a handle. A stored reference would form a cycle, and would
    be wrong after PETSc has moved the content of one matrix into another.
    """

    multiply_on_owners: ClassVar[Callable[..., None]]
    """A product of a gathered matrix. The solvers, which have the owners' halo, set it."""
    team: Team

    def __init__(self, layout_type: type[Layout], base: str, comm: PETSc.Comm) -> None:
        self.layout_type = layout_type
        self.base, self._comm = base, comm
        self.gathered: Gathered | None = None
        """Where ranks share a device, this takes the place of the blocks."""
        self.counters = Counters()
        self.native_view = operations.native(base).addresses["view"]
        self._native = operations.native(base).call
        self._spec: StorageSpec | None = None
        self._blocks: list[TrackedBlock] = []
        self.uses_cuda_vectors = False
        self.host_if_small = False
        self._last_on_host: bool | None = None
        self.compiled_mult = CompiledMult()

    @property
    def type_name(self) -> str:
        return self.base + self.layout_type.name

    def configure(self, spec: StorageSpec, *, host_if_small: bool = False) -> None:
        """Store as `spec` says. With `host_if_small`, AIJ multiplies small host vectors.

        Collective.
        """
        self.host_if_small = host_if_small
        team, is_new = team_of(self._comm, spec.backend), spec != self._spec
        if isinstance(team, SharedTeam):
            flags = self._comm.tompi4py().allreduce(np.array([is_new, host_if_small]))
            is_new, self.host_if_small = map(bool, flags)
        if not is_new and team is self.team:
            return
        self._spec = spec
        self.compiled_mult.disable()
        self.team, self.counters.device, self._last_on_host = team, spec.backend.name, None
        self.uses_cuda_vectors = not team.is_shared and devices.can_use_cuda_vectors(spec.backend)
        count = 1 if self.base == operations.SEQUENTIAL else 2
        self._blocks = [TrackedBlock(spec, self.counters) for _ in range(count)]
        self.gathered = (
            Gathered(team, spec, self.counters) if isinstance(team, SharedTeam) else None
        )

    def note_assembly(self) -> None:
        if self.gathered:
            self.gathered.outweighs_transfers = None

    def configure_like(self, other: Context) -> None:
        self.configure(other.spec, host_if_small=other.host_if_small)
        self.native_view = other.native_view

    def configure_from_options(self, prefix: str | None) -> None:
        request = devices.requested(prefix)
        current = self._spec.settings if self._spec else None
        chosen = database.layout_settings(self.layout_type, prefix, current)
        spec = StorageSpec(self.layout_type, chosen, devices.select(request))
        self.configure(spec, host_if_small=backend.parse_request(request)[0] == "auto")

    @property
    def spec(self) -> StorageSpec:
        assert self._spec is not None
        return self._spec

    def multiply(self, name: str, handle: int, *operands: int) -> None:
        """Run the product `name` on the vectors x, y or x, z, y."""
        x, y = operands[0], operands[-1]
        if self.gathered:
            uninterrupted(
                functools.partial(self._multiply_shared, self.gathered, name, handle, operands)
            )
            return
        vectors_on_gpu = self.uses_cuda_vectors and (vectors.is_cuda(y) or vectors.is_cuda(x))
        handles = self._detect_changes(handle)
        on_host = self._last_on_host = self._stays_on_host(vectors_on_gpu)
        if self.base == operations.PARALLEL:
            self._multiply_parallel(name, handle, operands, handles, on_host, vectors_on_gpu)
        elif on_host:
            self.compiled_mult.disable()
            self._native[name](handle, *operands)
        else:
            z = operands[1] if len(operands) == 3 else None
            offload = self._blocks[0].updated_offload(handle)
            vectors.multiply(offload, x, z, y, "transpose" in name, self.uses_cuda_vectors)
            may_compile = name == "mult" and vectors_on_gpu and not vectors.must_synchronize()
            if may_compile and not self._blocks[0].watch.has_user_arrays:
                self.compiled_mult.note_product(handle, offload)
        self.counters.add_product("cpu" if on_host else self.spec.backend.name)

    def _multiply_shared(
        self, gathered: Gathered, name: str, handle: int, operands: tuple[int, ...]
    ) -> None:
        on_host = self._last_on_host = self._shared_stays_on_host(gathered, handle)
        if on_host:
            self._native[name](handle, *operands)
        else:
            gathered.update(handle)
            Context.multiply_on_owners(gathered, handle, "transpose" in name, *operands)
        self.counters.add_product("cpu" if on_host else self.spec.backend.name)

    def _shared_stays_on_host(self, gathered: Gathered, handle: int) -> bool:
        if self.team.rank_on_the_host is not None:  # The owners could not exchange a halo.
            return True
        return self.host_if_small and not gathered.gains_on_device(handle)

    def adopt(self, handle: int, on_device: Csr) -> None:
        self.compiled_mult.disable()
        self._blocks[0].adopt(handle, on_device)

    def ghost_columns(self, handle: int) -> np.ndarray | None:
        if self.gathered:
            return self.gathered.ghost_columns
        return None if self.team.owners is None else capi.mat.ghost_columns(handle)

    def offloads(self, handle: int) -> list[Offload]:
        """The offload of each block, brought up to date on the device whatever its size.

        Those of a gathered matrix are as of the last `content_version`.
        """
        self._last_on_host = False
        if self.gathered:
            return self.gathered.offloads
        handles = self._detect_changes(handle, sample=True)
        return [
            block.updated_offload(own) for block, own in zip(self._blocks, handles, strict=True)
        ]

    def content_version(self, handle: int) -> list[int]:
        """Bring the blocks up to date, and return counters that change with each upload.

        Collective.
        """
        if self.gathered:
            self._last_on_host = False
            self.gathered.update(handle, sample=True)
            return [self.gathered.version]
        self.team.run(lambda: self.offloads(handle))
        return [block.version for block in self._blocks]

    def _detect_changes(self, handle: int, *, sample: bool = False) -> tuple[int, ...]:
        if self.base == operations.SEQUENTIAL:
            self._blocks[0].detect_changes(handle, sample=sample)
            if self._blocks[0].offload.mask is Mask.CPU:
                self.compiled_mult.disable()
            return (handle,)
        handles, state = capi.mat.mpiaij_blocks(handle), capi.objects.state(handle)
        for block, block_handle in zip(self._blocks, handles, strict=True):
            block.detect_changes(block_handle, state, sample=sample)
        return handles

    def sends_host_vectors(self, handle: int) -> bool:
        """Whether a sequential matrix multiplies host vectors on its device."""
        self._detect_changes(handle)
        return not self._stays_on_host(False)

    def _stays_on_host(self, vectors_on_gpu: bool) -> bool:
        may_stay = self.host_if_small and self.spec.backend.name == "cuda" and not vectors_on_gpu
        return may_stay and not self._blocks[0].outweighs_transfers

    def _multiply_parallel(
        self,
        name: str,
        handle: int,
        operands: tuple[int, ...],
        handles: tuple[int, ...],
        on_host: bool,
        vectors_on_gpu: bool,
    ) -> None:
        """Call MPIAIJ's product, which exchanges the halo, with our SpMV set on its blocks."""
        transposed = "transpose" in name
        failures: list[BaseException] = []

        def multiply_block(index: int, block_handle: int, *block_operands: int) -> None:
            # Errors are raised later, since an unfinished halo exchange leaves the matrix unusable.
            try:
                x, *z, y = block_operands
                halo = y if transposed else x
                if index == 1 and not vectors.is_cuda(halo):
                    capi.vec.from_handle(halo).setType("seqcuda")
                offload = self._blocks[index].updated_offload(block_handle)
                addend = z[0] if z else None
                vectors.multiply(offload, x, addend, y, transposed, self.uses_cuda_vectors)
            except BaseException as error:
                failures.append(error)

        overrides = [] if on_host else [(0, name)]
        if vectors_on_gpu:  # The off-diagonal block is too small to pay for more transfers.
            overrides.append((1, "mult_transpose" if transposed else "mult_add"))
        originals = []
        try:
            for index, product in overrides:
                block_handle, slot = handles[index], operations.slots()[product]
                originals.append((block_handle, slot, capi.mat.operation(block_handle, slot)))
                _BLOCK_PRODUCTS[block_handle] = functools.partial(multiply_block, index)
                capi.mat.set_operation(block_handle, slot, _block_product(product))
            self._native[name](handle, *operands)
        finally:
            for block_handle, slot, original in originals:
                capi.mat.set_operation(block_handle, slot, original)
                del _BLOCK_PRODUCTS[block_handle]
        if failures:
            raise failures[0]

    def describe(self, matrix: PETSc.Mat) -> str:
        """How the diagonal block of this rank, or of its team, is stored. Collective."""
        on_host = self._last_on_host
        if gathered := self.gathered:
            if not (self._shared_stays_on_host(gathered, matrix.handle) and on_host is not False):
                return gathered.describe(matrix.handle)
            on_host = True
        handles = self._detect_changes(matrix.handle)
        if on_host is None:
            on_host = self._stays_on_host("cuda" in matrix.getVecType())
        if on_host:
            name = self.layout_type.name
            return f"{name} left to AIJ on the host: too small to send host vectors to the GPU"
        return self._blocks[0].updated_offload(handles[0]).read_device().describe()

    def stats(self, matrix: PETSc.Mat) -> dict[str, Any]:
        if not matrix.isAssembled():
            mask = Mask.CPU if self.counters.mults else Mask.UNALLOCATED
            return self._blocks[0].offload.stats() | {"offload_mask": mask.name}
        if self.gathered:
            self.gathered.detect_changes(matrix.handle)
            mask = Mask.CPU if self.gathered.is_stale else Mask.BOTH
            return self._blocks[0].offload.stats() | {"offload_mask": mask.name}
        self._detect_changes(matrix.handle)
        return self._blocks[0].offload.stats()


@functools.cache
def _block_product(name: str) -> int:
    def multiply(handle: int, *operands: int) -> None:
        _BLOCK_PRODUCTS[handle](handle, *operands)

    return capi.callbacks.to_c(operations.SIGNATURES[name], multiply)
