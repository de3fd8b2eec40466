"""The scalars of a solve, and its stop test. state.cuh is the twin of this file."""

from __future__ import annotations

import enum
import functools
import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

HISTORY = 128
"""The last so many residual norms are kept, which bounds the steps between two looks at them."""


class Reason(enum.IntEnum):
    """Why a solve ended, with petsc4py's names and numbers."""

    ITERATING = 0
    CONVERGED_RTOL = 2
    CONVERGED_ATOL = 3
    CONVERGED_ITS = 4
    CONVERGED_HAPPY_BREAKDOWN = 7
    DIVERGED_MAX_IT = -3
    DIVERGED_DTOL = -4
    DIVERGED_BREAKDOWN = -5
    DIVERGED_INDEFINITE_PC = -8
    DIVERGED_NANORINF = -9
    DIVERGED_INDEFINITE_MAT = -10


class Norm(enum.IntEnum):
    """Which residual is measured, with PETSc's numbers."""

    NONE = 0
    PRECONDITIONED = 1
    UNPRECONDITIONED = 2
    NATURAL = 3


@dataclass
class State:
    """As it starts, it stops for nothing but a breakdown."""

    alpha: Any = 0
    beta: Any = 0
    rho: Any = 0
    omega: Any = 0
    curvature: Any = 0

    threshold: float = -1.0
    absolute: float = 0.0
    divergence: float = math.inf
    norm: float = 0.0
    cycle_norm: float = 0.0
    alignment: float = 0.0

    reason: int = 0
    steps: int = 0
    recorded: int = 0
    """How many norms there have been. A step that breaks down has none."""
    column: int = 0
    """The number of the last vector in a basis."""
    norm_type: int = 0
    min_steps: int = 0
    max_steps: int = 2**31 - 1
    last_reason: int = Reason.DIVERGED_MAX_IT
    """The reason once `max_steps` are taken."""
    arrived: int = 0
    """For the blocks of a kernel to count themselves."""

    norms: np.ndarray = field(default_factory=lambda: np.zeros(HISTORY))

    def take_test_of(self, other: State) -> None:
        self.threshold, self.absolute = other.threshold, other.absolute
        self.divergence, self.last_reason = other.divergence, other.last_reason
        self.min_steps, self.max_steps = other.min_steps, other.max_steps

    def stop(self, reason: int) -> None:
        self.reason = self.reason or reason

    def check(self, value: Any) -> bool:
        if not np.isfinite(value):
            self.stop(Reason.DIVERGED_NANORINF)
        return not self.reason

    def record(self, norm: float) -> None:
        """Take the residual norm of the step just made."""
        if self.check(norm):
            self.norm = self.norms[self.steps % HISTORY] = norm
            self.recorded = self.steps + 1
            self.judge()

    def judge(self) -> None:
        is_last = self.steps >= self.max_steps
        if is_last and self.last_reason > 0:
            self.stop(self.last_reason)
        if self.steps >= self.min_steps:
            if self.norm <= self.threshold:
                is_absolute = self.norm < self.absolute
                self.stop(Reason.CONVERGED_ATOL if is_absolute else Reason.CONVERGED_RTOL)
            if self.norm >= self.divergence:
                self.stop(Reason.DIVERGED_DTOL)
        if is_last:
            self.stop(self.last_reason)


def wide(dtype: np.dtype) -> np.dtype:
    """The type of sums and of the state's scalars."""
    return np.promote_types(dtype, np.float64)


@functools.cache
def record_type(dtype: np.dtype) -> np.dtype:
    """The state as the kernels lay it out."""
    kinds = {"Any": wide(dtype), "float": "f8", "int": "i4", "np.ndarray": ("f8", HISTORY)}
    return np.dtype([(name, kinds[kind]) for name, kind in State.__annotations__.items()], True)
