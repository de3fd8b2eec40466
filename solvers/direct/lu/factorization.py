"""The Python interface of LU and Cholesky: `lu`, `cholesky` and the class `Factorization`."""

from __future__ import annotations

from typing import Any

from mattypes.backend import Array

from ...core.linear_operator import LinearOperator
from ...core.operator import DeviceOperator
from ...core.preconditioner import Preconditioner
from ...core.space import VectorSpace
from .method import SparseCholesky, SparseLu


class Factorization(Preconditioner):
    """A sparse LU or Cholesky factorisation. Make one with `lu` or `cholesky`.

    It follows its matrix: new values are factored at the next use, on a GPU with the old analysis.
    Threads may share it.

    As a `LinearOperator` it is the inverse. ``F @ b`` is ``F.solve(b)``, ``F.H`` is the adjoint
    solve, and a Krylov solver can take F as its preconditioner. ``F.describe()`` tells the device,
    the size of the factors and their accuracy.

    Examples
    --------
    >>> A = mattypes.create("csrcuda", np.diag([1.0, 2]))
    >>> F = mattypes.solvers.lu(A)
    >>> A.scale(2)
    >>> F @ [2, 2]
    array([1. , 0.5])
    """

    def solve(self, b: Any, *, adjoint: bool = False, transposed: bool = False) -> Array:
        """Solve ``A x = b``, and refine x until its backward error is that of rounding.

        Parameters
        ----------
        b : array_like
            A vector, or several as the columns of a 2-D array, on the host or the GPU.
        adjoint : bool, default False
            Solve with the conjugate transpose of A, with the same factors.
        transposed : bool, default False
            Solve with the transpose of A, with the same factors.

        Returns
        -------
        array
            x, with the shape of `b` and A's scalar type, made complex if `b` is. It is a CuPy array
            if `b` is on the GPU, and else a NumPy array.

        Warns
        -----
        RuntimeWarning
            If iterative refinement does not converge. The message estimates the error.

        Examples
        --------
        >>> F = mattypes.solvers.lu([[2.0, 1], [0, 4]])
        >>> F.solve([4, 8])
        array([1., 2.])
        >>> F.solve([2, 9], transposed=True)
        array([1., 2.])
        """
        if adjoint and transposed:
            raise ValueError("give either adjoint or transposed")
        return apply_inverse(self, b, "H" if adjoint else "T" if transposed else "N")


def apply_inverse(F: LinearOperator, b: Any, trans: str) -> Array:
    """F b, F^T b or F^H b, for a `trans` of "N", "T" or "H". F is square, and b may be complex."""
    F = F if trans == "N" else F.H if trans == "H" else _Transpose(F)
    return F.matvec(b)


class _Transpose(LinearOperator):
    def __init__(self, original: LinearOperator) -> None:
        self._original, self.shape, self.dtype = original, original.shape, original.dtype
        self.backend, self.matrices = original.backend, original.matrices

    def on(self, space: VectorSpace) -> DeviceOperator:
        return self._original.on(space).transpose()


def lu(A: Any) -> Factorization:
    """Compute the sparse LU factorisation of a square matrix, by cuDSS on a GPU.

    Parameters
    ----------
    A : Matrix, sparse matrix or array_like
        A `Matrix` is factored on its own device. Anything else is first passed to `create`.

    Returns
    -------
    Factorization
        The factorisation, which follows later changes of a `Matrix`.

    Raises
    ------
    SingularMatrixError
        If A is singular to working precision. `qr` solves such systems.
    ValueError
        If A is not square, or holds an infinity or a NaN.
    RuntimeError
        If A is on a GPU, and cuDSS is not installed.
    MemoryError
        If the factors do not fit in the device's memory.

    Examples
    --------
    >>> mattypes.solvers.lu([[0.0, 1], [2, 1]]).solve([3, 5])
    array([1., 3.])
    """
    return Factorization(A, SparseLu)


def cholesky(
    A: Any, *, hermitian: bool | None = None, check_symmetry: bool = True
) -> Factorization:
    """Factor a symmetric or Hermitian matrix, which may be indefinite, by cuDSS on a GPU.

    The factors are L D L^T or L D L^H, and come from the upper triangle alone. The errors are
    those of `lu`.

    Parameters
    ----------
    A : Matrix, sparse matrix or array_like
        The whole matrix, or its upper triangle. A `Matrix` is factored on its own device.
    hermitian : bool, optional
        Whether a complex A is Hermitian, or else symmetric. By default its entries tell.
    check_symmetry : bool, default True
        Whether to warn if A has a lower triangle that does not mirror the upper one.

    Returns
    -------
    Factorization
        The factorisation, which follows later changes of a `Matrix`.

    Examples
    --------
    >>> mattypes.solvers.cholesky([[2.0, 1], [1, 0]]).solve([4, 1])
    array([1., 2.])
    """
    return Factorization(A, SparseCholesky, hermitian=hermitian, check_symmetry=check_symmetry)
