"""Every type beside the peers on the large suite, on CUDA vectors."""

from __future__ import annotations

from dataclasses import dataclass
from statistics import geometric_mean

import cupy
import numpy as np

from . import measure, problems
from .case import Case, OnGpu

_TYPES = ("sellcuda", "bsr", "pkt", "csrcuda", "autocuda")
_COSTED = ("sellcuda", "bsr")


@dataclass
class Row:
    problem: problems.Problem
    case_bytes: tuple[int, int, int]
    """The entries, the bytes of x and y, and those of CSR."""
    peers: dict[str, OnGpu]
    direct: tuple[str, float]
    symmetric: dict[str, OnGpu]
    nonsymmetric: dict[str, OnGpu]

    def ratio(self, ours: OnGpu) -> float:
        return min(self.direct[1], *(peer.product for peer in self.peers.values())) / ours.product


def _measure(problem: problems.Problem) -> Row:
    case = Case(problem.matrix(cupy))
    many = 25 if problem is problems.SMALL else 3  # A set-up of milliseconds scatters.
    peers = {
        "aijcusparse": case.on_gpu(cupy, "aijcusparse", set_ups=many),
        "seqsellcuda": case.on_gpu(cupy, "seqsell", "seqsellcuda"),
    }
    direct = min(case.direct_peers(cupy, problem.block).items(), key=lambda item: item[1])
    cupy.get_default_memory_pool().free_all_blocks()
    names = [name for name in _TYPES if name != "bsr" or problem.block > 1]
    ours = [
        {name: each.on_gpu(cupy, name, set_ups=many if name in _COSTED else 1) for name in chosen}
        for each, chosen in (
            (case, [name for name in names if name not in ("pkt", "csrcuda")]),
            (case.made_nonsymmetric(), names),
        )
    ]
    sizes = case.matrix.nnz, 2 * case.x.nbytes, case.csr_bytes
    return Row(problem, sizes, peers, direct, *ours)


def _read_bandwidth() -> float:
    ones = cupy.ones(2**29)
    seconds = measure.median(ones.sum, cupy.cuda.runtime.deviceSynchronize, batch=5, rounds=5)
    return float(ones.nbytes / seconds)


def _microseconds(seconds: float) -> str:
    return f"{1e6 * seconds:.0f}"


def _print_peers(rows: list[Row]) -> None:
    lines = [
        [
            row.problem.name,
            *(_microseconds(peer.product) for peer in row.peers.values()),
            f"{_microseconds(row.direct[1])} ({row.direct[0].removeprefix('cuSPARSE ')})",
        ]
        for row in rows
    ]
    header = ["problem", *rows[0].peers, "cuSPARSE's best"]
    measure.print_table("The peers' products, in microseconds.", header, lines)


def _print_types(rows: list[Row], values: str) -> None:
    names = [name for name in _TYPES if any(name in getattr(row, values) for row in rows)]

    def cell(row: Row, name: str) -> str:
        ours = getattr(row, values).get(name)
        return f"{_microseconds(ours.product)} ({row.ratio(ours):.2f})" if ours else ""

    lines = [
        [
            row.problem.name,
            *(cell(row, name) for name in names),
            getattr(row, values)["autocuda"].layout.split("chose ")[1].split(",")[0],
        ]
        for row in rows
    ]
    title = f"With {values} values: microseconds, and the ratio to the best peer."
    measure.print_table(title, ["problem", *names, "its choice"], lines)
    large = [row for row in rows if row.problem in problems.LARGE_SUITE]
    stencils = [row for row in large if row.problem.is_stencil]
    for name, chosen, label in (("sellcuda", stencils, "stencils"), ("autocuda", large, "suite")):
        mean = geometric_mean(row.ratio(getattr(row, values)[name]) for row in chosen)
        print(f"\nMean ratio of {name} on the {label}: {mean:.2f}")


def _print_costs(rows: list[Row], bandwidth: float) -> None:
    lines = []
    for row in rows:
        entries, vector_bytes, csr_bytes = row.case_bytes
        for name in _COSTED[: 1 + (row.problem.block > 1)]:
            both = row.nonsymmetric[name], row.symmetric[name]
            figures = (
                [f"{o.bytes_per_entry:.1f}" for o in both],
                [
                    f"{(o.bytes_per_entry * entries + vector_bytes) / o.product / bandwidth:.0%}"
                    for o in both
                ],
                [f"{1e3 * o.set_up:.0f}" for o in both],
                [f"{o.set_up / row.peers['aijcusparse'].set_up:.2f}" for o in both],
                [f"{o.held_bytes / csr_bytes:.2f}" for o in both],
            )
            lines.append([row.problem.name, name, *map(" / ".join, figures)])
    header = [
        "bytes an entry",
        "of bandwidth",
        "set-up, ms",
        "over aijcusparse's",
        "memory over CSR's",
    ]
    title = f"Costs, nonsymmetric / symmetric. The read bandwidth is {bandwidth / 1e12:.2f} TB/s."
    measure.print_table(title, ["problem", "type", *header], lines)


def run() -> None:
    bandwidth = _read_bandwidth()
    rows = [_measure(problem) for problem in (problems.SMALL, *problems.LARGE_SUITE)]
    _print_peers(rows)
    _print_types(rows, "nonsymmetric")
    _print_types(rows, "symmetric")
    _print_costs(rows, bandwidth)


def tiny() -> None:
    case = Case(problems.TINY.matrix(np))
    times = {name: case.on_gpu(cupy, name).product for name in ("sellcuda", "aijcusparse")}
    lines = [[name, f"{1e6 * seconds:.1f}"] for name, seconds in times.items()]
    measure.print_table("A product of 100 rows, in microseconds.", ["type", "time"], lines)
