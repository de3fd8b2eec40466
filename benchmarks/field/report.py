"""The benchmark's tables. A speedup is a peer's set-up and solve over ours."""

from __future__ import annotations

import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field

from ..tables import print_row, print_table
from .ours import Multigrid
from .problems import GROUP_OF
from .runs import TOLERANCE, Failure, Run

_PEAKS = "peak over CSR", "multigrid's own"
_OURS = ("set-up", "solve", "iterations", "new values", "again", "complexity", *_PEAKS)


@dataclass
class Row:
    name: str
    rows: int
    ours: Multigrid | Failure
    amgx: dict[str, Run | Failure] = field(default_factory=dict)
    jacobi: Run | Failure | None = None

    def best_amgx(self) -> tuple[str, Run] | None:
        solved = [(name, run) for name, run in self.amgx.items() if isinstance(run, Run)]
        return min(solved, key=lambda each: each[1].total, default=None)

    def speedup(self) -> float | None:
        """Over AmgX, if it has solved the problem. Our failure is 0, so that no mean hides it."""
        best = self.best_amgx()
        if best is None:
            return None
        return 0.0 if isinstance(self.ours, Failure) else best[1].total / self.ours.run.total


def print_heading(*, with_amgx: bool) -> None:
    title = f"Multigrid with its defaults, to a true residual of {TOLERANCE:.0e}, in milliseconds."
    print_table(title, ["problem", "rows", *_OURS, *["AmgX's best", "speedup"] * with_amgx], [])


def print_result(row: Row, *, with_amgx: bool) -> None:
    print_row([row.name, row.rows, *_our_cells(row.ours), *_amgx_cells(row) * with_amgx])
    if row.jacobi is not None:
        cells = _padded(_run_cells(row.jacobi), len(_OURS) + 2 * with_amgx)
        print_row([f"{row.name}, CG with Jacobi", row.rows, *cells])


def print_summary(rows: Sequence[Row], *, with_amgx: bool) -> None:
    if tried := [row for row in rows if row.amgx]:
        settings = list(tried[0].amgx)
        lines = [[row.name, *(_in_brief(row.amgx[name]) for name in settings)] for row in tried]
        print_table("AmgX: set-up + solve (iterations).", ["problem", *settings], lines)
    groups: dict[str, list[Row]] = {}
    for row in rows:
        groups.setdefault(GROUP_OF[row.name], []).append(row)
    header = ["group", "solved", "mean time", "new values: mean", "largest"]
    header += ["AmgX solved", "speedup: mean", "least"] * with_amgx
    lines = [
        [group, *_our_means(members), *_mean_speedup(members) * with_amgx]
        for group, members in groups.items()
    ]
    print_table("Geometric means and extremes.", header, lines)
    for row in rows:
        if isinstance(row.jacobi, Run) and isinstance(row.ours, Multigrid):
            ratio = row.ours.run.total / row.jacobi.total
            print(f"\nOn {row.name}, multigrid takes {ratio:.2f} times the time of CG with Jacobi.")


def _milliseconds(seconds: float) -> str:
    return f"{1e3 * seconds:.1f}"


def _figure(value: float | None) -> str:
    return "" if value is None else f"{value:.2f}"


def _padded(cells: list[str], length: int) -> list[str]:
    return cells + [""] * (length - len(cells))


def _run_cells(run: Run | Failure) -> list[str]:
    if isinstance(run, Failure):
        return [f"FAILED: {run.reason}"]
    return [_milliseconds(run.set_up), _milliseconds(run.solve), str(run.iterations)]


def _in_brief(run: Run | Failure) -> str:
    cells = _run_cells(run)
    return cells[0] if isinstance(run, Failure) else "{} + {} ({})".format(*cells)


def _our_cells(ours: Multigrid | Failure) -> list[str]:
    if isinstance(ours, Failure):
        return _padded(_run_cells(ours), len(_OURS))
    run = ours.run
    again = [
        f"{_milliseconds(t)} ({t / run.set_up:.2f})" for t in (run.new_values, run.later_values)
    ]
    return [*_run_cells(run), *again, *map(_figure, (ours.complexity, ours.peak, ours.own_peak))]


def _amgx_cells(row: Row) -> list[str]:
    if best := row.best_amgx():
        return [f"{best[0]} {_in_brief(best[1])}", _figure(row.speedup())]
    return ["FAILED" if row.amgx else "not tried", ""]


def _our_means(rows: Sequence[Row]) -> list[str]:
    solved = [row.ours.run for row in rows if isinstance(row.ours, Multigrid)]
    count = f"{len(solved)} of {len(rows)}"
    if not solved:
        return _padded([count], 4)
    time = statistics.geometric_mean(run.total for run in solved)
    shares = [run.new_values / run.set_up for run in solved]
    mean_share = statistics.geometric_mean(shares)
    return [count, _milliseconds(time), _figure(mean_share), _figure(max(shares))]


def _mean_speedup(rows: Sequence[Row]) -> list[str]:
    speedups = [speedup for row in rows if (speedup := row.speedup()) is not None]
    count = f"{len(speedups)} of {sum(bool(row.amgx) for row in rows)}"
    if not speedups:
        return _padded([count], 3)
    mean = statistics.geometric_mean(speedups) if all(speedups) else 0.0
    return [count, _figure(mean), _figure(min(speedups))]
