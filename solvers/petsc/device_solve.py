"""`DeviceSolve`: runs a KSP's solves on the device, and gives the KSP their results."""

from __future__ import annotations

import contextlib
from typing import Any, NamedTuple

import numpy as np
from petsc4py import PETSc

from mattypes.backend import Array
from mattypes.petsc import capi, log
from mattypes.petsc.solve_log import LOG
from mattypes.petsc.teams import Team

from ..core import counting
from ..core.space import VectorSpace
from ..core.state import Reason
from ..krylov import loop
from ..krylov.batch import Batch
from ..krylov.driver import Driver
from ..krylov.iterate import Iterate
from ..krylov.method import System
from ..krylov.stopping import Outcome, Stopping
from . import convergence
from .methods import MethodChoice
from .operators import communicator_of, null_space_of, space_of
from .part import Part
from .reader import Reader
from .vectors import TeamVector

_REASONS = PETSc.KSP.ConvergedReason


class _Kept(NamedTuple):
    """What every rank keeps for as long as its owner keeps a driver."""

    version: object
    team: Team
    space: VectorSpace
    local_rows: int
    held: list[object]


class LastSolve(NamedTuple):
    """With this, further right-hand sides can be solved as the last one was."""

    system: System
    choice: MethodChoice
    stop: Stopping


class DeviceSolve:
    """Keeps the last driver while nothing changes. It holds no reference to the KSP.

    Its methods are collective, and only an owner has a driver.
    """

    def __init__(self) -> None:
        self.clear()

    def clear(self) -> None:
        self.driver: Driver | None = None
        self._iterate: Iterate | None = None
        self._buffers: dict[int, Array] = {}
        self._kept: _Kept | None = None
        self._system: System | None = None
        self.last: LastSolve | None = None
        self.batch: Batch | None = None
        """That of the last `matSolve`, while the driver lasts."""

    def run(
        self,
        ksp: PETSc.KSP,
        reader: Reader,
        choice: MethodChoice,
        parts: tuple[Part, Part],
        transposed: bool,
    ) -> str | None:
        """Solve with `parts`, the operator and the preconditioner, which `reader` has read.

        Returns what the user should be warned of.
        """
        x, (A, M), team = ksp.getSolution(), parts, reader.team
        version = team, team.faults, choice, A.version, M.version, x.getType(), transposed
        is_new = self._kept is None or version != self._kept.version
        # PETSc's test is collective, so a monitor on one rank makes all of them call it.
        needs_host = convergence.needs_host(ksp, settings := convergence.settings_of(ksp))
        flags = np.array([is_new, ksp.getPC().getFailedReason() != 0, needs_host], int)
        communicator_of(ksp).sum_in_place(flags)
        is_stale, has_failed, tests_on_host = map(bool, flags.tolist())
        if has_failed:
            x.set(np.inf)
            ksp.setResidualNorm(np.inf)
            ksp.setConvergedReason(_REASONS.DIVERGED_PCSETUP_FAILED)
            return None
        matrix = ksp.getOperators()[0]
        if is_stale:
            self.clear()
            space = space_of(matrix, ksp.getOptionsPrefix(), team)

            def build() -> None:
                with team.backend.active():
                    operator = A.build(space).transpose() if transposed else A.build(space)
                    self._system = choice.system(space, operator, M.build(space))
                    self.driver = Driver(choice.make_method, self._system)

            team.run(build)
            self._kept = _Kept(version, team, space, matrix.getLocalSize()[0], reader.held)
        has_null_space = bool(null_space_of(matrix, transposed))
        stop = convergence.stopping_of(settings, choice.b_norm_type, has_null_space)
        outcome = self._solve(ksp, stop, tests_on_host)
        self.last = LastSolve(self._system, choice, stop) if self._system else None
        LOG.count_device_solve(ksp.handle, team.backend.name)
        publish(ksp, outcome, x)
        if outcome.advice:
            return f"{outcome.notice or 'the solve failed'}. {outcome.advice}"
        return outcome.notice

    def _solve(self, ksp: PETSc.KSP, stop: Stopping, tests_on_host: bool) -> Outcome:
        assert self._kept is not None
        team, space, has_guess = self._kept.team, self._kept.space, ksp.getInitialGuessNonzero()
        b, x = map(self._team_vector, (ksp.getRhs(), ksp.getSolution()))
        history: list[float] = []
        observer = convergence.recorder(team, history)
        if tests_on_host:
            observer = convergence.observer_of(ksp, team)

        def solve() -> tuple[Outcome, list[float], int]:
            assert self.driver is not None
            products = space.counters.mults
            with team.backend.active():
                with contextlib.ExitStack() as loans:
                    rhs = loans.enter_context(self._borrowed(b, "Read", 0))
                    guess = loans.enter_context(self._borrowed(x, "Read", 1)) if has_guess else None
                    self._iterate = Iterate(self.driver, rhs, guess)
                outcome = loop.solve(self._iterate, stop, observer)
                with self._borrowed(x, "Write", 0) as target:
                    self._iterate.write_solution(target)
            log.flops(counting.take_flops(), space.on_gpu)
            return outcome, history, space.counters.mults - products

        outcome, history, products = team.run(solve)
        for norm in history:
            ksp.logConvergenceHistory(norm)
        space.counters.add("solves")
        if not team.is_owner:
            space.counters.add("mults", products)
        return outcome

    def _team_vector(self, vector: PETSc.Vec) -> TeamVector:
        if (kept := self._kept) is None:
            raise RuntimeError("there is no solution before the first solve")
        return TeamVector(kept.team, lambda: vector, kept.space.counters, kept.local_rows)

    def _borrowed(self, vector: TeamVector, mode: str, slot: int) -> Any:
        assert self._kept is not None
        space = self._kept.space

        def buffer() -> Array:
            if slot not in self._buffers:
                self._buffers[slot] = space.empty((space.size,))
            return self._buffers[slot]

        return vector.borrowed(mode, space.size, buffer)

    def _write_solution(self, x: TeamVector) -> None:
        if self._iterate is None:
            raise RuntimeError("there is no solution before the first solve")
        with self._iterate.driver.space.backend.active(), self._borrowed(x, "Write", 0) as target:
            self._iterate.write_solution(target)

    def build_solution(self, ksp: PETSc.KSP, given: int | None, result: object) -> None:
        """The operation buildsolution, whose caller may bring no vector and take no result."""
        x = capi.vec.from_handle(given) if given else ksp.getSolution()
        target = self._team_vector(x)
        assert self._kept is not None
        self._kept.team.run(lambda: self._write_solution(target))
        if result:
            result[0] = x.handle  # type: ignore[index]

    def describe(self) -> list[str]:
        def lines() -> list[str]:
            assert self.driver is not None
            driver = self.driver
            manner = "replayed as CUDA graphs" if driver.uses_graphs else "run one by one"
            return [
                f"iterations: on {driver.space.backend.description}, {manner}",
                f"operator: {driver.system.A.description}",
                f"preconditioner: {driver.system.M.description}",
            ]

        return [*self._kept.team.run(lines), *self._kept.team.describe()] if self._kept else []


def publish(ksp: PETSc.KSP, outcome: Outcome, x: PETSc.Vec) -> None:
    """Give `ksp` the count, the norm and the reason that PETSc's own types would. Collective."""
    reason, is_not_finite = outcome.reason, outcome.reason == Reason.DIVERGED_NANORINF
    if is_not_finite and communicator_of(ksp).any(ksp.getPC().getFailedReason() != 0):
        reason = _REASONS.DIVERGED_PCSETUP_FAILED
        x.set(np.inf)
    if reason == Reason.DIVERGED_INDEFINITE_MAT and capi.ksp.accepts_negative_curvature(ksp.handle):
        reason = _REASONS.CONVERGED_NEG_CURVE
    ksp.setIterationNumber(outcome.iterations)
    ksp.setResidualNorm(np.inf if is_not_finite else outcome.norm)
    ksp.setConvergedReason(reason)
