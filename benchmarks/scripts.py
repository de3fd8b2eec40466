"""Whole solves as scripts ask for them, by PETSc's own names, on a sellcuda matrix.

    python -m benchmarks.scripts [small] [PETSc options]

Each time covers the conversion of an assembled AIJ matrix, the set-up and a solve to 1e-8, and ends
with x on the host. Run it from a PETSc without CUDA for our figures, and from one with CUDA for
those of aijcusparse.
"""

from __future__ import annotations

import itertools
import statistics
import sys
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import petsc4py

petsc4py.init(sys.argv)

from petsc4py import PETSc  # noqa: E402

import mattypes  # noqa: E402
from mattypes.cli.bench import through_petsc, timing  # noqa: E402

from .field import problems as field_problems  # noqa: E402
from .problems import Matrix  # noqa: E402
from .tables import print_table  # noqa: E402

STOKES = (
    "-ksp_type minres -pc_type fieldsplit -pc_fieldsplit_type additive"
    " -fieldsplit_0_pc_type amgcuda -fieldsplit_1_pc_type none"
)
_PREFIXES = (f"run{number}_" for number in itertools.count())


class System(NamedTuple):
    name: str
    matrix: Matrix
    options: str
    split: int | None = None
    """The first row of the second field."""


class Run(NamedTuple):
    seconds: float
    iterations: int
    residual: float
    megabytes: float
    """What a second solve sends over the bus."""


def _systems(scale: float) -> Iterator[System]:
    def matrix(name: str, side: int, full_side: int) -> Matrix:
        return field_problems.make(name, (scale * side / full_side) ** 3).matrix

    yield System("Poisson, 80^3, gmres + ilu", matrix("poisson-3d", 80, 200), "")
    large = matrix("poisson-3d", 200, 200)
    yield System("Poisson, 200^3, gmres + ilu", large, "")
    yield System("Poisson, 200^3, cg + icc", large, "-ksp_type cg -pc_type icc")
    yield System("vortex, 81^3, bcgs + ilu", matrix("vortex-3d", 81, 128), "-ksp_type bcgs")
    stokes = field_problems.make("stokes", scale**3)
    yield System("Stokes, 64^3, minres + fieldsplit", stokes.matrix, STOKES, stokes.split)


def _solver(system: System, A: PETSc.Mat) -> PETSc.KSP:
    ksp, prefix = PETSc.KSP().create(), next(_PREFIXES)
    PETSc.Options().insertString(f" -ksp_rtol 1e-8 {system.options}".replace(" -", f" -{prefix}"))
    ksp.setOptionsPrefix(prefix)
    ksp.setOperators(A)
    ksp.setFromOptions()
    if system.split:
        fields = (0, system.split), (system.split, system.matrix.shape[0])
        sets = (PETSc.IS().createStride(end - first, first, 1) for first, end in fields)
        ksp.getPC().setFieldSplitIS(*zip("01", sets, strict=True))
    return ksp


def _run(system: System, mat_type: str, b: np.ndarray) -> Run:
    A, made = through_petsc.aij_of(system.matrix), []

    def solve() -> np.ndarray:
        x, rhs = A.convert(mat_type).createVecs()
        rhs.setArray(b)
        made.extend([_solver(system, A), rhs, x])
        made[0].solve(rhs, x)
        return np.asarray(x.array_r)

    solution, seconds = timing.timed(solve)
    residual = float(np.linalg.norm(b - system.matrix @ solution) / np.linalg.norm(b))
    del solution
    ksp, before = made[0], mattypes.stats()
    if ksp.reason <= 0 or not residual < 1e-6:
        raise AssertionError(f"{system.name}: reason {ksp.reason}, residual {residual:.0e}")
    ksp.solve(*made[1:])
    after, iterations = mattypes.stats(), ksp.its
    if mat_type == "sellcuda" and after["solves"] != before["solves"] + 1:
        raise AssertionError(f"{system.name} did not run on the device as a whole")
    sent = sum(after[name] - before[name] for name in ("bytes_to_device", "bytes_to_host"))
    for each in *made, A:
        each.destroy()
    return Run(seconds, iterations, residual, sent / 1e6)


def measure(system: System, mat_type: str, rounds: int = 3) -> list[str]:
    """The median after a warm-up, as cells of the table."""
    b = system.matrix @ np.random.default_rng(0).standard_normal(system.matrix.shape[0])
    runs = [_run(system, mat_type, b) for _ in range(1 + rounds)][1:]
    seconds, last = statistics.median(run.seconds for run in runs), runs[-1]
    figures = (
        f"{seconds:.3f}",
        f"{last.iterations}",
        f"{last.residual:.0e}",
        f"{last.megabytes:.1f}",
    )
    return [system.name, mat_type, *figures]


def main() -> None:
    types = ["sellcuda", *["aijcusparse"] * PETSc.Sys.hasExternalPackage("cuda")]
    systems = _systems(0.125 if "small" in sys.argv else 1)
    lines = [measure(system, name) for system in systems for name in types]
    header = ["system", "type", "seconds", "iterations", "residual", "MB in a second solve"]
    print_table("Conversion, set-up and solve.", header, lines)


if __name__ == "__main__":
    main()
