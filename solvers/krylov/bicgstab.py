"""BiCGStab, with three reductions a step. The half step's residual s takes the place of r."""

from __future__ import annotations

from typing import ClassVar

import numpy as np

from mattypes.backend import Array

from .frame import Frame, inner
from .method import Method, System
from .state import Norm, Reason


class BiCgStab(Method):
    norms: ClassVar = {
        (Norm.PRECONDITIONED, True): 3,
        (Norm.UNPRECONDITIONED, False): 2,
        (Norm.NONE, True): 1,
        (Norm.NONE, False): 1,
    }
    flops_per_row = 26
    restart_cures_breakdown = True

    def __init__(self, system: System) -> None:
        super().__init__(system, most_sums=3)
        space = self.space
        self._r, self._shadow, self._p, self._v, self._t = (space.vector() for _ in range(5))
        self.scratch = self._r, self._p, self._v
        self._product = space.vector() if self.left and not self.fuses else self._t
        # x moves along p and s, or on the right along M p and M s.
        is_plain = self.left or (self.fuses and self.factors is None)
        self._along_p = self._p if is_plain else space.vector()
        self._along_s = self._r if is_plain else space.vector()
        self._before = None if self.left else self.factors
        self._after = self.factors if self.left else self.weights
        self._collapse = float(np.finfo(space.dtype).eps) ** (2 / 3)

    def start(self, from_zero: bool) -> None:
        self.residual(from_zero, self._r, self._t)
        self.frame.reduce(begin, self._r, self._shadow, self._p, self._v)

    def step(self) -> None:
        frame, r, p, v, t = self.frame, self._r, self._p, self._v, self._t
        frame.run(direct, p, r, v, self._before, self._along_p)
        self._multiply(p, self._along_p, v)
        frame.reduce(aim, v, self._after, self._shadow)
        frame.run(halve, r, v, self._before, self._along_s)
        self._multiply(r, self._along_s, t)
        frame.reduce(weigh, t, self._after, r)
        along = self._along_p, self._along_s
        frame.reduce(advance, self.x, *along, r, t, self._shadow, self._collapse)

    def _multiply(self, vector: Array, along: Array, result: Array) -> None:
        if self.fuses:
            self.A.apply(along, result)
        elif self.left:
            self.A.apply(vector, self._product)
            self.M.apply(self._product, result)
        else:
            self.M.apply(vector, along)
            self.A.apply(along, result)

    def solution(self) -> Array:
        return self.x


def _record(frame: Frame, square: complex) -> None:
    frame.state.record(np.sqrt(square.real) if frame.state.norm_type else 0)


def begin(frame: Frame, r: Array, shadow: Array, p: Array, v: Array) -> None:
    shadow[...], p[...], v[...] = r, 0, 0
    (frame.state.rho,) = frame.total(inner(r, r))
    frame.state.alignment = np.sqrt(frame.state.rho.real)
    _record(frame, frame.state.rho)


def direct(frame: Frame, p: Array, r: Array, v: Array, d: Array | None, scaled: Array) -> None:
    p[...] = r + frame.state.beta * (p - frame.state.omega * v)
    if d is not None:
        np.multiply(d, p, out=scaled)


def aim(frame: Frame, v: Array, d: Array | None, shadow: Array) -> None:
    if d is not None:
        v *= d
    state, (overlap,) = frame.state, frame.total(inner(shadow, v))
    if state.check(overlap) and overlap == 0:
        state.stop(Reason.DIVERGED_BREAKDOWN)
    state.alpha = state.rho / overlap


def halve(frame: Frame, r: Array, v: Array, d: Array | None, scaled: Array) -> None:
    r -= frame.state.alpha * v
    if d is not None:
        np.multiply(d, r, out=scaled)


def weigh(frame: Frame, t: Array, d: Array | None, s: Array) -> None:
    if d is not None:
        t *= d
    ts, tt, ss = frame.total(inner(t, s), inner(t, t), inner(s, s))
    if tt == 0 and ss != 0:
        frame.state.stop(Reason.DIVERGED_BREAKDOWN)
    frame.state.omega = ts / tt if tt != 0 else tt


def advance(
    frame: Frame,
    x: Array,
    along_p: Array,
    along_s: Array,
    r: Array,
    t: Array,
    shadow: Array,
    collapse: float,
) -> None:
    """It is a breakdown if the alignment |rho| / |r| falls by `collapse` in a step.

    That ratio sinks slowly in any long solve, so its size alone would say nothing.
    """
    state = frame.state
    x += state.alpha * along_p + state.omega * along_s
    r -= state.omega * t
    rho, square = frame.total(inner(shadow, r), inner(r, r))
    state.steps += 1
    _record(frame, square)
    if state.omega == 0 and square == 0:  # The half step was exact.
        state.reason = Reason.CONVERGED_RTOL
    alignment = abs(rho) / np.sqrt(square.real)
    if not alignment > collapse * state.alignment or state.omega == 0:
        state.stop(Reason.DIVERGED_BREAKDOWN)
    state.alignment = alignment
    state.beta, state.rho = rho / state.rho * (state.alpha / state.omega), rho
