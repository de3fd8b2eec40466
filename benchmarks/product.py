"""The speed of a product through petsc4py, beside its peers and its targets.

    python -m benchmarks.product [gpu] [host-vectors] [no-gpu] [start-up] [PETSc options]

With no part named, it runs those that this machine and this PETSc allow.
"""

from __future__ import annotations

import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import petsc4py

petsc4py.init(sys.argv)

from petsc4py import PETSc  # noqa: E402

import mattypes  # noqa: E402

from . import measure, problems  # noqa: E402

TYPE = PETSc.Options().getString("mat_type", "sellcuda")
_FIRST_PRODUCT = f"""
import mattypes, numpy, scipy.sparse
from petsc4py import PETSc
S = scipy.sparse.diags([-1.0, 2.0, -1.0], [-1, 0, 1], (10**5, 10**5), "csr")
A = PETSc.Mat().createAIJ(S.shape, csr=(S.indptr, S.indices, S.data)).convert("{TYPE}")
x, y = A.createVecs()
x.set(1)
A.mult(x, y)
assert y.sum() == 2
print(mattypes.stats(A)["device"])
"""


class Case:
    """One problem: its matrix, an x, and the product that SciPy gives."""

    def __init__(self, problem: problems.Problem, xp: Any) -> None:
        self.problem, self.matrix = problem, problem.matrix(xp)
        self.x = np.random.default_rng(0).standard_normal(self.matrix.shape[1])
        self.expected = self.matrix @ self.x
        arrays = self.matrix.indptr, self.matrix.indices, self.matrix.data
        self.csr_bytes = sum(array.nbytes for array in arrays)
        self.aij = PETSc.Mat().createAIJ(self.matrix.shape, csr=arrays)

    def vectors(self, kind: str) -> tuple[PETSc.Vec, PETSc.Vec]:
        x, y = (PETSc.Vec().create() for _ in range(2))
        for vector, content in ((x, self.x), (y, np.full_like(self.expected, np.nan))):
            vector.setSizes(content.size)
            vector.setType(kind)
            vector.setArray(content)
            vector.norm()  # This moves a CUDA vector to the GPU.
        return x, y

    def time(self, A: PETSc.Mat, kind: str, synchronize: measure.Action, batch: int) -> float:
        x, y = self.vectors(kind)
        seconds = measure.median(lambda: A.mult(x, y), synchronize, batch=batch, rounds=9)
        measure.check(A.getType(), y.array_r, self.expected)
        return seconds


@dataclass
class OnGpu:
    product: float
    set_up: float
    held_bytes: int


def on_gpu(case: Case, cupy: Any, *conversions: str) -> OnGpu:
    """Convert a copy of the AIJ matrix through these types, and multiply on CUDA vectors."""
    synchronize = cupy.cuda.runtime.deviceSynchronize
    x, y = case.vectors("cuda")
    A, set_ups = PETSc.Mat(), []

    def first_product() -> None:
        for name in conversions:
            A.convert(name)
        A.mult(x, y)

    for _ in range(3 if len(conversions) == 1 else 1):
        A.destroy()
        A = case.aij.duplicate(copy=True)
        free = cupy.cuda.runtime.memGetInfo()[0]
        set_ups.append(measure.once(first_product, synchronize))
        held = free - cupy.cuda.runtime.memGetInfo()[0]
    product = case.time(A, "cuda", synchronize, batch=20 if case.matrix.nnz > 1e7 else 1000)
    return OnGpu(product, statistics.median(set_ups), held)


def direct_peers(case: Case, cupy: Any) -> dict[str, float]:
    from . import cusparse

    x, y, times = cupy.asarray(case.x), cupy.empty(case.expected.size), {}
    for name, product in cusparse.products(case.matrix, case.problem.block, x, y):
        y.fill(np.nan)
        times[name] = measure.median(
            product, cupy.cuda.runtime.deviceSynchronize, batch=20, rounds=9
        )
        measure.check(name, y.get(), case.expected)
    return times


def read_bandwidth(cupy: Any) -> float:
    ones = cupy.ones(2**29)
    seconds = measure.median(ones.sum, cupy.cuda.runtime.deviceSynchronize, batch=5, rounds=5)
    return float(ones.nbytes / seconds)


def gpu() -> None:
    import cupy

    bandwidth = read_bandwidth(cupy)
    speeds, costs, stencil_ratios = [], [], []
    for problem in (problems.SMALL, *problems.LARGE_SUITE):
        case = Case(problem, cupy)
        ours, cusparse = on_gpu(case, cupy, TYPE), on_gpu(case, cupy, "aijcusparse")
        sell = on_gpu(case, cupy, "seqsell", "seqsellcuda")
        direct = direct_peers(case, cupy)
        best_direct = min(direct, key=direct.__getitem__)
        ratio = min(cusparse.product, sell.product, direct[best_direct]) / ours.product
        stencil_ratios += [ratio] * problem.is_stencil
        layout = mattypes.create(TYPE, case.matrix)._assembled("a benchmark").read_device().layout
        moved = layout.nbytes + case.x.nbytes + case.expected.nbytes  # type: ignore[attr-defined]
        times = [f"{1e6 * t.product:.0f}" for t in (ours, cusparse, sell)]
        speeds.append(
            [
                problem.name,
                *times,
                f"{1e6 * direct[best_direct]:.0f} ({best_direct.removeprefix('cuSPARSE ')})",
                f"{ratio:.2f}",
                f"{layout.nbytes / case.matrix.nnz:.2f}",  # type: ignore[attr-defined]
                f"{moved / ours.product / bandwidth:.0%}",
            ]
        )
        set_ups = [f"{1e3 * t.set_up:.0f}" for t in (ours, cusparse, sell)]
        ratios = ours.set_up / cusparse.set_up, ours.held_bytes / case.csr_bytes
        costs.append([problem.name, *set_ups, *(f"{r:.2f}" for r in ratios)])
        del case, layout
        cupy.get_default_memory_pool().free_all_blocks()
    peers = [TYPE, "aijcusparse", "seqsellcuda"]
    measure.print_table(
        f"A product on CUDA vectors, in microseconds. Read bandwidth: {bandwidth / 1e12:.2f} TB/s.",
        ["problem", *peers, "cuSPARSE's best", "ratio", "bytes an entry", "of bandwidth"],
        speeds,
    )
    print(f"\nStencils, mean ratio: {statistics.geometric_mean(stencil_ratios):.2f} (target 1.35).")
    print("The target for each other large problem is 1.1.")
    measure.print_table(
        "Conversion, upload and first product, in milliseconds.",
        ["problem", *peers, "over aijcusparse (at most 2)", "memory over CSR (at most 1.25)"],
        costs,
    )
    tiny = Case(problems.TINY, np)
    ours, cusparse = on_gpu(tiny, cupy, TYPE), on_gpu(tiny, cupy, "aijcusparse")
    print(f"\nA product of 100 rows: {1e6 * ours.product:.1f} us (at most 20);", end=" ")
    print(f"aijcusparse {1e6 * cusparse.product:.1f} us.")


def beside_aij(title: str, suite: tuple[problems.Problem, ...], xp: Any, device: str) -> None:
    PETSc.Options()["mattypes_device"] = device
    rows = []
    for problem in suite:
        case = Case(problem, xp)
        ours = case.aij.convert(TYPE, PETSc.Mat())
        times = [case.time(A, "seq", lambda: None, batch=1) for A in (ours, case.aij)]
        rows.append(
            [problem.name, *(f"{1e3 * t:.2f}" for t in times), f"{times[1] / times[0]:.2f}"]
        )
    del PETSc.Options()["mattypes_device"]
    measure.print_table(title, ["problem", TYPE, "AIJ on one core", "ratio"], rows)


def host_vectors() -> None:
    import cupy

    title = "A product on the GPU from host vectors, in milliseconds. The target ratio is 5."
    beside_aij(title, problems.LARGE_SUITE, cupy, "cuda")


def no_gpu() -> None:
    title = "A product on one core of the host, in milliseconds. The target ratio is 1."
    beside_aij(title, problems.MILLION_ROWS, np, "cpu")


def start_up() -> None:
    rows = []
    with tempfile.TemporaryDirectory() as empty:
        caches = "MATTYPES_CACHE_DIR", "CUPY_CACHE_DIR", "CUDA_CACHE_PATH"
        environment = {**os.environ, **dict.fromkeys(caches, empty)}

        def run() -> None:
            command = [sys.executable, "-c", _FIRST_PRODUCT]
            result = subprocess.run(command, env=environment, check=True, stdout=subprocess.PIPE)
            devices.append(result.stdout.decode().strip())

        devices: list[str] = []
        for name, runs, target in (("empty", 1, 30), ("warm", 3, 3)):
            seconds = statistics.median(measure.once(run) for _ in range(runs))
            rows.append([name, devices[-1], f"{seconds:.1f}", target])
    title = "A whole process that makes one product, in seconds."
    measure.print_table(title, ["caches", "device", "time", "target"], rows)


PARTS: dict[str, Callable[[], None]] = {
    "gpu": gpu,
    "host-vectors": host_vectors,
    "no-gpu": no_gpu,
    "start-up": start_up,
}


def main() -> None:
    place = mattypes.backend.select("auto")
    version = ".".join(map(str, PETSc.Sys.getVersion()))
    has_cuda = PETSc.Sys.hasExternalPackage("cuda")
    print(f"{place.description}; PETSc {version} {'with' if has_cuda else 'without'} CUDA")
    possible = ["gpu" if has_cuda else "host-vectors"] * (place.name == "cuda")
    for name in [word for word in sys.argv if word in PARTS] or [*possible, "no-gpu", "start-up"]:
        PARTS[name]()


if __name__ == "__main__":
    main()
