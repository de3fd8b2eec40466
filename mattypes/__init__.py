"""GPU sparse matrix types for Python and PETSc.

Importing this registers every type with PETSc, now or when PETSc is initialised. It touches no GPU.
"""

import importlib
from types import ModuleType

from . import formats, solvers
from .api import create, from_triplets, matmul, ptap, read, stats
from .core.assembly import Plan
from .core.layout import Layout, Proposal, Source
from .core.matrix import Matrix
from .core.options import Option
from .core.registry import SolverType, register
from .petsc import startup
from .solvers.registration import hook_petsc_solvers
from .sparse.csr import Pattern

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


def __getattr__(name: str) -> ModuleType:
    """These packages are slow to import, so they are imported at their first use."""
    if name in ("io", "linalg", "torch"):
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


for _layout_type in formats.BUILT_IN_TYPES:
    register(_layout_type)
startup.install(hook_petsc_solvers)
