"""Flops and transfers, for -log_view."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np
from petsc4py import PETSc

from ..backend.cuda import CudaBackend
from . import capi


def _totals(name: str) -> list[Any]:
    """PETSc's counters for the process and for the thread. Those of the GPU need a CUDA build."""
    found = (capi.library.global_variable(f"petsc_{name}{copy}", "double") for copy in ("", "_th"))
    return [total for total in found if total is not None]


FLOPS, GPU_FLOPS = _totals("TotalFlops"), _totals("gflops")
FLOPS_PER_OPERATION = 4 if np.dtype(PETSc.ScalarType).kind == "c" else 1
_log_flops = PETSc.Log.logFlops
GPU_TIMING = capi.library.global_variable("PetscLogGpuTimeFlag", "bool")
"""True under -log_view_gpu_time."""


def flops(count: int, on_gpu: bool) -> None:
    _log_flops(count)
    if on_gpu:
        for total in GPU_FLOPS:
            total.value += count * FLOPS_PER_OPERATION


def install() -> None:
    """Log each transfer as an event, and in a CUDA build in the CpuToGpu/GpuToCpu totals."""
    events = {True: PETSc.Log.Event("MatTypesToGPU"), False: PETSc.Log.Event("MatTypesToHost")}
    counts = {True: _totals("ctog_ct"), False: _totals("gtoc_ct")}
    sizes = {True: _totals("ctog_sz"), False: _totals("gtoc_sz")}

    @contextlib.contextmanager
    def log_transfer(to_device: bool, size: int) -> Iterator[None]:
        logging = not PETSc.Sys.isFinalized() and PETSc.Log.isActive()
        with events[to_device] if logging else contextlib.nullcontext():
            yield
            for total in counts[to_device]:
                total.value += 1
            for total in sizes[to_device]:
                total.value += size

    CudaBackend.log_transfer = staticmethod(log_transfer)
