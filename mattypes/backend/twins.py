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
    signature = "".join([_LETTERS.get(type(each), "P") for each in arguments])
    _twin(backend, function, signature, dtype, **defines)(*grid, *map(_as_word, arguments))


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


def _as_word(argument: Any) -> float:
    if type(argument) in _LETTERS:
        return argument
    if argument is None:
        return 0
    return argument.ctypes.data if isinstance(argument, np.ndarray) else argument.data.ptr


@functools.cache
def _twin(
    backend: CudaBackend,
    function: Callable[..., Any],
    signature: str,
    dtype: np.dtype,
    **defines: int,
) -> Callable[..., None]:
    source = Path(inspect.getfile(function)).with_suffix(".cu")
    return backend.kernel(source, function.__name__, signature, dtype, **defines)
