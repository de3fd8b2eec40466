"""The true residual b - A x, and an estimate of the rounding error in it."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mattypes.backend import Array

from ..core.state import Norm, State, Wide
from ..core.workspace import Workspace, dot, fused_kernel, make_workspace
from .method import System


class Norms(NamedTuple):
    tested: float
    """The norm of the stop test; 0 if that has none."""
    plain: float
    """The 2-norm, with no preconditioner and no row weights."""
    free: float
    pinned: float
    """The 2-norm over each kind of row. All are free until `find_free_rows` tells them apart."""


@dataclass
class NormsState(State):
    b_norm: float = 0.0
    free_norm: float = 0.0
    pinned_norm: float = 0.0

    def set_norms(self, bb: Wide, free: Wide, uv: Wide, pinned: Wide) -> None:
        self.b_norm, self.norm = np.sqrt(abs(bb)), np.sqrt(abs(uv))
        self.free_norm, self.pinned_norm = np.sqrt(abs(free)), np.sqrt(abs(pinned))


class TrueResidual:
    """Measures residuals for the right-hand side `b`, and overwrites the three `scratch` vectors.

    Every method is collective.
    """

    def __init__(
        self,
        system: System,
        b: Array,
        scratch: Sequence[Array],
        pinned_rows: Callable[[], Array | None],
    ) -> None:
        self._system, self._space, self._b, self._scratch = system, system.space, b, scratch
        self._find_pinned_rows = pinned_rows
        self._workspace = make_workspace(self._space, NormsState, max_sums=4)
        self.reset()

    def reset(self) -> None:
        """Forget the last solve."""
        self._pinned: Array | None = None
        self.range_factor = 1.0
        """Multiplies b and the residual before they are squared, to keep the squares in range."""
        self.b_norm = math.nan
        """Known after any measurement."""

    def find_free_rows(self) -> float:
        """The norm of the right-hand side that is left once the pinned unknowns are eliminated.

        Unlike |b|, it does not depend on the size of a penalty or of an identity row.
        """
        if self._pinned is None:
            self._pinned = self._find_pinned_rows()
        if self._pinned is None:
            return self.b_norm
        x, _, r = self._scratch
        self._space.multiply(x, self._pinned, self._b)
        self._system.A.residual(self._b, x, r)
        state = self._measure(self._b, r, self.range_factor, self._pinned, None, None, None)
        return float(state.free_norm) / self.range_factor

    def soft_load(self, x: Array) -> float:
        """The size of A x if no row were stiffer than the softest; infinite if none is.

        A penalty tie or a stiff inclusion moves as a whole, and only soft rows resist that. So a
        residual that is small beside its own load, but not beside this one, can leave it anywhere.
        """
        if (softest := self._system.softest_row_norm) is None:
            return math.inf
        state = self._measure(x, x, softest * self.range_factor, None, None, None, None)
        return float(state.b_norm) / self.range_factor or math.inf

    def of(self, x: Array) -> Norms:
        """The norms of b - A x."""
        r = self._scratch[2]
        self._system.A.residual(self._b, x, r)
        return self.norms(r)

    def rounding(self, x: Array) -> Norms:
        """The error in A x, measured as A x - A u - A (x - u) for a random fraction u of x.

        This needs no entries, so it also serves an operator that is inexact for other reasons:
        a finite difference, or a Schur complement with an inner solve.
        """
        A, (part, rest, r) = self._system.A, self._scratch
        self._workspace.run_always(take_random_fraction, part, x)
        A.apply(x, r)
        A.residual(r, part, rest)
        self._space.axpy(part, -1.0, part, x)
        A.residual(rest, part, r)
        return self.norms(r)

    def relative_change(self, x: Array, earlier: Array) -> float:
        """|x - earlier| / |x|"""
        difference = self._scratch[0]
        self._space.axpy(difference, -1.0, earlier, x)
        state = self._measure(x, difference, 1.0, None, None, None, None)
        return float(state.free_norm / state.b_norm) if state.b_norm else math.inf

    def norms(self, r: Array, tested_norm: Norm | None = None) -> Norms:
        """The norms of r. By default `tested` is in the system's norm."""
        system, z = self._system, self._scratch[0]
        norm, u, v = tested_norm or system.norm, r, r
        if norm in (Norm.PRECONDITIONED, Norm.NATURAL):
            system.M.apply(r, z)
            u, v = z if norm == Norm.PRECONDITIONED else r, z
        factor = self.range_factor
        state = self._measure(self._b, r, factor, self._pinned, system.weights, u, v)
        self.b_norm = float(state.b_norm) / factor
        free, pinned = float(state.free_norm), float(state.pinned_norm)
        tested = 0.0 if norm == Norm.NONE else float(state.norm)
        return Norms(tested, math.hypot(free, pinned) / factor, free / factor, pinned / factor)

    def max_norm(self, x: Array, weights: Array | None = None) -> float:
        """The largest magnitude in `weights` x."""
        self._workspace.run_always(compute_max_norm, x, weights)
        return self._space.comm.max(float(self._workspace.read().norm))

    def _measure(self, *arguments: Array) -> NormsState:
        self._workspace.reduce(compute_norms, *arguments)
        return self._workspace.read()


@fused_kernel(NormsState)
def compute_norms(
    workspace: Workspace,
    b: Array,
    r: Array,
    factor: float,
    pinned: Array | None,
    weights: Array | None,
    u: Array | None,
    v: Array | None,
) -> None:
    """|factor b|; |factor r| over the rows where `pinned` is zero, and over the others; and
    sqrt(|(weights u)^H (weights v)|)."""
    if factor != 1:
        b, r = np.float64(factor) * b, np.float64(factor) * r
    if weights is not None:
        u, v = weights * u, weights * v
    free, fixed = (r, r[:0]) if pinned is None else (r[pinned == 0], r[pinned != 0])
    uv = 0 if u is None or v is None else dot(u, v)
    sums = workspace.allreduce(dot(b, b), dot(free, free), uv, dot(fixed, fixed))
    workspace.state.set_norms(*sums)


@fused_kernel(NormsState)
def compute_max_norm(workspace: Workspace, x: Array, weights: Array | None) -> None:
    """That of this rank's rows."""
    workspace.state.norm = abs(x if weights is None else weights * x).max(initial=0)


@fused_kernel(NormsState)
def take_random_fraction(workspace: Workspace, u: Array, x: Array) -> None:
    """u is between a quarter and three quarters of each element of x."""
    bits = np.arange(1, x.size + 1, dtype=np.uint32) * np.uint32(0x9E3779B1)
    u[...] = (0.25 + bits / (2.0**33 + 1)) * x
