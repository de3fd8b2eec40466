"""The product that every contender computes, and the measuring of one contender."""

from __future__ import annotations

import statistics
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from . import timing

_ROUNDS, _ROUND_S, _LARGEST_BATCH = 9, 0.02, 1000
_SET_UPS, _SLOW_SET_UP_S = 3, 1.0


@dataclass
class Trial:
    """A contender at the start: its vectors are in place, and its matrix is still on the host."""

    set_up: Callable[[], timing.Action]
    """Returns what sets y = A x."""
    result: Callable[[], np.ndarray]

    def first_product(self) -> None:
        self.set_up()()


Contender = Callable[[], AbstractContextManager[Trial]]
"""Makes a fresh trial, and frees its memory afterwards."""


class Workload:
    """A matrix in double precision, an x, and the product that SciPy gives."""

    def __init__(self, matrix: csr_array) -> None:
        if matrix.nnz == 0:
            raise ValueError("the matrix has no entries, so there is no product to time")
        self.matrix = matrix = matrix.astype(np.result_type(matrix.dtype, np.float64), copy=False)
        random, columns = np.random.default_rng(0), matrix.shape[1]
        self.x = random.standard_normal(columns)
        if matrix.dtype.kind == "c":
            self.x = self.x + 1j * random.standard_normal(columns)
        self._expected = matrix @ self.x
        magnitudes = abs(matrix) @ abs(self.x)
        if not np.isfinite(magnitudes).all():
            raise ValueError(
                "the matrix has values that are NaN, infinite or near overflow, "
                "so no product of it can be checked"
            )
        # What summing in another order can change. Row by row, so that large rows hide no others.
        limits = np.finfo(np.float64)
        self._allowed = 2 * (np.diff(matrix.indptr) + 2.0) * (limits.eps * magnitudes + limits.tiny)

    def blank_y(self) -> np.ndarray:
        """Of NaN, so that an entry that a product leaves out fails the check."""
        return np.full_like(self._expected, np.nan)

    def measure(
        self, name: str, contender: Contender, synchronize: timing.Action
    ) -> tuple[float, float]:
        """The seconds of a product, and of the set-up with the first product."""
        with contender() as trial:  # This one also compiles the kernels.
            multiply = trial.set_up()
            multiply()
            timing.check(name, trial.result(), self._expected, self._allowed)
            estimate = timing.once(multiply, synchronize)
            batch = int(np.clip(_ROUND_S / estimate, 1, _LARGEST_BATCH))
            product = timing.median(multiply, synchronize, batch=batch, rounds=_ROUNDS)
            timing.check(name, trial.result(), self._expected, self._allowed)
            del multiply  # It may hold a copy of the matrix.
        set_ups: list[float] = []
        while len(set_ups) < _SET_UPS and sum(set_ups) < _SLOW_SET_UP_S:
            with contender() as trial:
                set_ups.append(timing.once(trial.first_product, synchronize))
        return product, statistics.median(set_ups)
