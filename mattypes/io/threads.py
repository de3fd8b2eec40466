"""Work on all cores. Arrow, NumPy and SciPy release the interpreter's lock in their loops."""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from typing import TypeVar

import numpy as np

T = TypeVar("T")
R = TypeVar("R")

_MAX_THREADS = 16  # more would only wait for the one thread that reads the file


def in_parallel(
    work: Callable[[T], R], items: Iterable[T], slow_start: bool = False
) -> Generator[R, None, None]:
    """Like `map`. Unlike a pool's own, it takes few items ahead, so a file streams through.

    With `slow_start` it is never further ahead than the number of results that were taken.
    """
    threads = min(len(os.sched_getaffinity(0)), _MAX_THREADS)
    _let_malloc_reuse_blocks()
    pending: deque[Future[R]] = deque()
    pool = ThreadPoolExecutor(threads)
    ahead = 0 if slow_start else 2 * threads
    try:
        for future in _submitted(pool, work, items):
            pending.append(future)
            if len(pending) > ahead:
                yield pending.popleft().result()
                ahead = min(ahead + 1, 2 * threads)
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


@cache
def _let_malloc_reuse_blocks() -> None:
    """Once glibc has freed a block of this size, it keeps smaller ones for reuse.

    Until then, page faults on temporary arrays cost as much as the work on them.
    """
    np.empty(30 << 20, np.uint8)


def _submitted(
    pool: ThreadPoolExecutor, work: Callable[[T], R], items: Iterable[T]
) -> Iterator[Future[R]]:
    """A failure to get an item waits its turn, behind the results of the items before it."""
    try:
        for item in items:
            yield pool.submit(work, item)
    except Exception as error:
        failure: Future[R] = Future()
        failure.set_exception(error)
        yield failure
