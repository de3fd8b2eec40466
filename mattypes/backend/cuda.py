"""The GPU back end: PyCUDA loads and launches kernels, CuPy holds arrays and sets up layouts.

All work goes to the legacy default stream of the device's primary context, which PETSc, CuPy and
PyTorch use too. The context is pushed only for the length of a call, so any thread may call, the
caller's current device is left alone, and PyCUDA finds nothing pushed at exit.
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
import importlib
import struct
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

from ..counters import Counters
from . import driver, launcher, nvcc
from .base import Array, Backend, Operand, Product
from .staging import Staging, Transfer

WARP = 32
# Allocating and freeing wait for the GPU, and would be most of a small matrix's set-up.
_SMALL_BYTES, _CACHED_BYTES = 1 << 18, 1 << 23
_ONE_BLOCK_BYTES, _SHED_BYTES = 1 << 27, 1 << 29
_LEGACY_STREAMS = (None, 0, 1)
_NON_BLOCKING = 1  # CU_STREAM_NON_BLOCKING

TransferLog = Callable[[bool, int], contextlib.AbstractContextManager[None]]


def addresses(*arrays: Array | None) -> list[int]:
    """The arrays as kernel arguments; None is the null pointer."""
    return [0 if array is None else array.data.ptr for array in arrays]


def _empty_if_large(pool: Any, limit: int = _CACHED_BYTES) -> None:
    if pool.free_bytes() > limit:
        pool.free_all_blocks()


class _Thread(threading.local):
    sets_up = False
    stream: Any = None
    """Where this thread's kernels go: the legacy stream, unless a graph is being captured."""


def open_gpu(number: int | None) -> CudaBackend:
    """The back end of GPU `number`; by default ranks take the node's GPUs in turn."""
    count = driver.load().Device.count()
    if number is None:
        number = launcher.local_rank() % count
    if number >= count:
        raise ValueError(
            f"there is no GPU {number}: choose from {', '.join(f'cuda:{n}' for n in range(count))}"
        )
    return _open(number)


@functools.cache
def _open(number: int) -> CudaBackend:
    return CudaBackend(number)


class CudaBackend(Backend):
    name = "cuda"
    log_transfer: TransferLog = staticmethod(lambda to_device, size: contextlib.nullcontext())
    """Wraps each copy across the bus. The PETSc layer sets it, for -log_view."""

    def __init__(self, number: int) -> None:
        self.number = number
        self.xp = importlib.import_module("cupy")
        self._driver = driver.load()
        device = self._driver.Device(number)
        self.description = f"GPU {number}, {device.name()}"
        self.architecture = "sm_{}{}".format(*device.compute_capability())
        attribute = self._driver.device_attribute
        self.resident_threads = device.get_attribute(attribute.MULTIPROCESSOR_COUNT)
        self.resident_threads *= device.get_attribute(attribute.MAX_THREADS_PER_MULTIPROCESSOR)
        self.cache_bytes = device.get_attribute(attribute.L2_CACHE_SIZE)
        try:
            self._context = device.retain_primary_context()
        except Exception as error:
            driver.raise_if_full(error, self.description)
            raise
        self._context_handle = self._context.handle
        self._get_current = ctypes.PyDLL(driver.LIBRARY).cuCtxGetCurrent
        self._staging = Staging(self._driver, self._context)
        # Pools of our own: emptying CuPy's would take the user's cached memory with it.
        self._scratch, self._transit, self._small = (self.xp.cuda.MemoryPool() for _ in range(3))
        self._modules: dict[object, Any] = {}
        self._thread = _Thread()
        self._kept: weakref.WeakValueDictionary[int, Array] = weakref.WeakValueDictionary()

    @contextlib.contextmanager
    def active(self) -> Iterator[None]:
        self._context.push()
        try:
            with self.xp.cuda.Stream.null:
                yield
        except Exception as error:
            driver.raise_if_full(error, self.description)
            raise
        finally:
            self._context.pop()

    @contextlib.contextmanager
    def set_up(self) -> Iterator[None]:
        with self.active():
            is_nested, self._thread.sets_up = self._thread.sets_up, True
            try:
                with self.xp.cuda.using_allocator(self._scratch.malloc):
                    yield
            finally:
                self._thread.sets_up = is_nested
                if not is_nested:
                    _empty_if_large(self._scratch)

    def empty(self, shape: tuple[int, ...], dtype: Any) -> Array:
        cuda = self.xp.cuda

        def allocate(size: int) -> Any:
            is_small = size <= _SMALL_BYTES
            return (
                self._small.malloc(size) if is_small else cuda.MemoryPointer(cuda.Memory(size), 0)
            )

        with cuda.using_allocator(allocate):
            array = self.xp.empty(shape, dtype)
        self._kept[id(array)] = array
        return array

    def expect(self, size: int) -> None:
        if _CACHED_BYTES < size <= _ONE_BLOCK_BYTES:
            self._scratch.malloc(size)  # It goes back to the pool, which cuts the arrays from it.

    def shed(self) -> None:
        _empty_if_large(self._scratch, _SHED_BYTES)

    def free_bytes(self) -> int:
        return int(self._driver.mem_get_info()[0] + self._scratch.free_bytes())

    def keep(self, array: Array) -> Array:
        if id(array) in self._kept:
            return array
        kept = self.empty(array.shape, array.dtype)
        kept[...] = array
        return kept

    def zeros(self, size: int, dtype: np.dtype) -> Array:
        kept = self.empty((size,), dtype)
        kept.fill(0)
        return kept

    def upload_all(self, arrays: Sequence[np.ndarray], counters: Counters) -> list[Array]:
        copies = [self.xp.empty(array.shape, array.dtype) for array in arrays]
        self._send([(a.ravel(), c.data.ptr) for a, c in zip(arrays, copies, strict=True)], counters)
        return copies

    def download(self, array: Array, counters: Counters) -> np.ndarray:
        copy = np.empty(array.shape, array.dtype)
        self._receive(self.xp.ascontiguousarray(array).data.ptr, copy.ravel(), counters)
        return copy

    def _send(self, transfers: Sequence[Transfer], counters: Counters) -> None:
        size = sum(array.nbytes for array, _ in transfers)
        with self.log_transfer(True, size):
            self._staging.upload(transfers)
        counters.add("bytes_to_device", size)

    def _receive(self, address: int, array: np.ndarray, counters: Counters) -> None:
        with self.log_transfer(False, array.nbytes):
            self._staging.download([(array, address)])
        counters.add("bytes_to_host", array.nbytes)

    def run(
        self, product: Product, x: Operand, z: Operand | None, y: Operand, counters: Counters
    ) -> None:
        if type(x) is not int or type(y) is not int or isinstance(z, np.ndarray):
            self._run_staged(product, x, z, y, counters)
            return
        current = ctypes.c_void_p()
        self._get_current(ctypes.byref(current))
        if current.value == self._context_handle:  # As a rule; and asking is quicker than pushing.
            product(1.0, x, float(z is not None), y if z is None else z, y)
        else:
            with self.active():
                product(1.0, x, float(z is not None), y if z is None else z, y)

    def _run_staged(
        self, product: Product, x: Operand, z: Operand | None, y: Operand, counters: Counters
    ) -> None:
        held = []

        def place(vector: Operand, read: bool) -> int:
            if isinstance(vector, int):
                return vector
            held.append(self._transit.malloc(vector.nbytes))
            if read:
                self._send([(vector, held[-1].ptr)], counters)
            return int(held[-1].ptr)

        with self.active():
            result = place(y, read=z is y)
            addend = result if z is None or z is y else place(z, read=True)
            product(1.0, place(x, read=True), float(z is not None), addend, result)
            if isinstance(y, np.ndarray):
                self._receive(result, y, counters)

    def apply(
        self, product: Product, alpha: float, x: Array, beta: float, z: Array, y: Array
    ) -> None:
        product(alpha, x.data.ptr, beta, z.data.ptr, y.data.ptr)

    def copy_in(self, source: Operand, target: Array, counters: Counters) -> None:
        if isinstance(source, np.ndarray):
            self._send([(source, target.data.ptr)], counters)
        elif target.size:
            self._driver.memcpy_dtod(target.data.ptr, source, target.nbytes)

    def copy_out(self, source: Array, target: Operand, counters: Counters) -> None:
        if isinstance(target, np.ndarray):
            self._receive(source.data.ptr, target, counters)
        elif source.size:
            self._driver.memcpy_dtod(target, source.data.ptr, source.nbytes)

    def mailbox(self, size: int, dtype: np.dtype) -> np.ndarray:
        mapped = self._driver.host_alloc_flags.DEVICEMAP
        return self._driver.pagelocked_zeros(max(size, 1), dtype, mem_flags=mapped)[:size]

    def mark(self) -> Callable[[], None]:
        return self._driver.Event(self._driver.event_flags.DISABLE_TIMING).record().synchronize

    def capture(self, work: Callable[[], None]) -> Callable[[], None]:
        """What replays the launches of `work`, which are not run now, as one CUDA graph."""
        self._thread.stream = own = self._driver.Stream(_NON_BLOCKING)
        try:
            with self._as_cupy_stream(own.handle) as stream:
                stream.begin_capture()
                try:
                    work()
                finally:
                    graph = stream.end_capture()
        finally:
            self._thread.stream = None
        return graph.launch

    def _as_cupy_stream(self, handle: int) -> Any:
        cuda = self.xp.cuda
        if hasattr(cuda.Stream, "from_external"):  # CuPy 14, which warns of the other way.
            return cuda.Stream.from_external(SimpleNamespace(__cuda_stream__=lambda: (0, handle)))
        return cuda.ExternalStream(handle)

    def trim(self) -> None:
        with self.active():
            _empty_if_large(self._transit)
            _empty_if_large(self._small)

    def synchronize(self) -> None:
        with self.active():
            self._context.synchronize()

    def view(self, array: Any) -> Array:
        """A CuPy array over the memory of any `array` with `__cuda_array_interface__`."""
        address = array.__cuda_array_interface__["data"][0]
        owner = self.xp.cuda.runtime.pointerGetAttributes(address).device if address else None
        if owner not in (None, self.number):
            raise ValueError(f"the array is on GPU {owner}, and the matrix on GPU {self.number}")
        return self.xp.asarray(array)

    @contextlib.contextmanager
    def for_user_arrays(self, *arrays: Any) -> Iterator[None]:
        """The scope for work on the user's `arrays`, in order with the streams that they name."""
        interfaces = [getattr(array, "__cuda_array_interface__", {}) for array in arrays]
        elsewhere = any(each.get("stream") not in _LEGACY_STREAMS for each in interfaces)
        with self.active():
            if elsewhere:
                self._context.synchronize()
            yield
            if elsewhere:
                self._context.synchronize()

    def kernel(
        self, source: Path, name: str, signature: str, dtype: np.dtype, **defines: int
    ) -> Callable[..., None]:
        """`launch(blocks, threads, *arguments)` for the kernel `name` of the file `source`.

        `signature` has a letter of the `struct` module for each argument: P is an address.
        """
        key = source, dtype, frozenset(defines.items())
        if key not in self._modules:
            cubin = nvcc.build(source, self.architecture, dtype, defines)
            self._modules[key] = self._driver.module_from_buffer(cubin)
        # This is PyCUDA's prepared call, less the set-up that it repeats at every launch.
        call = self._modules[key].get_function(name)._launch_kernel
        pack, thread = struct.Struct(signature).pack, self._thread

        def launch(blocks: int, threads: int, *arguments: float) -> None:
            if blocks:
                call((blocks, 1, 1), (threads, 1, 1), pack(*arguments), 0, thread.stream)

        return launch
