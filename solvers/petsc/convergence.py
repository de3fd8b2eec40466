"""A KSP's convergence test, monitors and history, as the iteration loop takes them."""

from __future__ import annotations

from typing import Any, NamedTuple

from petsc4py import PETSc

from mattypes.petsc import capi
from mattypes.petsc.teams import Team

from ..core.state import Norm, Reason
from ..krylov.stopping import Observer, Stopping


class Settings(NamedTuple):
    """All that a KSP's stop depends on."""

    tolerances: tuple[float, float, float, int]
    test: tuple[Any, Any]
    min_iterations: int


def settings_of(ksp: PETSc.KSP) -> Settings:
    test = capi.ksp.convergence_test(ksp.handle)
    return Settings(ksp.getTolerances(), test, capi.ksp.minimum_iterations(ksp.handle))


def needs_host(ksp: PETSc.KSP, settings: Settings) -> bool:
    """Whether a user's test or a monitor must be called at each iteration."""
    return not settings.test[0] or capi.ksp.has_monitors(ksp.handle)


def stopping_of(settings: Settings, b_norm_type: Norm | None, has_null_space: bool) -> Stopping:
    (rtol, atol, dtol, max_iterations), (kind, flags), min_iterations = settings
    if kind != "default":
        last = Reason.CONVERGED_ITS if kind == "skip" else Reason.DIVERGED_MAX_IT
        return Stopping(
            max_iterations, atol=atol, reason_at_max=last, has_null_space=has_null_space
        )
    uses_first, uses_smaller, converges_at_max = flags

    def reference(b_norm: float, first_norm: float) -> float:
        return first_norm if uses_first else min(b_norm, first_norm) if uses_smaller else b_norm

    return Stopping(
        max_iterations,
        rtol,
        atol,
        dtol,
        min_iterations,
        Reason.CONVERGED_ITS if converges_at_max else Reason.DIVERGED_MAX_IT,
        reference,
        b_norm_type=b_norm_type,
        has_null_space=has_null_space,
    )


def recorder(team: Team, history: list[float]) -> Observer:
    """For a test that runs on the device. It only appends the norms to `history`."""

    def record(first: int, norms: list[float]) -> None:
        history.extend(norms)
        team.poll()

    return Observer(record, may_print=False)


def observer_of(ksp: PETSc.KSP, team: Team) -> Observer:
    """It calls the monitors and the test on every rank, each of which must hold it."""

    def max_iterations() -> int:
        return int(ksp.getTolerances()[3])

    def publish(iteration: int, norm: float) -> None:
        ksp.setIterationNumber(iteration)
        ksp.setResidualNorm(norm)

    def report(first: int, norms: list[float]) -> None:
        for iteration, norm in enumerate(norms, first):
            publish(iteration, norm)
            ksp.logConvergenceHistory(norm)
            ksp.monitor(iteration, norm)

    def test(iteration: int, norm: float) -> int:
        publish(iteration, norm)
        reason = int(ksp.callConvergenceTest(iteration, norm))
        return reason or Reason.DIVERGED_MAX_IT * (iteration >= max_iterations())

    return Observer(team.share(report), team.share(test), max_iterations)
