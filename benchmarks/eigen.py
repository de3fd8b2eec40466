"""`solvers.lobpcg` beside CuPy's `lobpcg`, both with our multigrid.

    python -m benchmarks.eigen [--problem elastic-p1] [--modes 10] [--scale 1] [--device cpu]

Each starts from a random block, with everything on the device and multigrid set up. SciPy checks
each result: every |A x - λ x| must be within 1e-6 of |λ x|. On the host, SciPy is the peer.

CuPy's tolerance is one bound for all residuals, so it is set for the lowest value. A first run,
which is not timed, finds the first iteration that passes the check, and the timed runs stop there.
Each row is printed when it is measured, even if its result then fails the check.
"""

from __future__ import annotations

import argparse
import importlib
import statistics
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

import mattypes
from mattypes import backend, solvers

from .field import problems
from .field.runs import UnsolvedError, timed
from .problems import on_host
from .tables import print_row, print_table

TOLERANCE = 1e-6
_MAX_ITERATIONS = 150


class Timing(NamedTuple):
    name: str
    seconds: float
    iterations: int
    residual: float
    values: np.ndarray


class Comparison:
    def __init__(self, system: problems.System, modes: int, device: str) -> None:
        self._matrix, self._backend = system.matrix, backend.select(device)
        self._A = mattypes.create(
            "autocuda", system.matrix, block_size=system.block_size, device=device
        )
        self._M = solvers.multigrid(self._A, coordinates=system.points)
        start = np.random.default_rng(0).standard_normal((system.matrix.shape[0], modes))
        self._start = self._backend.xp.asarray(start)
        self._values = self._ours()[0]

    def cycle(self, rounds: int) -> float:
        """The seconds of one application of multigrid to a block, which both solvers pay."""
        runs = [
            timed(lambda: self._M @ self._start, self._backend.synchronize)[1]
            for _ in range(1 + rounds)
        ]
        return statistics.median(runs[1:])

    def check(self, run: Timing) -> None:
        if not run.residual <= 1.01 * TOLERANCE:
            raise UnsolvedError(f"{run.name} left a residual of {run.residual:.1e}")
        if not np.allclose(run.values, self._values, rtol=TOLERANCE, atol=0):
            raise UnsolvedError(f"{run.name} found {run.values}, and the first run {self._values}")

    def _ours(self) -> tuple[Any, Any, int]:
        modes = self._start.shape[1]
        result = solvers.lobpcg(self._A, modes, None, self._M, rtol=TOLERANCE, on_device=True)
        return result.values, result.vectors, result.steps

    def ours(self, rounds: int) -> Timing:
        return self._measure("mattypes", self._ours, rounds)

    def peer(self, rounds: int) -> Timing:
        """Its multigrid takes whole blocks, as ours does, and its matrix is its own library's."""
        on_gpu = self._backend.name == "cuda"
        package = "cupyx.scipy.sparse" if on_gpu else "scipy.sparse"
        sparse, linalg = map(importlib.import_module, (package, f"{package}.linalg"))
        A, cycle = sparse.csr_matrix(self._matrix), self._M.matvec
        M = linalg.LinearOperator(A.shape, matvec=cycle, matmat=cycle, dtype=A.dtype)
        bounds = TOLERANCE * abs(self._values)

        def solve(maxiter: int, **histories: bool) -> Any:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", UserWarning)  # It is stopped before its own test.
                settings = {"tol": bounds.min(), "maxiter": maxiter, "largest": False}
                return linalg.lobpcg(A, self._start.copy(), M=M, **settings, **histories)

        history = solve(_MAX_ITERATIONS, retResidualNormsHistory=True)[2]
        passes = [bool((on_host(norms) <= bounds).all()) for norms in history]
        iterations = passes.index(True) if any(passes) else len(passes)
        # Both libraries take one iteration more than `maxiter`.
        name, maxiter = "CuPy" if on_gpu else "SciPy", max(iterations - 1, 0)
        return self._measure(name, lambda: (*solve(maxiter), iterations), rounds)

    def _measure(self, name: str, run: Callable[[], tuple[Any, Any, int]], rounds: int) -> Timing:
        times = []
        for _ in range(rounds):
            (values, vectors, iterations), seconds = timed(run, self._backend.synchronize)
            times.append(seconds)
        values, vectors = on_host(values), on_host(vectors)
        residuals = np.square(self._matrix @ vectors - vectors * values).sum(axis=0)
        worst = float(np.sqrt(residuals / np.square(vectors * values).sum(axis=0)).max())
        return Timing(name, statistics.median(times), iterations, worst, values)


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description="Time LOBPCG beside CuPy's.")
    parser.add_argument("--problem", choices=problems.NAMES, default="elastic-p1")
    parser.add_argument("--modes", type=int, default=10)
    parser.add_argument("--scale", type=float, default=1.0, help="a factor on the rows")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--device", default="cuda")
    given = parser.parse_args(arguments)
    system = problems.make(given.problem, given.scale, "cpu")  # CuPy would first have to compile.
    comparison = Comparison(system, given.modes, given.device)
    title = f"{given.modes} modes of {given.problem}, {system.matrix.shape[0]:,} rows"
    header = ["solver", "ms", "iterations", "ms each", "worst residual", "over ours"]
    print_table(title, header, [])
    ours = comparison.ours(given.rounds)

    def report(run: Timing) -> None:
        ms, ratio = 1e3 * run.seconds, run.seconds / ours.seconds
        figures = f"{ms:.1f}", run.iterations, f"{ms / max(run.iterations, 1):.2f}"
        print_row([run.name, *figures, f"{run.residual:.1e}", f"{ratio:.2f}"])
        comparison.check(run)

    report(ours)
    cycle = comparison.cycle(given.rounds)
    try:
        report(comparison.peer(given.rounds))
    finally:
        print(f"\nMultigrid on {given.modes} columns takes {1e3 * cycle:.2f} ms.", flush=True)


if __name__ == "__main__":
    main()
