"""Restarted GMRES (Saad and Schultz, 1986) with classical Gram-Schmidt, and two reductions.

With K for the preconditioned operator, and V for the basis whose newest vector is v:

    w = K v    h = V^H w    w = w - V h    v = w / |w|

Givens rotations turn each column (h, |w|) of the Hessenberg matrix into a column of the triangle R,
and |r| e_1 into g. At the end of a cycle, x = x + V R^-1 g. The vector v has an array of its own,
so that the SpMV of every iteration reads the same address.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from mattypes.backend import Array
from mattypes.core.options import Option

from ..core.arguments import whole_number
from ..core.basis import growing_basis, new_basis, project, subtract_projection
from ..core.state import Norm, Reason, State, Wide, WideArray, wide_type
from ..core.workspace import Workspace, dot, fused_kernel
from .method import LEFT, RIGHT, KrylovMethod, PetscInterface, System
from .stopping import Observer, Stopping

_FIRST_ITERATIONS = 8  # A basis that grows has room for so many at first.
RESTART = Option("restart", "-ksp_gmres_restart", "Iterations in a cycle", range(1, 2**15))
_OPTIONS = (
    RESTART,
    Option("breakdown_tolerance", "-ksp_gmres_breakdown_tolerance", "As for gmres", float),
    Option("flexible", "-ksp_gmres_flexible", "Let the preconditioner change, as fgmres", bool),
    *(
        Option(
            "refinement", flag, "Run Gram-Schmidt once or twice", ("refine_never", "refine_always")
        )
        for flag in ("-ksp_gmres_cgs_refinement_type", "-ksp_orthogonalization_cgs_refinement_type")
    ),
)


@dataclass
class GmresState(State):
    inverse_length: float = 0.0
    """1 / |w|"""
    cycle_norm: float = 0.0
    """The residual norm at the start of the cycle."""

    def start_cycle(self, rr: Wide, g: WideArray, tolerance: float) -> None:
        norm = np.sqrt(rr.real)
        self.column = 0
        has_drifted = abs(norm - self.norm) > tolerance * self.cycle_norm
        if self.check_finite(norm) and self.iteration > 0 and has_drifted:
            self.stop(Reason.DIVERGED_BREAKDOWN)
        g[0], self.cycle_norm, self.inverse_length = norm, norm, 1 / norm
        self.record(norm)
        if norm == 0:
            self.stop(Reason.CONVERGED_ATOL)

    def add_column(
        self,
        ww: Wide,
        h: WideArray,
        first_h: WideArray,
        cosines: WideArray,
        sines: WideArray,
        g: WideArray,
        R: WideArray,
    ) -> None:
        """`first_h` is from a first pass of Gram-Schmidt, if any. R is packed by columns."""
        length, j = np.sqrt(ww.real), self.column
        self.column = 0  # After a failure, the cycle adds nothing to x.
        if not self.check_finite(length):
            return
        offset = j * (j + 1) // 2
        upper = h[0] if first_h is None else h[0] + first_h[0]
        for k in range(j):
            lower = h[k + 1] if first_h is None else h[k + 1] + first_h[k + 1]
            R[offset + k] = np.conj(cosines[k]) * upper + sines[k] * lower
            upper = cosines[k] * lower - sines[k] * upper
        self.iteration += 1
        diagonal = np.hypot(abs(upper), length)
        if diagonal == 0:
            self.stop(Reason.DIVERGED_BREAKDOWN)
            return
        cosine, sine, last = upper / diagonal, length / diagonal, g[j]
        cosines[j], sines[j], R[offset + j] = cosine, sine, diagonal
        g[j], g[j + 1] = np.conj(cosine) * last, -sine * last
        self.column, self.inverse_length = j + 1, 1 / length
        self.record(abs(sine * last))
        if length == 0:
            self.stop(Reason.CONVERGED_HAPPY_BREAKDOWN)


class Gmres(KrylovMethod):
    """Solve A x = b by restarted GMRES.

    A may be any square operator.

    Parameters
    ----------
    restart : int
        The number of iterations in a cycle. On one GPU, with a preconditioner that is not diagonal,
        large vectors are allocated as the iterations need them.
    flexible : bool
        Let the preconditioner change between iterations, as an inner solver does. It doubles the
        memory of the basis, and needs the preconditioner on the right.
    reorthogonalize : bool
        Run Gram-Schmidt twice, which costs a third reduction.
    breakdown_tolerance : float
        A cycle has broken down if its estimate of the residual norm is wrong by more than this
        fraction of the norm that the cycle began with.

    Examples
    --------
    >>> from mattypes import solvers
    >>> A = np.array([[4.0, 1.0], [-2.0, 3.0]])
    >>> solvers.gmres(A, [5.0, 1.0], restart=10, rtol=1e-10).x.round(8)
    array([1., 1.])
    """

    name = "gmres"
    petsc = PetscInterface(
        "gmrescuda",
        like="gmres",
        options=_OPTIONS,
        ignored_options=["ksp_gmres_preallocate"],
        refused_options={
            "ksp_gmres_modifiedgramschmidt": False,
            "ksp_orthogonalization": ("cgs", ""),
            "ksp_gmres_haptol": (),
            "ksp_gmres_krylov_monitor": False,
            "ksp_fgmres_modifypcksp": False,
        },
        setters={"KSPGMRESSetRestart_C": RESTART},
    )
    state_type = GmresState
    norms: ClassVar = {
        (Norm.PRECONDITIONED, LEFT): 4,
        (Norm.UNPRECONDITIONED, RIGHT): 3,
        (Norm.NONE, LEFT): 1,
        (Norm.NONE, RIGHT): 1,
    }

    def __init__(
        self,
        system: System,
        *,
        restart: int = 30,
        flexible: bool = False,
        reorthogonalize: bool = False,
        breakdown_tolerance: float = 0.1,
    ) -> None:
        super().__init__(system, max_sums=restart + 1)
        space = self.space
        self.cycle_length, self.flops_per_row = restart, 2 * (restart + 3) * (1 + reorthogonalize)
        self._breakdown_tolerance = breakdown_tolerance
        # A diagonal M takes many iterations, and the columns of a batch have their own allocator.
        grows = not (self.is_fused or flexible or space.allocate)
        self._restart = restart
        self._basis = growing_basis(space, restart + 1, _FIRST_ITERATIONS + 1) if grows else None
        self.V = self._basis.vectors if self._basis else new_basis(space, restart + 1)
        if self._basis:
            self.cycle_length = _FIRST_ITERATIONS
        self._Z = new_basis(space, restart) if flexible else None
        self.scratch = self.v, self.w, self.z = space.vectors(3)

        def coefficients(size: int = restart + 1) -> Array:
            return space.backend.zeros(size, wide_type(space.dtype))

        self.h, self._first_h = coefficients(), coefficients() if reorthogonalize else None
        self._g, self._R = coefficients(), coefficients(restart * (restart + 1) // 2)
        self.least_squares = coefficients(), coefficients(), self._g, self._R
        """The rotations' cosines and sines, g and R."""
        self._is_one_spmv = self.is_fused and not flexible and (self.left or self.d is None)
        self.pending_diagonal = self.d if self._is_one_spmv and self.left else self.weights
        """What `multiply` leaves for the next kernel to apply."""

    @classmethod
    def supported_norms(cls, keywords: Mapping[str, Any]) -> Mapping[tuple[Norm, bool], int]:
        refused_side = LEFT if keywords["flexible"] else None
        return {pair: priority for pair, priority in cls.norms.items() if pair[1] != refused_side}

    @classmethod
    def adapt_keywords(cls, keywords: Mapping[str, Any], max_iterations: int) -> dict[str, Any]:
        restart = whole_number("restart", keywords["restart"], 1)
        return {**keywords, "restart": min(restart, max(max_iterations, 1))}

    @classmethod
    def keywords_from_options(cls, values: Mapping[str, Any]) -> dict[str, Any]:
        keywords = dict(values)
        if "refinement" in keywords:
            keywords["reorthogonalize"] = keywords.pop("refinement") == "refine_always"
        return keywords

    def adapt_test(self, stop: Stopping, observer: Observer) -> tuple[Stopping, Observer]:
        if observer.test:  # It would be asked twice wherever the basis grows.
            self._make_room(self._restart)
        return stop, observer

    def _make_room(self, iterations: int) -> None:
        if self._basis and iterations >= self._basis.usable:
            self._basis.extend(iterations + 1)
            self.cycle_length = iterations

    def start(self, from_zero: bool) -> None:
        self.one_sided_residual(from_zero, self.w, self.z)
        self.workspace.reduce(start_cycle, self.w, self._g, self._breakdown_tolerance)
        self.workspace.run(normalize, self.V, self.v, self.w)

    def multiply(self, v: Array, w: Array) -> None:
        """w = K v, but for `pending_diagonal`. `z` holds what passes between A and M."""
        if self._is_one_spmv:
            self.A.apply(v, w)
        else:
            first, second = (self.A, self.M) if self.left else (self.M, self.A)
            first.apply(v, self.z)
            second.apply(self.z, w)

    def iterate(self) -> None:
        workspace, V, w, d = self.workspace, self.V, self.w, self.pending_diagonal
        self.multiply(self.v, w)
        if self._Z is not None:
            workspace.run(store_preconditioned, self._Z, self.z)
        if self._first_h is not None:
            workspace.reduce(project, V, w, d, self._first_h)
            workspace.run(subtract_projection, V, w, self._first_h)
            d = None
        workspace.reduce(project, V, w, d, self.h)
        workspace.reduce(orthogonalize, V, w, self.h, self._first_h, *self.least_squares)
        workspace.run(normalize, V, self.v, w)

    def restart(self) -> None:
        """A cycle that has only run out of basis goes on, with room for half of what it needs."""
        state = self.workspace.state
        if state.column < self._restart:
            more = math.ceil(min(_iterations_left(state) / 2, self._restart - state.column))
            self._make_room(state.column + max(more, 1))
            return
        self.update_x()
        self.start(from_zero=False)

    def update_x(self) -> None:
        self._add_correction(self.x)

    def solution(self) -> Array:
        self._add_correction(self.w)
        return self.w

    def _add_correction(self, out: Array) -> None:
        workspace, correction, y = self.workspace, self.w, self.h
        workspace.run_always(back_substitute, y, self._g, self._R, threads=1)
        workspace.run_always(combine_basis, correction, self.V if self._Z is None else self._Z, y)
        if not self.left and self._Z is None and workspace.state.column:
            correction = self.z
            self.M.apply(self.w, correction)
        self.space.axpy(out, 1.0, correction, self.x)


def _iterations_left(state: GmresState) -> float:
    """At this cycle's rate so far."""
    if not 0 < state.threshold < state.norm < state.cycle_norm:
        return math.inf
    gain = math.log(state.cycle_norm) - math.log(state.norm)
    return state.column * math.log(state.norm / state.threshold) / gain if gain else math.inf


@fused_kernel(GmresState)
def start_cycle(workspace: Workspace, r: Array, g: Array, tolerance: float) -> None:
    """g[0] = |r|"""
    workspace.state.start_cycle(*workspace.allreduce(dot(r, r)), g, tolerance)


@fused_kernel(GmresState)
def normalize(workspace: Workspace, V: Array, v: Array, w: Array) -> None:
    """v = w / |w|, which also becomes the newest vector of V."""
    V[workspace.state.column] = v[...] = workspace.state.inverse_length * w


@fused_kernel(GmresState)
def store_preconditioned(workspace: Workspace, Z: Array, z: Array) -> None:
    """z becomes the newest vector of Z."""
    Z[workspace.state.column] = z


@fused_kernel(GmresState)
def orthogonalize(workspace: Workspace, V: Array, w: Array, h: Array, *rest: Array) -> None:
    """w = w - V h; then the column (h, |w|) joins the least-squares problem."""
    subtract_projection.host(workspace, V, w, h)
    workspace.state.add_column(*workspace.allreduce(dot(w, w)), h, *rest)


@fused_kernel(GmresState)
def back_substitute(workspace: Workspace, y: Array, g: Array, R: Array) -> None:
    """y = R^-1 g"""
    y[...] = g
    for j in reversed(range(workspace.state.column)):
        column = R[j * (j + 1) // 2 :]
        y[j] /= column[j]
        y[:j] -= y[j] * column[:j]


@fused_kernel(GmresState)
def combine_basis(workspace: Workspace, out: Array, V: Array, y: Array) -> None:
    """out = V y"""
    count = workspace.state.column
    out[...] = y[:count].astype(out.dtype) @ V[:count]
