"""The speed of our types beside their peers, as tables.

    python -m benchmarks.product [PART ...] [PETSc options]

The parts are in `PARTS` below. With none named, it runs those that the machine and PETSc allow.
"""

from __future__ import annotations

import importlib
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from typing import Any

import numpy as np
import petsc4py

petsc4py.init(sys.argv)

from petsc4py import PETSc  # noqa: E402

import mattypes  # noqa: E402

from . import measure, problems  # noqa: E402
from .case import Case  # noqa: E402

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


def beside_aij(title: str, suite: tuple[problems.Problem, ...], xp: Any, device: str) -> None:
    PETSc.Options()["mattypes_device"] = device
    rows = []
    for problem in suite:
        case = Case(problem.matrix(xp))
        ours = case.aij.convert(TYPE, PETSc.Mat())
        times = [case.on_host(A) for A in (ours, case.aij)]
        rows.append(
            [problem.name, *(f"{1e3 * t:.2f}" for t in times), f"{times[1] / times[0]:.2f}"]
        )
    del PETSc.Options()["mattypes_device"]
    measure.print_table(title, ["problem", TYPE, "AIJ on one core", "ratio"], rows)


def host_vectors() -> None:
    import cupy

    title = "A product on the GPU from host vectors, in milliseconds."
    beside_aij(title, problems.LARGE_SUITE, cupy, "cuda")


def no_gpu() -> None:
    title = "A product on one core of the host, in milliseconds."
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
        for name, runs in (("empty", 1), ("warm", 3)):
            seconds = statistics.median(measure.once(run) for _ in range(runs))
            rows.append([name, devices[-1], f"{seconds:.1f}"])
    title = "A whole process that makes one product, in seconds."
    measure.print_table(title, ["caches", "device", "time"], rows)


def _on_gpu(module: str, function: str) -> Callable[[], None]:
    """Those modules import CuPy."""

    def run() -> None:
        getattr(importlib.import_module(f"{__package__}.{module}"), function)()

    return run


CUDA_PARTS = {
    "suite": _on_gpu("suite", "run"),
    "tiny": _on_gpu("suite", "tiny"),
    "packets": _on_gpu("special", "packets"),
    "power-law": _on_gpu("special", "power_law"),
    "assembly": _on_gpu("special", "assembly"),
}
PARTS = CUDA_PARTS | {"host-vectors": host_vectors, "no-gpu": no_gpu, "start-up": start_up}


def main() -> None:
    problems.require_mesh()
    place = mattypes.backend.select("auto")
    version = ".".join(map(str, PETSc.Sys.getVersion()))
    has_cuda = PETSc.Sys.hasExternalPackage("cuda")
    print(f"{place.description}; PETSc {version} {'with' if has_cuda else 'without'} CUDA")
    possible = [*CUDA_PARTS] if has_cuda else ["host-vectors"]
    possible = [*possible * (place.name == "cuda"), "no-gpu", "start-up"]
    for name in [word for word in sys.argv if word in PARTS] or possible:
        PARTS[name]()


if __name__ == "__main__":
    main()
