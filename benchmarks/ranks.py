"""A solve by PETSc alone on the host's cores, as a peer. Importing this starts PETSc."""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import scipy.sparse
from petsc4py import PETSc

from mattypes.petsc.assembly import from_rows

from . import measure

RANKS = 16
# The longest solve takes under a minute; ranks that stall must not hold up the other benchmarks.
_LIMIT_SECONDS = 120


def set_rigid_body_modes(A: PETSc.Mat, points: np.ndarray) -> None:
    first, last = (row // 3 for row in A.getOwnershipRange())
    own = PETSc.Vec().createWithArray(np.array(points[first:last]).ravel(), bsize=3)
    A.setNearNullSpace(PETSc.NullSpace().createRigidBody(own))


def solve(
    matrix: scipy.sparse.csr_array, b: np.ndarray, options: str, points: np.ndarray | None = None
) -> tuple[float, ...]:
    """The seconds of set-up and of the solve, the steps, and the true residual."""
    arrays = (
        matrix.data,
        matrix.indices,
        matrix.indptr,
        b,
        np.zeros(0) if points is None else points,
    )
    with tempfile.TemporaryDirectory() as folder:
        for number, array in enumerate(arrays):
            np.save(Path(folder, str(number)), array)
        command = ["mpiexec", "-n", str(RANKS), sys.executable, "-m", __name__, folder]
        # Python's copy of the environment lacks what MPI added, which would break the child's.
        petsc_options = f"{os.environ.get('PETSC_OPTIONS', '')} {options}"
        environment = os.environ | {"OMP_NUM_THREADS": "1", "PETSC_OPTIONS": petsc_options}
        environment.setdefault("MPIEXEC_TIMEOUT", str(_LIMIT_SECONDS))
        return tuple(map(float, subprocess.check_output(command, env=environment).split()[-4:]))


def _as_one_of_the_ranks(folder: str) -> None:
    *arrays, rhs, points = (np.load(Path(folder, f"{number}.npy"), "r") for number in range(5))
    matrix = scipy.sparse.csr_array(tuple(arrays), (rhs.size, rhs.size))
    block_size = 3 if points.size else 1
    A = from_rows(matrix.shape, lambda start, stop: matrix[start:stop], block_size=block_size)
    if points.size:
        set_rigid_body_modes(A, points)
    x, b = A.createVecs()
    b.setArray(rhs[slice(*b.getOwnershipRange())])
    ksp = PETSc.KSP().create()
    ksp.setOperators(A)
    ksp.setFromOptions()
    times = [
        measure.once(f, PETSc.COMM_WORLD.barrier) for f in (ksp.setUp, lambda: ksp.solve(b, x))
    ]
    PETSc.Sys.Print(*times, ksp.its, (b - A @ x).norm() / b.norm())


if __name__ == "__main__":
    _as_one_of_the_ranks(sys.argv[1])
