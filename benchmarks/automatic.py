"""`solvers.solve` on the field suite or on files, beside the named solvers that could be best."""

from __future__ import annotations

import argparse
import math
import statistics
import sys
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

import mattypes
from mattypes import backend, io, solvers

from .field import problems, runs
from .problems import on_host, require_mesh

_GROUPS = tuple(dict.fromkeys(problems.GROUP_OF.values()))
_PROBE_STEPS = 40
_LONG_RUN_S = 0.4  # A run that takes this long is not repeated.
_SMALL_ROWS = 20_000  # A factorisation of this size is always tried.
_ROUNDING = 1e-12
_SLACK = 1.1
_CUDSS_S_PER_ROW = 1.5e-6  # Just below the least that was measured.
_SUPERLU_S_PER_SQUARED_ROW = 1e-8  # For a mesh of three dimensions.


class Timing(NamedTuple):
    name: str
    seconds: float
    """Infinite if the solver gave no solution in time."""
    remark: str

    def __str__(self) -> str:
        figure = f"{1e3 * self.seconds:.1f} " if self.seconds < math.inf else ""
        return f"{self.name} {figure}({self.remark})"


def _read(path: str) -> problems.System:
    """A square matrix. An .npz may also hold the `coordinates` of an elastic body's nodes."""
    matrix = io.read_matrix(path)
    if matrix.shape[0] != matrix.shape[1]:
        raise ValueError("the matrix is not square")
    matrix, points = matrix.astype(np.promote_types(matrix.dtype, float)), None
    if path.endswith(".npz"):
        with np.load(path) as arrays:
            points = arrays.get("coordinates")
    diagonal, skew = matrix.diagonal().real, scipy.sparse.csr_array(matrix - matrix.T.conj())
    if abs(skew).max() > _ROUNDING * abs(matrix).max():
        return problems.System(matrix, "nonsymmetric")
    kind: Any = "definite" if (diagonal > 0).all() or (diagonal < 0).all() else "indefinite"
    return problems.System(matrix, kind, 1 if points is None else points.shape[1], points)


class Contest:
    """The solvers on one system. The matrix and b are on the device before any time is taken."""

    def __init__(self, name: str, given: argparse.Namespace) -> None:
        is_built_in = name in problems.NAMES
        system = problems.make(name, given.scale, given.device) if is_built_in else _read(name)
        self._system, self._name = system, name
        self._backend = backend.select(given.device)
        self._rounds, self._norm, self._has_used_qr = given.rounds, given.norm, False
        self.rows = system.matrix.shape[0]
        self._host_b = system.matrix @ np.random.default_rng(0).standard_normal(self.rows)
        self._b = self._backend.xp.asarray(self._host_b)
        self._A = mattypes.create(
            "autocuda", system.matrix, block_size=system.block_size, device=given.device
        )
        self._A.mult(self._b)

    def automatic(self) -> Timing:
        def run() -> tuple[Any, str]:
            result = solvers.solve(self._A, self._b, coordinates=self._system.points)
            self._has_used_qr = result.method == "qr"
            method = " with ".join(filter(None, (result.method, result.preconditioner)))
            failed = "".join(f", after {failure.method}" for failure in result.failures)
            return result.x, f"{method}, {result.steps}{failed}"

        return self._measure("solve", run)

    def named(self, seconds_to_beat: float) -> Iterator[Timing]:
        """A solver gets little more time than the best so far, or is left out."""
        kind = self._system.kind
        iterations: list[tuple[str, str | None]]
        if kind == "saddle":
            iterations = [("minres", None)]
        elif kind == "indefinite":
            iterations = [("minres", "jacobi")]
        elif kind == "definite":
            iterations = [("cg", "multigrid"), ("cg", "jacobi")]
        else:
            iterations = [("gmres", "multigrid"), ("bicgstab", "jacobi"), ("bicgstab", "ilu")]
        for method, preconditioner in iterations:
            yield (timing := self._iterative(method, preconditioner, seconds_to_beat))
            seconds_to_beat = min(seconds_to_beat, timing.seconds)
        factor = solvers.lu if kind == "nonsymmetric" else solvers.cholesky
        on_gpu = self._backend.xp is not np
        estimate = self.rows * (
            _CUDSS_S_PER_ROW if on_gpu else _SUPERLU_S_PER_SQUARED_ROW * self.rows
        )
        is_small = self.rows <= _SMALL_ROWS and self._name not in problems.NAMES
        may_win = is_small or kind == "indefinite" or (not on_gpu and self._is_plane())
        if estimate > seconds_to_beat and not may_win:
            yield Timing(factor.__name__, math.inf, "left out")
            return
        yield (timing := self._direct(factor))
        if timing.seconds == math.inf and self._has_used_qr:
            yield self._direct(solvers.qr)

    def _is_plane(self) -> bool:
        """Whether the bandwidth is that of a mesh of two dimensions."""
        listed = self._system.matrix.tocoo()
        return bool(abs(listed.row - listed.col).mean() < math.sqrt(self.rows))

    def _direct(self, factor: Callable[[Any], Any]) -> Timing:
        return self._measure(factor.__name__, lambda: (factor(self._A) @ self._b, "direct"))

    def _iterative(self, method: str, preconditioner: str | None, limit: float) -> Timing:
        steps = runs.MAX_ITERATIONS

        def set_up() -> Any:
            if preconditioner == "multigrid":
                return solvers.multigrid(self._A, coordinates=self._system.points)
            return preconditioner and getattr(solvers, preconditioner)(self._A)

        def solver(steps: int) -> solvers.Solver:
            stop = {"rtol": runs.TOLERANCE, "norm": self._norm, "max_steps": steps}
            return solvers.Solver(method, self._A, preconditioner=set_up(), **stop)

        def run() -> tuple[Any, str]:
            result = solver(steps).solve(self._b)
            if not result:
                raise runs.UnsolvedError(f"stopped after {result.steps}")
            return result.x, str(result.steps)

        def find_steps() -> None:
            nonlocal steps
            probe = solver(_PROBE_STEPS)
            probe.solve(self._b)
            result, seconds = runs.timed(lambda: probe.solve(self._b), self._backend.synchronize)
            # The probe's fixed costs make an iteration seem slower than it is.
            steps = math.ceil(2 * limit / seconds * max(result.steps, 1))

        name = " with ".join(filter(None, (method, preconditioner)))
        return self._measure(name, run, None if preconditioner == "multigrid" else find_steps)

    def _measure(
        self,
        name: str,
        run: Callable[[], tuple[Any, str]],
        prepare: Callable[[], None] | None = None,
    ) -> Timing:
        """The median after a warm-up. A long run is timed once, and is checked as the others."""
        start, times = time.monotonic(), []
        try:
            if prepare:
                prepare()
            run()
            for _ in range(self._rounds):
                (x, remark), seconds = runs.timed(run, self._backend.synchronize)
                times.append(seconds)
                if seconds > _LONG_RUN_S:
                    break
            self._require_solved(on_host(x), remark)
            timing = Timing(name, statistics.median(times), remark)
        except Exception as error:  # Whatever it is, the other solvers are still worth their run.
            timing = Timing(name, math.inf, runs.failure_of(error).reason)
        spent = time.monotonic() - start
        print(f"{self._name}: {timing}; {spent:.1f} s in all", file=sys.stderr, flush=True)
        return timing

    def _require_solved(self, x: np.ndarray, remark: str) -> None:
        """By SciPy's product, so that no solver judges its own result."""
        b = self._host_b
        residual = math.sqrt((abs(b - self._system.matrix @ x) ** 2).sum() / (abs(b) ** 2).sum())
        if not residual < _SLACK * runs.TOLERANCE:
            raise runs.UnsolvedError(f"residual {residual:.1e} after {remark}")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m benchmarks.automatic", description=__doc__)
    add = parser.add_argument
    text = f"groups ({', '.join(_GROUPS)}), problems ({', '.join(problems.NAMES)}) or matrix files"
    add("names", nargs="*", help=f"{text}, in the order to run; default all problems")
    text = "start no problem after this many seconds; default no limit"
    add("--seconds", type=float, default=math.inf, help=text)
    add("--scale", type=float, default=1.0, help="the fraction of the full rows; default 1")
    add("--rounds", type=int, default=1, help="timed runs after the warm-up; default %(default)s")
    add("--device", default="auto", choices=("auto", "cuda", "cpu"), help="default %(default)s")
    text = "the stop test of the named solvers; default %(default)s, which is that of solve"
    add("--norm", default="scaled", choices=("scaled", "unpreconditioned"), help=text)
    return parser


def _row(name: str, given: argparse.Namespace) -> tuple[tuple[str, str, str, str], float | None]:
    try:
        contest = Contest(name, given)
    except Exception as error:  # The other problems are still worth their run.
        return ("", "", "FAILED", runs.failure_of(error).reason), None
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", solvers.ConvergenceWarning)
        ours = contest.automatic()
        named = list(contest.named(ours.seconds)) if ours.seconds < math.inf else []
    best = min((timing.seconds for timing in named), default=math.inf)
    ratio = ours.seconds / best if best < math.inf else None
    text = f"{ratio:.2f}" if ratio else "FAILED" if ours.seconds == math.inf else "below 1"
    return (f"{contest.rows:,}", str(ours), text, "; ".join(map(str, named))), ratio


def main(arguments: Sequence[str] | None = None) -> None:
    parser, start = _parser(), time.monotonic()
    given = parser.parse_intermixed_args(arguments)
    if not 0 < given.scale < math.inf or given.rounds < 1:
        parser.error("the scale and the rounds must be positive and finite")
    names = []
    for word in given.names or _GROUPS:
        found = [name for name, group in problems.GROUP_OF.items() if word in (name, group)]
        if not (found or Path(word).is_file()):
            parser.error(f"{word!r} is neither a problem nor a file; --help lists the choices")
        names += found or [word]
    if set(names) & set(problems.NEED_MESH):
        require_mesh()
    print(backend.select(given.device).description)
    print("Milliseconds of set-up and solve (iterations). The ratio is solve over the best named.")
    print("\n| problem | rows | solve | ratio | named solvers |\n|---|---|---|---|---|", flush=True)
    ratios = {}
    for name in dict.fromkeys(names):
        label = Path(name).name
        if time.monotonic() - start > given.seconds:
            cells, ratio = ("", "", "no time left", ""), None
        else:
            cells, ratio = _row(name, given)
        if ratio:
            ratios[label] = ratio
        print(f"| {' | '.join((label, *cells))} |", flush=True)
    if ratios:
        worst, mean = (
            max(ratios, key=ratios.__getitem__),
            statistics.geometric_mean(ratios.values()),
        )
        print(f"\nThe mean ratio is {mean:.2f}, and the largest {ratios[worst]:.2f}, on {worst}.")


if __name__ == "__main__":
    main()
