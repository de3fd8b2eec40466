"""The adapter that makes a KSP type of any `KrylovMethod`."""

from __future__ import annotations

import contextlib
import functools
from typing import Any

from petsc4py import PETSc

from mattypes.core.options import Option, parse
from mattypes.petsc import capi
from mattypes.petsc.solver_ops import KSP
from mattypes.petsc.teams import uninterrupted

from ..core.state import Norm
from ..krylov.method import LEFT, RIGHT, KrylovMethod
from . import claims, hooks, mat_solve, methods, options, repetition
from .device_solve import DeviceSolve
from .notices import warn
from .operators import backend_of, team_for
from .placement import placement_of
from .reader import Reader
from .through_petsc import WorkVectors
from .unsupported import UnsupportedError


class KspContext:
    """The context of petsc4py's Python KSP."""

    def __init__(self, method: type[KrylovMethod]) -> None:
        self.method_type, self._setters = method, _setters_of(method)
        self.keywords = method.default_keywords()
        """For the method's constructor."""
        self.device_solve = DeviceSolve()
        self.refusal: UnsupportedError | None = None
        """Why a part of the last solve ran through PETSc."""

    def create(self, ksp: PETSc.KSP) -> None:
        self._declare_norms(ksp)
        for name, address in self._setters.items():
            capi.objects.compose_function(ksp.handle, name, address)
        KSP.swap(ksp.handle, "buildsolution", _build_solution())

    def _declare_norms(self, ksp: PETSc.KSP) -> None:
        """PETSc then chooses among them, and refuses the others by name."""
        priorities = dict(self.method_type.supported_norms(self.keywords))
        for alias, norm in self.method_type.petsc.norm_aliases.items():
            for left in (LEFT, RIGHT):
                if (norm, left) in priorities:
                    priorities[alias, left] = priorities[norm, left] + 1
        for norm in Norm:
            by_side = priorities.get((norm, LEFT), 0), priorities.get((norm, RIGHT), 0), 0
            for side, priority in enumerate(by_side):  # As PCSide: left, right and symmetric.
                capi.ksp.set_supported_norm(ksp.handle, norm, side, priority)

    @capi.errors.report_exceptions
    def setFromOptions(self, ksp: PETSc.KSP) -> None:
        options.refuse_unsupported(ksp, self.method_type)
        self.keywords |= options.keywords_of(ksp, self.method_type)
        self._declare_norms(ksp)

    @capi.errors.report_exceptions
    def setUp(self, ksp: PETSc.KSP) -> None:
        if ksp.getComputeEigenvalues():
            raise ValueError(f"{ksp.getType()} computes no eigenvalues or singular values")
        if claims.claim_of(pc := ksp.getPC()) is None:
            with contextlib.suppress(UnsupportedError):  # PETSc then applies its own PC.
                claims.claim(pc, placement_of(ksp, is_named=True))
                hooks.hook_solves(pc)
        if claim := claims.claim_of(pc):
            mat_solve.install(ksp, claim.placement.backend.name, _device_solve_of)

    def reset(self, ksp: PETSc.KSP) -> None:
        self.device_solve.clear()

    def destroy(self, ksp: PETSc.KSP, compose: Any = capi.objects.compose_function) -> None:
        """`compose` is bound early, as the module may be gone when the interpreter exits."""
        self.reset(ksp)
        for name in self._setters:
            compose(ksp.handle, name, None)

    @capi.errors.report_exceptions
    def solve(self, ksp: PETSc.KSP, b: PETSc.Vec, x: PETSc.Vec, transposed: bool = False) -> None:
        self.setUp(ksp)
        run = functools.partial(self._run, ksp, transposed)
        solve = functools.partial(repetition.solve_or_repeat, ksp, run, run)
        warn(ksp, uninterrupted(solve, is_collective=ksp.comm.size > 1), stacklevel=3)

    def _run(self, ksp: PETSc.KSP, transposed: bool) -> str | None:
        A, pc, prefix = ksp.getOperators()[0], ksp.getPC(), ksp.getOptionsPrefix()
        backend = backend_of(A, prefix)  # An unassembled shell raises here.
        claim, choice = claims.claim_of(pc), methods.choice_for(ksp, transposed=transposed)
        reader = Reader(team_for(A, prefix, backend), claim.placement if claim else None)
        through_petsc, work = reader.through_petsc, WorkVectors(ksp)
        self.refusal = None
        try:
            operator = reader.matrix(A, prefix)
        except UnsupportedError as error:
            operator, self.refusal = through_petsc.matrix(work, A), error.detached()
        try:
            M = reader.outer_preconditioner(pc, transposed, project=choice.is_left)
        except UnsupportedError as error:
            self.refusal = error.detached()
            M = through_petsc.preconditioner(work, pc, transposed, project=choice.is_left)
        self.refusal = self.refusal or reader.refusal
        return self.device_solve.run(ksp, reader, choice, (operator, M), transposed)

    solveTranspose = functools.partialmethod(solve, transposed=True)

    @capi.errors.report_exceptions
    def view(self, ksp: PETSc.KSP, viewer: PETSc.Viewer) -> None:
        if viewer.getType() != "ascii":
            return
        lines = [f"{name.replace('_', ' ')}: {value}" for name, value in self.keywords.items()]
        for line in lines + self.device_solve.describe():
            viewer.printfASCII(f"  {line}\n")


def _device_solve_of(ksp: PETSc.KSP) -> DeviceSolve:
    solve: DeviceSolve = ksp.getPythonContext().device_solve
    return solve


@functools.cache
def _setters_of(method: type[KrylovMethod]) -> dict[str, int]:
    """The C functions that PETSc's type-specific calls look up on a KSP, by their names."""
    interface = method.petsc

    def set_option(option: Option, handle: int, value: int) -> None:
        keywords = capi.ksp.from_handle(handle).getPythonContext().keywords
        keywords[option.name] = parse(option, value, f"the {option.name}")

    def refuse(feature: str, handle: int, value: float) -> None:
        if value:
            raise ValueError(
                f"{interface.name} does not support {feature}; PETSc's own {interface.like} does"
            )

    setters = {
        name: capi.callbacks.to_c("with_number", functools.partial(set_option, option))
        for name, option in interface.setters.items()
    }
    for name, (kind, feature) in interface.refused_setters.items():
        signature = "with_real" if kind is float else "with_number"
        setters[name] = capi.callbacks.to_c(signature, functools.partial(refuse, feature))
    return setters


@functools.cache
def _build_solution() -> int:
    """petsc4py's own hook cannot serve a caller that brings no vector."""

    def build(handle: int, given: int | None, result: Any) -> None:
        ksp = capi.ksp.from_handle(handle)
        ksp.getPythonContext().device_solve.build_solution(ksp, given, result)

    return capi.callbacks.to_c("with_object_and_result", build)
