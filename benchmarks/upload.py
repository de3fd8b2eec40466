"""The first SpMV from host arrays, beside the copies that it cannot avoid.

    python -m benchmarks.upload [PETSc options]

It needs a GPU and PETSc. With a PETSc that lacks CUDA, PETSc's rows include the copies of x and y.
"""

from __future__ import annotations

import functools
import statistics
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import petsc4py

petsc4py.init(sys.argv)

from petsc4py import PETSc  # noqa: E402

import mattypes  # noqa: E402
from mattypes.backend import Backend, threads  # noqa: E402
from mattypes.cli.bench import through_petsc, timing  # noqa: E402
from mattypes.cli.bench.workload import Implementation, Trial  # noqa: E402
from mattypes.petsc import devices  # noqa: E402

from . import problems  # noqa: E402
from .case import Case  # noqa: E402
from .tables import print_table  # noqa: E402

TYPES = ("sellcuda", "autocuda")
_ROUNDS = 5


def copies(case: Case, gpu: Backend, rounds: int = _ROUNDS) -> dict[str, float]:
    """The seconds that the bus and the host take to copy the three arrays."""
    arrays = [case.matrix.data, case.matrix.indices, case.matrix.indptr]
    with gpu.active():
        pinned = [gpu.mapped_zeros(array.size, array.dtype) for array in arrays]
        on_gpu = [gpu.empty(array.shape, array.dtype) for array in arrays]

    def send() -> None:
        with gpu.active():
            for source, target in zip(pinned, on_gpu, strict=True):
                gpu.queue_copy(source.ctypes.data, gpu.address(target), source.nbytes)

    def fill() -> None:
        for array, target in zip(arrays, pinned, strict=True):
            threads.copy_into(target, array)

    actions: dict[str, timing.Action] = {
        "copy from pinned memory to the GPU": send,
        f"host's copy into pinned memory, {threads.count()} threads": fill,
        "host's copy into new pages, as `create` makes": lambda: list(map(threads.copy, arrays)),
    }
    return {
        name: statistics.median([timing.once(action, gpu.synchronize) for _ in range(rounds)])
        for name, action in actions.items()
    }


@contextmanager
def from_scipy(case: Case, gpu: Backend, type_name: str) -> Iterator[Trial]:
    with gpu.active():
        x, y = gpu.xp.asarray(case.x), gpu.xp.asarray(case.blank_y())
    made: list[mattypes.Matrix] = []

    def set_up() -> timing.Action:
        made.append(mattypes.create(type_name, case.matrix, device="cuda"))
        return lambda: made[0].mult(x, y)

    def result() -> np.ndarray:
        with gpu.active():
            return np.asarray(y.get())

    yield Trial(set_up, result)
    made[0].destroy()


def paths(case: Case, gpu: Backend) -> dict[str, Implementation]:
    vectors = "cuda" if devices.can_use_cuda_vectors(gpu) else "seq"
    found: dict[str, Implementation] = {}
    for name in TYPES:
        found[f"SciPy, `create` and `mult`, {name}"] = functools.partial(
            from_scipy, case, gpu, name
        )
        found[f"AIJ, `convert` and `mult`, {name}"] = functools.partial(
            through_petsc.converted, case, case.aij, [name], vectors
        )
    return found


def first_spmv(case: Case, gpu: Backend, name: str, path: Implementation) -> float:
    with path() as trial:
        seconds = timing.once(trial.first_spmv, gpu.synchronize)
        timing.check(name, trial.result(), case.expected)
    return seconds


def report(problem: problems.Problem) -> None:
    PETSc.Options()["mattypes_device"] = "cuda"
    gpu = devices.select("cuda")
    with gpu.active():
        case = Case(problem.matrix(gpu.xp))
    times = copies(case, gpu)
    for name, path in paths(case, gpu).items():
        runs = [first_spmv(case, gpu, name, path) for _ in range(_ROUNDS + 1)]
        times[name] = statistics.median(runs[1:])  # The first run compiles the kernels.
    bus = next(iter(times.values()))
    print_table(
        f"{problem.name}, {problems.csr_bytes(case.matrix) / 1e6:.0f} MB, {gpu.description}.",
        ["", "ms", "over the copy from pinned memory"],
        [[name, f"{1e3 * seconds:.1f}", f"{seconds / bus:.1f}"] for name, seconds in times.items()],
    )


if __name__ == "__main__":
    report(problems.LARGE_SUITE[1])
