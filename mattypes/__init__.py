"""GPU sparse matrix types for Python and PETSc.

Importing this registers every type with PETSc, now or when PETSc is initialised. It touches no GPU.
"""

from . import petsc, solvers
from .api import create, from_triplets, read, stats
from .assembly import Plan
from .layout import Layout, Proposal, Source
from .matrix import Matrix
from .ops.csr import Pattern
from .options import Option
from .products import matmul, ptap
from .registry import SolverType, register

__version__ = "0.1.0"
__all__ = [
    "Layout",
    "Matrix",
    "Option",
    "Pattern",
    "Plan",
    "Proposal",
    "SolverType",
    "Source",
    "create",
    "from_triplets",
    "matmul",
    "ptap",
    "read",
    "register",
    "solvers",
    "stats",
]

petsc.install()
