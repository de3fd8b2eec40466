"""Solvers that stay on the device: as plain functions, and by name in PETSc."""

from .factorization import QR, Fit, lstsq, qr
from .functions import Result, bicgstab, cg, gmres
from .krylov.state import Reason
from .krylov.stopping import ConvergenceWarning
from .preconditioners import Preconditioner, chebyshev, jacobi, multigrid

__all__ = [
    "QR",
    "ConvergenceWarning",
    "Fit",
    "Preconditioner",
    "Reason",
    "Result",
    "bicgstab",
    "cg",
    "chebyshev",
    "gmres",
    "jacobi",
    "lstsq",
    "multigrid",
    "qr",
]
