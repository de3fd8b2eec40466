"""Our Krylov solvers with Jacobi, compared with PETSc's and CuPy's.

    python -m benchmarks.krylov [steps] [long-solve] [PETSc options]

`steps` divides the time of a repeated solve by its iterations, and needs a PETSc with CUDA. Run
`long-solve` once from a PETSc with CUDA and once from one without.
"""

from __future__ import annotations

import sys
from statistics import geometric_mean
from typing import Any

import numpy as np
import petsc4py

petsc4py.init(sys.argv)

from petsc4py import PETSc  # noqa: E402

import mattypes  # noqa: E402
from mattypes.cli.bench import timing  # noqa: E402

from . import petsc_baseline, problems  # noqa: E402
from .case import Case  # noqa: E402
from .tables import print_table  # noqa: E402

_BASELINES = (("aijcusparse",), ("seqsell", "seqsellcuda"))
_GRID = problems.LARGE_SUITE[1]
_CG_ITERATIONS = 100  # Few, so that the fixed costs of a solve count.
_LONG_ITERATIONS = 1000


def _solver(A: PETSc.Mat, method: str, iterations: int) -> PETSc.KSP:
    """A KSP that runs the convergence test in every iteration, but never converges."""
    ksp = PETSc.KSP().create()
    ksp.setOperators(A)
    ksp.setType(method)
    ksp.getPC().setType("jacobi")
    ksp.setTolerances(rtol=1e-100, atol=0, divtol=1e100, max_it=iterations)
    return ksp


def _time(case: Case, types: tuple[str, ...], method: str, iterations: int) -> tuple[float, float]:
    """The time of a whole solve, and its true residual by SciPy."""
    A = case.aij.duplicate(copy=True)
    for name in types:
        A.convert(name)
    x, b = A.createVecs()
    b.setArray(case.expected)
    ksp, synchronize = _solver(A, method, iterations), mattypes.backend.select("cuda").synchronize
    seconds = timing.median(lambda: ksp.solve(b, x), synchronize, batch=1, rounds=3)
    if ksp.getIterationNumber() != iterations:
        raise AssertionError(f"{method} stopped after {ksp.its} iterations: reason {ksp.reason}")
    return seconds, _residual(case, x.array_r)


def _residual(case: Case, x: np.ndarray) -> float:
    return float(np.linalg.norm(case.expected - case.matrix @ x) / np.linalg.norm(case.expected))


def _compare(case: Case, method: str, iterations: int) -> tuple[list[str], float]:
    runs = [_time(case, types, method, iterations) for types in _BASELINES]
    ours, residual = _time(case, ("autocuda",), f"{method}cuda", iterations)
    # BiCGStab's residual is erratic, and sensitive to rounding.
    if not residual < (100 if method == "bcgs" else 2) * max(theirs for _, theirs in runs) + 1e-13:
        raise AssertionError(f"{method}cuda: residual {residual:.1e}; the baselines: {runs}")
    times = [seconds for seconds, _ in runs]
    speedup = min(times) / ours
    return [*(f"{1e6 * t / iterations:.1f}" for t in (*times, ours)), f"{speedup:.2f}"], speedup


def per_iteration() -> None:
    import cupy

    lines, speedups = [], []
    for problem in (problems.SMALL, *problems.LARGE_SUITE):
        matrix = problem.matrix(cupy)
        figures, speedup = _compare(Case(problems.barely_dominant(matrix)), "cg", _CG_ITERATIONS)
        lines.append([problem.name, "cg", *figures])
        speedups += [] if problem is problems.SMALL else [speedup]
        if problem is _GRID:
            flow = Case(problems.barely_dominant(matrix, upwind=1.5))
            name = "convection-diffusion, 200^3"
            lines += [[name, kind, *_compare(flow, kind, 120)[0]] for kind in ("bcgs", "gmres")]
    header = ["problem", "method", *(types[-1] for types in _BASELINES), "ours", "speedup"]
    print_table("One iteration with Jacobi, in microseconds.", header, lines)
    print(f"\nMean speedup of cgcuda on the large suite: {geometric_mean(speedups):.2f}")


def long_solve() -> None:
    import cupy

    case = Case(problems.barely_dominant(_GRID.matrix(cupy)))
    runs = {"cgcuda": _time(case, (), "cgcuda", _LONG_ITERATIONS)}
    if not PETSc.Sys.hasExternalPackage("cuda"):
        runs |= {
            "CuPy's cg": _with_cupy(case, cupy),
            f"AIJ on {petsc_baseline.RANKS} ranks": _on_ranks(case),
        }
    else:
        runs["cgcuda, CUDA vectors"] = _time(case, ("autocuda",), "cgcuda", _LONG_ITERATIONS)
    lines = [
        [name, f"{seconds:.3f}", f"{residual:.1e}"] for name, (seconds, residual) in runs.items()
    ]
    title = f"{_LONG_ITERATIONS} iterations of CG with Jacobi on {_GRID.name}, in seconds."
    print_table(title, ["solver", "time", "true residual"], lines)


def _with_cupy(case: Case, cupy: Any) -> tuple[float, float]:
    from cupyx.scipy import sparse
    from cupyx.scipy.sparse.linalg import LinearOperator, cg

    A, inverse = sparse.csr_matrix(case.matrix), cupy.asarray(1 / case.matrix.diagonal())
    M = LinearOperator(A.shape, lambda r: inverse * r, dtype=float)
    results: list[Any] = []

    def solve() -> None:
        results[:] = cg(
            A, cupy.asarray(case.expected), None, rtol=1e-100, maxiter=_LONG_ITERATIONS, M=M
        )
        results[0] = results[0].get()

    return timing.median(solve, batch=1, rounds=3), _residual(case, results[0])


def _on_ranks(case: Case) -> tuple[float, float]:
    options = (
        f"-ksp_type cg -pc_type jacobi -ksp_rtol 1e-100 -ksp_atol 0 -ksp_max_it {_LONG_ITERATIONS}"
    )
    outcome = petsc_baseline.on_ranks(case.matrix, case.expected, options)
    return outcome.solve, outcome.residual


PARTS = {"steps": per_iteration, "long-solve": long_solve}


def main() -> None:
    problems.require_mesh()
    has_cuda = PETSc.Sys.hasExternalPackage("cuda")
    print(f"{mattypes.backend.select('cuda').description}; PETSc has CUDA: {has_cuda}")
    for name in [word for word in sys.argv if word in PARTS] or [*PARTS][not has_cuda :]:
        PARTS[name]()


if __name__ == "__main__":
    main()
