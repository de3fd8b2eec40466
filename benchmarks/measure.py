"""Timing and reporting."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable, Sequence

import numpy as np

Action = Callable[[], object]


def once(action: Action, synchronize: Action = lambda: None) -> float:
    synchronize()
    start = time.perf_counter()
    action()
    synchronize()
    return time.perf_counter() - start


def median(action: Action, synchronize: Action = lambda: None, *, batch: int, rounds: int) -> float:
    """The median over `rounds` of the mean time of `batch` calls, after one round to warm up."""

    def run_batch() -> None:
        for _ in range(batch):
            action()

    return statistics.median([once(run_batch, synchronize) for _ in range(rounds + 1)][1:]) / batch


def check(name: str, result: np.ndarray, expected: np.ndarray) -> None:
    error = np.abs(result - expected).max() / np.abs(expected).max()
    if not error < 1e-13:
        raise AssertionError(f"{name} differs from SciPy by {error:.1e}")


def print_table(title: str, header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    print(f"\n{title}\n")
    for line in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(str, line)) + " |", flush=True)
