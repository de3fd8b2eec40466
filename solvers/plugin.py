"""Registers the solvers by name, as a package from outside would."""

import functools
import importlib
from typing import Any

from mattypes.registry import SolverType, register


def _context(kind: str, name: str) -> Any:
    """Those modules need PETSc to have started."""
    return getattr(importlib.import_module(f"{__package__}.petsc.{kind}"), name)()


for _kind, _name, _class, _help in (
    ("ksp", "cgcuda", "Cg", "Conjugate gradients"),
    ("ksp", "bcgscuda", "Bcgs", "BiCGStab"),
    ("ksp", "gmrescuda", "Gmres", "Restarted GMRES, flexible as an option"),
    ("pc", "amgcuda", "Amg", "Algebraic multigrid by smoothed aggregation"),
):
    register(SolverType(_kind, _name, functools.partial(_context, _kind, _class), _help))
