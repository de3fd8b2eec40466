"""What the driver asks of a Krylov method."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

from mattypes.backend import Array

from ..maps import Diagonal, Map
from ..space import Space
from .frame import Frame, frame_for
from .state import Norm


@dataclass(frozen=True)
class System:
    space: Space
    A: Map
    M: Map
    norm: Norm
    left: bool
    """The side of the preconditioner M."""


class Method(ABC):
    """A method's vectors and sweeps. The driver fills `b` and `x`, and reads the frame's state."""

    norms: ClassVar[dict[tuple[Norm, bool], int]]
    """The pairs of a norm and `left` that it has, each with PETSc's priority."""
    cycle: int | None = None
    """The steps after which it needs `restart`."""
    flops_per_row: int
    """Of a step's sweeps."""

    def __init__(self, system: System, most_sums: int) -> None:
        self.space, self.A, self.M, self.left = system.space, system.A, system.M, system.left
        self.frame: Frame = frame_for(self.space, most_sums)
        self.b, self.x = self.space.vector(), self.space.vector()
        self.fuses = isinstance(system.M, Diagonal)
        self.factors = system.M.factors if isinstance(system.M, Diagonal) else None

    @abstractmethod
    def start(self, from_zero: bool) -> None:
        """Record the first residual: that of `x`, or of zero with `x` left alone."""

    @abstractmethod
    def step(self) -> None:
        """One step. Each launches the very same kernels, so one graph serves for all."""

    def restart(self) -> None:  # noqa: B027
        """Begin the next cycle, and record the residual again."""

    @abstractmethod
    def solution(self) -> Array:
        """The current solution, in an array that is good until the next step."""

    def residual(self, from_zero: bool, r: Array, scratch: Array) -> None:
        """The residual of the system that a one-sided preconditioner makes."""
        plain = self.b
        if not from_zero:
            plain = scratch if self.left else r
            self.A.residual(self.b, self.x, plain)
        if plain is not r:
            (self.M if self.left else Diagonal(self.space)).apply(plain, r)
