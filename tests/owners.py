"""The libraries that own GPU arrays, each at work on a stream that can be held up."""

import contextlib
import ctypes
import functools
from ctypes import c_size_t, c_void_p

import numpy as np
import pytest

LEGACY = 1
_DELAY_MICROSECONDS = 60_000


def cuda(name, *arguments):
    """A call of the driver, whose plain numbers are all handles or addresses."""
    words = [c_void_p(each) if isinstance(each, int) else each for each in arguments]
    assert getattr(ctypes.CDLL("libcuda.so.1"), name)(*words) == 0, name


def current_context():
    handle = c_void_p()
    cuda("cuCtxGetCurrent", ctypes.byref(handle))
    return handle.value


def hold_up(stream):
    """Far longer than a call of ours takes to queue its work."""
    cuda("cuLaunchHostFunc", stream, ctypes.CDLL(None).usleep, _DELAY_MICROSECONDS)


def address(array):
    return array.__cuda_array_interface__["data"][0]


class Owner:
    """`place` makes one of its arrays, and all else is queued on its `stream`."""

    def __init__(self, place, stream, state):
        self.place, self.stream = place, stream
        self.state = lambda: (current_context(), state())

    def copy(self, source, target, size):
        cuda("cuMemcpyAsync", address(target), address(source), c_size_t(size), self.stream)

    def read(self, array):
        """The array is contiguous, by rows or by columns."""
        interface = array.__cuda_array_interface__
        strides = interface.get("strides") or (0,)
        order = "F" if strides[0] < strides[-1] else "C"
        copy = np.empty(interface["shape"], interface["typestr"], order=order)
        cuda("cuMemcpyAsync", copy.ctypes.data, address(array), c_size_t(copy.nbytes), self.stream)
        cuda("cuStreamSynchronize", self.stream)
        return copy


@contextlib.contextmanager
def _cupy(*, use=False, **kind):
    cupy = pytest.importorskip("cupy")
    stream = cupy.cuda.Stream(**kind)
    with contextlib.ExitStack() as stack:
        if use:
            stream.use()
            stack.callback(cupy.cuda.Stream.null.use)
        else:
            stack.enter_context(stream)
        yield Owner(cupy.asarray, stream.ptr, lambda: cupy.cuda.get_current_stream().ptr)


@contextlib.contextmanager
def _torch():
    torch = pytest.importorskip("torch")
    stream, place = torch.cuda.Stream(), functools.partial(torch.tensor, device="cuda")
    with torch.cuda.stream(stream):
        yield Owner(place, stream.cuda_stream, torch.cuda.current_stream)


@contextlib.contextmanager
def _pycuda(*, primary, flags):
    from pycuda import driver, gpuarray

    _pycuda_context(primary=primary).push()
    try:
        stream = driver.Stream(flags)
        yield Owner(gpuarray.to_gpu, stream.handle, lambda: driver.Context.get_current().handle)
    finally:
        driver.Context.pop()


@functools.cache
def _pycuda_context(*, primary):
    from pycuda import driver

    if primary:
        return driver.Device(0).retain_primary_context()
    context = driver.Device(0).make_context()
    context.pop()
    return context


OWNERS = {
    "cupy with": functools.partial(_cupy, non_blocking=True),
    "cupy use": functools.partial(_cupy, use=True, non_blocking=True),
    "cupy per thread": functools.partial(_cupy, ptds=True),
    "torch": _torch,
    "pycuda own context": functools.partial(_pycuda, primary=False, flags=0),
    "pycuda own context non-blocking": functools.partial(_pycuda, primary=False, flags=1),
    "pycuda primary non-blocking": functools.partial(_pycuda, primary=True, flags=1),
}
