"""The GPU back end: PyCUDA launches the kernels, and CuPy holds the arrays and runs set-up.

Work goes to the device's primary context, which PETSc, CuPy and PyTorch use too, and to its legacy
default stream unless a launch names another.
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
import importlib
import struct
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from . import driver, launcher, libcuda, nvrtc, tensors
from .base import Array, Backend, Operand, Product
from .context import Context, keep_until_exit
from .counters import Counters
from .kernel import LoadedKernel, Stream
from .launch_table import LaunchTable
from .launches import Launches
from .memory import Allowance, DeviceMemory
from .messages import Commit, MessageStream
from .source import Program, Source
from .staging import Staging, Transfer
from .streams import LEGACY, Scope, Streams

TransferLog = Callable[[bool, int], contextlib.AbstractContextManager[None]]
_PORTABLE = 1  # CU_MEMHOSTREGISTER_PORTABLE
_MADE_WITH_THE_CONTEXT = {
    *("memory", "_context", "_context_handle"),
    *("_streams", "_staging", "_launches", "_recording"),
}


def _is_recordable(product: Product) -> bool:
    """Whether `product` is sure to only launch kernels. A plugin's own function may use CuPy."""
    function = product.func if isinstance(product, functools.partial) else product
    return str(getattr(function, "__module__", "")).startswith("mattypes.")


def gpu_count() -> int:
    return int(driver.load().Device.count())


def open_gpu(number: int | None) -> CudaBackend:
    """The back end of GPU `number`; by default ranks take the node's GPUs in turn."""
    count = gpu_count()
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
    """One GPU. It joins the context, the streams, the memory, the transfers and the launches.

    They are made at the first use, so a rank that leaves its work to another has no context.
    """

    name = "cuda"
    log_transfer: TransferLog = staticmethod(lambda to_device, size: contextlib.nullcontext())
    """Wraps each copy between host and device. The PETSc layer sets it, for -log_view."""

    def __init__(self, number: int) -> None:
        self.number = number
        self.xp = importlib.import_module("cupy")
        self._driver = driver.load()
        device = self._driver.Device(number)
        self.description = f"GPU {number}, {device.name()}"
        self.architecture = driver.architecture(device.compute_capability(), self.description)
        attribute = self._driver.device_attribute
        self.resident_threads = device.get_attribute(attribute.MULTIPROCESSOR_COUNT)
        self.resident_threads *= device.get_attribute(attribute.MAX_THREADS_PER_MULTIPROCESSOR)
        self.cache_bytes = device.get_attribute(attribute.L2_CACHE_SIZE)
        self._cu, uuid = libcuda.load(), ctypes.create_string_buffer(16)
        self._cu.cuDeviceGetUuid(uuid, number)
        self.identity = uuid.raw
        self._get_current = self._cu.unchecked_cuCtxGetCurrent
        self.has_context, self._opening = False, threading.Lock()
        keep_until_exit(self)

    if not TYPE_CHECKING:

        def __getattr__(self, name):
            if name in _MADE_WITH_THE_CONTEXT:
                with self._opening:
                    if not self.has_context:
                        self._make_context()
            return super().__getattribute__(name)

    def _make_context(self) -> None:
        try:
            self._context = Context(self._driver.Device(self.number), self.number)
        except Exception as error:
            driver.raise_if_full(error, self.description)
            raise
        self._context_handle = self._context.handle
        self._streams = Streams(self._context, self.xp, self.description)
        self._staging = Staging(self._driver, self._context)
        self.memory = DeviceMemory(self._context, self.xp)
        self._launches = Launches(self._driver, self._context, self.architecture)
        self._recording = self._launches.recording
        self.has_context = True

    def active(self) -> contextlib.AbstractContextManager[Any]:
        return Scope(self._streams)

    def as_caller(self) -> contextlib.AbstractContextManager[None]:
        return self._streams.as_caller()

    @contextlib.contextmanager
    def set_up(self) -> Iterator[None]:
        with self.active(), self.memory.using_scratch():
            yield

    def empty(self, shape: tuple[int, ...], dtype: Any) -> Array:
        return self.memory.empty(shape, dtype)

    def empty_apart(self, shape: tuple[int, ...], dtype: Any) -> Array:
        return self.memory.empty(shape, dtype, is_apart=True)

    def address(self, array: Array) -> int:
        return int(array.data.ptr)

    def expect_kernels(self, kernels: Sequence[Any], dtype: Any) -> None:
        nvrtc.expect((kernel.program(dtype) for kernel in kernels), self.architecture)

    def reserve_scratch(self, size: int) -> None:
        self.memory.reserve_scratch(size)

    def sharing_blocks(
        self, size: int, allowance: Allowance
    ) -> contextlib.AbstractContextManager[None]:
        return self.memory.sharing_blocks(size, allowance)

    def keeping_nothing(self) -> contextlib.AbstractContextManager[None]:
        return self.memory.keeping_nothing()

    def trim_scratch(self) -> None:
        self.memory.trim_scratch()

    def free_bytes(self) -> int:
        return int(self._driver.mem_get_info()[0] + self.memory.scratch.free_bytes())

    def keep(self, array: Array) -> Array:
        if id(array) in self.memory.kept:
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

    def upload_during(
        self, array: np.ndarray, counters: Counters, work: Callable[[Callable[[], Array]], None]
    ) -> None:
        copy = self.xp.empty(array.shape, array.dtype)

        def meanwhile(finish: Callable[[], None]) -> None:
            @functools.cache
            def arrived() -> Array:
                with self.counting_transfer(True, array.nbytes, counters):
                    finish()
                return copy

            work(arrived)
            arrived()

        self._staging.upload_during((array.ravel(), copy.data.ptr), meanwhile)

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
        if current.value == self._context_handle:  # It usually is, and pushing is slow.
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
            held.append(self.memory.transit.malloc(vector.nbytes))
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
        arguments, recorded = (
            (alpha, x.data.ptr, beta, z.data.ptr, y.data.ptr),
            self._recording.calls,
        )
        if recorded is None or _is_recordable(product):
            product(*arguments)
        else:
            recorded.append(functools.partial(product, *arguments))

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

    @contextlib.contextmanager
    def counting_transfer(self, to_device: bool, size: int, counters: Counters) -> Iterator[None]:
        with self.log_transfer(to_device, size):
            yield
        counters.add("bytes_to_device" if to_device else "bytes_to_host", size)

    def pin(self, array: np.ndarray) -> None:
        try:
            self._cu.cuMemHostRegister(array.ctypes.data, array.nbytes, _PORTABLE)
        except libcuda.DriverError as error:  # Some file systems and sandboxes refuse.
            notice = f"mattypes: copies from shared memory will be slower, as {error}"
            print(notice, file=sys.stderr, flush=True)

    def queue_copy(self, source: int, target: int, size: int) -> None:
        self._cu.cuMemcpyAsync(target, source, size, LEGACY)

    def mapped_zeros(self, size: int, dtype: np.dtype) -> np.ndarray:
        return self.memory.mapped_zeros(size, dtype)

    def two_counts_from(self, launch: Callable[[np.ndarray], None]) -> list[int]:
        """Wait for the two int64 that `launch` has a kernel store. That is quicker than a copy."""
        launch(mailbox := self.memory.mailbox())
        self._cu.cuStreamSynchronize(LEGACY)
        return list(mailbox.tolist())

    def record_event(self) -> Callable[[], None]:
        return self._streams.record_event()

    def capture(self, work: Callable[[], None]) -> Callable[[], None]:
        """A function that replays the launches of `work` as a CUDA graph. They are not run now.

        Only products and kernel launches are recorded: no copy, and nothing of CuPy's. The graph
        runs them one after another, whichever streams they name.
        """
        return self._launches.capture(work)

    def prepack(self, work: Callable[[], None]) -> Callable[[], None]:
        """As `capture`, with a launch for each kernel. For a few replays a graph costs more."""
        return self._launches.prepack(work)

    def record(self, work: Callable[[], None]) -> list[Any]:
        """What `capture` would put in its graph: a `graphs.Launch` for each kernel."""
        return self._launches.record(work)

    @property
    def is_recording(self) -> bool:
        """Whether this thread's launches now go into a graph."""
        return self._recording.calls is not None

    def launch_table(self, product: Product) -> LaunchTable | None:
        """The launches of y = A x, or None if `product` may do more than launch kernels."""
        if not _is_recordable(product):
            return None
        with self.active():
            return LaunchTable(
                self._context, lambda x, y: self.record(lambda: product(1.0, x, 0.0, y, y))
            )

    def add_to_recording(self, recorded: Sequence[Any]) -> None:
        """Inside `record` or `capture`: add launches, or other items for the caller of `record`."""
        assert self._recording.calls is not None
        self._recording.calls.extend(recorded)

    def reserving(self) -> contextlib.AbstractContextManager[object]:
        """The scope for a `capture` that makes arrays. See `DeviceMemory.reserving`."""
        return self.memory.reserving()

    def message_stream(self, commit: Commit) -> MessageStream:
        """A new stream for NCCL's calls, which `capture` records too. It needs `active()`."""
        return MessageStream(self._context, self._recording, commit)

    def create_stream(self) -> Stream:
        """A new stream for `Kernel`'s launches. It needs `active()`, and lasts until exit.

        Its work is in order with that of the default stream, and may overlap other such streams'.
        """
        stream = self._driver.Stream()
        keep_until_exit(stream)
        return stream

    def when_dropped(self, holder: object, release: Callable[[int], None], handle: int) -> None:
        """Call `release(handle)` in this GPU's context, from whichever thread drops `holder`."""
        self._context.when_dropped(holder, release, handle)

    def trim(self) -> None:
        if self.has_context:
            self.memory.trim()

    def synchronize(self) -> None:
        self._context.synchronize(self._context_handle)

    def for_user_arrays(self, *arrays: Any) -> contextlib.AbstractContextManager[None]:
        """The scope for work on the user's `arrays`, in order with the user's work on them."""
        return self._streams.ordered(arrays)

    def view(self, array: Any) -> Array:
        """The values of any `array` with `__cuda_array_interface__`, as a CuPy array to read."""
        return tensors.apply_lazy_flags(self.xp, array, self.xp.asarray(array))

    def finish_output(self, array: Any, memory: Array) -> None:
        """After values were written to the `memory` of the user's `array`, apply its lazy flags."""
        tensors.apply_lazy_flags(self.xp, array, memory, out=memory)

    def result(self, shape: tuple[int, ...], dtype: Any, order: str = "C") -> Array:
        """A new array for the user. Call this directly inside `for_user_arrays`."""
        return self._streams.result(shape, dtype, order)

    def call(self, function: Callable[[Array], Any], argument: Array) -> Any:
        # The function may use streams of its own, so the whole device is synchronised.
        self._cu.cuStreamSynchronize(LEGACY)
        with self.as_caller(), self._context:
            result = function(argument)
        self.synchronize()
        return result

    def load(self, program: Program, name: str) -> LoadedKernel:
        """The kernel `name` of `program`, for `Kernel`."""
        return self._launches.load(program, name)

    def kernel(
        self, source: str | Path, name: str, signature: str, dtype: np.dtype, **macros: int
    ) -> Callable[..., None]:
        """`launch(blocks, threads, *arguments)` for the kernel `name` of the file `source`.

        `signature` has a letter of the module `struct` for each argument. Unlike `Kernel`, this
        does not read the kernel's declaration, so it takes any C++ and checks nothing against it.
        """
        program = Program(Source(Path(source)), np.dtype(dtype), tuple(sorted(macros.items())))
        bind, pack = self.load(program, name), struct.Struct(signature).pack

        @functools.lru_cache(maxsize=16)
        def on_grid(blocks: int, threads: int) -> Callable[..., None]:
            return bind(blocks, threads, None, b"", pack)

        return lambda blocks, threads, *arguments: on_grid(blocks, threads)(*arguments)
