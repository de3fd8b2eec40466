"""MatProduct for A B and P^T A P of sequential matrices, by our SpGEMM and SpMM.

The factors are uploaded from their AIJ arrays, and the result is downloaded into its AIJ arrays.
"""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
from petsc4py import PETSc

from ..backend.counters import Counters
from ..core.options import Option
from ..sparse.block_csr import BlockCsr
from ..sparse.csr import Csr, Pattern, copy_pattern, keep_pattern, same_pattern
from ..sparse.spgemm import PtapPlan, SpgemmPlan
from . import aij, attachments, capi, database, log, operations
from .tracked_block import borrowed_csr

WORKSPACE = Option(
    "workspace",
    "-mat_product_workspace",
    "MiB for the rows of a sparse product that must be sorted",
    range(1, 2**31),
)
_PLANS: dict[str, Any] = {"AB": SpgemmPlan, "PtAP": PtapPlan}
_KEY = b"mattypes_product"
_MIN_ENTRIES_FOR_DEVICE = 60_000  # in both factors together


def is_handled(product: int, contexts: list[aij.Context | None]) -> bool:
    """Whether mattypes computes this product, not PETSc. `contexts` are those of its factors."""
    ours = next(context for context in contexts if context)
    if ours.base != operations.SEQUENTIAL or capi.mat.product_type(product) not in _PLANS:
        return False
    entries = 0
    for factor, context in zip(capi.mat.product_operands(product), contexts, strict=True):
        if context or factor.getType() == operations.SEQUENTIAL:
            entries += capi.mat.entry_count(factor.handle)
        elif not (contexts[0] and _is_with_dense(product)):
            return False
    return entries >= _MIN_ENTRIES_FOR_DEVICE or not ours.host_if_small


def _is_with_dense(product: int) -> bool:
    second = capi.mat.product_operands(product)[1].getType()
    return capi.mat.product_type(product) == "AB" and second.startswith("seqdense")


def install(product: int, context: aij.Context) -> None:
    """Set the symbolic phase. Without one, PETSc calls `mult` for each dense column."""
    if _is_with_dense(product):
        A, B = capi.mat.product_operands(product)
        if B.getType() != "seqdense" or not context.sends_host_vectors(A.handle):
            return
    phases = _DenseProduct if _is_with_dense(product) else _Product
    attachments.attach(product, _KEY, phases(context))
    capi.mat.set_operation(product, operations.slots()["choose_product"] + 1, _phase("symbolic"))


@functools.cache
def _phase(name: str) -> int:
    def run(handle: int) -> None:
        getattr(attachments.attached(handle, _KEY), name)(capi.mat.from_handle(handle))

    return capi.callbacks.to_c("object", run)


class _DenseProduct:
    def __init__(self, context: aij.Context) -> None:
        self._context = context

    def symbolic(self, C: PETSc.Mat) -> None:
        A, B = capi.mat.product_operands(C.handle)
        blocks = A.getBlockSizes()[0], B.getBlockSizes()[1]
        C.setSizes([(size, size) for size in (A.getSize()[0], B.getSize()[1])], blocks)
        if not (C.getType() or "").startswith("seqdense"):  # The caller may bring its own.
            C.setType(B.getType())
        C.setUp()
        numeric = operations.slots()["choose_product"] + 2
        capi.mat.set_operation(C.handle, numeric, _phase("numeric"))

    def numeric(self, C: PETSc.Mat) -> None:
        A, B = capi.mat.product_operands(C.handle)
        (offload,) = self._context.offloads(A.handle)
        X, Y = B.getDenseArray(readonly=True), C.getDenseArray()
        if not (X.size and Y.size and offload.multiply_columns(X, Y, transposed=False)):
            for x, y in zip(X.T, Y.T, strict=True):
                offload.multiply(x, None, y, transposed=False)
        for _ in range(X.shape[1]):
            offload.counters.add_product(offload.backend.name)
        log.flops(2 * offload.entries * X.shape[1], offload.backend.name == "cuda")
        C.assemble()


class _Product:
    def __init__(self, context: aij.Context) -> None:
        self._backend, self._type_name = context.spec.backend, context.type_name
        self._counters: Counters = context.counters

    def _factors(self, C: PETSc.Mat) -> list[Csr]:
        return [borrowed_csr(factor.handle) for factor in capi.mat.product_operands(C.handle)]

    def _make_plan(self, C: PETSc.Mat) -> None:
        backend, counters = self._backend, self._counters
        prefix = capi.mat.product_operands(C.handle)[0].getOptionsPrefix()
        mebibytes = database.given_options([WORKSPACE], prefix).get("workspace")
        self._on_host = [copy_pattern(factor.pattern) for factor in self._factors(C)]
        with backend.set_up():
            self._patterns = [
                keep_pattern(
                    backend, Pattern(p.shape, *backend.upload_all((p.offsets, p.columns), counters))
                )
                for p in self._on_host
            ]
            make_plan = _PLANS[capi.mat.product_type(C.handle)]
            self._plan = make_plan(backend, *self._patterns, mebibytes and mebibytes << 20)

    def _indices(self) -> list[np.ndarray]:
        arrays = self._plan.pattern.offsets, self._plan.pattern.columns
        with self._backend.set_up():
            on_host = [self._backend.download(array, self._counters) for array in arrays]
        return [array.astype(PETSc.IntType, copy=False) for array in on_host]

    def symbolic(self, C: PETSc.Mat) -> None:
        self._make_plan(C)
        self._is_first_plan = True
        (row_block, _), (_, column_block) = (
            factor.getBlockSizes() for factor in capi.mat.product_operands(C.handle)
        )
        row_block = column_block if capi.mat.product_type(C.handle) == "PtAP" else row_block
        C.setSizes([(size, size) for size in self._plan.pattern.shape], (row_block, column_block))
        C.setType(C.getType() or self._type_name)
        C.setPreallocationCSR(self._indices())
        C.setOption(PETSc.Mat.Option.NEW_NONZERO_LOCATION_ERR, False)
        C.setOption(PETSc.Mat.Option.NEW_NONZERO_ALLOCATION_ERR, False)
        capi.mat.set_operation(
            C.handle, operations.slots()["choose_product"] + 2, _phase("numeric")
        )

    def numeric(self, C: PETSc.Mat) -> None:
        backend, counters, factors = self._backend, self._counters, self._factors(C)
        if not all(map(same_pattern, self._on_host, (factor.pattern for factor in factors))):
            self._make_plan(C)
            self._is_first_plan = False
        with backend.set_up():
            uploaded = [
                backend.upload(f.values, counters).reshape(f.values.size, 1, 1) for f in factors
            ]
            result = self._plan.multiply(*map(BlockCsr, self._patterns, uploaded))
            is_aij = C.getType() in (self._type_name, operations.SEQUENTIAL)
            if (
                self._is_first_plan
                and is_aij
                and capi.mat.entry_count(C.handle) == result.values.size
            ):
                backend.copy_out(result.values.ravel(), capi.mat.csr_arrays(C.handle)[3], counters)
                capi.mat.mark_values_changed(C.handle)
                return
            values = backend.download(result.values.ravel(), counters)
        C.zeroEntries()
        C.setValuesCSR(*self._indices(), values)
        C.assemble()
