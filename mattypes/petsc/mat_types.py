"""The named types: AIJ matrices that multiply through one of our layouts.

The AIJ storage is the host copy, so every AIJ operation keeps working. The type's full name starts
with seqaij or mpiaij, because PETSc finds factorisations by that prefix.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator
from typing import Any

from petsc4py import PETSc

from ..core.layout import Layout
from . import aij, capi, compiled_mult, database, operations, products
from .attachments import CONTEXT_KEY, attach, attached
from .operations import ANY_PRODUCT, COMPOSED, RETRIEVE_VALUES
from .teams import OWNERS, TRANSPORT

_INFO_FORMATS = (PETSc.Viewer.Format.ASCII_INFO, PETSc.Viewer.Format.ASCII_INFO_DETAIL)


def register(layout_type: type[Layout]) -> None:
    name = layout_type.name
    operations.slots()
    if name == "sellcuda":
        # A CUDA build has a sellcuda of its own, which stays as seqsellcuda and mpisellcuda.
        capi.registration.rename_root(name, "sellCUDA")
    if any(capi.registration.has_mat_type(prefix + name) for prefix in ("", operations.SEQUENTIAL)):
        raise ValueError(f"PETSc already has a matrix type {name!r}")
    constructors = {
        base + name: capi.callbacks.to_c("object", functools.partial(_construct, layout_type, base))
        for base in operations.BASES
    }
    capi.registration.register_mat(name, constructors, _converter_to(layout_type))


def context_of(matrix: PETSc.Mat) -> aij.Context | None:
    """The context of `matrix`, if it is of a named type now."""
    context = attached(matrix.handle, CONTEXT_KEY)
    return context if context and context.type_name == matrix.getType() else None


def adopt(matrix: PETSc.Mat, context: aij.Context) -> None:
    """Turn an AIJ matrix, empty or assembled, into the named type of `context`."""
    handle = matrix.handle
    attach(handle, CONTEXT_KEY, context)
    context.compiled_mult.disable()
    _hook_view(handle, context)
    _set_operations(
        handle, _overrides() | {RETRIEVE_VALUES: operations.counted_retrieval(context.base)}
    )
    capi.objects.set_type_name(handle, context.type_name)
    for name in (context.layout_type.name, context.type_name):
        key = f"MatConvert_{context.base}_{name}_C"
        capi.objects.compose_function(handle, key, _converter_to(context.layout_type))
    if context.uses_cuda_vectors:
        matrix.setVecType("cuda")


@contextlib.contextmanager
def as_plain_aij(matrix: PETSc.Mat, *, permanently: bool = False) -> Iterator[None]:
    """Turn a matrix of a named type into plain AIJ for the duration of the block.

    With `permanently`, the named type is restored only if the block raises.
    """
    context = context_of(matrix)
    if context is None:
        yield
        return
    vector_type = matrix.getVecType()
    addresses = operations.native(context.base).addresses | {"view": context.native_view}
    _set_operations(matrix.handle, addresses)
    capi.objects.set_type_name(matrix.handle, context.base)
    capi.objects.compose_object(matrix.handle, CONTEXT_KEY, None)
    if context.uses_cuda_vectors:
        matrix.setVecType("standard")
    restore = True
    try:
        yield
        restore = not permanently
    finally:
        if restore:
            adopt(matrix, context)
            matrix.setVecType(vector_type)


def _set_operations(handle: int, addresses: dict[str, Any]) -> None:
    for name, slot in operations.slots().items():
        if name in _overrides():
            capi.mat.set_operation(handle, slot, addresses[name])
    for name in COMPOSED:
        capi.objects.compose_function(handle, name, addresses[name])


def _hook_view(handle: int, context: aij.Context) -> None:
    """Wrap the matrix's present MatView, which a DMDA may have replaced."""
    slot, hook = operations.slots()["view"], _overrides()["view"]
    if (current := capi.mat.operation(handle, slot)) != hook:
        context.native_view = current
        capi.mat.set_operation(handle, slot, hook)


def _adopt_by_options(matrix: PETSc.Mat, layout_type: type[Layout]) -> None:
    base = matrix.getType()[: len(operations.SEQUENTIAL)]
    context = aij.Context(layout_type, base, matrix.comm)
    context.configure_from_options(matrix.getOptionsPrefix())
    database.print_layout_help(matrix, layout_type, products.WORKSPACE, OWNERS, TRANSPORT)
    adopt(matrix, context)


def _construct(layout_type: type[Layout], base: str, handle: int) -> None:
    # PETSc has destroyed the old content. With the old name, it would skip the next setType.
    capi.objects.set_type_name(handle, None)
    matrix = capi.mat.from_handle(handle)
    matrix.setType(base)
    _adopt_by_options(matrix, layout_type)


@functools.cache
def _converter_to(layout_type: type[Layout]) -> int:
    def convert(handle: int, new_type: bytes, reuse: int, result: Any) -> None:
        if reuse == capi.mat.REUSE_MATRIX:
            capi.mat.from_handle(handle).copy(capi.mat.from_handle(result[0]))
            return
        if reuse == capi.mat.INITIAL_MATRIX:
            capi.mat.convert(handle, b"same", reuse, result)
        _adopt_by_options(capi.mat.from_handle(result[0]), layout_type)

    return capi.callbacks.to_c("convert", convert)


@functools.cache
def _overrides() -> dict[str, int]:
    """The C function pointer of each AIJ operation that a named type replaces."""
    functions: dict[str, Any] = {name: functools.partial(_multiply, name) for name in aij.PRODUCTS}
    functions |= {"duplicate": _duplicate, "view": _view, "convert": _convert}
    functions |= {"set_from_options": _set_from_options, "assembly_end": _assembly_end}
    functions |= {"transpose_symbolic": _transpose_symbolic, "choose_product": _choose_product}
    functions |= {ANY_PRODUCT: _choose_product}
    return {
        name: capi.callbacks.to_c(operations.SIGNATURES.get(name, "object"), function)
        for name, function in functions.items()
    }


def _context(handle: int) -> aij.Context:
    return attached(handle, CONTEXT_KEY)


def _multiply(name: str, handle: int, *operands: int) -> None:
    context = _context(handle)
    if context.base == operations.PARALLEL:  # A DMDA's matrix may be filled with no assembly.
        _hook_view(handle, context)
    context.multiply(name, handle, *operands)
    if context.compiled_mult.is_enabled:
        compiled = compiled_mult.address(_overrides()["mult"])
        capi.mat.set_operation(handle, operations.slots()["mult"], compiled)


def _assembly_end(handle: int, kind: int) -> None:
    context = _context(handle)
    _hook_view(handle, context)
    context.note_assembly()
    operations.native(context.base).call["assembly_end"](handle, kind)


def _duplicate(handle: int, option: int, result: Any) -> None:
    context = _context(handle)
    operations.native(context.base).call["duplicate"](handle, option, result)
    if copy := context_of(capi.mat.from_handle(result[0])):
        copy.configure_like(context)


def _view(handle: int, viewer_handle: int) -> None:
    matrix, viewer, context = (
        capi.mat.from_handle(handle),
        capi.viewer.from_handle(viewer_handle),
        _context(handle),
    )
    summary = viewer.getType() == "ascii" and viewer.getFormat() in _INFO_FORMATS
    if summary and not capi.mat.factor_type(handle):
        rank = "" if matrix.comm.size == 1 else " (rank 0)"
        viewer.printfASCII(f"mattypes{rank}: {context.describe(matrix)}\n")
    capi.callbacks.from_c("with_object", context.native_view)(handle, viewer_handle)


def _set_from_options(handle: int, items: int) -> None:
    matrix, context = capi.mat.from_handle(handle), _context(handle)
    used_cuda_vectors = context.uses_cuda_vectors
    context.configure_from_options(matrix.getOptionsPrefix())
    if context.uses_cuda_vectors != used_cuda_vectors:
        matrix.setVecType("cuda" if context.uses_cuda_vectors else "standard")
    operations.native(context.base).call["set_from_options"](handle, items)


def _convert(handle: int, new_type: bytes, reuse: int, result: Any) -> None:
    """PETSc finds converters by the type's name, so convert the matrix as plain AIJ."""
    matrix = capi.mat.from_handle(handle)
    if context_of(matrix) is None:  # -mat_seqaij_type has made it another subtype of AIJ.
        native = operations.native(_context(handle).base).addresses["convert"]
        capi.mat.set_operation(handle, operations.slots()["convert"], native)
    with as_plain_aij(matrix, permanently=reuse == capi.mat.INPLACE_MATRIX):
        capi.mat.convert(handle, new_type, reuse, result)


def _choose_product(product: int) -> None:
    """MatProductSetFromOptions: use our SpGEMM, or else let PETSc choose as for plain AIJ."""
    operands = capi.mat.product_operands(product)
    contexts = [context_of(operand) for operand in operands]
    if not any(contexts):
        return
    if products.is_handled(product, contexts):
        products.install(product, next(filter(None, contexts)))
        return
    with contextlib.ExitStack() as stack:
        for operand in operands:
            stack.enter_context(as_plain_aij(operand))
        capi.mat.product_set_from_options(product)


def _transpose_symbolic(handle: int, result: Any) -> None:
    """In A B^T, PETSc sets the result to A's type. That empties it unless A is plain AIJ."""
    native = operations.native(_context(handle).base).call["transpose_symbolic"]
    with as_plain_aij(capi.mat.from_handle(handle)):
        native(handle, result)
