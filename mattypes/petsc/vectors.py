"""SpMV on PETSc's vectors, using each vector's own array on the host or on the GPU."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

from ..backend import Backend, Operand
from ..core.offload import Offload
from . import capi, devices, log

_PETSC_STREAM = capi.library.global_variable("PetscDefaultCudaStream", "address")


def must_synchronize() -> bool:
    """Whether PETSc is on another stream than ours, or wants to time the kernels."""
    return bool(_PETSC_STREAM or log.GPU_TIMING)


def is_cuda(vector: int) -> bool:
    return capi.objects.type_name(vector) in (b"seqcuda", b"mpicuda")


def multiply(
    offload: Offload, x: int, z: int | None, y: int, transposed: bool, uses_cuda_vectors: bool
) -> None:
    """Set y = A x + z, on handles. With `uses_cuda_vectors`, CUDA vectors stay on the GPU."""
    rows, columns = offload.shape[::-1] if transposed else offload.shape
    if transposed or z:  # PETSc checks the local sizes for the plain product alone.
        for vector, size in ((x, columns), (z or y, rows), (y, rows)):
            if capi.vec.local_size(vector) != size:
                raise ValueError(
                    f"a vector has {capi.vec.local_size(vector)} local rows, not {size}"
                )
    backend: Any = offload.backend
    to_restore: list[capi.vec.PendingRestore] = []
    try:
        source = capi.vec.get_array(x, "Read", columns, uses_cuda_vectors, to_restore)
        result = addend = capi.vec.get_array(
            y, "" if z == y else "Write", rows, uses_cuda_vectors, to_restore
        )
        if z != y:
            addend = z and capi.vec.get_array(z, "Read", rows, uses_cuda_vectors, to_restore)
        if uses_cuda_vectors and must_synchronize():
            backend.synchronize()
            capi.device.time_gpu(begin=True)
            offload.multiply(source, addend, result, transposed)
            backend.synchronize()
            capi.device.time_gpu(begin=False)
        else:
            offload.multiply(source, addend, result, transposed)
    finally:
        capi.vec.restore_arrays(to_restore)
    log.flops(2 * offload.entries, backend.name == "cuda")


@contextlib.contextmanager
def borrowed_array(backend: Backend, vector: int, mode: str, size: int) -> Iterator[Operand]:
    """A vector's array: its device address if it is on the GPU of `backend`, else on the host."""
    uses_cuda_vectors = devices.can_use_cuda_vectors(backend)
    synchronize = backend.synchronize if uses_cuda_vectors and _PETSC_STREAM else lambda: None
    to_restore: list[capi.vec.PendingRestore] = []
    try:
        operand = capi.vec.get_array(vector, mode, size, uses_cuda_vectors, to_restore)
        synchronize()
        yield operand
        synchronize()
    finally:
        capi.vec.restore_arrays(to_restore)


def is_on_gpu_of(backend: Backend, vector: int) -> bool:
    return devices.can_use_cuda_vectors(backend) and is_cuda(vector)


@contextlib.contextmanager
def host_array(vector: int, mode: str) -> Iterator[Any]:
    to_restore: list[capi.vec.PendingRestore] = []
    try:
        yield capi.vec.get_array(vector, mode, capi.vec.local_size(vector), False, to_restore)
    finally:
        capi.vec.restore_arrays(to_restore)
