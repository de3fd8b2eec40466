"""The Krylov solvers beside PETSc's and CuPy's, with Jacobi, as tables.

    python -m benchmarks.krylov [steps] [long-solve] [PETSc options]

`steps` needs a PETSc with CUDA. Run `long-solve` once with each kind of PETSc.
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

from . import measure, petsc_alone, problems  # noqa: E402
from .case import Case  # noqa: E402

_PEERS = (("aijcusparse",), ("seqsell", "seqsellcuda"))
_GRID = problems.LARGE_SUITE[1]
_LONG = 1000


def _solver(A: PETSc.Mat, method: str, steps: int) -> PETSc.KSP:
    """It tests every step, against a tolerance that it never reaches."""
    ksp = PETSc.KSP().create()
    ksp.setOperators(A)
    ksp.setType(method)
    ksp.getPC().setType("jacobi")
    ksp.setTolerances(rtol=1e-100, atol=0, divtol=1e100, max_it=steps)
    return ksp


def _time(case: Case, types: tuple[str, ...], method: str, steps: int) -> tuple[float, float]:
    """The time of a whole solve, and its true residual by SciPy."""
    A = case.aij.duplicate(copy=True)
    for name in types:
        A.convert(name)
    x, b = A.createVecs()
    b.setArray(case.expected)
    ksp, synchronize = _solver(A, method, steps), mattypes.backend.select("cuda").synchronize
    seconds = measure.median(lambda: ksp.solve(b, x), synchronize, batch=1, rounds=3)
    if ksp.getIterationNumber() != steps:
        raise AssertionError(f"{method} stopped after {ksp.its} steps, with reason {ksp.reason}")
    return seconds, _residual(case, x.array_r)


def _residual(case: Case, x: np.ndarray) -> float:
    return float(np.linalg.norm(case.expected - case.matrix @ x) / np.linalg.norm(case.expected))


def _beside_peers(case: Case, method: str, steps: int) -> tuple[list[str], float]:
    runs = [_time(case, types, method, steps) for types in _PEERS]
    ours, residual = _time(case, ("autocuda",), f"{method}cuda", steps)
    # BiCGStab's residual jumps about, and rounding moves the jumps.
    if not residual < (100 if method == "bcgs" else 2) * max(theirs for _, theirs in runs) + 1e-13:
        raise AssertionError(f"{method}cuda left {residual:.1e}, and the peers {runs}")
    times = [seconds for seconds, _ in runs]
    ratio = min(times) / ours
    return [*(f"{1e6 * t / steps:.1f}" for t in (*times, ours)), f"{ratio:.2f}"], ratio


def steps() -> None:
    import cupy

    lines, ratios = [], []
    for problem in (problems.SMALL, *problems.LARGE_SUITE):
        matrix = problem.matrix(cupy)
        is_small = problem is problems.SMALL
        figures, ratio = _beside_peers(
            Case(problems.stiffened(matrix)), "cg", 1000 if is_small else 200
        )
        lines.append([problem.name, "cg", *figures])
        ratios += [] if is_small else [ratio]
        if problem is _GRID:
            flow = Case(problems.stiffened(matrix, upwind=1.5))
            name = "convection-diffusion, 200^3"
            lines += [
                [name, kind, *_beside_peers(flow, kind, 120)[0]] for kind in ("bcgs", "gmres")
            ]
    header = ["problem", "method", *(types[-1] for types in _PEERS), "ours", "ratio"]
    measure.print_table("A step with Jacobi, in microseconds.", header, lines)
    print(f"\nMean ratio of cgcuda on the large suite: {geometric_mean(ratios):.2f}")


def long_solve() -> None:
    import cupy

    case = Case(problems.stiffened(_GRID.matrix(cupy)))
    runs = {"cgcuda": _time(case, (), "cgcuda", _LONG)}
    if not PETSc.Sys.hasExternalPackage("cuda"):
        runs |= {
            "CuPy's cg": _with_cupy(case, cupy),
            f"AIJ on {petsc_alone.RANKS} ranks": _on_ranks(case),
        }
    else:
        runs["cgcuda, CUDA vectors"] = _time(case, ("autocuda",), "cgcuda", _LONG)
    lines = [[name, f"{seconds:.3f}", f"{left:.1e}"] for name, (seconds, left) in runs.items()]
    title = f"{_LONG} steps of CG with Jacobi on {_GRID.name}, in seconds."
    measure.print_table(title, ["solver", "time", "true residual"], lines)


def _with_cupy(case: Case, cupy: Any) -> tuple[float, float]:
    from cupyx.scipy import sparse
    from cupyx.scipy.sparse.linalg import LinearOperator, cg

    A, inverse = sparse.csr_matrix(case.matrix), cupy.asarray(1 / case.matrix.diagonal())
    M = LinearOperator(A.shape, lambda r: inverse * r, dtype=float)
    results: list[Any] = []

    def solve() -> None:
        results[:] = cg(A, cupy.asarray(case.expected), None, rtol=1e-100, maxiter=_LONG, M=M)
        results[0] = results[0].get()

    return measure.median(solve, batch=1, rounds=3), _residual(case, results[0])


def _on_ranks(case: Case) -> tuple[float, float]:
    options = f"-ksp_type cg -pc_type jacobi -ksp_rtol 1e-100 -ksp_atol 0 -ksp_max_it {_LONG}"
    outcome = petsc_alone.on_ranks(case.matrix, case.expected, options)
    return outcome.solve, outcome.residual


PARTS = {"steps": steps, "long-solve": long_solve}


def main() -> None:
    problems.require_mesh()
    has_cuda = PETSc.Sys.hasExternalPackage("cuda")
    print(f"{mattypes.backend.select('cuda').description}; PETSc has CUDA: {has_cuda}")
    for name in [word for word in sys.argv if word in PARTS] or [*PARTS][not has_cuda :]:
        PARTS[name]()


if __name__ == "__main__":
    main()
