"""For the commands that one process does alone, even under mpiexec, and with PETSc or without."""

import os
from typing import Any

from mattypes.cli.job import Job

# Asking MPI itself would start it, and these commands also serve where there is none.
_JOB_SIZES = ("OMPI_COMM_WORLD_SIZE", "PMI_SIZE")


def is_spare_rank() -> bool:
    """Whether this is a rank other than the first, and so has nothing to do."""
    return _has_other_ranks() and Job().rank > 0


def start_petsc(*options: str) -> Any:
    """The PETSc module, whose world is this process. Raises ImportError or RuntimeError."""
    import petsc4py

    comm = None
    if _has_other_ranks():
        from mpi4py import MPI

        comm = MPI.COMM_SELF
    petsc4py.init(["mattypes", "-no_signal_handler", *options], comm=comm)
    from petsc4py import PETSc

    return PETSc


def _has_other_ranks() -> bool:
    return any(os.environ.get(name, "1") != "1" for name in _JOB_SIZES)
