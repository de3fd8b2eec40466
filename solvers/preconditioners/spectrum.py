"""A Lanczos estimate of the largest eigenvalue of M A, where both are Hermitian and definite.

The tridiagonal matrix comes from the coefficients of CG. The host waits for nothing and decides
nothing, so a graph can replay the whole estimate.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from mattypes.backend import Array

from ..core import counting
from ..core.diagonal import Diagonal
from ..core.operator import DeviceOperator
from ..core.pseudorandom import fill_at_random
from ..core.state import State, Wide
from ..core.workspace import Workspace, dot, fused_kernel, make_workspace

_ITERATIONS, _BISECTIONS = 10, 56
SAFETY_FACTOR = 1.1
"""The estimate is too low. Multiplied by this, it is taken as an upper bound."""


@dataclass
class LanczosState(State):
    """`history` has the tridiagonal matrix: in turn a diagonal entry, and the square below it."""

    alpha: Wide = 0
    beta: Wide = 0
    rho: Wide = 0
    curvature: Wide = 0
    carried: float = 0.0
    """What the last iteration adds to the next diagonal entry."""
    has_ended: int = 0

    def begin(self, rho: Wide) -> None:
        self.alpha, self.beta, self.rho, self.curvature = 0.0, 0.0, rho, 0.0
        self.iteration, self.carried, self.has_ended = 0, 0.0, 0

    def break_down(self) -> None:
        self.iteration, self.has_ended = 0, 1

    def set_alpha(self, curvature: Wide) -> None:
        now, before = curvature.real, self.curvature.real
        turns = (now < 0 and before > 0) or (now > 0 and before < 0)
        is_indefinite = turns or (np.isrealobj(curvature) and self.beta.real < 0)
        if is_indefinite or self.rho == 0 or curvature == 0 or not np.isfinite(curvature):
            self.break_down()
        else:
            self.alpha, self.curvature = self.rho / curvature, curvature

    def set_beta(self, rho: Wide, epsilon: float) -> None:
        self.beta, self.rho = rho / self.rho, rho
        inverse, ratio = 1 / abs(self.alpha.real), abs(self.beta)
        self.history[2 * self.iteration] = inverse + self.carried
        self.history[2 * self.iteration + 1] = ratio * inverse * inverse
        self.iteration, self.carried = self.iteration + 1, ratio * inverse
        if not np.isfinite(ratio + inverse):
            self.break_down()
        elif ratio < epsilon:  # Further iterations are only rounding.
            self.has_ended = 1

    def largest_eigenvalue(self) -> float:
        """By bisection on the signs of Sturm's sequence, from the trace. 0 after a breakdown."""
        lower, upper = 0.0, 0.0
        for k in range(self.iteration):
            upper += self.history[2 * k]
        for _ in range(_BISECTIONS):
            middle = (lower + upper) / 2
            minor, coupled, is_above = 1.0, 0.0, True
            for k in range(self.iteration):
                following = (middle - self.history[2 * k]) * minor - coupled
                minor, coupled = following, self.history[2 * k + 1] * minor
                is_above = is_above and minor > 0
            lower, upper = lower if is_above else middle, middle if is_above else upper
        return upper


def largest_eigenvalue(A: DeviceOperator, M: Diagonal, bound: Array | None = None) -> Array:
    """Two floats on the device: the estimate, and `SAFETY_FACTOR` times it.

    Neither exceeds `bound[0]`. If CG breaks down both are that bound, or 0 if there is none.
    Collective. Needs `backend.set_up()`.
    """
    space, d, backend = A.space, M.entries, A.space.backend
    workspace = make_workspace(space, LanczosState, 1)
    r, p, w = (backend.xp.empty(space.size, space.dtype) for _ in range(3))
    epsilon, result = float(np.finfo(space.dtype).eps), backend.xp.empty(2)
    # Unweighted, the rows with a small diagonal would hide the eigenvectors of all the others.
    fill_at_random(space, r, d)

    def iterate() -> None:
        workspace.run(next_direction, p, d, r)
        A.apply(p, w)
        workspace.reduce(measure_curvature, w, p)
        workspace.reduce(next_residual, r, w, d, epsilon)

    only_launches = space.on_gpu and A.capturable and not space.comm.is_parallel
    step = counting.prepack(backend, iterate) if only_launches else iterate
    with np.errstate(all="ignore"):
        workspace.reduce(first_residual, r, d)
        for _ in range(_ITERATIONS):
            step()
        workspace.run_always(store_estimate, bound, SAFETY_FACTOR, result, threads=1)
    return result


@fused_kernel(LanczosState)
def next_direction(workspace: Workspace, p: Array, d: Array, r: Array) -> None:
    """p = d r + beta p. p is not read if beta is 0."""
    beta = workspace.state.beta
    p[...] = d * r + beta * p if beta else d * r


@fused_kernel(LanczosState)
def measure_curvature(workspace: Workspace, w: Array, p: Array) -> None:
    """alpha = rho / w^H p"""
    if not workspace.state.has_ended:
        workspace.state.set_alpha(*workspace.allreduce(dot(w, p)))


@fused_kernel(LanczosState)
def first_residual(workspace: Workspace, r: Array, d: Array) -> None:
    """rho = r^H d r"""
    workspace.state.begin(*workspace.allreduce(dot(r, d * r)))


@fused_kernel(LanczosState)
def next_residual(workspace: Workspace, r: Array, w: Array, d: Array, epsilon: float) -> None:
    """r = r - alpha w; then rho = r^H d r."""
    state = workspace.state
    if not state.has_ended:
        r -= state.alpha * w
        state.set_beta(*workspace.allreduce(dot(r, d * r)), epsilon)


@fused_kernel(LanczosState)
def store_estimate(workspace: Workspace, bound: Array | None, safety: float, out: Array) -> None:
    estimate = workspace.state.largest_eigenvalue()
    out[...] = estimate, safety * estimate
    if bound is not None:
        out[...] = np.minimum(out, bound[0]) if estimate else bound[0]
