"""BiCGStab (van der Vorst, 1992), with three reductions.

With K for the preconditioned operator and r0 for the shadow residual:

    p = r + beta (p - omega v)
    v = K p                      alpha = rho / r0^H v
    s = r - alpha v
    t = K s                      omega = t^H s / t^H t
    x = x + alpha p + omega s
    r = s - omega t              beta = (r0^H r / rho) (alpha / omega)    rho = r0^H r

s is stored in r. With the preconditioner M on the right, x moves along M p and M s.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from mattypes.backend import Array

from ..core.state import Norm, Reason, State, Wide
from ..core.workspace import Workspace, dot, fused_kernel
from .method import LEFT, RIGHT, KrylovMethod, PetscInterface, System


@dataclass
class BiCgStabState(State):
    alpha: Wide = 0
    beta: Wide = 0
    rho: Wide = 0
    omega: Wide = 0
    alignment: float = 0.0
    """|r0^H r| / |r|"""

    def start(self, rr: Wide) -> None:
        self.rho, self.alignment = rr, np.sqrt(rr.real)
        self.record(0.0 if self.norm_type == Norm.NONE else self.alignment)

    def set_alpha(self, r0v: Wide) -> None:
        if self.check_finite(r0v) and r0v == 0:
            self.stop(Reason.DIVERGED_BREAKDOWN)
        self.alpha = self.rho / r0v

    def set_omega(self, ts: Wide, tt: Wide, ss: Wide) -> None:
        if tt == 0 and ss != 0:
            self.stop(Reason.DIVERGED_BREAKDOWN)
        self.omega = tt if tt == 0 else ts / tt

    def set_beta(self, rho: Wide, rr: Wide, collapse: float) -> None:
        """It is a breakdown if the alignment falls by the factor `collapse` in one iteration.

        The alignment sinks slowly in any long solve, so its size alone says nothing.
        """
        norm = np.sqrt(rr.real)
        self.iteration += 1
        self.record(0.0 if self.norm_type == Norm.NONE else norm)
        if self.omega == 0 and rr == 0:  # s was already zero.
            self.reason = Reason.CONVERGED_RTOL
        alignment = abs(rho) / norm
        if not alignment > collapse * self.alignment or self.omega == 0:
            self.stop(Reason.DIVERGED_BREAKDOWN)
        self.alignment = alignment
        self.beta, self.rho = rho / self.rho * (self.alpha / self.omega), rho


class BiCgStab(KrylovMethod):
    """Solve A x = b by BiCGStab.

    A may be any square operator. The method restarts after a breakdown.

    Examples
    --------
    >>> from mattypes import solvers
    >>> A = np.array([[4.0, 1.0], [-2.0, 3.0]])
    >>> solvers.bicgstab(A, [5.0, 1.0], rtol=1e-10).x.round(8)
    array([1., 1.])
    """

    name = "bicgstab"
    petsc = PetscInterface("bcgscuda", like="bcgs")
    state_type = BiCgStabState
    norms: ClassVar = {
        (Norm.PRECONDITIONED, LEFT): 3,
        (Norm.UNPRECONDITIONED, RIGHT): 2,
        (Norm.NONE, LEFT): 1,
        (Norm.NONE, RIGHT): 1,
    }
    flops_per_row = 26
    restart_cures_breakdown = True

    def __init__(self, system: System) -> None:
        super().__init__(system, max_sums=3)
        space = self.space
        self._r, self._r0, self._p, self._v, self._t = space.vectors(5)
        self.scratch = self._r, self._p, self._v
        self._product = space.vector() if self.left and not self.is_fused else self._t
        needs_no_copies = self.left or (self.is_fused and self.d is None)
        self._Mp = self._p if needs_no_copies else space.vector()
        self._Ms = self._r if needs_no_copies else space.vector()
        # The diagonals that the kernels apply before and after each SpMV.
        self._d_before = None if self.left else self.d
        self._d_after = self.d if self.left else self.weights
        self._collapse = float(np.finfo(space.dtype).eps) ** (2 / 3)

    def start(self, from_zero: bool) -> None:
        self.one_sided_residual(from_zero, self._r, self._t)
        self.workspace.reduce(initialize, self._r, self._r0, self._p, self._v)

    def iterate(self) -> None:
        workspace, r, p, v, t = self.workspace, self._r, self._p, self._v, self._t
        workspace.run(update_direction, p, r, v, self._d_before, self._Mp)
        self._multiply(p, self._Mp, v)
        workspace.reduce(compute_alpha, v, self._d_after, self._r0)
        workspace.run(compute_s, r, v, self._d_before, self._Ms)
        self._multiply(r, self._Ms, t)
        workspace.reduce(compute_omega, t, self._d_after, r)
        directions = self._Mp, self._Ms
        workspace.reduce(update_solution, self.x, *directions, r, t, self._r0, self._collapse)

    def _multiply(self, vector: Array, preconditioned: Array, result: Array) -> None:
        if self.is_fused:
            self.A.apply(preconditioned, result)
        elif self.left:
            self.A.apply(vector, self._product)
            self.M.apply(self._product, result)
        else:
            self.M.apply(vector, preconditioned)
            self.A.apply(preconditioned, result)

    def solution(self) -> Array:
        return self.x


@fused_kernel(BiCgStabState)
def initialize(workspace: Workspace, r: Array, r0: Array, p: Array, v: Array) -> None:
    """r0 = r; p = v = 0; rho = r^H r."""
    r0[...], p[...], v[...] = r, 0, 0
    workspace.state.start(*workspace.allreduce(dot(r, r)))


@fused_kernel(BiCgStabState)
def update_direction(
    workspace: Workspace, p: Array, r: Array, v: Array, d: Array | None, dp: Array
) -> None:
    """p = r + beta (p - omega v); then dp = d p, if d is given."""
    p[...] = r + workspace.state.beta * (p - workspace.state.omega * v)
    if d is not None:
        np.multiply(d, p, out=dp)


@fused_kernel(BiCgStabState)
def compute_alpha(workspace: Workspace, v: Array, d: Array | None, r0: Array) -> None:
    """v = d v, if d is given; then alpha = rho / r0^H v."""
    if d is not None:
        v *= d
    workspace.state.set_alpha(*workspace.allreduce(dot(r0, v)))


@fused_kernel(BiCgStabState)
def compute_s(workspace: Workspace, r: Array, v: Array, d: Array | None, ds: Array) -> None:
    """s = r - alpha v, in place of r; then ds = d s, if d is given."""
    r -= workspace.state.alpha * v
    if d is not None:
        np.multiply(d, r, out=ds)


@fused_kernel(BiCgStabState)
def compute_omega(workspace: Workspace, t: Array, d: Array | None, s: Array) -> None:
    """t = d t, if d is given; then omega = t^H s / t^H t."""
    if d is not None:
        t *= d
    workspace.state.set_omega(*workspace.allreduce(dot(t, s), dot(t, t), dot(s, s)))


@fused_kernel(BiCgStabState)
def update_solution(
    workspace: Workspace,
    x: Array,
    Mp: Array,
    Ms: Array,
    r: Array,
    t: Array,
    r0: Array,
    collapse: float,
) -> None:
    """x = x + alpha Mp + omega Ms; r = s - omega t; then the residual norm and beta."""
    state = workspace.state
    x += state.alpha * Mp + state.omega * Ms
    r -= state.omega * t
    state.set_beta(*workspace.allreduce(dot(r0, r), dot(r, r)), collapse)
