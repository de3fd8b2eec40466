"""Several columns at once: SpMM beside cuSPARSE's, and multigrid CG beside a solve for each.

python -m benchmarks.columns [spmm] [solves]
"""

from __future__ import annotations

import functools
import statistics
import sys
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import cupy
import numpy as np

import mattypes
from mattypes import solvers
from mattypes.backend import cusparse
from mattypes.cli.bench import timing

from . import problems
from .field import problems as field
from .field.runs import TOLERANCE, UnsolvedError, require_solved
from .tables import print_table

_COUNTS, _SOLVED_COLUMNS = (8, 32), 16
_SOLVED = "poisson-3d", "reservoir", "tet-p1", "elastic-p1", "plate"
_median = functools.partial(timing.median, synchronize=cupy.cuda.runtime.deviceSynchronize)
_generator = functools.cache(lambda: cupy.random.default_rng(0))


class _Times(NamedTuple):
    theirs: float
    algorithm: str
    ours: list[float]
    """With X by rows, and by columns."""


def _checked_time(multiply: Callable[[], Any], weights: Any, expected: np.ndarray) -> float:
    timing.check("A X", (multiply() @ weights).get(), expected)
    return _median(multiply, batch=3, rounds=3)


def _random(*shape: int) -> Any:
    return _generator().random(shape)


def _spmm(name: str, matrix: problems.Matrix, block_size: int) -> Iterable[_Times]:
    """Those of each count. cuSPARSE's best is over its algorithms and both orders of X."""
    A = mattypes.create("autocuda", matrix, block_size=block_size, device="cuda")
    peer = cusparse.Spmm(matrix, block_size)
    for count in _COUNTS:
        X, weights = _random(matrix.shape[1], count), _random(count)
        expected, theirs, ours = matrix @ (X @ weights).get(), [], []
        for order, block in ("rows", X), ("columns", cupy.asfortranarray(X)):
            ours.append(_checked_time(functools.partial(A.matvec, block), weights, expected))
            for algorithm in peer.algorithms:
                label = f"{algorithm} by {order}"
                try:
                    time = _checked_time(peer.product(algorithm, block), weights, expected)
                    theirs.append((time, label))
                except (RuntimeError, timing.WrongResultError) as error:
                    print(f"{name}, {count} columns, cuSPARSE's {label}: {error}", file=sys.stderr)
        yield _Times(*min(theirs), ours)


def spmm(suite: Iterable[tuple[str, problems.Matrix, int]] | None = None) -> None:
    made = ((p.name, p.matrix(cupy), p.block) for p in problems.LARGE_SUITE)
    times = {name: list(_spmm(name, matrix, size)) for name, matrix, size in suite or made}
    lines: list[Any] = []
    for k, count in enumerate(_COUNTS):
        rows = {name: each[k] for name, each in times.items()}
        for name, (theirs, algorithm, ours) in rows.items():
            cells = (f"{1e6 * time:.0f} ({theirs / time:.2f})" for time in ours)
            lines.append([name, count, f"{1e6 * theirs:.0f} ({algorithm})", *cells])
        speedups = ([t.theirs / t.ours[j] for t in rows.values()] for j in (0, 1))
        lines.append(
            ["mean", count, "", *(f"{statistics.geometric_mean(s):.2f}" for s in speedups)]
        )
    header = ["problem", "columns", "cuSPARSE's best", "X by rows", "X by columns"]
    print_table("A X, in microseconds, and the speedup.", header, lines)


def _solves(name: str) -> list[str]:
    system = field.make(name, device="cuda")
    A = mattypes.create("autocuda", system.matrix, block_size=system.block_size, device="cuda")
    M = solvers.multigrid(A, coordinates=system.points)
    solver = solvers.Solver("cg", A, preconditioner=M, rtol=TOLERANCE, norm="unpreconditioned")
    B = cupy.asfortranarray(A @ (_random(A.shape[0], _SOLVED_COLUMNS) - 0.5))
    result = solver.solve(B)
    for k in 0, -1:
        require_solved(system.matrix, result.x[:, k].get(), B[:, k].get(), result.reason.name)
    together = _median(lambda: solver.solve(B), batch=1, rounds=3)
    alone = _median(lambda: [solver.solve(b) for b in B.T], batch=1, rounds=1)
    return [name, f"{1e3 * alone:.0f}", f"{1e3 * together:.0f}", f"{alone / together:.2f}"]


def _line(name: str) -> list[str]:
    try:
        return _solves(name)
    except UnsolvedError as error:
        return [name, "", "", str(error)]


def solves() -> None:
    title = f"Multigrid CG for {_SOLVED_COLUMNS} columns, after the set-up, in milliseconds."
    print_table(title, ["problem", "one by one", "together", "speedup"], [*map(_line, _SOLVED)])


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
