"""Keeps our work, on the legacy default stream, in order with the work on the user's streams."""

from __future__ import annotations

import contextlib
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from ctypes import byref, c_int
from types import SimpleNamespace
from typing import Any

from . import driver, libcuda, tensors
from .base import Array
from .context import Context

LEGACY = 1  # CU_STREAM_LEGACY; the driver takes 0 for it too.


class _Thread(threading.local):
    def __init__(self) -> None:
        self.scopes: list[Scope] = []


class Scope:
    """Makes our context and stream current, and then restores the caller's."""

    context: int
    stream: Any
    """The caller's context, and the caller's stream in CuPy."""
    torch_stream: int
    result_stream: Any = None
    """The stream on which the caller will use a new array, or None for the legacy stream."""

    def __init__(self, streams: Streams) -> None:
        self._streams = streams

    def switch_in(self) -> None:
        streams = self._streams
        self.context = streams.context.current()
        streams.context.push()
        self.stream = streams.xp.cuda.get_current_stream()
        streams.legacy.__enter__()

    def switch_out(self) -> None:
        try:
            self._streams.legacy.__exit__(None, None, None)
            self.stream.use()  # CuPy has gone back to the last `with`, and forgotten any `use()`.
        finally:
            self._streams.context.pop()

    def __enter__(self) -> Scope:
        streams = self._streams
        self.torch_stream = tensors.current_stream(streams.context.number)
        self.switch_in()
        try:
            for stream in self.stream.ptr, self.torch_stream:
                if stream > LEGACY:
                    streams.refuse_capture(stream)
        except BaseException:
            self.switch_out()
            raise
        streams.thread.scopes.append(self)
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._streams.thread.scopes.pop()
        self.switch_out()
        if isinstance(error, Exception):
            driver.raise_if_full(error, self._streams.description)


class _Event:
    """A CUDA event. When dropped it returns to the list `idle`, which needs no context."""

    def __init__(self, idle: list[int], handle: int) -> None:
        self._idle, self.handle = idle, handle

    def synchronize(self) -> None:
        libcuda.load().cuEventSynchronize(self.handle)

    def __del__(self) -> None:
        self._idle.append(self.handle)


class Streams:
    """The streams of one GPU. `ordered` opens a `Scope`, and the other methods need one."""

    def __init__(self, context: Context, xp: Any, description: str) -> None:
        self.context, self.xp, self.description = context, xp, description
        self.thread, self._cu = _Thread(), libcuda.load()
        self._idle_events: list[int] = []
        # With this set, CuPy's null stream is another one in each thread.
        per_thread = int(os.environ.get("CUPY_CUDA_PER_THREAD_DEFAULT_STREAM", "0"))
        self.legacy = self._in_cupy(LEGACY) if per_thread else xp.cuda.Stream.null

    def _in_cupy(self, handle: int) -> Any:
        cuda = self.xp.cuda
        if hasattr(cuda.Stream, "from_external"):  # CuPy 14, which warns of the other way.
            return cuda.Stream.from_external(SimpleNamespace(__cuda_stream__=lambda: (0, handle)))
        return cuda.ExternalStream(handle)

    def refuse_capture(self, stream: int) -> None:
        """Raise if `stream` is capturing: the graph would hold addresses that an edit may free."""
        status = c_int()
        self._cu.cuStreamIsCapturing(stream, byref(status))
        if status.value:
            raise RuntimeError(
                "the current stream is being captured in a CUDA graph, and mattypes cannot be "
                "part of one; make this call before or after the capture"
            )

    def _record(self, stream: int) -> _Event:
        try:
            handle = self._idle_events.pop()
        except IndexError:
            handle = libcuda.output(self._cu.cuEventCreate, libcuda.EVENT_DISABLE_TIMING)
        event = _Event(self._idle_events, handle)
        self._cu.cuEventRecord(handle, stream)
        return event

    def _order(self, first: int, then: int) -> None:
        event = self._record(first)
        self._cu.cuStreamWaitEvent(then, event.handle, 0)

    def record_event(self) -> Callable[[], None]:
        return self._record(LEGACY).synchronize

    @contextlib.contextmanager
    def ordered(self, arrays: Sequence[Any]) -> Iterator[None]:
        """A scope whose work runs after the queued work on `arrays`, and before any later work."""
        with Scope(self) as scope:
            streams, contexts = self._owners(scope, arrays)
            for context in contexts:
                self.context.synchronize(context)
            for stream in streams:
                self._order(stream, LEGACY)
            if streams:
                scope.result_stream = self._result_stream(scope, streams, arrays)
            try:
                yield
            finally:
                for stream in streams:
                    self._order(LEGACY, stream)
                if contexts:
                    self._cu.cuStreamSynchronize(LEGACY)

    def _owners(self, scope: Scope, arrays: Sequence[Any]) -> tuple[list[int], set[int]]:
        """The streams that may be using `arrays`, and the contexts in which any stream may.

        CuPy's and PyTorch's streams both count, as each library takes the other's memory.
        """
        ours = self.context.handle
        handles, contexts = {scope.stream.ptr, scope.torch_stream}, set()
        if scope.context not in (0, ours) and self.context.shares_gpu_with(scope.context):
            contexts.add(scope.context)
        stream: int | None
        for array in arrays:
            if isinstance(array, self.xp.ndarray):
                address, stream = array.data.ptr, LEGACY
            elif interface := getattr(array, "__cuda_array_interface__", None):
                address, stream = interface["data"][0], interface.get("stream")
                stream = stream or (LEGACY if tensors.is_tensor(array) else None)
            else:
                continue
            owner = self._owner(address)
            if stream is None or owner != ours:  # PyCUDA has no current stream, and names none.
                contexts.add(owner)
            if stream is not None and stream > LEGACY:
                self.refuse_capture(stream)
                handles.add(stream)
        streams = []
        for stream in handles:
            if stream > LEGACY:
                if (owner := self.context.of_stream(stream)) == ours:
                    streams.append(stream)
                else:
                    contexts.add(owner)
        return streams, contexts

    def _owner(self, address: int) -> int:
        ours, number = self.context.handle, self.context.number
        owner = self.context.of_memory(address) if address else ours
        if owner != ours:
            gpu = self.xp.cuda.runtime.pointerGetAttributes(address).device
            if gpu != number:
                raise ValueError(f"the array is on GPU {gpu}, and the matrix on GPU {number}")
        return owner or ours

    def _result_stream(self, scope: Scope, streams: list[int], arrays: Sequence[Any]) -> Any:
        cupys = scope.stream if scope.stream.ptr in streams else None
        if scope.torch_stream in streams and (not cupys or any(map(tensors.is_tensor, arrays))):
            return self._in_cupy(scope.torch_stream)
        return cupys

    def result(self, shape: tuple[int, ...], dtype: Any, order: str) -> Array:
        """Allocate an array on the stream that will read it.

        CuPy reuses freed memory at once, but only on the stream that it was allocated on.
        """
        stream = self.thread.scopes[-1].result_stream
        if stream is None:
            return self.xp.empty(shape, dtype, order)
        with stream:
            array = self.xp.empty(shape, dtype, order)
        self._order(stream.ptr, LEGACY)  # The memory's last use may be newer than this call.
        return array

    @contextlib.contextmanager
    def as_caller(self) -> Iterator[None]:
        scopes, self.thread.scopes = self.thread.scopes, []
        for scope in reversed(scopes):
            scope.switch_out()
        try:
            yield
        finally:
            for scope in scopes:
                scope.switch_in()
            self.thread.scopes = scopes
