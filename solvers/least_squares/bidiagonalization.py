"""What LSQR and LSMR share: the bidiagonalisation of Golub and Kahan (1965), and the stop test.

From u = b - A x0 and v = 0, each step finds the next unit vectors u and v:

    beta u = A v - alpha u        alpha v = A^H u - beta v

A method turns alpha and beta into a step of x by Givens rotations. Its x is the correction to x0.
"""

from __future__ import annotations

import enum
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from mattypes.backend import Array

from ..core.operator import DeviceOperator
from ..core.state import State, Wide
from ..core.workspace import Workspace, dot, fused_kernel, make_workspace


class Stop(enum.IntEnum):
    """Why a solve ended, numbered as in the authors' codes and in SciPy's `istop`."""

    NO_ITERATION = 0
    SMALL_RESIDUAL = 1
    SMALL_NORMAL_RESIDUAL = 2
    CONDITION_LIMIT = 3
    RESIDUAL_AT_ROUNDING = 4
    NORMAL_RESIDUAL_AT_ROUNDING = 5
    CONDITION_AT_ROUNDING = 6
    ITERATION_LIMIT = 7


@dataclass
class BidiagonalState(State):
    """`norm` is that of the residual r of the damped system, and `reason` is a `Stop`."""

    alpha: float = 0.0
    beta: float = 0.0
    inverse_alpha: float = 0.0
    inverse_beta: float = 0.0
    # The problem and its tolerances.
    damp: float = 0.0
    b_norm: float = 0.0
    btol: float = 0.0
    inverse_conlim: float = 0.0
    roundoff: float = 0.0
    # The estimates.
    normal_norm: float = 0.0
    """|A^H r|"""
    a_norm: float = 0.0
    """The Frobenius norm of the bidiagonal matrix so far."""
    condition: float = 0.0
    x_norm: float = 0.0

    def set_length(self, square: Wide, is_left: bool) -> None:
        """A length of zero ends the solve in this iteration, and leaves its vector at zero."""
        length = np.sqrt(square.real)
        inverse = 1 / length if length > 0 else 0.0
        if is_left:
            self.beta, self.inverse_beta = length, inverse
            self.a_norm = np.hypot(self.a_norm, self.alpha)
            if self.alpha > 0:  # The first beta is not in the matrix.
                self.a_norm = np.hypot(self.a_norm, length)
        else:
            self.alpha, self.inverse_alpha = length, inverse
        self.check_finite(length)

    def end_iteration(self, xx: Wide) -> None:
        """The rules S1 to S3 of Paige and Saunders, and then the same at the level of rounding."""
        self.iteration += 1
        self.x_norm = np.sqrt(xx.real)
        self.check_finite(self.x_norm)
        ax, ar = self.a_norm * self.x_norm, self.a_norm * self.norm
        if self.norm <= self.btol * self.b_norm + self.atol * ax:
            self.stop(Stop.SMALL_RESIDUAL)
        if self.normal_norm <= self.atol * ar:
            self.stop(Stop.SMALL_NORMAL_RESIDUAL)
        if self.condition * self.inverse_conlim >= 1:
            self.stop(Stop.CONDITION_LIMIT)
        if self.norm <= self.roundoff * (self.b_norm + ax):
            self.stop(Stop.RESIDUAL_AT_ROUNDING)
        if self.normal_norm <= self.roundoff * ar:
            self.stop(Stop.NORMAL_RESIDUAL_AT_ROUNDING)
        if self.condition * self.roundoff >= 1:
            self.stop(Stop.CONDITION_AT_ROUNDING)
        if self.iteration >= self.max_iterations:
            self.stop(Stop.ITERATION_LIMIT)


class BidiagonalMethod(ABC):
    """The vectors and the kernels of one solve. Every method needs `backend.active()`.

    The caller fills `b` and `x0`, and calls `start` and then `iterate`.
    """

    state_type: ClassVar[type[BidiagonalState]]
    variances: Array | None = None
    """An estimate of the diagonal of the inverse of A^H A + damp^2 I, if the method makes one."""

    def __init__(self, A: DeviceOperator, *, has_guess: bool) -> None:
        self.A, self.adjoint = A, A.kept_adjoint
        self.rows, self.columns = A.space, A.domain
        # One grid serves vectors of both lengths, so each kernel is told its own.
        longer = A.space.resized(max(self.rows.size, self.columns.size))
        self.workspace = make_workspace(longer, self.state_type, max_sums=2)
        self.u, self._Av = self.rows.vectors(2)
        self.b = self._Av
        """The first product overwrites it."""
        self.v, self._AHu, self.x = self.columns.vectors(3)
        self.x0 = self.columns.vector() if has_guess else None

    def start(self, **settings: float) -> BidiagonalState:
        """Take the first step from a state with these `settings`, and return the state."""
        workspace = self.workspace
        workspace.reset(**settings)
        self._next_u()  # While alpha is 0, this makes a unit vector of `_Av`, which is b.
        b_norm = workspace.read().beta
        if self.x0 is not None:
            self.A.residual(self.b, self.x0, self.u)
            self.rows.multiply(self._Av, None, self.u)
            self._next_u()
        self._next_v()
        state: BidiagonalState = workspace.read()
        state.b_norm, state.norm, state.normal_norm = b_norm, state.beta, state.alpha * state.beta
        workspace.run(normalize, self.columns.size, self.v, False)
        self.begin(state)
        workspace.write(state)
        return state

    def iterate(self) -> None:
        """Each iteration launches the same kernels, and changes nothing after the stop."""
        self.A.apply(self.v, self._Av)
        self._next_u()
        self._next_v()
        self.update()

    def _next_u(self) -> None:
        self.workspace.reduce(orthogonalize, self.rows.size, self.u, self._Av, True)
        self.workspace.run(normalize, self.rows.size, self.u, True)

    def _next_v(self) -> None:
        self.adjoint.apply(self.u, self._AHu)
        self.workspace.reduce(orthogonalize, self.columns.size, self.v, self._AHu, False)

    @abstractmethod
    def begin(self, state: BidiagonalState) -> None:
        """Start the method's own recurrences, from the first alpha, beta and v."""

    @abstractmethod
    def update(self) -> None:
        """Divide v by alpha, take the step, and run the stop test."""


@fused_kernel(BidiagonalState)
def orthogonalize(workspace: Workspace, size: int, q: Array, product: Array, is_left: bool) -> None:
    """On the left, q = product - alpha q and beta = |q|. On the right the two change places."""
    state = workspace.state
    q *= -(state.alpha if is_left else state.beta)
    q += product
    state.set_length(*workspace.allreduce(dot(q, q)), is_left)


@fused_kernel(BidiagonalState)
def normalize(workspace: Workspace, size: int, q: Array, is_left: bool) -> None:
    """q = q / beta on the left, and q / alpha on the right."""
    q *= workspace.state.inverse_beta if is_left else workspace.state.inverse_alpha
