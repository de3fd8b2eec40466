"""Passes over large host arrays, which a few threads share. NumPy releases Python's lock in them.

One core reaches a fraction of the memory's bandwidth, and less where it touches new pages.
"""

from __future__ import annotations

import collections
import contextlib
import functools
import operator
import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import numpy as np

from . import launcher

T = TypeVar("T")
Wait = Callable[[], None]

PIECE_SIZE = 1 << 20  # elements
_MOST_THREADS = 8  # Memory bandwidth limits any more.


def count() -> int:
    return min(launcher.own_cores(), _MOST_THREADS)


def share(
    work: Callable[[Iterator[T]], None],
    pieces: list[T],
    threads: int,
    meanwhile: Callable[[Wait], None] = lambda finish: None,
) -> None:
    """Call `work` on up to `threads` threads, this one among them, with one iterator of `pieces`.

    This thread first runs `meanwhile`, whose argument finishes the work early. The pieces may be
    borrowed, so no thread works on after this call, whatever is raised.
    """
    left = iter(pieces)  # Threads may share a list's iterator, but not a generator.
    helpers = [threading.Lock() for _ in range(min(threads, len(pieces)) - 1)]
    failures: list[BaseException] = []

    def take_part(busy: contextlib.AbstractContextManager[Any]) -> None:
        with busy:
            try:
                if operator.length_hint(left):
                    work(left)
            except BaseException as error:
                failures.append(error)
                collections.deque(left, 0)

    def stop() -> None:
        collections.deque(left, 0)  # A helper that starts later finds nothing to do.
        for busy in helpers:
            with busy:
                pass

    def finish() -> None:
        take_part(contextlib.nullcontext())
        stop()
        if failures:
            raise failures[0]

    try:
        with contextlib.suppress(RuntimeError):  # At exit no thread can start.
            for busy in helpers:
                _pool(os.getpid()).submit(take_part, busy)
        meanwhile(finish)
        finish()
    finally:
        try:
            _despite_interrupts(stop)
        finally:
            failures.clear()  # Their tracebacks hold this list.


def _despite_interrupts(wait: Wait) -> None:
    try:
        wait()
    except BaseException:
        _despite_interrupts(wait)
        raise


@functools.cache
def _pool(process: int) -> ThreadPoolExecutor:
    """A pool for each `process`, as a forked child has none of its parent's threads."""
    return ThreadPoolExecutor(_MOST_THREADS, "mattypes-copy")


def holds_everywhere(test: Callable[[slice], Any], size: int, step: int) -> bool:
    """Whether `test` is true of every piece of `range(size)`, in pieces of `step`."""
    if size <= step:
        return bool(test(slice(0, size)))
    failed: list[slice] = []

    def work(pieces: Iterator[slice]) -> None:
        for piece in pieces:
            if not failed and not test(piece):
                failed.append(piece)

    share(work, _slices(size, step), count())
    return not failed


def equal(first: np.ndarray, second: np.ndarray) -> bool:
    """`np.array_equal` of two flat arrays."""
    return first.size == second.size and holds_everywhere(
        lambda piece: np.array_equal(first[piece], second[piece]), first.size, PIECE_SIZE
    )


def same_bits(first: np.ndarray, second: np.ndarray) -> bool:
    """Compare two flat arrays of one type. NaN equals itself, and -0 differs from 0."""
    return equal(*(array.view(f"u{min(array.itemsize, 8)}") for array in (first, second)))


def copy(array: np.ndarray, dtype: Any = None) -> np.ndarray:
    """A copy of a flat array, whose values must fit `dtype`."""
    if array.size <= PIECE_SIZE:
        return np.array(array, dtype)
    result = np.empty(array.size, dtype or array.dtype)
    copy_into(result, array)
    return result


def copy_into(target: np.ndarray, source: np.ndarray) -> None:
    def work(pieces: Iterator[slice]) -> None:
        for piece in pieces:
            target[piece] = source[piece]

    share(work, _slices(source.size, PIECE_SIZE), count())


def _slices(size: int, step: int) -> list[slice]:
    return [slice(start, min(start + step, size)) for start in range(0, size, step)]
