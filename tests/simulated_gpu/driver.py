"""Stand-ins for PyCUDA and for CUDA's driver library. The device has an H100's attributes."""

import ctypes
import functools
import itertools
import threading
from ctypes import POINTER, c_size_t, c_void_p

import numpy as np

from . import kernels, memory
from .arrays import Namespace

_CONTEXT = 0xC0
_ATTRIBUTES = {
    "MULTIPROCESSOR_COUNT": 132,
    "MAX_THREADS_PER_MULTIPROCESSOR": 2048,
    "L2_CACHE_SIZE": 50 << 20,
}
_objects, _handles = {}, itertools.count(1)


class _Thread(threading.local):
    def __init__(self):
        self.contexts = []


_thread = _Thread()


def needs_context(function):
    def call(*arguments):
        if not _thread.contexts:
            raise RuntimeError(f"{function.__name__} needs a context: use backend.active()")
        return function(*arguments)

    return call


def _nothing(*arguments):
    pass


def _store(pointer, value):
    ctypes.cast(pointer, POINTER(c_void_p))[0] = value


def _create(pointer, value):
    handle = next(_handles)
    _objects[handle] = value
    _store(pointer, handle)


class Device:
    def __init__(self, number):
        self.get_attribute = _ATTRIBUTES.__getitem__

    count = staticmethod(lambda: 1)
    name = staticmethod(lambda: "simulated GPU")
    compute_capability = staticmethod(lambda: (9, 0))

    def retain_primary_context(self):
        return Namespace(handle=_CONTEXT, push=_nothing, pop=_nothing)


@needs_context
def module_from_buffer(library):
    def get_function(name):
        @needs_context
        def launch_kernel(grid, block, buffer, shared_bytes, stream):
            if not all(isinstance(size, (int, np.integer)) for size in grid + block):
                raise TypeError(f"{name} has a grid that is not of integers: {grid}, {block}")
            kernels.function(library, name)(grid[0], block[0], buffer)

        return Namespace(_launch_kernel=launch_kernel)

    return Namespace(get_function=get_function)


@needs_context
def memcpy_htod(address, array):
    memory.view(address, array.nbytes)[:] = array


@needs_context
def memcpy_dtoh(array, address):
    array[:] = memory.view(address, array.nbytes)


@needs_context
def memcpy_dtod(target, source, size):
    memory.view(target, size)[:] = memory.view(source, size)


pycuda = Namespace(
    VERSION_TEXT="simulated",
    driver=Namespace(
        Device=Device,
        Stream=object,
        Error=RuntimeError,
        MemoryError=memory.OutOfMemoryError,
        device_attribute=Namespace(**{name: name for name in _ATTRIBUTES}),
        init=_nothing,
        mem_get_info=lambda: (memory.CAPACITY, memory.CAPACITY),
        memcpy_dtod=memcpy_dtod,
        memcpy_dtoh=memcpy_dtoh,
        memcpy_htod=memcpy_htod,
        module_from_buffer=module_from_buffer,
        pagelocked_empty=np.empty,
    ),
)


class _KernelNode(ctypes.Structure):
    """CUDA_KERNEL_NODE_PARAMS_v1."""

    _fields_ = (
        ("func", c_void_p),
        ("dimensions", ctypes.c_uint * 7),
        ("kernelParams", c_void_p),
        ("extra", POINTER(c_void_p)),
    )


def _add_kernel_node(result, graph, dependencies, count, parameters):
    node = ctypes.cast(parameters, POINTER(_KernelNode)).contents
    buffer = ctypes.string_at(node.extra[1], c_size_t.from_address(node.extra[3]).value)
    blocks, threads = node.dimensions[0], node.dimensions[3]
    _objects[graph].append(functools.partial(_objects[node.func], blocks, threads, buffer))
    _store(result, len(_objects[graph]))


@needs_context
def _launch_graph(graph, stream):
    for launch in _objects[graph]:
        launch()


def _allocate_mapped(result, size, flags):
    block = memory.allocate(size)
    _objects[memory.address_of(block)] = block
    _store(result, block.ctypes.data)


def _free_addresses(address, size):
    del _objects[address]


@needs_context
def _copy(target, source, size, stream):
    ctypes.memmove(target, source, size)


def _get_context(result):
    _store(result, _thread.contexts[-1] if _thread.contexts else None)


def _get_function(result, module, name):
    _create(result, kernels.function(_objects[module], name.decode()))


def _get_owner(count, attributes, answers, address):
    _store(ctypes.cast(answers, POINTER(c_void_p))[0], _CONTEXT)


@functools.cache
def libcuda():
    """What `mattypes.backend.libcuda.load` returns."""
    return Namespace(
        cuCtxGetCurrent=_get_context,
        unchecked_cuCtxGetCurrent=_get_context,
        cuCtxGetDevice=_nothing,
        cuCtxPopCurrent=lambda result: _thread.contexts.pop(),
        cuCtxPushCurrent=lambda context: _thread.contexts.append(context),  # noqa: PLW0108
        cuCtxSynchronize=_nothing,
        cuDeviceGetUuid=_nothing,
        cuEventCreate=lambda result, flags: _create(result, None),
        cuEventRecord=_nothing,
        cuEventSynchronize=_nothing,
        cuGraphAddKernelNode=_add_kernel_node,
        cuGraphCreate=lambda result, flags: _create(result, []),
        cuGraphDestroy=_objects.pop,
        cuGraphExecDestroy=_objects.pop,
        cuGraphInstantiateWithFlags=lambda result, graph, flags: _create(result, _objects[graph]),
        cuGraphLaunch=_launch_graph,
        cuMemAddressFree=_free_addresses,
        cuMemAddressReserve=lambda result, size, *_: _allocate_mapped(result, size, 0),
        cuMemCreate=_nothing,
        cuMemFreeHost=_objects.pop,
        cuMemHostAlloc=_allocate_mapped,
        cuMemHostRegister=needs_context(_nothing),
        cuMemMap=_nothing,
        cuMemRelease=_nothing,
        cuMemSetAccess=_nothing,
        cuMemUnmap=_nothing,
        cuMemcpyAsync=_copy,
        cuModuleGetFunction=_get_function,
        cuModuleLoadData=_create,
        cuPointerGetAttributes=_get_owner,
        cuStreamSynchronize=_nothing,
        cuThreadExchangeStreamCaptureMode=_nothing,
    )
