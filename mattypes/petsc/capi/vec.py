"""Vec: access to a vector's array, on the host or on the GPU.

Every MatMult makes these calls. Declared argument types would triple their cost.
"""

from __future__ import annotations

from ctypes import byref, c_int, c_void_p
from typing import Any

from .library import (
    SCALAR,
    Handle,
    Int,
    check,
    getter,
    libpetsc,
    petsc4py_constructor,
)
from .memory import array_at

PendingRestore = tuple[Any, c_void_p, Any]
"""A VecRestoreArray function and its two arguments."""

from_handle = petsc4py_constructor("Vec")
local_size = getter("VecGetLocalSize", Int, Handle)

_ACCESSORS = {
    (mode, bool(suffix)): [libpetsc[f"Vec{verb}Array{mode}{suffix}"] for verb in ("Get", "Restore")]
    for mode in ("Read", "Write", "")
    for suffix in ("", "AndMemType")
}


def get_array(
    vector: int, mode: str, size: int, allow_gpu: bool, restores: list[PendingRestore]
) -> Any:
    """The vector's host array or, with `allow_gpu` for a vector on the GPU, its device address.

    `mode` is "Read", "Write", or "" for both. The caller passes `restores` to `restore_arrays`.

    The vector's type does not say where its array is. The duplicate of a vector that is bound to
    the host has a CUDA type and is not bound, yet ignores what is written to its GPU array.
    """
    get, restore = _ACCESSORS[mode, allow_gpu]
    handle, pointer, memory_type = c_void_p(vector), c_void_p(), c_int()
    check(get(handle, byref(pointer), byref(memory_type)))  # The host form ignores the third.
    restores.append((restore, handle, byref(pointer)))
    return (pointer.value or 0) if memory_type else array_at(pointer, size, SCALAR)


def restore_arrays(restores: list[PendingRestore]) -> None:
    for restore, handle, pointer in restores:
        check(restore(handle, pointer))
