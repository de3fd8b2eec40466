"""Pipelined conjugate gradients (Ghysels and Vanroose, 2014), with one reduction.

Recurrences carry u = M r and w = A u, and for the direction p they carry s = A p, q = M s, z = A q:

    p = u + beta p      s = w + beta s      q = m + beta q      z = n + beta z
    x = x + alpha p     r = r - alpha s     u = u - alpha q     w = w - alpha z
    gamma = u^H r       delta = u^H w       while those sums travel:  m = M w    n = A m
    beta = gamma / last gamma               alpha = gamma / (delta - beta gamma / last alpha)

With a diagonal M, u is computed from r, and neither u nor q is stored.

Rounding parts these vectors from what they stand for. Where CG's own residual would go on falling,
this one then stalls or grows. So the reduction also holds p^H r, which should be zero. Once it is
not, the recurrence ends with a breakdown, and the verdict starts it again from b - A x.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple

import numpy as np

from mattypes.backend import Array, Kernel

from ..core.state import Norm, Reason, State, Wide
from ..core.workspace import Workspace, dot, fused_kernel
from .method import LEFT, KrylovMethod, PetscInterface, System
from .stopping import Observer, Stopping

_DRIFT_TOLERANCE = 0.5
"""A step should remove all of p^H r. One that leaves this fraction is no longer a step of CG."""


@dataclass
class PipelinedCgState(State):
    alpha: Wide = 0
    beta: Wide = 0
    gamma: Wide = 0
    drift_tolerance: float = 0.0

    def start(self, gamma: Wide, delta: Wide, square: Wide, drift_tolerance: float) -> None:
        self.drift_tolerance = drift_tolerance
        self.record_norm(gamma, square)
        self.set_alpha(gamma, delta)

    def step(self, gamma: Wide, delta: Wide, square: Wide, pr: Wide) -> None:
        self.iteration += 1
        self.record_norm(gamma, square)
        if abs(pr) > self.drift_tolerance * abs(self.gamma):
            self.stop(Reason.DIVERGED_BREAKDOWN)
        self.beta = gamma / self.gamma
        self.set_alpha(gamma, delta - self.beta / self.alpha * gamma)

    def record_norm(self, gamma: Wide, square: Wide) -> None:
        tested = abs(gamma) if self.norm_type == Norm.NATURAL else square.real
        self.record(0.0 if self.norm_type == Norm.NONE else np.sqrt(tested))

    def set_alpha(self, gamma: Wide, curvature: Wide) -> None:
        """As in PETSc, the signs are not tested."""
        self.gamma, self.alpha = gamma, gamma / curvature
        if gamma == 0:
            self.stop(Reason.CONVERGED_ATOL)
        self.check_finite(self.alpha)


class Vectors(NamedTuple):
    """As in pipecg.cu. With a diagonal M, u and q are None; with no M, m is w."""

    x: Array
    r: Array
    u: Array | None
    w: Array
    p: Array
    s: Array
    q: Array | None
    z: Array
    m: Array
    n: Array
    d: Array | None
    weights: Array | None


class PipelinedCg(KrylovMethod):
    """Solve A x = b by pipelined conjugate gradients.

    A and the preconditioner must be Hermitian and definite. An iteration has one reduction, which
    overlaps its preconditioner and its SpMV. That can pay on many GPUs; on one, `cg` is faster.

    Examples
    --------
    >>> from mattypes import solvers
    >>> A = np.array([[4.0, 1.0], [1.0, 3.0]])
    >>> solvers.pipecg(A, [5.0, 4.0], preconditioner="jacobi", rtol=1e-10).x.round(8)
    array([1., 1.])
    """

    name = "pipecg"
    petsc = PetscInterface("pipecgcuda", like="pipecg")
    state_type = PipelinedCgState
    norms: ClassVar = {
        (Norm.PRECONDITIONED, LEFT): 3,
        (Norm.UNPRECONDITIONED, LEFT): 2,
        (Norm.NATURAL, LEFT): 2,
        (Norm.NONE, LEFT): 1,
    }
    hermitian = definite = restart_cures_breakdown = True
    flops_per_row = 24

    def __init__(self, system: System) -> None:
        super().__init__(system, max_sums=4)
        r, w, p, s, z, n = self.space.vectors(6)
        u, q = (None if self.is_fused else self.space.vector() for _ in range(2))
        m = w if self.is_fused and self.d is None else self.space.vector()
        self._vectors = Vectors(self.x, r, u, w, p, s, q, z, m, n, self.d, self.weights)
        self.scratch = p, s, z
        self._drift_tolerance = math.inf

    def adapt_test(self, stop: Stopping, observer: Observer) -> tuple[Stopping, Observer]:
        """A solve that nothing would start again goes on in spite of drift, as PETSc's does."""
        self._drift_tolerance = _DRIFT_TOLERANCE if stop.is_checked else math.inf
        return stop, observer

    def start(self, from_zero: bool) -> None:
        vectors = self._vectors
        u = vectors.n if vectors.u is None else vectors.u
        self.plain_residual(from_zero, vectors.r)
        self.M.apply(vectors.r, u)
        self.A.apply(u, vectors.w)
        for direction in vectors.p, vectors.s, vectors.q, vectors.z:
            if direction is not None:
                direction.fill(0)
        self._reduce_and_multiply(start_recurrences, self._drift_tolerance)

    def iterate(self) -> None:
        self._reduce_and_multiply(advance_recurrences)

    def _reduce_and_multiply(self, kernel: Kernel, *arguments: float) -> None:
        vectors = self._vectors
        self.workspace.begin_reduce(kernel, vectors, *arguments)
        if not self.is_fused:
            self.M.apply(vectors.w, vectors.m)
        self.A.apply(vectors.m, vectors.n)
        self.workspace.end_reduce(kernel, vectors, *arguments)

    def solution(self) -> Array:
        return self.x


class PetscPipelinedCg(PipelinedCg):
    """As a KSP. PETSc's pipecg takes one step beyond -ksp_max_it before it gives up.

    An inner solve that is cut short by that option is another operator without the step.
    """

    def adapt_test(self, stop: Stopping, observer: Observer) -> tuple[Stopping, Observer]:
        if stop.reason_at_max > 0:
            return super().adapt_test(stop, observer)
        limit = observer.max_iterations or (lambda: stop.max_iterations)

        def report(first: int, norms: list[float]) -> None:
            if first <= limit():
                observer.report(first, norms[: limit() + 1 - first])

        def test(iteration: int, norm: float) -> int:
            reason = observer.test(iteration, norm) if observer.test else 0
            return 0 if reason == Reason.DIVERGED_MAX_IT and iteration == limit() else reason

        longer = replace(stop, max_iterations=stop.max_iterations + 1)
        watching = Observer(
            report,
            test if observer.test else None,
            lambda: limit() + 1,
            may_print=observer.may_print,
        )
        return super().adapt_test(longer, watching)


def _u_of(v: Vectors) -> Array:
    return v.u if v.u is not None else v.r if v.d is None else v.d * v.r


def _local_sums(state: State, v: Vectors) -> tuple[Wide, Wide, Wide]:
    """u^H r, u^H w and the square of the residual norm. With a diagonal M, also set m = d w."""
    u = _u_of(v)
    if v.d is not None:
        np.multiply(v.d, v.w, out=v.m)
    measured = u if state.norm_type == Norm.PRECONDITIONED else v.r
    if v.weights is not None:
        measured = v.weights * v.r
    return dot(u, v.r), dot(u, v.w), dot(measured, measured)


@fused_kernel(PipelinedCgState)
def start_recurrences(workspace: Workspace, v: Vectors, drift_tolerance: float) -> None:
    """The first gamma, delta and residual norm."""
    state = workspace.state
    state.start(*workspace.allreduce(*_local_sums(state, v)), drift_tolerance)


@fused_kernel(PipelinedCgState)
def advance_recurrences(workspace: Workspace, v: Vectors) -> None:
    """The eight updates of the vectors; then gamma, delta, the residual norm and p^H r."""
    state = workspace.state
    for direction, newest in (v.p, _u_of(v)), (v.s, v.w), (v.q, v.m), (v.z, v.n):
        if direction is not None:
            direction[...] = newest + state.beta * direction
    v.x[...] += state.alpha * v.p
    for vector, direction in (v.r, v.s), (v.u, v.q), (v.w, v.z):
        if vector is not None:
            vector[...] -= state.alpha * direction
    state.step(*workspace.allreduce(*_local_sums(state, v), dot(v.p, v.r)))
