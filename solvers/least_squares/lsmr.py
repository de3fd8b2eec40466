"""LSMR (Fong and Saunders, 2011), which minimises |A^H r| over the Krylov space.

The rotations of LSQR give an upper bidiagonal matrix, of rho and theta. A second QR factorisation,
of its transpose, gives rho_bar and theta_bar, and the right-hand side zeta. Then

    h_bar = h - theta_bar rho / (old rho * old rho_bar) h_bar
    x = x + zeta / (rho rho_bar) h_bar
    h = v - theta / rho h

A third factorisation, whose scalars have a tilde or dots in the paper, serves only to find |r|.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from mattypes.backend import Array

from ..core.operator import DeviceOperator
from ..core.workspace import Workspace, dot, fused_kernel
from .bidiagonalization import BidiagonalMethod, BidiagonalState


@dataclass
class LsmrState(BidiagonalState):
    # The factors of the vector updates.
    h_bar_factor: float = 0.0
    x_factor: float = 0.0
    h_factor: float = 0.0
    # The first two factorisations.
    alpha_bar: float = 0.0
    rho: float = 1.0
    rho_bar: float = 1.0
    c_bar: float = 1.0
    s_bar: float = 0.0
    zeta: float = 0.0
    zeta_bar: float = 0.0
    # The third.
    beta_dot: float = 0.0
    beta_dots: float = 0.0
    rho_dot: float = 1.0
    theta_tilde: float = 0.0
    tau_tilde: float = 0.0
    damped_norm: float = 0.0
    """The part of |r| that has moved into the rows of the damping."""
    # Over the finished entries rho_bar.
    largest: float = 0.0
    largest_inverse: float = 0.0

    def rotate(self) -> None:
        damped = np.hypot(self.alpha_bar, self.damp)
        self.damped_norm = np.hypot(self.damped_norm, self.damp / damped * self.beta_dots)
        rhs = self.alpha_bar / damped * self.beta_dots
        rho = np.hypot(damped, self.beta)
        c, s = damped / rho, self.beta / rho
        theta = s * self.alpha
        self.alpha_bar, self.beta_dots = c * self.alpha, -s * rhs

        theta_bar, diagonal, old_zeta = self.s_bar * rho, self.c_bar * rho, self.zeta
        self.h_bar_factor = theta_bar / self.rho_bar * (rho / self.rho)
        self.rho, self.rho_bar = rho, np.hypot(diagonal, theta)
        self.c_bar, self.s_bar = diagonal / self.rho_bar, theta / self.rho_bar
        self.zeta, self.zeta_bar = self.c_bar * self.zeta_bar, -self.s_bar * self.zeta_bar
        self.x_factor, self.h_factor = self.zeta / self.rho_bar / rho, theta / rho

        self.normal_norm = abs(self.zeta_bar)
        self.estimate_residual(theta_bar, c * rhs, old_zeta)
        self.estimate_condition(diagonal)

    def estimate_residual(self, theta_bar: float, beta_hat: float, old_zeta: float) -> None:
        rho_tilde = np.hypot(self.rho_dot, theta_bar)
        c, s = self.rho_dot / rho_tilde, theta_bar / rho_tilde
        self.tau_tilde = (old_zeta - self.theta_tilde * self.tau_tilde) / rho_tilde
        self.theta_tilde, self.rho_dot = s * self.rho_bar, c * self.rho_bar
        self.beta_dot = c * beta_hat - s * self.beta_dot
        tau_dot = (self.zeta - self.theta_tilde * self.tau_tilde) / self.rho_dot
        self.norm = np.hypot(self.damped_norm, np.hypot(self.beta_dot - tau_dot, self.beta_dots))

    def estimate_condition(self, diagonal: float) -> None:
        """The ratio of the extreme diagonal entries. The last is taken before its rotation."""
        self.condition = max(self.largest, diagonal) * max(self.largest_inverse, 1 / diagonal)
        self.largest = max(self.largest, self.rho_bar)
        self.largest_inverse = max(self.largest_inverse, 1 / self.rho_bar)


class Lsmr(BidiagonalMethod):
    """Its `x_norm` is the norm of the whole solution, with x0."""

    state_type = LsmrState

    def __init__(self, A: DeviceOperator, *, has_guess: bool) -> None:
        super().__init__(A, has_guess=has_guess)
        self._h, self._h_bar = self.columns.vectors(2)

    def begin(self, state: Any) -> None:
        state.alpha_bar, state.beta_dots = state.alpha, state.beta
        state.zeta_bar, state.condition = state.normal_norm, 1.0
        self.columns.multiply(self._h, None, self.v)

    def update(self) -> None:
        self.workspace.run_always(rotate, threads=1)
        vectors = self.x, self.x0, self.v, self._h, self._h_bar
        self.workspace.reduce(update_vectors, self.columns.size, *vectors)


@fused_kernel(LsmrState)
def rotate(workspace: Workspace) -> None:
    """The rotations of one iteration."""
    if not workspace.state.reason:
        workspace.state.rotate()


@fused_kernel(LsmrState)
def update_vectors(
    workspace: Workspace, size: int, x: Array, x0: Array | None, v: Array, h: Array, h_bar: Array
) -> None:
    """v = v / alpha; update h_bar, x and h, and find |x0 + x|."""
    state = workspace.state
    v *= state.inverse_alpha
    h_bar *= -state.h_bar_factor
    h_bar += h
    x += state.x_factor * h_bar
    h *= -state.h_factor
    h += v
    whole = x if x0 is None else x0 + x
    state.end_iteration(*workspace.allreduce(dot(whole, whole)))
