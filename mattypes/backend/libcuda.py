"""The calls of CUDA's driver that PyCUDA lacks, or ties to the thread that made its context."""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Callable
from ctypes import c_char_p, c_int, c_size_t, c_uint, c_ulonglong, c_void_p
from types import SimpleNamespace
from typing import Any

LIBRARY = "libcuda.so.1"
STREAM_NON_BLOCKING, EVENT_DISABLE_TIMING = 1, 2  # The flags of these names, after CU_.

# The keys are symbols, which fix the version of each interface. These calls keep Python's lock.
_QUICK = {
    "cuCtxGetCurrent": [c_void_p],
    "cuCtxGetDevice": [c_void_p],
    "cuCtxPopCurrent_v2": [c_void_p],
    "cuCtxPushCurrent_v2": [c_void_p],
    "cuDeviceGetUuid_v2": [c_void_p, c_int],
    "cuEventCreate": [c_void_p, c_uint],
    "cuGraphAddKernelNode": [c_void_p, c_void_p, c_void_p, c_size_t, c_void_p],
    "cuGraphCreate": [c_void_p, c_uint],
    "cuGraphDestroy": [c_void_p],
    "cuPointerGetAttributes": [c_uint, c_void_p, c_void_p, c_ulonglong],
    "cuStreamGetCtx": [c_void_p, c_void_p],
    "cuStreamIsCapturing": [c_void_p, c_void_p],
    "cuThreadExchangeStreamCaptureMode": [c_void_p],
}
# These calls may wait for the GPU, so they let other threads run.
_WAITING = {
    "cuCtxSynchronize": [],
    "cuEventRecord": [c_void_p, c_void_p],
    "cuEventSynchronize": [c_void_p],
    "cuGraphExecDestroy": [c_void_p],
    "cuGraphInstantiateWithFlags": [c_void_p, c_void_p, c_ulonglong],
    "cuGraphLaunch": [c_void_p, c_void_p],
    "cuLaunchKernel": [c_void_p, *[c_uint] * 7, c_void_p, c_void_p, c_void_p],
    "cuMemAddressFree": [c_ulonglong, c_size_t],
    "cuMemAddressReserve": [c_void_p, c_size_t, c_size_t, c_ulonglong, c_ulonglong],
    "cuMemCreate": [c_void_p, c_size_t, c_void_p, c_ulonglong],
    "cuMemFreeHost": [c_void_p],
    "cuMemHostAlloc": [c_void_p, c_size_t, c_uint],
    "cuMemHostRegister_v2": [c_void_p, c_size_t, c_uint],
    "cuMemMap": [c_ulonglong, c_size_t, c_size_t, c_ulonglong, c_ulonglong],
    "cuMemRelease": [c_ulonglong],
    "cuMemSetAccess": [c_ulonglong, c_size_t, c_void_p, c_size_t],
    "cuMemUnmap": [c_ulonglong, c_size_t],
    "cuMemcpyAsync": [c_ulonglong, c_ulonglong, c_size_t, c_void_p],
    "cuModuleGetFunction": [c_void_p, c_void_p, c_char_p],
    "cuModuleLoadData": [c_void_p, c_char_p],
    "cuStreamBeginCapture_v2": [c_void_p, c_int],
    "cuStreamCreateWithPriority": [c_void_p, c_uint, c_int],
    "cuStreamEndCapture": [c_void_p, c_void_p],
    "cuStreamSynchronize": [c_void_p],
    "cuStreamWaitEvent": [c_void_p, c_void_p, c_uint],
}


class DriverError(RuntimeError):
    def __init__(self, call: str, status: int) -> None:
        text = c_char_p()
        ctypes.CDLL(LIBRARY).cuGetErrorString(status, ctypes.byref(text))
        super().__init__(f"{call} failed: {(text.value or b'').decode()} (CUDA error {status})")
        self.status = status


def _check(status: Any, function: Any, arguments: Any) -> Any:
    if status:
        raise DriverError(function.__name__, status)


def version() -> tuple[int, int]:
    """The newest CUDA version that the driver runs. Raises OSError if there is no driver."""
    number = c_int()
    ctypes.CDLL(LIBRARY).cuDriverGetVersion(ctypes.byref(number))
    return divmod(number.value // 10, 100)


@functools.cache
def load() -> SimpleNamespace:
    """The functions, named with no suffix. Each raises `DriverError` if it fails."""
    functions = {}
    for library, table in (ctypes.PyDLL(LIBRARY), _QUICK), (ctypes.CDLL(LIBRARY), _WAITING):
        for symbol, types in table.items():
            function = functions[symbol.removesuffix("_v2")] = getattr(library, symbol)
            function.argtypes, function.restype, function.errcheck = types, c_int, _check
    # Every product makes this call, so it is spared the conversions and the check.
    functions["unchecked_cuCtxGetCurrent"] = ctypes.PyDLL(LIBRARY).cuCtxGetCurrent
    # This one answers "not yet" with an error.
    functions["unchecked_cuStreamQuery"] = ctypes.CDLL(LIBRARY).cuStreamQuery
    return SimpleNamespace(**functions)


def address_of(name: str) -> int | None:
    return ctypes.cast(getattr(load(), name), c_void_p).value


def output(function: Callable[..., None], *arguments: Any) -> int:
    """Call `function`, and return the handle or number that it writes to its first argument."""
    value = c_void_p()
    function(ctypes.byref(value), *arguments)
    return value.value or 0
