"""Eigenvalue solvers."""

from .result import Eigenpairs
from .solver import lobpcg

__all__ = ["Eigenpairs", "lobpcg"]
