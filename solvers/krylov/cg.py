"""Preconditioned conjugate gradients (Hestenes and Stiefel, 1952), with two reductions.

    p = z + beta p
    w = A p                     alpha = rho / p^H w
    x = x + alpha p
    r = r - alpha w    z = M r  beta = r^H z / rho    rho = r^H z

The update of x waits for the next iteration's first kernel, which reads p anyway.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from mattypes.backend import Array

from ..core.state import Norm, Reason, State, Wide
from ..core.workspace import Workspace, dot, fused_kernel
from .method import LEFT, KrylovMethod, PetscInterface, System


@dataclass
class CgState(State):
    alpha: Wide = 0
    beta: Wide = 0
    rho: Wide = 0
    curvature: Wide = 0
    """p^H A p"""
    norm_squared: Wide = 0
    """That of the residual, while the preconditioner leaves the terms of rho."""

    def set_alpha(self, curvature: Wide) -> None:
        now, before = curvature.real, self.curvature.real
        self.iteration += 1
        if self.rho == 0:
            self.stop(Reason.CONVERGED_ATOL)
        elif np.isrealobj(curvature) and self.beta.real < 0:
            self.stop(Reason.DIVERGED_INDEFINITE_PC)
        elif not np.isfinite(curvature):
            self.stop(Reason.DIVERGED_NANORINF)
        elif curvature == 0 or (now < 0 and before > 0) or (now > 0 and before < 0):
            self.stop(Reason.DIVERGED_INDEFINITE_MAT)
        self.alpha = 0 if self.reason else self.rho / curvature
        self.curvature = curvature

    def set_beta(self, rho: Wide, norm_squared: Wide) -> None:
        self.beta = rho / self.rho if self.iteration else 0
        self.rho = rho
        square = abs(rho) if self.norm_type == Norm.NATURAL else norm_squared.real
        self.record(0.0 if self.norm_type == Norm.NONE else np.sqrt(square))
        self.check_finite(rho)


class ConjugateGradients(KrylovMethod):
    """Solve A x = b by conjugate gradients.

    A and the preconditioner must be Hermitian and definite.

    Examples
    --------
    >>> from mattypes import solvers
    >>> A = np.array([[4.0, 1.0], [1.0, 3.0]])
    >>> result = solvers.cg(A, [5.0, 4.0], preconditioner="jacobi", rtol=1e-10)
    >>> result.converged, result.x.round(8)
    (True, array([1., 1.]))
    """

    name = "cg"
    petsc = PetscInterface(
        "cgcuda",
        like="cg",
        refused_options={
            "ksp_cg_type": ("hermitian", "symmetric", ""),
            "ksp_cg_single_reduction": False,
            "ksp_cg_radius": 0.0,
        },
        refused_if_complex={"ksp_cg_type": ("hermitian",)},
        refused_setters={"KSPCGSetRadius_C": (float, "a trust region")},
    )
    state_type = CgState
    norms: ClassVar = {
        (Norm.PRECONDITIONED, LEFT): 3,
        (Norm.UNPRECONDITIONED, LEFT): 2,
        (Norm.NATURAL, LEFT): 2,
        (Norm.NONE, LEFT): 1,
    }
    hermitian = definite = True
    flops_per_row = 14

    def __init__(self, system: System) -> None:
        super().__init__(system, max_sums=2)
        self._r, self._p, self._w = self.space.vectors(3)
        self.scratch = self._r, self._p, self._w
        self._z = None if self.is_fused else self.space.vector()
        fused = self.A.with_dot()
        self._multiply = fused[0] if fused else self.A.apply
        self._dot_terms = fused[1] if fused else None
        # The residual's norm would otherwise need a pass over z, or a reduction between ranks.
        may_fuse = system.norm != Norm.PRECONDITIONED and not self.space.comm.is_parallel
        self._precondition_with_dot = self.M.with_dot() if may_fuse else None

    def carried_vectors(self) -> tuple[Sequence[Array], Sequence[Array]]:
        return (self._p,), (self._r,) if self._z is None else (self._r, self._z)

    def start(self, from_zero: bool) -> None:
        self.plain_residual(from_zero, self._r)
        self.workspace.run_always(clear_direction, self._p)
        self._precondition(None)

    def iterate(self) -> None:
        workspace, r, p, w = self.workspace, self._r, self._p, self._w
        workspace.run(update_direction, self.x, p, self.d, r if self.is_fused else self._z)
        self._multiply(p, w)
        if self._dot_terms is None:
            workspace.reduce(compute_alpha, w, p)
        else:
            workspace.reduce(compute_alpha_from_terms, self._dot_terms, terms=self._dot_terms.size)
        if self._precondition_with_dot:
            precondition, terms = self._precondition_with_dot
            workspace.reduce(update_residual_and_norm, r, w, self.weights)
            precondition(r, self._z)
            workspace.reduce(compute_beta_from_terms, terms, terms=terms.size)
            return
        if not self.is_fused:
            workspace.run(update_residual, r, w)
        self._precondition(w if self.is_fused else None)

    def _precondition(self, w: Array | None) -> None:
        if self._z is not None:
            self.M.apply(self._r, self._z)
        if self.weights is None:
            self.workspace.reduce(compute_beta, self._r, w, self.d, self._z)
        else:
            self.workspace.reduce(compute_beta_weighted, self._r, w, self.d, self._z, self.weights)

    def solution(self) -> Array:
        self.workspace.run_always(update_solution, self._w, self.x, self._p)
        return self._w

    def update_x(self) -> None:
        self.workspace.run_always(update_solution, self.x, self.x, self._p)


@fused_kernel(CgState)
def clear_direction(workspace: Workspace, p: Array) -> None:
    p.fill(0)


@fused_kernel(CgState)
def update_direction(workspace: Workspace, x: Array, p: Array, d: Array | None, z: Array) -> None:
    """x = x + alpha p; then p = d z + beta p."""
    x += workspace.state.alpha * p
    p *= workspace.state.beta
    p += z if d is None else d * z


@fused_kernel(CgState)
def compute_alpha(workspace: Workspace, w: Array, p: Array) -> None:
    """alpha = rho / w^H p"""
    workspace.state.set_alpha(*workspace.allreduce(dot(w, p)))


@fused_kernel(CgState)
def compute_alpha_from_terms(workspace: Workspace, terms: Array) -> None:
    """As `compute_alpha`, from the terms of w^H p that the SpMV has left."""
    workspace.state.set_alpha(*workspace.allreduce(terms.sum()))


@fused_kernel(CgState)
def update_residual(workspace: Workspace, r: Array, w: Array) -> None:
    """r = r - alpha w"""
    r -= workspace.state.alpha * w


@fused_kernel(CgState)
def update_residual_and_norm(
    workspace: Workspace, r: Array, w: Array, weights: Array | None
) -> None:
    update_residual.host(workspace, r, w)
    measured = r if weights is None else weights * r
    (workspace.state.norm_squared,) = workspace.allreduce(dot(measured, measured))


@fused_kernel(CgState)
def compute_beta_from_terms(workspace: Workspace, terms: Array) -> None:
    """As `compute_beta`, from the terms of z^H r that the preconditioner has left."""
    (rho,) = workspace.allreduce(terms.sum())
    workspace.state.set_beta(rho.conjugate(), workspace.state.norm_squared)


@fused_kernel(CgState)
def compute_beta_weighted(
    workspace: Workspace,
    r: Array,
    w: Array | None,
    d: Array | None,
    z: Array | None,
    weights: Array | None,
) -> None:
    """rho = r^H z, and the residual norm.

    If w is given, first update r = r - alpha w. If z is not given, z = d r.
    """
    if w is not None:
        update_residual.host(workspace, r, w)
    if z is None:
        z = r if d is None else d * r
    measured = z if workspace.state.norm_type == Norm.PRECONDITIONED else r
    if weights is not None:
        measured = weights * measured
    workspace.state.set_beta(*workspace.allreduce(dot(r, z), dot(measured, measured)))


@fused_kernel(CgState)
def compute_beta(
    workspace: Workspace, r: Array, w: Array | None, d: Array | None, z: Array | None
) -> None:
    """A separate kernel, so that the usual iteration does not test for weights."""
    compute_beta_weighted.host(workspace, r, w, d, z, None)


@fused_kernel(CgState)
def update_solution(workspace: Workspace, out: Array, x: Array, p: Array) -> None:
    """out = x + alpha p. After a breakdown alpha is 0, and p may not be finite."""
    out[...] = x + workspace.state.alpha * p if workspace.state.alpha else x
