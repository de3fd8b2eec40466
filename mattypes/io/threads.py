"""Work on all cores. Arrow, NumPy and SciPy release the interpreter's lock in their loops."""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

_MAX_THREADS = 16  # more would only wait for the one thread that reads the file


def in_parallel(work: Callable[[T], R], items: Iterable[T]) -> Generator[R, None, None]:
    """Like `map`. Unlike a pool's own, it takes few items ahead, so a file streams through."""
    threads = min(len(os.sched_getaffinity(0)), _MAX_THREADS)
    pending: deque[Future[R]] = deque()
    pool = ThreadPoolExecutor(threads)
    try:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > 2 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
