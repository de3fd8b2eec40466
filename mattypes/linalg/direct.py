"""SciPy's direct functions: `spsolve`, `splu`, `spilu`, `factorized` and `spsolve_triangular`."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse
import scipy.sparse.linalg

from .. import solvers
from ..backend import Array
from ..core.matrix import Matrix, state_of
from ..core.operands import on_gpu
from ..solvers.core.conversion import device_name, is_operator
from ..solvers.direct.lu.factorization import apply_inverse
from .inputs import (
    check_rows,
    columns_of,
    in_double,
    matrix_of,
    module_of,
    on_host,
    result_type,
    unwrapped,
)
from .superlu import SuperLU
from .triangular import PermutedFactors, TriangularSolve

_ORDERINGS = "NATURAL", "MMD_ATA", "MMD_AT_PLUS_A", "COLAMD"
_COLUMNS_AT_ONCE = 64  # Of a sparse b, which are dense while they are solved for.


def spsolve(A: Any, b: Any, permc_spec: str | None = None, use_umfpack: bool = True) -> Any:
    """Solve A x = b by a sparse LU factorisation, which is cuDSS's on a GPU.

    Parameters
    ----------
    A : sparse matrix, Matrix or dense array
        A square matrix.
    b : array or sparse matrix
        A vector, or several as columns, on the host or on the GPU.
    permc_spec : {"NATURAL", "MMD_ATA", "MMD_AT_PLUS_A", "COLAMD"}, optional
    use_umfpack : bool
        These two choose among SciPy's ways to the same x, and have no effect here.

    Returns
    -------
    array or sparse matrix
        x, on the side where b is. It is a vector if b has one column, and else sparse if b is.

    Warns
    -----
    MatrixRankWarning
        If A is singular to working precision. x is then all NaN.

    Examples
    --------
    >>> from mattypes import linalg
    >>> linalg.spsolve(np.array([[0.0, 1], [2, 1]]), [3, 5])
    array([1., 3.])
    """
    _check_ordering(permc_spec)
    A, b = _square(A), b.to_scipy() if isinstance(b, Matrix) else b
    if hasattr(b, "tocsc"):
        check_rows(b.shape, A.shape[0])
        b = b.toarray() if b.shape[1:] in ((), (1,)) else b.tocsc()
    if not (is_sparse := hasattr(b, "tocsc")):
        b = columns_of(b, A.shape[0])
        b = b[:, 0] if b.shape[1:] == (1,) else b
    dtype = result_type(A, b)
    try:
        inverse = solvers.lu(matrix_of(A, in_double(result_type(A))))
    except solvers.SingularMatrixError as error:
        message = f"Matrix is exactly singular, or nearly so ({error})"
        warnings.warn(message, scipy.sparse.linalg.MatrixRankWarning, stacklevel=2)
        inverse = None

    def solve(columns: Array) -> Array:
        if inverse is None:
            return module_of(columns).full(columns.shape, np.nan, dtype)
        return inverse.solve(columns).astype(dtype, copy=False)

    return _solve_sparse(solve, b, like=A) if is_sparse else solve(b)


def _solve_sparse(solve: Callable[[Array], Array], b: Any, like: Any) -> Any:
    """x is CSR only if the matrix `like` is, and SciPy's matrix or array as that is."""
    sparse = sys.modules["cupyx.scipy.sparse"] if on_gpu(b.data) else scipy.sparse
    starts = range(0, max(b.shape[1], 1), _COLUMNS_AT_ONCE)
    blocks = [sparse.csc_matrix(solve(b[:, k : k + _COLUMNS_AT_ONCE].toarray())) for k in starts]
    x = sparse.hstack(blocks, format="csc")
    if sparse is scipy.sparse and not isinstance(like, scipy.sparse.spmatrix):
        x = scipy.sparse.csc_array(x)
    return x.tocsr() if getattr(like, "format", None) == "csr" else x


def splu(
    A: Any,
    permc_spec: str | None = None,
    diag_pivot_thresh: float | None = None,
    relax: int | None = None,
    panel_size: int | None = None,
    options: dict[str, Any] | None = None,
) -> SuperLU:
    """Compute the sparse LU factorisation of a square matrix, by cuDSS on a GPU.

    Parameters
    ----------
    A : sparse matrix, Matrix or dense array
        It is copied.
    permc_spec, diag_pivot_thresh, relax, panel_size, options : optional
        SciPy's settings. They govern only the attributes `L`, `U`, `perm_r`, `perm_c` and `nnz` of
        the result. A solve is refined to the level of rounding whatever they are.

    Returns
    -------
    SuperLU

    Raises
    ------
    RuntimeError
        If A is singular to working precision.

    Examples
    --------
    >>> from mattypes import linalg
    >>> linalg.splu(np.array([[0.0, 1], [2, 1]])).solve([3, 5])
    array([1., 3.])
    """
    _check_ordering(permc_spec)
    A = _square(A)
    dtype = result_type(A)
    settings = permc_spec, diag_pivot_thresh, relax, panel_size, options and dict(options)
    # SciPy checks the settings now, and not at the first use of the factors.
    scipy.sparse.linalg.splu(scipy.sparse.eye_array(1, format="csc"), *settings)
    matrix = matrix_of(A, in_double(dtype), copy=True)
    try:
        inverse = solvers.lu(matrix)
    except solvers.SingularMatrixError as error:
        raise RuntimeError(f"Factor is exactly singular, or nearly so ({error})") from None
    return SuperLU(
        inverse, dtype, lambda: scipy.sparse.linalg.splu(on_host(matrix).astype(dtype), *settings)
    )


def spilu(
    A: Any,
    drop_tol: float | None = None,
    fill_factor: float | None = None,
    drop_rule: Any = None,
    permc_spec: str | None = None,
    diag_pivot_thresh: float | None = None,
    relax: int | None = None,
    panel_size: int | None = None,
    options: dict[str, Any] | None = None,
) -> SuperLU:
    """Compute SciPy's incomplete LU factors on the host, and solve with them on the device.

    `mattypes.solvers.ilu` also factors on the device, but drops by level and not by size.

    Parameters
    ----------
    A : sparse matrix, Matrix or dense array
        A square matrix.
    drop_tol : float, optional
        The relative size below which an entry is dropped, 1e-4 by default.
    fill_factor : float, optional
        A bound on the entries of the factors over those of A, 10 by default.
    drop_rule, permc_spec, diag_pivot_thresh, relax, panel_size, options : optional
        SciPy's other settings, which are passed on to it.

    Returns
    -------
    SuperLU

    Raises
    ------
    RuntimeError
        If a factor is singular.

    Examples
    --------
    >>> from mattypes import linalg
    >>> A = np.array([[4.0, 1], [-2, 3]])
    >>> linalg.gmres(A, [5, 1], M=linalg.spilu(A))
    (array([1., 1.]), 0)
    """
    A = _square(A)
    dtype = result_type(A)
    dropping = drop_tol, fill_factor, drop_rule
    settings = permc_spec, diag_pivot_thresh, relax, panel_size, options
    factors = scipy.sparse.linalg.spilu(on_host(A).astype(dtype), *dropping, *settings)
    device = device_name(state_of(A).backend) if isinstance(A, Matrix) else None
    try:
        inverse = PermutedFactors(factors, in_double(dtype) if dtype.kind == "c" else dtype, device)
    except np.linalg.LinAlgError:
        raise RuntimeError("Factor is exactly singular: U has a zero on its diagonal") from None
    return SuperLU(inverse, dtype, lambda: factors)


def factorized(A: Any) -> Callable[[Any], Array]:
    """Factor a square matrix, and return the function that solves with it: ``splu(A).solve``.

    Parameters
    ----------
    A : sparse matrix, Matrix or dense array
        It is copied.

    Returns
    -------
    callable

    Examples
    --------
    >>> from mattypes import linalg
    >>> solve = linalg.factorized(np.array([[0.0, 1], [2, 1]]))
    >>> solve([3, 5])
    array([1., 3.])
    """
    return splu(A).solve


def spsolve_triangular(
    A: Any,
    b: Any,
    lower: bool = True,
    overwrite_A: bool = False,
    overwrite_b: bool = False,
    unit_diagonal: bool = False,
) -> Array:
    """Solve A x = b for a triangular A, by substitution on the device.

    Parameters
    ----------
    A : sparse matrix, Matrix or dense array
        A square matrix.
    b : array
        A vector, or several as columns, on the host or on the GPU.
    lower : bool
        Whether A is lower triangular, or else upper.
    overwrite_A, overwrite_b : bool
        Permission to change the arguments. They are never changed.
    unit_diagonal : bool
        Take the diagonal for ones, whatever is stored there.

    Returns
    -------
    array
        x, of the shape of b and on its side.

    Raises
    ------
    numpy.linalg.LinAlgError
        If A has a zero on its diagonal, or a nonzero in its other triangle.

    Examples
    --------
    >>> from mattypes import linalg
    >>> linalg.spsolve_triangular(np.array([[2.0, 0], [1, 4]]), [2, 9])
    array([1., 2.])
    """
    A = _square(A)
    b = columns_of(b, A.shape[0])
    dtype, own_type = result_type(A, b), result_type(A)
    matrix = matrix_of(A, np.dtype(complex) if own_type.kind == "c" else np.finfo(dtype).dtype)
    shape = {"lower": bool(lower), "unit_diagonal": bool(unit_diagonal)}
    inverse = solvers.Preconditioner(matrix, TriangularSolve, **shape)
    return apply_inverse(inverse, b, "N").astype(dtype, copy=False)


def _square(A: Any) -> Any:
    A = unwrapped(A)
    if is_operator(A):
        raise TypeError(f"this needs the entries of a matrix, which a {type(A).__name__} lacks")
    if A.shape[0] != A.shape[1]:
        raise ValueError("can only factor square matrices, and A is {} x {}".format(*A.shape))
    return A


def _check_ordering(permc_spec: str | None) -> None:
    if permc_spec is not None and str(permc_spec).upper() not in _ORDERINGS:
        choices = ", ".join(_ORDERINGS)
        raise ValueError(f"permc_spec cannot be {permc_spec!r}; the choices are {choices}")
