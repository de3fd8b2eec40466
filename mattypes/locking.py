"""Who may use a matrix when.

One thread works on a matrix at a time. A solve lets go of its locks while a user's function runs,
since that may ask for any other lock, or wait for another thread. Edits still wait for its end.
"""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterable, Iterator


class Guard:
    """The lock of one matrix, and the count of its solves that are inside a user's function."""

    def __init__(self, lock: threading.RLock) -> None:
        self.lock, self.paused = lock, 0
        self.resumed = threading.Condition(lock)


class _Thread(threading.local):
    solve: tuple[Guard, ...] = ()
    is_paused = False


_THREAD = _Thread()


def _in_order(guards: Iterable[Guard]) -> tuple[Guard, ...]:
    return tuple(sorted(set(guards), key=id))


@contextlib.contextmanager
def held(guards: Iterable[Guard], edited: Guard | None = None) -> Iterator[None]:
    """Take the locks in one fixed order. With `edited`, first let that matrix's solves end."""
    guards = _in_order([*guards, edited] if edited else guards)
    while True:
        with contextlib.ExitStack() as stack:
            for guard in guards:
                stack.enter_context(guard.lock)
            # An edit from inside a user's function would be waiting for its own solve.
            if edited is None or not edited.paused or _THREAD.is_paused:
                yield
                return
        with edited.resumed:
            edited.resumed.wait_for(lambda: not edited.paused)


@contextlib.contextmanager
def solving(guards: Iterable[Guard]) -> Iterator[None]:
    """`held`, for work that may be `paused`."""
    outer, own = _THREAD.solve, _in_order(guards)
    with held(own):
        _THREAD.solve = own
        try:
            yield
        finally:
            _THREAD.solve = outer


@contextlib.contextmanager
def paused() -> Iterator[None]:
    """Let other threads use the matrices of this thread's solve, but not edit them."""
    guards, was_paused = _THREAD.solve, _THREAD.is_paused
    _THREAD.solve, _THREAD.is_paused = (), True
    for guard in guards:
        guard.paused += 1
        guard.lock.release()
    try:
        yield
    finally:
        _THREAD.solve, _THREAD.is_paused = guards, was_paused
        for guard in guards:
            guard.lock.acquire()
            guard.paused -= 1
            guard.resumed.notify_all()
