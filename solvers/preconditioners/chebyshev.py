"""Chebyshev's iteration over Jacobi, as a preconditioner."""

from __future__ import annotations

from typing import Any

from mattypes.core.options import Option

from ..core.arguments import whole_number
from ..core.diagonal import Diagonal
from ..core.operator import DeviceOperator
from ..core.preconditioner import Preconditioner
from ..core.preconditioner_method import PreconditionerMethod, Problem
from . import spectrum
from .jacobi import inverse_diagonal
from .polynomial import Polynomial, chebyshev_first_kind

_EIGENVALUE_RATIO = 30  # The largest eigenvalue over the smallest that the polynomial aims at.


class Chebyshev(PreconditionerMethod):
    """Chebyshev's iteration over Jacobi, for a Hermitian definite matrix."""

    name = "chebyshev"
    options = (Option("sweeps", "-pc_sweeps", "The degree of the polynomial", range(1, 2**31)),)

    def __init__(self, sweeps: int = 3) -> None:
        self._sweeps = sweeps

    def setup(self, problem: Problem) -> DeviceOperator:
        A, space = problem.operator, problem.space
        M = inverse_diagonal(A)
        assert isinstance(M, Diagonal)
        is_empty = not space.comm.sum(space.size)
        upper = 1.0 if is_empty else float(spectrum.largest_eigenvalue(A, M)[1])
        if not upper:
            raise ValueError("chebyshev needs a Hermitian definite matrix, and this one is not")
        coefficients = chebyshev_first_kind(self._sweeps, upper / _EIGENVALUE_RATIO, upper)
        return Polynomial(A, M, coefficients)


def chebyshev(A: Any, sweeps: int = 3) -> Preconditioner:
    """Chebyshev's iteration over Jacobi.

    It aims at the eigenvalues within a factor of 30 of the largest, which Lanczos estimates.

    Parameters
    ----------
    A : Matrix, sparse matrix or dense array
        A Hermitian definite matrix.
    sweeps : int
        The number of sweeps. Each but the first costs one SpMV.

    Returns
    -------
    Preconditioner

    Examples
    --------
    >>> from mattypes import solvers
    >>> A = np.array([[2.0, -1.0], [-1.0, 2.0]])
    >>> solvers.cg(A, [1.0, 1.0], preconditioner=solvers.chebyshev(A, sweeps=4)).x.round(6)
    array([1., 1.])
    """
    return Preconditioner(A, Chebyshev, sweeps=whole_number("sweeps", sweeps, 1))
