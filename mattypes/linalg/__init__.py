"""The solvers of `scipy.sparse.linalg`, with SciPy's signatures and results, on the GPU.

They take NumPy or CuPy arrays, and return their results on the side where b is. Without a GPU they
run on the host. The manual's page for SciPy users lists what differs.

Every other name of `scipy.sparse.linalg` is SciPy's own, and runs on the host.
"""

from typing import Any as _Any

import scipy.sparse.linalg as _scipys
from scipy.sparse.linalg import (
    LinearOperator,
    MatrixRankWarning,
    aslinearoperator,
    norm,
)

from .direct import factorized, spilu, splu, spsolve, spsolve_triangular
from .eigen import lobpcg
from .iterative import bicgstab, cg, gmres, minres
from .least_squares import lsmr, lsqr
from .superlu import SuperLU

__all__ = [
    "LinearOperator",
    "MatrixRankWarning",
    "SuperLU",
    "aslinearoperator",
    "bicgstab",
    "cg",
    "factorized",
    "gmres",
    "lobpcg",
    "lsmr",
    "lsqr",
    "minres",
    "norm",
    "spilu",
    "splu",
    "spsolve",
    "spsolve_triangular",
]


def __getattr__(name: str) -> _Any:
    """So a script that also calls `eigsh` or `expm` still needs only one changed import."""
    if name in _scipys.__all__:
        return getattr(_scipys, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
