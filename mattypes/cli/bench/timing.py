"""Timing, and the check that a result must pass before its time counts."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable

import numpy as np

Action = Callable[[], object]


class WrongResultError(AssertionError):
    pass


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


def check(
    name: str, result: np.ndarray, expected: np.ndarray, allowed: np.ndarray | None = None
) -> None:
    """`allowed` is the error that each entry may have: by default 1e-13 of the largest entry."""
    errors = np.abs(result - expected)
    wrong = ~(errors <= (1e-13 * np.abs(expected).max() if allowed is None else allowed))
    if wrong.any():
        raise WrongResultError(
            f"{name} differs from SciPy in {wrong.sum():,} of {wrong.size:,} entries, "
            f"by up to {errors[wrong].max():.1e}"
        )
