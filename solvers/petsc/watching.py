"""The progress line for the KSP of `mattypes solve`, whose solve may stay in PETSc."""

from __future__ import annotations

import re

from petsc4py import PETSc

from mattypes.core import registry

from ..core import progress
from . import claims

_WORK_FOR_A_MONITOR = ("preonly", "none", "richardson")  # They would compute further residuals.
_PRINTS = re.compile(r"monitor|^info|(ksp|pc)_(view|converged_r)")


def solve_with_progress(ksp: PETSc.KSP, b: PETSc.Vec, x: PETSc.Vec) -> None:
    """`ksp.solve(b, x)`, for a KSP that has been set up and has only the options' monitors.

    Our loop shows itself, and a monitor would make it wait for the device at each iteration.
    """
    name = ksp.getType()
    is_ours = claims.claim_of(ksp.getPC()) or name in (each.name for each in registry.solvers())
    if is_ours or name in _WORK_FOR_A_MONITOR or any(map(_PRINTS.search, PETSc.Options().getAll())):
        ksp.solve(b, x)
        return
    with progress.task(name) as task:

        def monitor(ksp: PETSc.KSP, iteration: int, norm: float) -> None:
            task.position = iteration, norm, 0.0

        ksp.setMonitor(monitor)
        try:
            ksp.solve(b, x)
        finally:
            ksp.monitorCancel()
