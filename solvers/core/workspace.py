"""`Workspace`: runs fused kernels, which pass over vectors and read or update a `State`.

On a GPU the state stays on the device, and each kernel returns at once after the solve has stopped.
The host may therefore launch iterations before it knows whether they are needed.
"""

from __future__ import annotations

import contextlib
import functools
import inspect
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from mattypes.backend import Kernel

from . import transfers, translation
from .space import VectorSpace
from .state import State, wide_type

_THREADS = 512  # As THREADS in workspace.cuh.
_WHOLE, _LOCAL_SUMS, _FINISH = range(3)  # As Phase in workspace.cuh.


def fused_kernel(state_type: type) -> Callable[[Callable[..., None]], Kernel]:
    """Decorator: the host function of a fused kernel, whose first parameter is the `Workspace`.

    The CUDA kernel has the same name, in the .cu file beside the module. That file includes
    "workspace.cuh", where `State` is the struct generated from `state_type`.
    """

    def declare(function: Callable[..., None]) -> Kernel:
        return Kernel(
            inspect.getfile(function), function.__name__, function, headers_of(state_type)
        )

    return declare


@functools.cache
def headers_of(state_type: type) -> Callable[[], dict[str, str]]:
    """A `Kernel`'s `headers`. Kernels share a compiled module only if they share this object."""

    def read() -> dict[str, str]:
        shared = {path.name: path.read_text() for path in Path(__file__).parent.glob("*.cuh")}
        return shared | {"state.cuh": translation.struct_source(state_type)}

    return read


def dot(a: np.ndarray, b: np.ndarray) -> Any:
    """a^H b on the host, in double precision, as squares soon leave the range of float32."""
    return np.einsum("i,i", a, b, dtype=float) if a.dtype == np.float32 else np.vdot(a, b)


class Workspace:
    """The workspace on the host, where `state` is the only copy of the state."""

    def __init__(self, space: VectorSpace, state_type: type) -> None:
        self.space, self._state_type = space, state_type
        self.state: Any = state_type()
        """On a GPU, the state as it was last read or written."""

    def run(self, kernel: Kernel, *arguments: Any) -> None:
        """Run a kernel that has no reduction, unless the solve has stopped."""
        if not self.state.reason:
            kernel.host(self, *arguments)

    def run_always(self, kernel: Kernel, *arguments: Any, threads: int | None = None) -> None:
        """Run a kernel that also works after the stop. It can use no more than `threads`."""
        kernel.host(self, *arguments)

    def reduce(self, kernel: Kernel, *arguments: Any, terms: int | None = None) -> None:
        """Run a kernel that sums over a vector, or over so many `terms`. Collective."""
        self.run(kernel, *arguments)

    def begin_reduce(self, kernel: Kernel, *arguments: Any) -> None:
        """The first half of `reduce`. Until `end_reduce`, the sums may be on their way.

        What runs between the two must use neither this workspace nor a result of the sums.
        """
        self.run(kernel, *arguments)

    def end_reduce(self, kernel: Kernel, *arguments: Any) -> None:
        """The second half, with the same arguments."""

    def read(self) -> Any:
        """The state after all the kernels so far."""
        return self.state

    def write(self, state: State) -> None:
        self.state = state

    def reset(self, **fields: Any) -> None:
        """Write a state that has its defaults, but for `fields`."""
        self.write(self._state_type(**fields))

    def allreduce(self, *local_sums: Any) -> np.ndarray:
        """For a kernel's host function: the sums over all ranks."""
        sums = np.array(local_sums, wide_type(self.space.dtype))
        self.space.comm.sum_in_place(sums)
        return sums


class _GpuWorkspace(Workspace):
    def __init__(self, space: VectorSpace, state_type: type, max_sums: int) -> None:
        super().__init__(space, state_type)
        backend, wide = space.backend, wide_type(space.dtype)
        self._is_fetched = self._is_held = False
        self._max_blocks = backend.resident_threads // _THREADS
        self._block_sums = backend.zeros(max_sums * self._max_blocks, wide)
        if space.size < 2 * backend.resident_threads:  # Starting blocks then outweighs their work.
            self._max_blocks = max(self._max_blocks // 2, 1)
        self._record = np.zeros(1, translation.record_type(state_type, space.dtype))
        self._device_state = backend.zeros(self._record.nbytes, np.dtype(np.uint8))
        self._rank_sums = None
        if space.comm.is_parallel:
            make = backend.zeros if space.comm.capturable else backend.mapped_zeros
            self._rank_sums = make(max_sums, wide)
            self._start_sum, self._finish_sum = transfers.sum_of(space, self._rank_sums)

    def _launch(self, kernel: Kernel, threads: int, size: int, phase: int, *arguments: Any) -> None:
        grid = max(min(math.ceil(threads / _THREADS), self._max_blocks), 1), _THREADS
        workspace = self._device_state, self._block_sums, self._rank_sums, size, phase
        kernel.launch(self.space.backend, self.space.dtype, grid, workspace, *arguments)

    def run(self, kernel: Kernel, *arguments: Any) -> None:
        self.run_always(kernel, *arguments)

    def run_always(self, kernel: Kernel, *arguments: Any, threads: int | None = None) -> None:
        self._launch(kernel, threads or self.space.size, self.space.size, _WHOLE, *arguments)

    def reduce(self, kernel: Kernel, *arguments: Any, terms: int | None = None) -> None:
        size = threads = self.space.size
        if terms is not None:  # There are few, and a single block need not wait for others.
            size, threads = terms, terms // 16
        if self._rank_sums is None:
            self._launch(kernel, threads, size, _WHOLE, *arguments)
            return
        self._launch(kernel, threads, size, _LOCAL_SUMS, *arguments)
        self._start_sum()
        self.end_reduce(kernel, *arguments)

    def begin_reduce(self, kernel: Kernel, *arguments: Any) -> None:
        if self._rank_sums is None:
            self.reduce(kernel, *arguments)
        else:
            self._launch(kernel, self.space.size, self.space.size, _LOCAL_SUMS, *arguments)
            self._start_sum()

    def end_reduce(self, kernel: Kernel, *arguments: Any) -> None:
        if self._rank_sums is not None:
            self._finish_sum()
            self._launch(kernel, 1, self.space.size, _FINISH, *arguments)

    def read(self) -> Any:
        if not self._is_fetched:
            self.space.comm.wait_for_device()
            self.space.copy_out(self._device_state, self._record)
        self._is_fetched = False
        self.state = self._state_type(*self._record.copy().item())  # Its history is a view.
        return self.state

    def write(self, state: State) -> None:
        self.state, self._record[0] = state, tuple(vars(state).values())
        if not self._is_held:
            self.space.copy_in(self._record, self._device_state)


class ColumnsWorkspace(Workspace):
    """Takes over the states of one GPU's `columns`, before any of their launches is recorded.

    One copy then reads them all. Its own kernels work on blocks that are stored by rows.
    """

    def __init__(self, columns: Sequence[Any]) -> None:
        first, self._columns, count = columns[0], columns, len(columns)
        super().__init__(first.space.resized(first.space.size * count), first._state_type)
        backend, size = self.space.backend, first._record.nbytes
        self.records = np.zeros(count, first._record.dtype)
        """The states as they were last read or written."""
        self._device_states = backend.zeros(count * size, np.dtype(np.uint8))
        self._block_sums = backend.zeros(count * first._block_sums.size, first._block_sums.dtype)
        self._threads = _THREADS // count * count
        self._max_blocks = backend.resident_threads // _THREADS
        for k, column in enumerate(columns):
            column._record = self.records[k : k + 1]
            column._device_state = self._device_states[k * size : (k + 1) * size]

    def run(self, kernel: Kernel, *arguments: Any) -> None:
        self.reduce(kernel, *arguments)

    def run_always(self, kernel: Kernel, *arguments: Any, threads: int | None = None) -> None:
        self.reduce(kernel, *arguments)

    def reduce(self, kernel: Kernel, *arguments: Any, terms: int | None = None) -> None:
        space, size = self.space, terms or self.space.size
        threads = math.ceil(size / 16) if terms else size
        grid = min(math.ceil(threads / self._threads), self._max_blocks), self._threads
        arguments = (self._device_states, self._block_sums, None, size, _WHOLE), *arguments
        kernel.launch(space.backend, space.dtype, grid, *arguments, COLUMN_COUNT=len(self._columns))

    def fetch(self) -> None:
        self.space.copy_out(self._device_states, self.records)

    @contextlib.contextmanager
    def on_host(self, fetched: Iterable[int]) -> Iterator[None]:
        """A scope at whose end one copy writes all the `records`, if any has changed.

        Inside it, no kernel may need a state that was written, and a state that a kernel changes
        must be read again. The first `read` of the `fetched` columns takes no copy.
        """
        for k in fetched:
            self._columns[k]._is_fetched = True
        before = self.records.tobytes()
        for column in self._columns:
            column._is_held = True
        try:
            yield
        finally:
            for column in self._columns:
                column._is_fetched = column._is_held = False
        if self.records.tobytes() != before:
            self.space.copy_in(self.records, self._device_states)


def make_workspace(space: VectorSpace, state_type: type, max_sums: int) -> Workspace:
    """A workspace for kernels of at most `max_sums` sums. Write its state before the first."""
    if space.on_gpu:
        return _GpuWorkspace(space, state_type, max_sums)
    return Workspace(space, state_type)
