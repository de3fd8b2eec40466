"""Copies in pieces and on threads, with an array in place of the GPU's memory."""

import collections
import ctypes
import itertools
import threading
import time

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from mattypes.backend import launcher, libcuda
from mattypes.backend.staging import Staging

MIB = 1 << 20


class Driver:
    pagelocked_empty = staticmethod(np.empty)
    handle = 1

    def __init__(self, size):
        self.memory = np.zeros(size, np.uint8)
        self.pushed = []

    def push(self):
        self.pushed.append(threading.get_ident())

    def pop(self):
        self.pushed.remove(threading.get_ident())

    def __enter__(self):
        self.push()

    def __exit__(self, *exception):
        self.pop()

    def current(self):
        return self.handle if threading.get_ident() in self.pushed else 0

    def memcpy_htod(self, address, pinned):
        assert threading.get_ident() in self.pushed
        self.memory[address : address + pinned.size] += pinned  # A piece sent twice would show.

    def memcpy_dtoh(self, pinned, address):
        pinned[:] = self.memory[address : address + pinned.size]


class LazyBus:
    """The driver's calls for a stream that copies nothing until it is waited for."""

    def __init__(self, driver, monkeypatch):
        self.memory, self.queued, self.lock = driver.memory, collections.deque(), threading.Lock()
        self.handles, self.default_stream_is_busy = itertools.count(2), True
        monkeypatch.setattr(libcuda, "load", lambda: self)

    def __getattr__(self, name):
        return {
            "cuEventCreate": self.create,
            "cuStreamCreateWithPriority": self.create,
            "cuMemcpyAsync": self.copy,
            "cuEventRecord": lambda event, stream: self.queued.append(event),
            "cuEventSynchronize": lambda event: self.run_while(lambda: event in list(self.queued)),
            "cuStreamSynchronize": self.synchronize,
        }[name]

    def create(self, result, *flags):
        ctypes.cast(result, ctypes.POINTER(ctypes.c_void_p))[0] = next(self.handles)

    def copy(self, target, source, size, stream):
        assert not self.default_stream_is_busy
        self.queued.append((target, source, size))

    def synchronize(self, stream):
        if stream == 1:
            self.default_stream_is_busy = False
        else:
            self.run_while(lambda: self.queued)

    def run_while(self, condition):
        with self.lock:
            while condition():
                if isinstance(item := self.queued.popleft(), tuple):
                    target, source, size = item
                    sent = np.frombuffer(ctypes.string_at(source, size), np.uint8)
                    self.memory[target : target + size] += sent


def staging_of(driver, cores, monkeypatch):
    monkeypatch.setattr(launcher, "own_cores", lambda: cores)
    return Staging(driver, driver)


@pytest.mark.parametrize("is_current", [False, True])
@pytest.mark.parametrize("cores", [1, 3, 16])
@pytest.mark.parametrize(
    "sizes", [[0], [8, 0, 24], [2 * MIB], [2 * MIB + 8], [14 * MIB + 8, MIB, 0, 7 * MIB]], ids=str
)
def test_every_byte_arrives_once_and_returns(sizes, cores, is_current, rng, monkeypatch):
    arrays = [rng.random(size // 8) for size in sizes]
    addresses = np.cumsum([0, *sizes[:-1]]).tolist()
    driver = Driver(sum(sizes))
    staging = staging_of(driver, cores, monkeypatch)
    if is_current:
        driver.push()
    staging.upload(list(zip(arrays, addresses, strict=True)))
    assert_array_equal(driver.memory.view(float), np.concatenate(arrays))
    copies = [np.full_like(array, np.nan) for array in arrays]
    staging.download(list(zip(copies, addresses, strict=True)))
    assert_array_equal(np.concatenate(copies), np.concatenate(arrays))
    assert len(driver.pushed) == is_current


@pytest.mark.parametrize("in_caller", [True, False])
def test_a_failure_is_raised_once_every_thread_has_ended(in_caller, monkeypatch):
    driver, caller, both_copy = Driver(0), threading.get_ident(), threading.Barrier(2, timeout=30)

    def copy(address, pinned):
        both_copy.wait()
        if (threading.get_ident() == caller) == in_caller:
            raise RuntimeError("the bus is gone")
        time.sleep(0.05)

    driver.memcpy_htod = copy
    with pytest.raises(RuntimeError, match="the bus is gone"):
        staging_of(driver, 2, monkeypatch).upload([(np.zeros(4 * MIB, np.uint8), 0)])
    assert not driver.pushed


@pytest.mark.parametrize("waits", [False, True])
@pytest.mark.parametrize("cores", [1, 3])
def test_an_upload_beside_other_work_refills_no_buffer_too_soon(cores, waits, rng, monkeypatch):
    array = rng.random(30 * MIB // 8 + 1)
    driver = Driver(array.nbytes)
    LazyBus(driver, monkeypatch)

    def meanwhile(finish):
        if waits:
            finish()
            assert_array_equal(driver.memory.view(float), array)

    staging_of(driver, cores, monkeypatch).upload_during((array, 0), meanwhile)
    assert_array_equal(driver.memory.view(float), array)
    assert not driver.pushed


@pytest.mark.parametrize("error", [MemoryError, KeyboardInterrupt])
def test_no_copy_is_left_running_when_the_other_work_fails(error, monkeypatch):
    driver, has_started = Driver(40 * MIB), threading.Event()
    bus = LazyBus(driver, monkeypatch)
    copy = bus.copy
    bus.copy = lambda *arguments: (copy(*arguments), has_started.set())

    def meanwhile(finish):
        assert has_started.wait(30)
        raise error

    with pytest.raises(error):
        staging_of(driver, 3, monkeypatch).upload_during((np.ones(5 * MIB), 0), meanwhile)
    assert not bus.queued
    assert not driver.pushed
