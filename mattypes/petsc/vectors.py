"""Products on PETSc's vectors, each borrowed where it lies."""

from __future__ import annotations

from typing import Any

from petsc4py import PETSc

from ..backend import Operand
from ..offload import Offload
from . import capi, log

_CUDA_TYPES = ("seqcuda", "mpicuda")
_PETSC_STREAM = capi.variable("PetscDefaultCudaStream", "address")


def on_gpu(vector: PETSc.Vec) -> bool:
    return vector.getType() in _CUDA_TYPES and not vector.boundToCPU()


def multiply(
    offload: Offload,
    x: PETSc.Vec,
    z: PETSc.Vec | None,
    y: PETSc.Vec,
    transposed: bool,
    shares_vectors: bool,
) -> None:
    """Set y = A x + z. With `shares_vectors`, CUDA vectors stay on the GPU."""
    pattern = offload.read_pattern()
    rows, columns = pattern.shape[::-1] if transposed else pattern.shape
    backend: Any = offload.recipe.backend
    borrowed = []

    def borrow(vector: PETSc.Vec, size: int, mode: str) -> Operand:
        if vector.getLocalSize() != size:
            raise ValueError(f"a vector has {vector.getLocalSize()} local rows, and needs {size}")
        if not (shares_vectors and on_gpu(vector)):
            return vector.getArray(readonly=mode == "r")  # type: ignore[no-any-return]
        address: int = vector.getCUDAHandle(mode)
        borrowed.append((vector, address, mode))
        return address

    try:
        in_place = z is not None and z.handle == y.handle
        source = borrow(x, columns, "r")
        result = borrow(y, rows, "rw" if in_place else "w")
        addend = result if in_place else None if z is None else borrow(z, rows, "r")
        if borrowed and (_PETSC_STREAM or log.GPU_TIMING):
            # PETSc is on another stream than ours, or wants to time the kernel.
            backend.synchronize()
            capi.time_gpu(begin=True)
            offload.multiply(source, addend, result, transposed)
            backend.synchronize()
            capi.time_gpu(begin=False)
        else:
            offload.multiply(source, addend, result, transposed)
    finally:
        for vector, address, mode in borrowed:
            vector.restoreCUDAHandle(address, mode)
    log.flops(2 * pattern.entries, backend.name == "cuda")
