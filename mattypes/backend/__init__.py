"""The devices and their kernels: a GPU through CUDA, or the host through Numba."""

from __future__ import annotations

import functools
import re
import sys
import threading
from collections.abc import Callable

from . import cuda, driver, launcher
from .base import Array, Backend, FusedProduct, Operand, Product
from .host import HostBackend
from .host_compiler import jit
from .kernel import THREADS_PER_BLOCK, WARP, Kernel, numba_kernel, numpy_kernel

__all__ = [
    "THREADS_PER_BLOCK",
    "WARP",
    "Array",
    "Backend",
    "FusedProduct",
    "Kernel",
    "Operand",
    "Product",
    "jit",
    "numba_kernel",
    "numpy_kernel",
    "parse_request",
    "select",
]

_OPENING = threading.RLock()  # Threads that start together must get the same back end.


def parse_request(request: str) -> tuple[str, int | None]:
    """Split a device's name into its kind and the number of its GPU.

    Parameters
    ----------
    request : str
        "auto", "cuda", "cuda:N" or "cpu".

    Returns
    -------
    kind : str
    number : int or None

    Examples
    --------
    >>> from mattypes import backend
    >>> backend.parse_request("cuda:1")
    ('cuda', 1)
    """
    match = re.fullmatch(r"(auto|cpu|cuda)|(cuda):(\d+)", str(request).strip().lower())
    if match is None:
        raise ValueError(f"unknown device {request!r}; the choices are auto, cuda, cuda:N, cpu")
    return match[1] or match[2], int(match[3]) if match[3] else None


def select(request: str = "auto", default_gpu: Callable[[], int | None] = lambda: None) -> Backend:
    """Return the back end of a device.

    Parameters
    ----------
    request : str, default "auto"
        "cuda", "cuda:N" or "cpu"; or "auto" for a GPU if one can be used, and else the host.
    default_gpu : callable, optional
        Returns the GPU to use where `request` has no number. If it returns None, the ranks of a
        node take its GPUs in turn.

    Returns
    -------
    Backend
        The same object for each request of the same device.

    Examples
    --------
    >>> from mattypes import backend
    >>> backend.select("cpu").description
    'host, Numba kernels'
    """
    kind, number = parse_request(request)
    with _OPENING:
        if kind == "cpu" or (kind == "auto" and not _has_gpu()):
            return _host()
        driver.load()
        return cuda.open_gpu(default_gpu() if number is None else number)


@functools.cache
def _host() -> Backend:
    return HostBackend()


@functools.cache
def _has_gpu() -> bool:
    try:
        driver.load()
    except driver.NoGpuError as error:
        if launcher.local_rank() == 0:
            notice = f"mattypes: running on the host, as {error.reason}; {error.remedy}"
            print(notice, file=sys.stderr, flush=True)
        return False
    return True
