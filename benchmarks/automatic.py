"""`solvers.solve` on the field suite, beside each named solver that could be the best."""

from __future__ import annotations

import argparse
import math
import statistics
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

import mattypes
from mattypes import backend, solvers

from .field import problems, runs
from .problems import on_host, require_mesh

_GROUPS = tuple(dict.fromkeys(problems.GROUP_OF.values()))
_PROBE_STEPS = 40
_LONG_RUN_S = 0.4  # A run that takes this long is not repeated.
_CUDSS_S_PER_ROW = 1.5e-6  # Just below the least that was measured.
_SUPERLU_S_PER_SQUARED_ROW = 1e-8  # For a mesh of three dimensions.


class Timing(NamedTuple):
    name: str
    seconds: float
    """Infinite if the solver gave no solution in time."""
    remark: str

    def __str__(self) -> str:
        time = f"{1e3 * self.seconds:.1f} " if self.seconds < math.inf else ""
        return f"{self.name} {time}({self.remark})"


class Contest:
    """The solvers on one system. The matrix and b are on the device before any time is taken."""

    def __init__(self, name: str, given: argparse.Namespace) -> None:
        self._system = system = problems.make(name, given.scale, given.device)
        self._backend = backend.select(given.device)
        self._rounds, self._norm = given.rounds, given.norm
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
            method = " with ".join(filter(None, (result.method, result.preconditioner)))
            failed = "".join(f", after {failure.method}" for failure in result.failures)
            return result.x, f"{method}, {result.steps}{failed}"

        return self._measure("solve", run)

    def named(self, seconds_to_beat: float) -> Iterator[Timing]:
        """A solver gets little more time than the best so far, or is left out."""
        kind = self._system.kind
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
        if estimate > seconds_to_beat and kind != "indefinite":
            yield Timing(factor.__name__, math.inf, "left out")
        else:
            yield self._measure(factor.__name__, lambda: (factor(self._A) @ self._b, "direct"))

    def _iterative(self, method: str, preconditioner: str | None, limit: float) -> Timing:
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

        steps = runs.MAX_ITERATIONS
        if preconditioner != "multigrid":
            probe = solver(_PROBE_STEPS)
            probe.solve(self._b)
            result, seconds = runs.timed(lambda: probe.solve(self._b), self._backend.synchronize)
            # The probe's fixed costs make an iteration seem slower than it is.
            steps = math.ceil(2 * limit / seconds * max(result.steps, 1))
        return self._measure(" with ".join(filter(None, (method, preconditioner))), run)

    def _measure(self, name: str, run: Callable[[], tuple[Any, str]]) -> Timing:
        """The median after a warm-up. A long run is timed once, and is checked as the others."""
        try:
            run()
            times = []
            for _ in range(self._rounds):
                (x, remark), seconds = runs.timed(run, self._backend.synchronize)
                times.append(seconds)
                if seconds > _LONG_RUN_S:
                    break
            runs.require_solved(self._system.matrix, on_host(x), self._host_b, remark)
        except Exception as error:  # Whatever it is, the other solvers are still worth their run.
            return Timing(name, math.inf, runs.failure_of(error).reason)
        return Timing(name, statistics.median(times), remark)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m benchmarks.automatic", description=__doc__)
    add = parser.add_argument
    text = f"groups ({', '.join(_GROUPS)}) or problems ({', '.join(problems.NAMES)}); default all"
    add("names", nargs="*", help=text)
    add("--scale", type=float, default=1.0, help="the fraction of the full rows; default 1")
    add("--rounds", type=int, default=1, help="timed runs after the warm-up; default %(default)s")
    add("--device", default="auto", choices=("auto", "cuda", "cpu"), help="default %(default)s")
    text = "the stop test of the named solvers; default %(default)s, which is that of solve"
    add("--norm", default="scaled", choices=("scaled", "unpreconditioned"), help=text)
    return parser


def main(arguments: Sequence[str] | None = None) -> None:
    parser = _parser()
    given = parser.parse_intermixed_args(arguments)
    if not 0 < given.scale < math.inf or given.rounds < 1:
        parser.error("the scale and the rounds must be positive and finite")
    if unknown := set(given.names) - {*_GROUPS, *problems.NAMES}:
        parser.error(f"unknown problem {min(unknown)!r}; --help lists the choices")
    words = given.names or _GROUPS
    names = [name for name, group in problems.GROUP_OF.items() if name in words or group in words]
    if set(names) & set(problems.NEED_MESH):
        require_mesh()
    print(backend.select(given.device).description)
    print("Milliseconds of set-up and solve (iterations). The ratio is solve over the best named.")
    print("\n| problem | rows | solve | ratio | named solvers |\n|---|---|---|---|---|")
    ratios = {}
    for name in names:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", solvers.ConvergenceWarning)
            contest = Contest(name, given)
            ours = contest.automatic()
            named = list(contest.named(ours.seconds)) if ours.seconds < math.inf else []
        best = min((timing.seconds for timing in named), default=math.inf)
        ratio = "FAILED" if ours.seconds == math.inf else "below 1"
        if best < math.inf:
            ratios[name] = ours.seconds / best
            ratio = f"{ratios[name]:.2f}"
        cells = name, f"{contest.rows:,}", ours, ratio, "; ".join(map(str, named))
        print(f"| {' | '.join(map(str, cells))} |", flush=True)
        del contest
    if ratios:
        worst, mean = (
            max(ratios, key=ratios.__getitem__),
            statistics.geometric_mean(ratios.values()),
        )
        print(f"\nThe mean ratio is {mean:.2f}, and the largest {ratios[worst]:.2f}, on {worst}.")


if __name__ == "__main__":
    main()
