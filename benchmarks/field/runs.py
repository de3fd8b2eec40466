"""What every solver's measurement shares: the tolerance, the check and the median."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np

T = TypeVar("T")

TOLERANCE = 1e-8
MAX_ITERATIONS = 1000
_SLACK = 1.1  # A solver stops on a recurrence, which rounding separates from the true residual.


class Run(NamedTuple):
    """The times are in seconds."""

    set_up: float
    solve: float
    iterations: int
    new_values: float = 0.0
    """The first set-up with new values in the same pattern."""
    later_values: float = 0.0
    """The next such set-up, which can replay what the first has recorded."""

    @property
    def total(self) -> float:
        return self.set_up + self.solve


class Failure(NamedTuple):
    reason: str


class UnsolvedError(Exception):
    pass


def require_solved(matrix: Any, x: np.ndarray, b: np.ndarray, ending: str) -> None:
    """SciPy computes the residual, so that no solver judges its own result."""
    # BLAS's norm would leave its threads spinning beside the next timed run.
    residual = np.sqrt(np.square(b - matrix @ x).sum() / np.square(b).sum())
    if not residual < _SLACK * TOLERANCE:
        raise UnsolvedError(f"residual {residual:.1e} after {ending}")


def timed(action: Callable[[], T], synchronize: Callable[[], object]) -> tuple[T, float]:
    """As the package's `timing.timed`, which release 0.1 lacks and AmgX's process cannot afford."""
    synchronize()
    start = time.perf_counter()
    result = action()
    synchronize()
    return result, time.perf_counter() - start


def median_run(run: Callable[[], Run], rounds: int) -> Run:
    """The median of each figure, after a warm-up."""
    runs = [run() for _ in range(1 + rounds)][1:]
    return Run._make(map(statistics.median_low, zip(*runs, strict=True)))


def failure_of(error: Exception) -> Failure:
    text = " ".join(str(error).replace("|", "").split())  # It goes in a cell of a table.
    return Failure(text if isinstance(error, UnsolvedError) else f"{type(error).__name__}: {text}")
