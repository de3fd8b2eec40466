"""Several columns at once: SpMM beside cuSPARSE's, and multigrid CG beside a solve for each.

python -m benchmarks.columns [spmm] [solves]
"""

from __future__ import annotations

import functools
import statistics
import sys
from collections.abc import Callable, Iterable
from typing import Any

import cupy
import numpy as np

import mattypes
from mattypes import solvers
from mattypes.backend import cusparse
from mattypes.cli.bench import timing

from . import problems
from .field import problems as field
from .field.runs import TOLERANCE, require_solved
from .tables import print_table

_COUNTS, _SOLVED_COLUMNS = (8, 32), 16
_SOLVED = "poisson-3d", "reservoir", "tet-p1", "elastic-p1", "plate"
_median = functools.partial(timing.median, synchronize=cupy.cuda.runtime.deviceSynchronize)


def _checked_time(multiply: Callable[[], Any], weights: Any, expected: np.ndarray) -> float:
    timing.check("A X", (multiply() @ weights).get(), expected)
    return _median(multiply, batch=3, rounds=3)


def _spmm(matrix: problems.Matrix, block_size: int) -> Iterable[tuple[float, float, float]]:
    """For each count: the time of cuSPARSE's best, and ours on X by rows and by columns."""
    A = mattypes.create("autocuda", matrix, block_size=block_size, device="cuda")
    peer = cusparse.Spmm(matrix, block_size)
    for count in _COUNTS:
        X, weights = cupy.random.rand(matrix.shape[1], count), cupy.random.rand(count)
        expected, theirs, ours = matrix @ (X @ weights).get(), [], []
        for block in X, cupy.asfortranarray(X):
            ours.append(_checked_time(functools.partial(A.matvec, block), weights, expected))
            theirs += [_checked_time(each, weights, expected) for each in peer.products(block)]
        yield min(theirs), ours[0], ours[1]


def spmm(suite: Iterable[tuple[str, problems.Matrix, int]] | None = None) -> None:
    made = ((p.name, p.matrix(cupy), p.block) for p in problems.LARGE_SUITE)
    times = {name: list(_spmm(matrix, size)) for name, matrix, size in suite or made}
    lines: list[Any] = []
    for k, count in enumerate(_COUNTS):
        rows = {name: each[k] for name, each in times.items()}
        for name, (theirs, *ours) in rows.items():
            cells = (f"{1e6 * time:.0f} ({theirs / time:.2f})" for time in ours)
            lines.append([name, count, f"{1e6 * theirs:.0f}", *cells])
        means = (statistics.geometric_mean(t[0] / t[j] for t in rows.values()) for j in (1, 2))
        lines.append(["mean", count, "", *(f"{mean:.2f}" for mean in means)])
    header = ["problem", "columns", "cuSPARSE's best", "X by rows", "X by columns"]
    print_table("A X, in microseconds, and the speedup.", header, lines)


def _solves(name: str) -> list[str]:
    system = field.make(name, device="cuda")
    A = mattypes.create("autocuda", system.matrix, block_size=system.block_size, device="cuda")
    M = solvers.multigrid(A, coordinates=system.points)
    solver = solvers.Solver("cg", A, preconditioner=M, rtol=TOLERANCE, norm="unpreconditioned")
    B = cupy.asfortranarray(A @ cupy.random.standard_normal((A.shape[0], _SOLVED_COLUMNS)))
    result = solver.solve(B)
    for k in 0, -1:
        require_solved(system.matrix, result.x[:, k].get(), B[:, k].get(), result.reason.name)
    together = _median(lambda: solver.solve(B), batch=1, rounds=3)
    alone = _median(lambda: [solver.solve(b) for b in B.T], batch=1, rounds=1)
    return [name, f"{1e3 * alone:.0f}", f"{1e3 * together:.0f}", f"{alone / together:.2f}"]


def solves() -> None:
    title = f"Multigrid CG for {_SOLVED_COLUMNS} columns, after the set-up, in milliseconds."
    print_table(title, ["problem", "one by one", "together", "speedup"], [*map(_solves, _SOLVED)])


PARTS: dict[str, Callable[[], None]] = {"spmm": spmm, "solves": solves}


def main() -> None:
    if unknown := [word for word in sys.argv[1:] if word not in PARTS]:
        sys.exit(f"error: unknown part {unknown[0]!r}; the choices are {', '.join(PARTS)}")
    problems.require_mesh()
    print(mattypes.backend.select("cuda").description)
    for name in sys.argv[1:] or PARTS:
        PARTS[name]()


if __name__ == "__main__":
    main()
