"""Ctrl-C inside a Python function that compiled code has called."""

import _thread
import functools
import itertools
import signal

import pytest

from mattypes.backend.signals import postponing_interrupt

pytestmark = pytest.mark.usefixtures("interruptible")


def interrupting_at(call):
    """A function that counts its calls from 0, and gets Ctrl-C in one of them."""
    calls = itertools.count()

    def function():
        if (number := next(calls)) == call:
            signal.raise_signal(signal.SIGINT)
        return number

    return function


def results_before_the_interrupt(*steps):
    """With no bytecode between the steps, a signal stays pending from one to the next."""
    results = []
    with pytest.raises(KeyboardInterrupt):  # noqa: PT012
        results.extend(map(functools.partial.__call__, map(functools.partial, steps)))
        interrupting_at(None)()
    return results


def test_an_interrupt_from_before_the_call_waits():
    function = postponing_interrupt(interrupting_at(None))
    assert results_before_the_interrupt(_thread.interrupt_main, function, function) == [None, 0, 1]


def test_an_interrupt_in_the_call_waits():
    function = postponing_interrupt(interrupting_at(1))
    assert results_before_the_interrupt(function, function, function) == [0, 2, 3]


def test_an_interrupt_in_any_allocation_of_a_sort_is_no_lack_of_memory(real_gpu, monkeypatch):
    def sort(make_room):
        monkeypatch.setattr(real_gpu.memory, "_make_room", make_room)
        with real_gpu.set_up():
            real_gpu.memory.scratch.free_all_blocks()
            real_gpu.xp.arange(1 << 22).argsort()

    sort(counter := interrupting_at(None))
    allocations = counter()
    assert allocations > 2
    for allocation in range(allocations):
        with pytest.raises(KeyboardInterrupt):
            sort(interrupting_at(allocation))
