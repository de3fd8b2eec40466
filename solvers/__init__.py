"""Solvers that stay on the device: as plain functions, and by name in PETSc."""

if __name__ != "mattypes.solvers":
    raise ImportError("import this package as mattypes.solvers")

from mattypes.core.registry import register as _register

from .amg.method import Multigrid, multigrid
from .automatic import SolveError, solve
from .core.diagonal import Diagonal
from .core.linear_operator import LinearOperator
from .core.operator import DeviceOperator
from .core.preconditioner import Preconditioner
from .core.preconditioner_method import PreconditionerMethod, Problem
from .core.state import Reason
from .direct.factorization import QR, Fit, lstsq, qr
from .direct.lu import Factorization, SingularMatrixError, SparseCholesky, SparseLu, cholesky, lu
from .direct.method import SparseQr
from .eigen import Eigenpairs, lobpcg
from .krylov.bicgstab import BiCgStab
from .krylov.cg import ConjugateGradients
from .krylov.gmres import Gmres
from .krylov.minres import Minres
from .krylov.pgmres import PipelinedGmres
from .krylov.pipecg import PipelinedCg
from .krylov.result import ConvergenceWarning, Result
from .krylov.solver import Solver
from .preconditioners.chebyshev import Chebyshev, chebyshev
from .preconditioners.incomplete import IncompleteCholesky, IncompleteLu, icc, ilu
from .preconditioners.jacobi import Jacobi, PointBlockJacobi, jacobi
from .preconditioners.sor import Sor, sor
from .registration import register_krylov_method

cg = register_krylov_method(ConjugateGradients)
bicgstab = register_krylov_method(BiCgStab)
gmres = register_krylov_method(Gmres)
minres = register_krylov_method(Minres)
pipecg = register_krylov_method(PipelinedCg)
pgmres = register_krylov_method(PipelinedGmres)
for _method in (Jacobi, PointBlockJacobi, Chebyshev, Multigrid, SparseQr):
    _register(_method)
for _triangular in (IncompleteLu, IncompleteCholesky, Sor):
    _register(_triangular)
_register(SparseLu)
_register(SparseCholesky)

__all__ = [
    "QR",
    "ConvergenceWarning",
    "DeviceOperator",
    "Diagonal",
    "Eigenpairs",
    "Factorization",
    "Fit",
    "LinearOperator",
    "Preconditioner",
    "PreconditionerMethod",
    "Problem",
    "Reason",
    "Result",
    "SingularMatrixError",
    "SolveError",
    "Solver",
    "bicgstab",
    "cg",
    "chebyshev",
    "cholesky",
    "gmres",
    "icc",
    "ilu",
    "jacobi",
    "lobpcg",
    "lstsq",
    "lu",
    "minres",
    "multigrid",
    "pgmres",
    "pipecg",
    "qr",
    "solve",
    "sor",
]
