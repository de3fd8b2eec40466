"""Copies in pieces and on threads, with an array in place of the GPU's memory."""

import threading
import time

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from mattypes.backend import launcher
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
