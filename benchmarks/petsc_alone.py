"""A solve by PETSc alone, in processes of its own, as a peer. Importing this starts PETSc."""

from __future__ import annotations

import contextlib
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
from petsc4py import PETSc

from mattypes.petsc.assembly import from_rows

from . import measure

RANKS = 16
# Several times the longest solve of each kind.
_RANKS_SECONDS, _GPU_SECONDS = 120, 30
_GPU_TRIES = 3
_WARM_UP_ROWS = 30_000


class Outcome(NamedTuple):
    """Times are in seconds, and the residual is the true one, relative to b."""

    set_up: float
    solve: float
    steps: int
    residual: float


def set_rigid_body_modes(A: PETSc.Mat, points: np.ndarray) -> None:
    first, last = (row // 3 for row in A.getOwnershipRange())
    own = PETSc.Vec().createWithArray(np.array(points[first:last]).ravel(), bsize=3)
    A.setNearNullSpace(PETSc.NullSpace().createRigidBody(own))


def on_ranks(
    matrix: scipy.sparse.csr_array, b: np.ndarray, options: str, points: np.ndarray | None = None
) -> Outcome:
    """With AIJ, on the host's cores."""
    environment = {"MPIEXEC_TIMEOUT": str(_RANKS_SECONDS)} | _environment(options)
    with _command_for(matrix, b, points) as command:
        launched = ["mpiexec", "-n", str(RANKS), *command, "aij"]
        return _outcome(launched, env=environment | {"OMP_NUM_THREADS": "1"})


def on_gpu(
    matrix: scipy.sparse.csr_array, b: np.ndarray, options: str, points: np.ndarray | None = None
) -> Outcome:
    """With aijcusparse. A cusparseSpGEMM in GAMG's set-up now and then never returns."""
    with _command_for(matrix, b, points) as command:
        for _ in range(_GPU_TRIES):
            try:
                return _outcome(
                    [*command, "aijcusparse"], env=_environment(options), timeout=_GPU_SECONDS
                )
            except subprocess.TimeoutExpired:
                print(f"Stopped after {_GPU_SECONDS} s: {options} on {b.size} rows", flush=True)
    raise TimeoutError(f"PETSc did not finish in any of {_GPU_TRIES} tries")


def _environment(options: str) -> dict[str, str]:
    # Python's copy of the environment lacks what MPI added, which would break the child's.
    return os.environ | {"PETSC_OPTIONS": f"{os.environ.get('PETSC_OPTIONS', '')} {options}"}


@contextlib.contextmanager
def _command_for(
    matrix: scipy.sparse.csr_array, b: np.ndarray, points: np.ndarray | None
) -> Iterator[list[str]]:
    points = np.zeros(0) if points is None else points
    with tempfile.TemporaryDirectory() as folder:
        for number, array in enumerate((matrix.data, matrix.indices, matrix.indptr, b, points)):
            np.save(Path(folder, str(number)), array)
        yield [sys.executable, "-m", __name__, folder]


def _outcome(command: list[str], **settings: Any) -> Outcome:
    set_up, solve, steps, residual = subprocess.check_output(command, **settings).split()[-4:]
    return Outcome(float(set_up), float(solve), int(steps), float(residual))


def _solve(
    matrix: scipy.sparse.csr_array,
    rhs: np.ndarray,
    points: np.ndarray,
    type_name: str,
    wait: Callable[[], object],
) -> Outcome:
    block_size = 3 if points.size else 1
    A = from_rows(matrix.shape, lambda start, stop: matrix[start:stop], block_size=block_size)
    A.convert(type_name)
    if points.size:
        set_rigid_body_modes(A, points)
    x, b = A.createVecs()
    b.setArray(rhs[slice(*b.getOwnershipRange())])
    A.mult(b, x)
    ksp = PETSc.KSP().create()
    ksp.setOperators(A)
    ksp.setFromOptions()
    set_up, solve = (measure.once(f, wait) for f in (ksp.setUp, lambda: ksp.solve(b, x)))
    return Outcome(set_up, solve, ksp.its, (b - A @ x).norm() / b.norm())


def _as_the_child(folder: str, type_name: str) -> None:
    *arrays, rhs, points = (np.load(Path(folder, f"{number}.npy"), "r") for number in range(5))
    matrix = scipy.sparse.csr_array(tuple(arrays), (rhs.size, rhs.size))
    wait = PETSc.COMM_WORLD.barrier
    if type_name == "aijcusparse":
        import cupy

        wait, corner = cupy.cuda.runtime.deviceSynchronize, slice(_WARM_UP_ROWS)
        _solve(matrix[corner, corner], rhs[corner], points, type_name, wait)
    PETSc.Sys.Print(*_solve(matrix, rhs, points, type_name, wait))


if __name__ == "__main__":
    _as_the_child(*sys.argv[1:])
