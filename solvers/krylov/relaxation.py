"""`Relaxation`: the base of the methods that step along the preconditioned residual.

    z = M r    x = x + (a step made from z)    r = b - A x

Their only reduction is the norm of the stop test.
"""

from __future__ import annotations

from abc import abstractmethod
from typing import Any

from mattypes.backend import Array, Kernel

from ..core.state import Norm, Wide
from ..core.workspace import Workspace, dot
from .method import KrylovMethod, System


class Relaxation(KrylovMethod):
    """A subclass writes the step, and the kernel that records the norm."""

    def __init__(self, system: System, max_sums: int = 1) -> None:
        super().__init__(system, max_sums)
        self.scratch = self.r, self.z, self.w = self.space.vectors(3)
        self.norm = system.norm
        self._tests_z = system.norm == Norm.PRECONDITIONED and not self.is_fused

    @abstractmethod
    def step(self, d: Array | None, z: Array) -> Array:
        """Step along d z, and return the vector whose residual comes next."""

    @abstractmethod
    def record(self, d: Array | None, u: Array | None, is_start: bool) -> None:
        """Finish the start or an iteration, whose residual norm is |d u|, or 0 with no u."""

    def start(self, from_zero: bool) -> None:
        self.plain_residual(from_zero, self.r)
        self._measure(is_start=True)

    def iterate(self) -> None:
        if not (self.is_fused or self._tests_z):
            self.M.apply(self.r, self.z)
        self.A.residual(self.b, self.step(self.d, self.r if self.is_fused else self.z), self.r)
        self._measure(is_start=False)

    def _measure(self, is_start: bool) -> None:
        if self._tests_z:
            self.M.apply(self.r, self.z)
            self.record(None, self.z, is_start)
        else:
            d = self.d if self.norm == Norm.PRECONDITIONED else self.weights
            self.record(d, None if self.norm == Norm.NONE else self.r, is_start)

    def launch_norm(self, kernel: Kernel, d: Array | None, u: Array | None, *rest: Any) -> None:
        """Run a kernel that calls `sum_squares`. With no u it sends no message."""
        if u is not None:
            self.workspace.reduce(kernel, d, u, *rest)
        elif self.space.on_gpu or not self.workspace.state.reason:
            self.workspace.run_always(kernel, d, u, *rest, threads=1)

    def solution(self) -> Array:
        return self.x


def sum_squares(workspace: Workspace, d: Array | None, u: Array | None) -> Wide:
    """|d u|^2 on the host, or 0 with no u."""
    if u is None:
        return 0.0
    terms = u if d is None else d * u
    return workspace.allreduce(dot(terms, terms))[0]
