"""Kernels that come in pairs: a function for the host, and a CUDA kernel of the same name in the
.cu file that is named as the function's module is."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from .cuda import CudaBackend

THREADS = 256
NO_SCALARS = np.dtype(float)
"""The scalar type to compile a kernel for if it touches only indices."""
_LETTERS: dict[type, str] = {int: "i", bool: "i", float: "d", np.float64: "d"}


def launch_twin(
    backend: CudaBackend,
    function: Callable[..., Any],
    dtype: np.dtype,
    grid: tuple[int, int],
    *arguments: Any,
    **defines: int,
) -> None:
    """Arguments are ints, doubles, arrays on the GPU, mailboxes, or None for a null pointer."""
    launch, arrays = _twin(backend, function, tuple(map(type, arguments)), dtype, **defines)
    words = list(arguments)
    for k in arrays:
        words[k] = _address(words[k])
    launch(*grid, *words)


def run_twin(
    backend: Any,
    function: Callable[..., None],
    dtype: np.dtype,
    threads: int,
    *arguments: Any,
    **defines: int,
) -> None:
    """The CUDA kernel on at least so many `threads`, or on the host the function, compiled."""
    if backend.name == "cuda":
        grid = -(-threads // THREADS), THREADS
        launch_twin(backend, function, dtype, grid, *arguments, **defines)
    elif threads:
        backend.kernel(function)(*arguments)


def _address(array: Any) -> int:
    if array is None:
        return 0
    return array.ctypes.data if isinstance(array, np.ndarray) else array.data.ptr


@functools.cache
def _twin(
    backend: CudaBackend,
    function: Callable[..., Any],
    kinds: tuple[type, ...],
    dtype: np.dtype,
    **defines: int,
) -> tuple[Callable[..., None], list[int]]:
    """The launch, and which of its arguments are addresses."""
    signature = "".join(_LETTERS.get(kind, "P") for kind in kinds)
    source = Path(inspect.getfile(function)).with_suffix(".cu")
    launch = backend.kernel(source, function.__name__, signature, dtype, **defines)
    return launch, [k for k, letter in enumerate(signature) if letter == "P"]
