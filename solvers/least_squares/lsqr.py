"""LSQR (Paige and Saunders, 1982), which minimises |r| over the Krylov space.

One rotation removes the damping from the bidiagonal matrix, and another its subdiagonal. They leave
rho on the diagonal, theta above it, and phi in the right-hand side. Then

    d = w / rho        x = x + phi d        w = v - theta d

The vectors d are the columns of a matrix D, and D D^H approaches the inverse of A^H A + damp^2 I.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from mattypes.backend import Array

from ..core.operator import DeviceOperator
from ..core.state import Wide
from ..core.workspace import Workspace, dot, fused_kernel
from .bidiagonalization import BidiagonalMethod, BidiagonalState


@dataclass
class LsqrState(BidiagonalState):
    # The factors of the vector updates.
    inverse_rho: float = 0.0
    phi: float = 0.0
    theta: float = 0.0
    # What the rotations have left of the last diagonal entry and of the right-hand side.
    rho_bar: float = 0.0
    phi_bar: float = 0.0
    damped_norm: float = 0.0
    """The part of |r| that has moved into the rows of the damping."""
    d_norm: float = 0.0
    """The Frobenius norm of D."""

    def rotate(self) -> None:
        damped = np.hypot(self.rho_bar, self.damp)
        self.damped_norm = np.hypot(self.damped_norm, self.damp / damped * self.phi_bar)
        phi_bar = self.rho_bar / damped * self.phi_bar
        rho = np.hypot(damped, self.beta)
        c, s = damped / rho, self.beta / rho
        self.theta, self.rho_bar = s * self.alpha, -c * self.alpha
        self.phi, self.phi_bar, self.inverse_rho = c * phi_bar, s * phi_bar, 1 / rho
        self.norm = np.hypot(self.phi_bar, self.damped_norm)
        self.normal_norm = abs(self.rho_bar * self.phi_bar)
        self.a_norm = np.hypot(self.a_norm, self.damp)

    def end_update(self, xx: Wide, ww: Wide) -> None:
        self.d_norm = np.hypot(self.d_norm, np.sqrt(ww.real) * self.inverse_rho)
        self.condition = self.a_norm * self.d_norm
        self.end_iteration(xx)


class Lsqr(BidiagonalMethod):
    """Its `x_norm` is the norm of the correction to x0."""

    state_type = LsqrState

    def __init__(self, A: DeviceOperator, *, has_guess: bool, variances: bool = False) -> None:
        super().__init__(A, has_guess=has_guess)
        self._w = self.columns.vector()
        self.variances = self.columns.vector() if variances else None

    def begin(self, state: Any) -> None:
        state.rho_bar, state.phi_bar = state.alpha, state.beta
        self.columns.multiply(self._w, None, self.v)

    def update(self) -> None:
        self.workspace.run_always(rotate, threads=1)
        vectors = self.x, self.v, self._w, self.variances
        self.workspace.reduce(update_vectors, self.columns.size, *vectors)


@fused_kernel(LsqrState)
def rotate(workspace: Workspace) -> None:
    """The rotations of one iteration."""
    if not workspace.state.reason:
        workspace.state.rotate()


@fused_kernel(LsqrState)
def update_vectors(
    workspace: Workspace, size: int, x: Array, v: Array, w: Array, variances: Array | None
) -> None:
    """v = v / alpha; update x and w, and add |d|^2 to the variances."""
    state, ww = workspace.state, dot(w, w)
    v *= state.inverse_alpha
    w *= state.inverse_rho
    x += state.phi * w
    if variances is not None:
        variances += abs(w) ** 2
    w *= -state.theta
    w += v
    state.end_update(*workspace.allreduce(dot(x, x), ww))
