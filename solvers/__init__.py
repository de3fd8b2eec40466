"""Solvers that stay on the device: as plain functions, and by name in PETSc."""

from .functions import Result, bicgstab, cg, gmres
from .krylov.state import Reason
from .preconditioners import Preconditioner, chebyshev, jacobi, multigrid

__all__ = [
    "Preconditioner",
    "Reason",
    "Result",
    "bicgstab",
    "cg",
    "chebyshev",
    "gmres",
    "jacobi",
    "multigrid",
]
