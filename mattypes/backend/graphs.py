"""CUDA graphs, built from a list of launches.

Capturing a stream would be simpler. But if any other thread synchronises the device during a
capture, both the capture and that call fail. So only a graph with messages is captured, once
its launches are known (messages.py).
"""

from __future__ import annotations

import ctypes
import functools
import itertools
from collections.abc import Callable, Sequence
from ctypes import addressof, byref, c_char_p, c_size_t, c_uint, c_void_p
from typing import Any, NamedTuple

from . import libcuda
from .context import Context
from .streams import LEGACY

_BUFFER_POINTER, _BUFFER_SIZE = 1, 2  # CU_LAUNCH_PARAM_*
_USE_NODE_PRIORITY = 8  # CUDA_GRAPH_INSTANTIATE_FLAG_USE_NODE_PRIORITY


class Launch(NamedTuple):
    cubin: bytes
    name: str
    blocks: int
    threads: int
    arguments: bytes


class MessageStep(NamedTuple):
    """The start of a message on a `MessageStream`, or with no message the end of those started."""

    stream: Any
    message: Any


class _KernelNode(ctypes.Structure):
    _fields_ = (
        ("function", c_void_p),
        ("grid", c_uint * 3),
        ("block", c_uint * 3),
        ("shared_bytes", c_uint),
        ("parameters", c_void_p),
        ("extra", c_void_p),
    )


def extra_options(buffer: int | None, size: c_size_t) -> ctypes.Array[c_void_p]:
    """The `extra` of a launch whose arguments are packed at `buffer`. The caller keeps `size`."""
    return (c_void_p * 5)(_BUFFER_POINTER, buffer, _BUFFER_SIZE, addressof(size), None)


class _Graph:
    """The executable form of `graph`, which it destroys."""

    def __init__(self, context: Context, graph: int, flags: int = 0) -> None:
        self._cu = cu = libcuda.load()
        try:
            self._handle = libcuda.output(cu.cuGraphInstantiateWithFlags, graph, flags)
        finally:
            cu.cuGraphDestroy(graph)
        context.when_dropped(self, cu.cuGraphExecDestroy, self._handle)

    def launch(self) -> None:
        self._cu.cuGraphLaunch(self._handle, LEGACY)


def _chain(context: Context, launches: Sequence[Launch]) -> int:
    """A new graph that runs `launches` one after another."""
    cu = libcuda.load()
    arguments, size = c_char_p(), c_size_t()
    extra = extra_options(None, size)
    node = _KernelNode(None, (1, 1, 1), (1, 1, 1), 0, None, addressof(extra))
    graph, last = libcuda.output(cu.cuGraphCreate, 0), c_void_p()
    try:
        for launch in launches:
            node.function = _function(context, launch.cubin, launch.name)
            node.grid[0], node.block[0] = launch.blocks, launch.threads
            arguments.value, size.value = launch.arguments, len(launch.arguments)
            extra[1] = c_void_p.from_buffer(arguments).value
            after = (byref(last), 1) if last else (None, 0)
            last = c_void_p(libcuda.output(cu.cuGraphAddKernelNode, graph, *after, byref(node)))
    except BaseException:
        cu.cuGraphDestroy(graph)
        raise
    return graph


def launch_on(context: Context, launch: Launch, stream: int) -> None:
    arguments, size = c_char_p(launch.arguments), c_size_t(len(launch.arguments))
    extra = extra_options(c_void_p.from_buffer(arguments).value, size)
    shape = int(launch.blocks), 1, 1, int(launch.threads), 1, 1
    libcuda.load().cuLaunchKernel(function_of(context, launch), *shape, 0, stream, None, extra)


def function_of(context: Context, launch: Launch) -> int:
    """The handle of the kernel, which is loaded if that is not done yet."""
    return _function(context, launch.cubin, launch.name)


@functools.cache
def _module(context: Context, cubin: bytes) -> int:
    """Load `cubin` a second time, as PyCUDA does not expose the handles of its modules."""
    return libcuda.output(libcuda.load().cuModuleLoadData, cubin)


@functools.cache
def _function(context: Context, cubin: bytes, name: str) -> int:
    module = _module(context, cubin)
    return libcuda.output(libcuda.load().cuModuleGetFunction, module, name.encode())


def replay_of(context: Context, recorded: Sequence[Any]) -> Callable[[], None]:
    """Return a function that replays `recorded`: launches, messages and functions to call.

    What lies between two functions becomes one graph. With messages, this and the replay are
    collective.
    """
    if streams := {each.stream for each in recorded if type(each) is MessageStep}:
        if len(streams) > 1:
            raise ValueError("a graph cannot hold the messages of two communicators")
        return _replay_with_messages(context, recorded, streams.pop())
    calls: list[Callable[[], None]] = []
    for are_functions, group in itertools.groupby(recorded, callable):
        listed = list(group)
        calls += listed if are_functions else [_Graph(context, _chain(context, listed)).launch]

    def replay() -> None:
        for call in calls:
            call()

    return replay


def _replay_with_messages(
    context: Context, recorded: Sequence[Any], stream: Any
) -> Callable[[], None]:
    groups = [list(group) for _, group in itertools.groupby(recorded, callable)]
    calls: list[Callable[[], None]] = []
    with stream.captured([group for group in groups if not callable(group[0])]) as graphs:
        for group in groups:
            is_graph = not callable(group[0])
            calls += (
                [_Graph(context, graphs.pop(0), _USE_NODE_PRIORITY).launch] if is_graph else group
            )
    return functools.partial(stream.commit, calls)
