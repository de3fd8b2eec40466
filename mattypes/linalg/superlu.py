"""`SuperLU`: what `splu` and `spilu` return."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from ..backend import Array
from ..solvers import LinearOperator
from ..solvers.direct.lu.factorization import apply_inverse
from .inputs import columns_of, result_type


class SuperLU:
    """A complete or incomplete LU factorisation, whose solves run on the device.

    Make one with `splu` or `spilu`. It keeps the values that the matrix had then. Given as `M` to
    an iterative solver, it is applied with no trip to the host.

    Attributes
    ----------
    shape : (int, int)
    dtype : numpy.dtype
    L, U, perm_r, perm_c, nnz
        Those of SciPy's factorisation, on the host. After `splu`, the first use of any of them
        runs that factorisation, because cuDSS does not give out its own factors.

    Examples
    --------
    >>> from mattypes import linalg
    >>> lu = linalg.splu(np.array([[2.0, 1], [0, 4]]))
    >>> lu.shape, lu.U.diagonal()
    ((2, 2), array([2., 4.]))
    """

    def __init__(
        self, inverse: LinearOperator, dtype: np.dtype, factor_on_host: Callable[[], Any]
    ) -> None:
        self.shape, self.dtype = inverse.shape, dtype
        self._inverse, self._factors = inverse, functools.cache(factor_on_host)

    def solve(self, rhs: Any, trans: str = "N") -> Array:
        """Solve with the factors.

        Parameters
        ----------
        rhs : array
            A vector, or several as columns, on the host or on the GPU. It may be complex.
        trans : {"N", "T", "H"}
            Solve with A, with its transpose, or with its conjugate transpose.

        Returns
        -------
        array
            x, of the shape of `rhs` and on its side.

        Examples
        --------
        >>> from mattypes import linalg
        >>> linalg.splu(np.array([[2.0, 1], [0, 4]])).solve([2, 9], trans="T")
        array([1., 2.])
        """
        if trans not in ("N", "T", "H", "n", "t", "h"):
            raise ValueError(f"trans must be N, T, or H, not {trans!r}")
        b = columns_of(rhs, self.shape[0])
        x = apply_inverse(self._inverse, b, trans.upper())
        return x.astype(result_type(self, b), copy=False)

    L = property(lambda self: self._factors().L)
    U = property(lambda self: self._factors().U)
    perm_r = property(lambda self: self._factors().perm_r)
    perm_c = property(lambda self: self._factors().perm_c)
    nnz = property(lambda self: self._factors().nnz)


def inverse_of(factorization: SuperLU) -> LinearOperator:
    """The solve, as the Krylov methods apply it."""
    return factorization._inverse
