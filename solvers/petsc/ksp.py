"""The contexts of the KSP types cgcuda, bcgscuda and gmrescuda."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
from petsc4py import PETSc

from mattypes.petsc import capi, log, operations, parts

from .. import tally
from ..krylov import bicgstab, cg, gmres
from ..krylov.driver import Observer, Solver, Stopping
from ..krylov.method import Method, System
from ..krylov.state import Norm, Reason
from . import options
from .operators import lent, operator_map, space_of
from .preconditioners import preconditioner_map, version_of

_REASONS = PETSc.KSP.ConvergedReason


class _Krylov:
    method: ClassVar[type[Method]]
    settings: dict[str, Any]
    """The keywords of the method."""

    def __init__(self) -> None:
        self._solver: Solver | None = None
        self._version: object = None
        self._accepts_negative_curvature = False
        self.settings = {}

    def create(self, ksp: PETSc.KSP) -> None:
        self._declare_norms(ksp)
        capi.swap_pointer(ksp.handle + operations.table_offset(), _build_solution())  # The first.

    def _declare_norms(self, ksp: PETSc.KSP) -> None:
        """PETSc then chooses among them, and refuses the others by name."""
        for norm in Norm:
            for side, left in enumerate((True, False, None)):
                priority = self.method.norms.get((norm, left), 0)  # type: ignore[arg-type]
                is_refused = left and self.settings.get("flexible")
                capi.set_supported_norm(ksp.handle, norm, side, 0 if is_refused else priority)

    @capi.explained
    def setFromOptions(self, ksp: PETSc.KSP) -> None:
        options.refuse_unsupported(ksp)
        database = PETSc.Options(ksp.getOptionsPrefix())
        accepts = database.getBool("ksp_converged_neg_curve", self._accepts_negative_curvature)
        self._accepts_negative_curvature = accepts

    @capi.explained
    def setUp(self, ksp: PETSc.KSP) -> None:
        if ksp.getComputeEigenvalues():
            raise ValueError(f"{ksp.getType()} computes no eigenvalues or singular values")

    def reset(self, ksp: PETSc.KSP) -> None:
        self._solver = self._version = None

    destroy = reset

    @capi.explained
    def solve(self, ksp: PETSc.KSP, b: PETSc.Vec, x: PETSc.Vec, transposed: bool = False) -> None:
        solver = self._current_solver(ksp, transposed)
        if solver is None:
            x.set(np.inf)
            ksp.setConvergedReason(_REASONS.DIVERGED_PCSETUP_FAILED)
            return
        space = solver.space
        with space.backend.active():
            with contextlib.ExitStack() as loans:
                rhs = loans.enter_context(lent(space, b, "Read"))
                has_guess = ksp.getInitialGuessNonzero()
                solver.load(rhs, loans.enter_context(lent(space, x, "Read")) if has_guess else None)
            state = solver.solve(*_stop_and_observer(ksp))
            self.write_solution(x)
        log.flops(tally.take_flops(), space.on_gpu)
        reason = state.reason
        if reason == Reason.DIVERGED_NANORINF and _has_failed(ksp.getPC(), space.comm):
            reason = _REASONS.DIVERGED_PCSETUP_FAILED
            x.set(np.inf)
        if reason == Reason.DIVERGED_INDEFINITE_MAT and self._accepts_negative_curvature:
            reason = _REASONS.CONVERGED_NEG_CURVE
        ksp.setIterationNumber(state.steps)
        ksp.setResidualNorm(state.norm)
        ksp.setConvergedReason(reason)

    solveTranspose = functools.partialmethod(solve, transposed=True)

    def write_solution(self, x: PETSc.Vec) -> None:
        if self._solver is None:
            raise RuntimeError("there is no solution before the first solve")
        space = self._solver.space
        with space.backend.active(), lent(space, x, "Write") as target:
            self._solver.write_solution(target)

    def _current_solver(self, ksp: PETSc.KSP, transposed: bool) -> Solver | None:
        """None if the preconditioner has failed. The last solver serves while nothing changes."""
        A, pc, prefix = ksp.getOperators()[0], ksp.getPC(), ksp.getOptionsPrefix()
        parts.of(A, prefix)  # A shell that is not assembled says so here.
        norm, left = Norm(ksp.getNormType()), ksp.getPCSide() == PETSc.PC.Side.LEFT
        make = self._method_maker(ksp)
        null_space = A.getTransposeNullSpace() if transposed else A.getNullSpace()
        version = (
            version_of(pc),
            null_space and null_space.id,
            norm,
            left,
            transposed,
            make.keywords,
        )
        findings = np.array([version != self._version, pc.getFailedReason() != 0], np.int32)
        if ksp.comm.size > 1:
            ksp.comm.tompi4py().Allreduce(findings.copy(), findings)
        is_stale, has_failed = findings
        if has_failed:
            return None
        if is_stale:
            self.reset(ksp)
            space = space_of(A, prefix)
            with space.backend.active():
                operator = operator_map(space, A, prefix, transposed)
                M = preconditioner_map(space, pc, transposed, project=left)
                self._solver = Solver(make, System(operator, M, norm, left))
            self._version = version
        return self._solver

    def _method_maker(self, ksp: PETSc.KSP) -> functools.partial[Method]:
        return functools.partial(self.method, **self.settings)

    @capi.explained
    def view(self, ksp: PETSc.KSP, viewer: PETSc.Viewer) -> None:
        if viewer.getType() != "ascii":
            return
        lines = [f"{name.replace('_', ' ')}: {value}" for name, value in self.settings.items()]
        if solver := self._solver:
            manner = "replayed as CUDA graphs" if solver.replays else "run one by one"
            lines += [
                f"steps: on {solver.space.backend.description}, {manner}",
                f"operator: {solver.system.A.description}",
                f"preconditioner: {solver.system.M.description}",
            ]
        for line in lines:
            viewer.printfASCII(f"  {line}\n")


class Cg(_Krylov):
    method = cg.ConjugateGradients


class Bcgs(_Krylov):
    method = bicgstab.BiCgStab


class Gmres(_Krylov):
    method = gmres.Gmres

    def create(self, ksp: PETSc.KSP) -> None:
        self.settings = {"restart": 30, "flexible": False, "reorthogonalize": False}
        super().create(ksp)
        capi.compose_function(ksp.handle, "KSPGMRESSetRestart_C", _set_restart())

    def destroy(self, ksp: PETSc.KSP, compose: Any = capi.compose_function) -> None:
        self.reset(ksp)
        compose(ksp.handle, "KSPGMRESSetRestart_C", None)

    @capi.explained
    def setFromOptions(self, ksp: PETSc.KSP) -> None:
        super().setFromOptions(ksp)
        self.settings |= options.of_gmres(ksp)
        self._declare_norms(ksp)

    def _method_maker(self, ksp: PETSc.KSP) -> functools.partial[Method]:
        restart = min(self.settings["restart"], max(ksp.getTolerances()[3], 1))
        return functools.partial(super()._method_maker(ksp), restart=restart)


def _has_failed(pc: PETSc.PC, comm: Any) -> bool:
    failed = pc.getFailedReason() != 0
    return bool(comm.allreduce(failed) if comm else failed)


def _stop_and_observer(ksp: PETSc.KSP) -> tuple[Stopping, Observer]:
    """PETSc's own tests run on the device. A user's, or a monitor, needs the host each step."""
    rtol, atol, dtol, max_steps = ksp.getTolerances()

    def arrive(step: int, norm: float) -> None:
        ksp.setIterationNumber(step)
        ksp.setResidualNorm(norm)

    def report(step: int, norm: float) -> None:
        arrive(step, norm)
        ksp.logConvergenceHistory(norm)
        ksp.monitor(step, norm)

    def test(step: int, norm: float) -> int:
        arrive(step, norm)
        return int(ksp.callConvergenceTest(step, norm))

    kind, flags = capi.convergence_test(ksp.handle)
    if kind is None or capi.has_monitors(ksp.handle):
        return Stopping(max_steps), Observer(report, test)
    observer = Observer(lambda step, norm: ksp.logConvergenceHistory(norm))
    if kind == "skip":
        return Stopping(max_steps, last_reason=Reason.CONVERGED_ITS), observer
    uses_first, uses_smaller, converges_at_last = flags

    def relative_to(of_b: float, first: float) -> float:
        return first if uses_first else min(of_b, first) if uses_smaller else of_b

    last = Reason.CONVERGED_ITS if converges_at_last else Reason.DIVERGED_ITS
    least = capi.minimum_steps(ksp.handle)
    return Stopping(max_steps, rtol, atol, dtol, least, last, relative_to), observer


@functools.cache
def _build_solution() -> int:
    """petsc4py's own hook cannot serve a caller that brings no vector."""

    def build(handle: int, given: int | None, result: Any) -> None:
        ksp = capi.as_ksp(handle)
        x = capi.as_vec(given) if given else ksp.getSolution()
        ksp.getPythonContext().write_solution(x)
        if result:
            result[0] = x.handle

    return capi.callback("with_object_and_result", build)


@functools.cache
def _set_restart() -> int:
    def set_restart(handle: int, restart: int) -> None:
        parse: Callable[..., int] = options.RESTART.parse
        capi.as_ksp(handle).getPythonContext().settings["restart"] = parse(restart, "the restart")

    return capi.callback("with_number", set_restart)
