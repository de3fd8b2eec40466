"""Counts of flops and SpMVs that stay right when launches are replayed as a CUDA graph."""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable
from typing import Any, TypeVar

from mattypes.backend.counters import Counters

T = TypeVar("T")


class _ThreadCounts(threading.local):
    flops = 0
    captured_products: list[tuple[Counters, str]] | None = None


_COUNTS = _ThreadCounts()


def add_flops(count: int) -> None:
    _COUNTS.flops += count


def add_product(counters: Counters, device: str) -> None:
    if _COUNTS.captured_products is None:
        counters.add_product(device)
    else:
        _COUNTS.captured_products.append((counters, device))


def take_flops() -> int:
    """Return this thread's count of flops, and reset it."""
    count, _COUNTS.flops = _COUNTS.flops, 0
    return count


def deferred(record: Callable[[], T]) -> tuple[T, Callable[[], None]]:
    """Call `record`, whose launches do not run yet. The second result counts one run of them."""
    earlier, outer = take_flops(), _COUNTS.captured_products
    products: list[tuple[Counters, str]] = []
    _COUNTS.captured_products = products
    try:
        recorded = record()
    finally:
        flops, _COUNTS.flops, _COUNTS.captured_products = _COUNTS.flops, earlier, outer

    def count() -> None:
        add_flops(flops)
        for counters, device in products:
            add_product(counters, device)

    return recorded, count


def capture(backend: Any, work: Callable[[], None]) -> Callable[[], None]:
    """Return a function that replays `work` as a CUDA graph, and counts it each time."""
    return _counted(lambda: backend.capture(work))


def prepack(backend: Any, work: Callable[[], None]) -> Callable[[], None]:
    """As `capture`, with no graph, for the work of one rank. The first call records it."""
    replay = functools.cache(lambda: _counted(lambda: backend.prepack(work)))
    return lambda: replay()()  # noqa: PLW0108


def _counted(record: Callable[[], Callable[[], None]]) -> Callable[[], None]:
    launch, count = deferred(record)

    def replay() -> None:
        launch()
        count()

    return replay
