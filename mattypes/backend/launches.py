"""Loads kernels with PyCUDA, and launches them or records their launches for a graph."""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable
from typing import Any

from . import graphs, nvrtc
from .context import Context
from .kernel import LoadedKernel, Pack, Stream
from .source import Program


class Recording(threading.local):
    calls: list[graphs.Launch | graphs.MessageStep | Callable[[], None]] | None = None
    """Where this thread's launches go in place of the GPU, while it makes a graph."""


class Launches:
    """The kernels of one GPU. The methods need its context to be current."""

    def __init__(self, driver: Any, context: Context, architecture: str) -> None:
        self._driver, self._context, self._architecture = driver, context, architecture
        self._modules: dict[Program, tuple[Any, bytes]] = {}
        self._calls: dict[tuple[bytes, str], Callable[..., None]] = {}
        self.recording = Recording()

    def load(self, program: Program, name: str) -> LoadedKernel:
        """The kernel `name` of `program`, which is compiled and loaded if that is not done yet."""
        if program not in self._modules:
            cubin = nvrtc.build(program, self._architecture)
            # Another thread may have been quicker, and be using its module.
            self._modules.setdefault(program, (self._driver.module_from_buffer(cubin), cubin))
        module, cubin = self._modules[program]
        # This is PyCUDA's prepared call, without the set-up that it repeats at every launch.
        call, recording = module.get_function(name)._launch_kernel, self.recording
        self._calls[cubin, name] = call

        def bind(
            blocks: int, threads: int, stream: Stream, leading: bytes, pack: Pack
        ) -> Callable[..., None]:
            grid, block = (blocks, 1, 1), (threads, 1, 1)

            def launch(*arguments: Any) -> None:
                if not blocks:
                    return
                if recording.calls is None:
                    call(grid, block, leading + pack(*arguments), 0, stream)
                else:
                    buffer = leading + pack(*arguments)
                    recording.calls.append(graphs.Launch(cubin, name, blocks, threads, buffer))

            return launch

        return bind

    def record(self, work: Callable[[], None]) -> list[Any]:
        """The launches of `work`, which are not run."""
        calls: list[Any] = []
        outer, self.recording.calls = self.recording.calls, calls
        try:
            work()
        finally:
            self.recording.calls = outer
        return calls

    def capture(self, work: Callable[[], None]) -> Callable[[], None]:
        """A function that replays the launches of `work`. Inside a capture, it adds to that."""
        calls, outer = self.record(work), self.recording.calls
        if outer is None:
            return graphs.replay_of(self._context, calls)
        return lambda: outer.extend(calls)

    def prepack(self, work: Callable[[], None]) -> Callable[[], None]:
        """As `capture`, with no graph, for `work` that sends no messages."""
        recorded, recording = self.record(work), self.recording
        calls = [each if callable(each) else self._call_of(each) for each in recorded]

        def replay() -> None:
            if recording.calls is not None:
                recording.calls.extend(recorded)
                return
            for call in calls:
                call()

        return replay

    def _call_of(self, launch: graphs.Launch) -> Callable[[], None]:
        cubin, name, blocks, threads, arguments = launch
        shape = (blocks, 1, 1), (threads, 1, 1)
        return functools.partial(self._calls[cubin, name], *shape, arguments, 0, None)
