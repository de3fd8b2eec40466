"""Parts of `benchmarks.product`: every type and baseline on the large suite, on CUDA vectors."""

from __future__ import annotations

from dataclasses import dataclass
from statistics import geometric_mean

import cupy
import numpy as np

from mattypes.cli.bench import timing

from . import problems
from .case import Case, GpuResult
from .tables import print_table

_TYPES = ("sellcuda", "bsr", "pkt", "csrcuda", "autocuda")


@dataclass
class Row:
    problem: problems.Problem
    sizes: tuple[int, int, int]
    """The number of entries, the bytes of x and y, and the bytes of the matrix in CSR."""
    baselines: dict[str, GpuResult]
    cusparse: tuple[str, float]
    symmetric: dict[str, GpuResult]
    nonsymmetric: dict[str, GpuResult]

    def speedup(self, ours: GpuResult) -> float:
        best = min(self.cusparse[1], *(baseline.spmv for baseline in self.baselines.values()))
        return best / ours.spmv


def _measure(problem: problems.Problem) -> Row:
    case = Case(problem.matrix(cupy))
    set_ups = 25 if problem is problems.SMALL else 3  # The time of a short set-up is noisy.
    baselines = {
        "aijcusparse": case.on_gpu(cupy, "aijcusparse", set_ups=set_ups),
        "seqsellcuda": case.on_gpu(cupy, "seqsell", "seqsellcuda"),
    }
    cusparse = min(case.with_cusparse(cupy, problem.block).items(), key=lambda item: item[1])
    cupy.get_default_memory_pool().free_all_blocks()
    names = [name for name in _TYPES if name != "bsr" or problem.block > 1]
    ours = [
        {
            name: each.on_gpu(cupy, name, set_ups=set_ups if name == "autocuda" else 1)
            for name in chosen
        }
        for each, chosen in (
            (case, [name for name in names if name != "csrcuda"]),
            (case.with_nonsymmetric_values(), names),
        )
    ]
    sizes = case.matrix.nnz, 2 * case.x.nbytes, problems.csr_bytes(case.matrix)
    return Row(problem, sizes, baselines, cusparse, *ours)


def _read_bandwidth() -> float:
    ones = cupy.ones(2**29)
    seconds = timing.median(ones.sum, cupy.cuda.runtime.deviceSynchronize, batch=5, rounds=5)
    return float(ones.nbytes / seconds)


def _microseconds(seconds: float) -> str:
    return f"{1e6 * seconds:.0f}"


def _print_baselines(rows: list[Row]) -> None:
    lines = [
        [
            row.problem.name,
            *(_microseconds(baseline.spmv) for baseline in row.baselines.values()),
            f"{_microseconds(row.cusparse[1])} ({row.cusparse[0].removeprefix('cuSPARSE ')})",
        ]
        for row in rows
    ]
    header = ["problem", *rows[0].baselines, "cuSPARSE's best"]
    print_table("The baselines' SpMV, in microseconds.", header, lines)


def _print_types(rows: list[Row], values: str) -> None:
    names = [name for name in _TYPES if any(name in getattr(row, values) for row in rows)]

    def cell(row: Row, name: str) -> str:
        ours = getattr(row, values).get(name)
        return f"{_microseconds(ours.spmv)} ({row.speedup(ours):.2f})" if ours else ""

    lines = [
        [
            row.problem.name,
            *(cell(row, name) for name in names),
            getattr(row, values)["autocuda"].layout.split("chose ")[1].split(",")[0],
        ]
        for row in rows
    ]
    title = f"With {values} values: microseconds, and the speedup over the best baseline."
    print_table(title, ["problem", *names, "autocuda's choice"], lines)
    large = [row for row in rows if row.problem in problems.LARGE_SUITE]
    stencils = [row for row in large if row.problem.is_stencil]
    for name, chosen, label in (("sellcuda", stencils, "stencils"), ("autocuda", large, "suite")):
        mean = geometric_mean(row.speedup(getattr(row, values)[name]) for row in chosen)
        print(f"\nMean speedup of {name} on the {label}: {mean:.2f}")


def _print_costs(rows: list[Row], bandwidth: float) -> None:
    lines = []
    for row in rows:
        entries, vector_bytes, csr_bytes = row.sizes
        both = row.nonsymmetric["autocuda"], row.symmetric["autocuda"]
        moved = [o.bytes_per_entry * entries + vector_bytes for o in both]
        figures = (
            [f"{o.bytes_per_entry:.1f}" for o in both],
            [f"{size / o.spmv / bandwidth:.0%}" for size, o in zip(moved, both, strict=True)],
            [f"{1e3 * o.set_up:.0f}" for o in both],
            [f"{o.set_up / row.baselines['aijcusparse'].set_up:.2f}" for o in both],
            [f"{o.device_bytes / csr_bytes:.2f}" for o in both],
        )
        lines.append([row.problem.name, *map(" / ".join, figures)])
    header = [
        "bytes per entry",
        "of bandwidth",
        "set-up, ms",
        "over aijcusparse's",
        "memory over CSR's",
    ]
    title = f"autocuda's costs, nonsymmetric / symmetric, with {bandwidth / 1e12:.2f} TB/s to read."
    print_table(title, ["problem", *header], lines)


def run() -> None:
    bandwidth = _read_bandwidth()
    rows = [_measure(problem) for problem in (problems.SMALL, *problems.LARGE_SUITE)]
    _print_baselines(rows)
    _print_types(rows, "nonsymmetric")
    _print_types(rows, "symmetric")
    _print_costs(rows, bandwidth)


def tiny() -> None:
    case = Case(problems.TINY.matrix(np))
    times = {name: case.on_gpu(cupy, name).spmv for name in ("sellcuda", "aijcusparse")}
    lines = [[name, f"{1e6 * seconds:.1f}"] for name, seconds in times.items()]
    print_table("SpMV on 100 rows, in microseconds.", ["type", "time"], lines)
