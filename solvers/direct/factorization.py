"""The Python interface of the sparse QR: `qr`, `lstsq` and the class `QR`."""

from __future__ import annotations

import contextlib
import functools
import numbers
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from mattypes.backend import Array
from mattypes.core import locking
from mattypes.core.matrix import Matrix, state_of
from mattypes.core.operands import as_array, on_gpu, stream_scope
from mattypes.sparse.triplets import check_castable

from ..core.complex_parts import apply_by_parts
from ..core.conversion import as_matrix
from ..core.linear_operator import LinearOperator
from ..core.operator import DeviceOperator
from ..core.space import VectorSpace
from .multifrontal import LeastSquaresSolver
from .operator import SolveOperator, warn_if_inaccurate, warning_check


class QR(LinearOperator):
    """A sparse QR factorisation, ``A[:, order] = Q R``. Make one with `qr`.

    It follows its matrix: new values are factored at the next use, and the symbolic analysis is
    repeated only for a new pattern. Threads may share it.

    As a `LinearOperator` it is the solve, so its shape is that of A^H. ``F @ b`` is ``F.solve(b)``,
    ``F.H`` is the adjoint solve, and a Krylov solver can take F as its preconditioner.

    Attributes
    ----------
    rank : int
        The numerical rank of A.
    R : scipy.sparse.csr_array
        The upper triangular factor, with `rank` rows.
    order : numpy.ndarray
        The order of the columns. The first `rank` of them are independent.
    of_adjoint : bool
        True for a wide matrix of full rank. `R` and `order` then belong to A^H.
    row_weights : numpy.ndarray or None
        If not None, `R` belongs to the matrix with its rows multiplied by these powers of two.

    Examples
    --------
    >>> A = np.array([[3.0, 0], [4, 5], [0, 4]])
    >>> F = mattypes.solvers.qr(A)
    >>> F.rank, F.of_adjoint, F.row_weights
    (2, False, None)
    >>> R, permuted = F.R.toarray(), A[:, F.order]
    >>> np.allclose(R.T @ R, permuted.T @ permuted)
    True
    """

    def __init__(self, A: Matrix, order: np.ndarray | None, tolerance: float | None) -> None:
        self._state, self._order, self._tolerance = state_of(A), order, tolerance
        self.shape, self.dtype = A.shape[::-1], A.dtype
        self.backend, self.matrices = self._state.backend, (self._state,)
        self._solver: LeastSquaresSolver | None = None
        self._pattern_version = self._version = -1
        with self._current_solver():  # This factors the matrix, so that `qr` raises any error.
            pass

    @contextlib.contextmanager
    def _current_solver(self) -> Iterator[LeastSquaresSolver]:
        """Lock the matrix, enter `set_up()`, and factor again if the matrix has changed."""
        state = self._state
        with locking.hold(state.lock):
            offload = state.offload("a factorisation")
            backend = offload.backend
            with backend.set_up():
                if self._solver is None or offload.pattern_version != self._pattern_version:
                    self._solver = None  # Free the old factors before the new ones are allocated.
                    self._solver = LeastSquaresSolver(
                        backend,
                        offload.counters,
                        offload.read_pattern(),
                        transposed=state.transposed,
                        order=self._order,
                    )
                    self._pattern_version = offload.pattern_version
                if self._version != state.version:
                    self._solver.factorize(offload.read_device_values(), self._tolerance)
                    self._version = state.version
                yield self._solver

    def on(self, space: VectorSpace) -> DeviceOperator:
        """The solve with the current factors, as the Krylov methods apply it."""
        with self._current_solver() as solver:
            return SolveOperator(space, solver, warning_check)

    @property
    def rank(self) -> int:
        """The numerical rank of A."""
        with self._current_solver() as solver:
            return solver.rank

    @property
    def of_adjoint(self) -> bool:
        """Whether A^H was factored in place of A, as it is for a wide matrix of full rank."""
        with self._current_solver() as solver:
            return solver.of_adjoint

    @property
    def order(self) -> np.ndarray:
        """The order of the columns of the factored matrix. The first `rank` are independent."""
        with self._current_solver() as solver:
            return solver.order()

    @property
    def R(self) -> Any:
        """The upper triangular factor, as a SciPy matrix with `rank` rows."""
        with self._current_solver() as solver:
            return solver.r_factor()

    @property
    def row_weights(self) -> np.ndarray | None:
        """The powers of two that the rows were multiplied by, or None.

        Rows are scaled only if their norms differ too much. `R` then belongs to the scaled matrix,
        but `solve` still solves with A.
        """
        with self._current_solver() as solver:
            return solver.row_weights()

    def describe(self) -> str:
        """Summarise the factorisation.

        Returns
        -------
        str
            Lines with the device, the rank, the fronts, the flops and the memory.

        Examples
        --------
        >>> print(mattypes.solvers.qr(np.ones((3, 2))).describe())
        multifrontal QR of A on ...
        rank 1 of 2, at a tolerance of 2.2e-14
        1 fronts in 1 levels, up to 3 x 2
        3 entries in R, 3.20e+01 flops, 0.0 MiB
        """
        with self._current_solver() as solver:
            return "\n".join(solver.describe())

    def solve(self, b: Any, *, adjoint: bool = False) -> Array:
        """Find the x that minimises the 2-norm of ``b - A x``.

        If A is wide and of full rank, x is the solution of minimum norm. If A is rank-deficient,
        x is a basic solution: it is zero in the dependent columns ``order[rank:]``.

        Parameters
        ----------
        b : array_like
            A vector, or several as the columns of a 2-D array, on the host or the GPU.
        adjoint : bool, default False
            Apply the conjugate transpose of the map from b to x, with the same factors. If A has
            full rank, this solves with A^H in place of A. Otherwise it gives the solution of
            minimum norm of those equations of ``A^H x = b`` that belong to independent columns.

        Returns
        -------
        array
            x, with as many dimensions as `b` and A's scalar type, made complex if `b` is. It is a
            CuPy array if `b` is on the GPU, and else a NumPy array.

        Warns
        -----
        RuntimeWarning
            If iterative refinement does not converge. The message estimates the error.

        Examples
        --------
        >>> F = mattypes.solvers.qr([[2.0, 1], [0, 4]])
        >>> F.solve([4, 8])
        array([1., 2.])
        >>> F.solve([2, 9], adjoint=True)
        array([1., 2.])
        """
        solve = functools.partial(self._solve, adjoint=adjoint)
        return apply_by_parts(self.backend, self.dtype, solve, b)

    def _solve(self, b: Any, *, adjoint: bool) -> Array:
        backend, offload = self.backend, self._state.offload("a solve")
        b_length, x_length = self.shape if adjoint else self.shape[::-1]
        with locking.hold(self._state.lock), stream_scope(backend, b):
            given = as_array(backend, b)
            if given.ndim not in (1, 2) or len(given) != b_length:
                raise ValueError(f"b has shape {given.shape}, and needs {b_length} rows")
            check_castable(given.dtype, self.dtype, "b")
            block = (given.T if given.ndim == 2 else given[None]).astype(self.dtype, order="C")
            # x is allocated here, because arrays that are made inside `set_up()` are scratch.
            x = (backend.result if on_gpu(b) else np.empty)((len(block), x_length), self.dtype)
            with self._current_solver() as solver:
                if on_gpu(b):
                    x[...], error = solver.solve(block, adjoint=adjoint)
                else:
                    block = backend.upload(block, offload.counters)
                    solution, error = solver.solve(block, adjoint=adjoint)
                    backend.copy_out(solution.ravel(), x.ravel(), offload.counters)
        warn_if_inaccurate(error)
        return x.T if given.ndim == 2 else x[0]


class Fit(NamedTuple):
    """The result of `lstsq`.

    Attributes
    ----------
    x : array
        The least-squares solution.
    rank : int
        The numerical rank of A.

    Examples
    --------
    >>> mattypes.solvers.lstsq([[1.0], [1.0]], [1, 3])
    Fit(x=array([2.]), rank=1)
    """

    x: Array
    rank: int


def qr(A: Any, *, order: Any = None, tolerance: float | None = None) -> QR:
    """Compute the sparse QR factorisation of a matrix of any shape and rank.

    Parameters
    ----------
    A : Matrix, sparse matrix or array_like
        A `Matrix` is factored on its own device. Anything else is first passed to `create`.
    order : array_like of int, optional
        A fill-reducing order of the columns, or of the rows if A is wide. The default is METIS's
        nested dissection. It is rearranged into an equivalent order, which `QR.order` gives.
    tolerance : float, optional
        A column is dependent if at most this fraction of its norm remains after the columns before
        it are eliminated. The default for m x n is 20 (m + n) epsilon, at most 1.5e-8; in float32
        it is 10 sqrt(m + n) epsilon. Only the default is lowered for an ill-conditioned matrix.

    Returns
    -------
    QR
        The factorisation, which follows later changes of a `Matrix`.

    Raises
    ------
    ValueError
        If A holds an infinity or a NaN.
    MemoryError
        If the factors would not fit in the device's free memory.

    Examples
    --------
    >>> F = mattypes.solvers.qr([[1.0, 0], [1, 1], [1, 2]])
    >>> F.rank
    2
    >>> F.solve([1, 3, 5])
    array([1., 2.])
    """
    matrix = as_matrix(A)
    if tolerance is not None and not (
        isinstance(tolerance, numbers.Real) and 0 <= float(tolerance) < 1
    ):
        raise ValueError(
            f"tolerance is a fraction of a column's norm, from 0 to below 1, not {tolerance!r}"
        )
    if order is not None:
        order, count = np.asarray(order), min(matrix.shape)
        if order.shape != (count,) or not np.array_equal(np.sort(order), np.arange(count)):
            raise ValueError(f"order must hold each number from 0 to {count - 1} once")
        order = order.astype(np.int32)
    return QR(matrix, order, None if tolerance is None else float(tolerance))


def lstsq(A: Any, b: Any, *, order: Any = None, tolerance: float | None = None) -> Fit:
    """Find the x that minimises the 2-norm of ``b - A x``, by a sparse QR factorisation.

    To solve with the same matrix again, keep the result of `qr` instead.

    Parameters
    ----------
    A : Matrix, sparse matrix or array_like
        A matrix of any shape and rank.
    b : array_like
        A vector, or several as the columns of a 2-D array, on the host or the GPU.
    order : array_like of int, optional
        A fill-reducing order of the columns, as for `qr`.
    tolerance : float, optional
        The rank tolerance, as for `qr`.

    Returns
    -------
    Fit
        The pair ``(x, rank)``. x is as `QR.solve` returns it.

    Examples
    --------
    Fit a line to three points:

    >>> x, rank = mattypes.solvers.lstsq([[1.0, 0], [1, 1], [1, 2]], [1, 2, 6])
    >>> x, rank
    (array([0.5, 2.5]), 2)
    """
    matrix = as_matrix(A)
    with locking.hold(state_of(matrix).lock):
        factorization = qr(matrix, order=order, tolerance=tolerance)
        return Fit(factorization.solve(b), factorization.rank)
