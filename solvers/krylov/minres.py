"""MINRES (Paige and Saunders, 1975), with two reductions.

The Lanczos process makes the columns (beta, alpha, next beta) of a tridiagonal matrix:

    v = z / beta
    y = A v - (beta / old beta) q_old      alpha = v^H y
    q_old = q    q = y - (alpha / beta) q
    z = M q                                next beta = sqrt(q^H z)

A Givens rotation (c, s) turns each into a column (epsilon, delta, gamma) of a triangle, and then

    w = (v - epsilon w_older - delta w_old) / gamma
    x = x + phi w
    r = s^2 r - (phi / gamma) q

These updates wait for the next iteration's first kernel, which reads v anyway. The natural norm of
r needs no vector, so r is kept only for the unpreconditioned norm.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from mattypes.backend import Array

from ..core.state import Norm, Reason, State, Wide
from ..core.workspace import Workspace, dot, fused_kernel
from .method import LEFT, KrylovMethod, PetscInterface, System


@dataclass
class MinresState(State):
    alpha: float = 0.0
    # The factors of the vector updates.
    inverse_beta: float = 0.0
    q_old_factor: float = 0.0
    q_factor: float = 0.0
    epsilon: float = 0.0
    delta: float = 0.0
    inverse_gamma: float = 0.0
    phi: float = 0.0
    r_factor: float = 0.0
    # The last rotation, and what it has made of the next column and of the right-hand side.
    c: float = -1.0
    s: float = 0.0
    next_epsilon: float = 0.0
    next_delta: float = 0.0
    natural_norm: float = 0.0

    def set_alpha(self, vy: Wide) -> None:
        self.alpha, self.q_factor = vy.real, vy.real * self.inverse_beta
        self.phi = 0  # x has had its update.
        self.iteration += 1
        self.check_finite(vy)

    def rotate(self, next_beta: float) -> None:
        diagonal = self.s * self.next_delta - self.c * self.alpha
        gamma = np.hypot(diagonal, next_beta)
        if gamma == 0:
            self.stop(Reason.DIVERGED_BREAKDOWN)
            return
        self.epsilon, self.delta = self.next_epsilon, self.c * self.next_delta + self.s * self.alpha
        self.next_epsilon, self.next_delta = self.s * next_beta, -self.c * next_beta
        self.c, self.s, self.inverse_gamma = diagonal / gamma, next_beta / gamma, 1 / gamma
        self.phi, self.natural_norm = self.c * self.natural_norm, self.s * self.natural_norm
        self.r_factor, self.q_old_factor = self.s * self.s, next_beta * self.inverse_beta

    def set_beta(self, qz: Wide, rr: Wide, rq: Wide, qq: Wide, is_start: bool) -> None:
        """The last three sums are of the weighted q, and of the weighted r before its update."""
        if self.check_finite(qz) and qz.real < 0:
            self.stop(Reason.DIVERGED_INDEFINITE_PC)
        if self.reason:
            return
        beta = np.sqrt(qz.real)
        if is_start:
            self.natural_norm, self.r_factor = beta, 1
        else:
            self.rotate(beta)
        self.inverse_beta = 1 / beta
        a, b = self.r_factor, self.phi * self.inverse_gamma
        square = max(a * a * rr.real - 2 * a * b * rq.real + b * b * qq.real, 0.0)
        norm = self.natural_norm if self.norm_type == Norm.NATURAL else np.sqrt(square)
        self.record(norm)
        if beta == 0:
            self.stop(Reason.CONVERGED_ATOL if is_start else Reason.CONVERGED_HAPPY_BREAKDOWN)


class Minres(KrylovMethod):
    """Solve A x = b by MINRES.

    A must be Hermitian, and may be indefinite. The preconditioner must be Hermitian and positive
    definite.

    Examples
    --------
    >>> from mattypes import solvers
    >>> saddle = np.array([[2.0, 1.0], [1.0, 0.0]])
    >>> solvers.minres(saddle, [3.0, 1.0], rtol=1e-10).x.round(8)
    array([1., 1.])
    """

    name = "minres"
    petsc = PetscInterface(
        "minrescuda",
        like="minres",
        refused_options={
            "ksp_converged_neg_curve": False,
            "ksp_minres_qlp": False,
            "ksp_minres_radius": 0.0,
            "ksp_minres_monitor": False,
            "ksp_minres_nutol": (),
        },
        refused_setters={
            "KSPMINRESSetRadius_C": (float, "a trust region"),
            "KSPMINRESSetUseQLP_C": (bool, "the QLP variant"),
        },
        norm_aliases={Norm.PRECONDITIONED: Norm.NATURAL},
    )
    state_type = MinresState
    norms: ClassVar = {
        (Norm.NATURAL, LEFT): 2,
        (Norm.UNPRECONDITIONED, LEFT): 2,
        (Norm.NONE, LEFT): 1,
    }
    hermitian = True
    flops_per_row = 20

    def __init__(self, system: System) -> None:
        super().__init__(system, max_sums=4)
        vector = self.space.vector
        self._v, self._y, self._q, self._q_old = self.space.vectors(4)
        self._directions = self.space.vectors(2)
        """w_old and w_older."""
        self.scratch = self._y, self._q, self._q_old
        self._z = None if self.is_fused else vector()
        self._r = vector() if system.norm == Norm.UNPRECONDITIONED else None

    def start(self, from_zero: bool) -> None:
        self.plain_residual(from_zero, self._q)
        if self._r is not None:
            self.space.multiply(self._r, None, self._q)
        for vector in (self._v, self._q_old, *self._directions):
            vector.fill(0)
        self._precondition(None, is_start=True)

    def iterate(self) -> None:
        workspace, v, y, q = self.workspace, self._v, self._y, self._q
        workspace.run(update_vectors, self.x, v, *self._directions, self._r, q, self.d, self._z)
        self.A.apply(v, y)
        workspace.reduce(compute_alpha, v, y, self._q_old)
        if not self.is_fused:
            workspace.run(update_lanczos, q, self._q_old, y)
        self._precondition(y if self.is_fused else None, is_start=False)

    def _precondition(self, y: Array | None, *, is_start: bool) -> None:
        if self._z is not None:
            self.M.apply(self._q, self._z)
        lanczos = self._q, self._q_old, y, self.d, self._z
        self.workspace.reduce(compute_beta, *lanczos, self._r, self.weights, is_start)

    def solution(self) -> Array:
        self.workspace.run_always(update_solution, self._y, self.x, self._v, *self._directions)
        return self._y

    def update_x(self) -> None:
        self.workspace.run_always(update_solution, self.x, self.x, self._v, *self._directions)


def _direction(state: MinresState, v: Array, w_old: Array, w_older: Array) -> Array:
    return (v - state.epsilon * w_older - state.delta * w_old) * state.inverse_gamma


@fused_kernel(MinresState)
def update_vectors(
    workspace: Workspace,
    x: Array,
    v: Array,
    w_old: Array,
    w_older: Array,
    r: Array | None,
    q: Array,
    d: Array | None,
    z: Array | None,
) -> None:
    """Update w, x and r; then v = z / beta. If z is not given, z = d q."""
    state = workspace.state
    w = _direction(state, v, w_old, w_older)
    w_older[...], w_old[...] = w_old, w
    x += state.phi * w
    if r is not None:
        r[...] = state.r_factor * r - state.phi * state.inverse_gamma * q
    if z is None:
        z = q if d is None else d * q
    v[...] = state.inverse_beta * z


@fused_kernel(MinresState)
def compute_alpha(workspace: Workspace, v: Array, y: Array, q_old: Array) -> None:
    """alpha = v^H (y - (beta / old beta) q_old)"""
    state = workspace.state
    state.set_alpha(*workspace.allreduce(dot(v, y - state.q_old_factor * q_old)))


@fused_kernel(MinresState)
def update_lanczos(workspace: Workspace, q: Array, q_old: Array, y: Array) -> None:
    """(q_old, q) = (q, y - (beta / old beta) q_old - (alpha / beta) q)"""
    new = y - workspace.state.q_old_factor * q_old - workspace.state.q_factor * q
    q_old[...], q[...] = q, new


@fused_kernel(MinresState)
def compute_beta(
    workspace: Workspace,
    q: Array,
    q_old: Array,
    y: Array | None,
    d: Array | None,
    z: Array | None,
    r: Array | None,
    weights: Array | None,
    is_start: bool,
) -> None:
    """beta = sqrt(q^H z), the rotation, and the residual norm.

    If y is given, first update q. If z is not given, z = d q.
    """
    if y is not None:
        update_lanczos.host(workspace, q, q_old, y)
    if z is None:
        z = q if d is None else d * q
    sums = [dot(q, z), 0, 0, 0]
    if r is not None:
        r, q = (r, q) if weights is None else (weights * r, weights * q)
        sums[1:] = dot(r, r), dot(r, q), dot(q, q)
    workspace.state.set_beta(*workspace.allreduce(*sums), is_start)


@fused_kernel(MinresState)
def update_solution(
    workspace: Workspace, out: Array, x: Array, v: Array, w_old: Array, w_older: Array
) -> None:
    """out = x + phi w. After a breakdown phi is 0, and w may not be finite."""
    state = workspace.state
    out[...] = x + state.phi * _direction(state, v, w_old, w_older) if state.phi else x
