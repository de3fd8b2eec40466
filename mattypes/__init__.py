"""GPU sparse matrix types for Python and PETSc.

Importing this registers every type with PETSc, now or when PETSc is initialised. It touches no GPU.
"""

from . import petsc
from .api import create, read, stats
from .layout import Layout
from .matrix import Matrix
from .ops.csr import Pattern
from .options import Option
from .registry import register

__version__ = "0.1.0"
__all__ = ["Layout", "Matrix", "Option", "Pattern", "create", "read", "register", "stats"]

petsc.install()
