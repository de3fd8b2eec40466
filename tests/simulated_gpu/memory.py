"""Keeps track of which host memory stands for the device's."""

import bisect
import ctypes
import threading
import weakref

import numpy as np

CAPACITY = 1 << 36
_LOCK = threading.RLock()
_starts, _blocks = [], {}


class OutOfMemoryError(MemoryError):
    pass


def allocate(size):
    """Bytes that read as NaN or -1, so that a use of uninitialised memory shows."""
    if size > CAPACITY:
        raise OutOfMemoryError(f"cannot allocate {size} bytes")
    return np.full(size, 255, np.uint8)


def address_of(array):
    """The address of `array`, whose memory counts as the device's for as long as it lives."""
    owner = array
    while isinstance(owner.base, np.ndarray):
        owner = owner.base
    if not owner.size:
        return 0
    start, end = np.lib.array_utils.byte_bounds(owner)
    with _LOCK:
        if start not in _blocks:
            bisect.insort(_starts, start)
        if start not in _blocks or _blocks[start][1]() is None:
            _blocks[start] = end, weakref.ref(owner)
    return array.ctypes.data


def live_bytes():
    """Of the arrays whose address has been taken, as for a launch."""
    with _LOCK:
        for start in [start for start, (_, owner) in _blocks.items() if owner() is None]:
            del _blocks[start], _starts[bisect.bisect_left(_starts, start)]
        return sum(end - start for start, (end, _) in _blocks.items())


def check(address, size, what):
    """Raise unless the `size` bytes at `address` lie in live device memory."""
    with _LOCK:
        while k := bisect.bisect_right(_starts, address):
            end, owner = _blocks[_starts[k - 1]]
            if owner() is None:
                del _blocks[_starts.pop(k - 1)]
            elif address + size <= end:
                return
            else:
                break
    raise RuntimeError(f"{what} points to host memory, to freed memory or out of bounds")


def view(address, size):
    """The `size` bytes of device memory at `address`."""
    if not size:
        return np.empty(0, np.uint8)
    check(address, size, "a copy or a view")
    return np.frombuffer((ctypes.c_char * size).from_address(address), np.uint8)
