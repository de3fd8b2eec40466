"""`LinearOperator`: the public face of everything that the solvers can apply."""

from __future__ import annotations

import functools
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from mattypes.api import select_backend
from mattypes.backend import Array, parse_request
from mattypes.backend.counters import Counters
from mattypes.core import locking
from mattypes.core.operands import as_array, on_gpu, stream_scope
from mattypes.core.state import MatrixState
from mattypes.sparse.conversion import parse_shape, promote_scalar_type
from mattypes.sparse.csr import scalar_type
from mattypes.sparse.triplets import check_castable

from .complex_parts import apply_by_parts
from .function_operator import Function, FunctionOperator, in_scalar_type
from .operator import DeviceOperator
from .space import VectorSpace


class LinearOperator:
    """A linear map that is given by functions. The solvers take it as A or as preconditioner.

    Preconditioners, factorisations and solvers are linear operators too. `A @ x` applies one to a
    vector or to columns, `A.H` is its adjoint, and SciPy's solvers accept it.

    Parameters
    ----------
    shape : (int, int)
        The numbers of rows and columns.
    matvec : callable
        Takes a vector x, which it may overwrite, and returns A x.
    rmatvec : callable, optional
        Takes a vector x and returns A^H x.
    dtype : float32, float64 or complex128
        The scalar type of the vectors that the functions get.
    device : {"cpu", "cuda", "cuda:N"}, optional
        With "cpu" the functions get NumPy arrays, which a solver on a GPU downloads for them. With
        "cuda" they get CuPy arrays. By default they get arrays of the solver's device.

    Examples
    --------
    >>> from mattypes import solvers
    >>> double = solvers.LinearOperator((2, 2), lambda x: 2 * x)
    >>> solvers.cg(double, [2.0, 4.0]).x
    array([1., 2.])
    """

    shape: tuple[int, int]
    dtype: np.dtype
    backend: Any = None
    """The only back end on which it can be applied, or None for any."""
    matrices: tuple[MatrixState, ...] = ()
    """The matrices that it reads, and whose changes it follows."""
    converts_vectors = False
    """Whether it can be applied in a scalar type other than its own."""

    def __init__(
        self,
        shape: tuple[int, int],
        matvec: Function,
        rmatvec: Function | None = None,
        *,
        dtype: Any = np.float64,
        device: str | None = None,
    ) -> None:
        if not callable(matvec) or not (rmatvec is None or callable(rmatvec)):
            raise TypeError("matvec and rmatvec must be functions of a vector")
        self.shape = parse_shape(tuple(shape))
        self.dtype = scalar_type(promote_scalar_type(np.dtype(dtype)))
        self._functions = (
            in_scalar_type(matvec, self.dtype),
            rmatvec and in_scalar_type(rmatvec, self.dtype),
        )
        self._on_host = device is not None and parse_request(device)[0] == "cpu"
        if device is not None and not self._on_host:
            self.backend = select_backend(device)
        self.converts_vectors = True

    def __init_subclass__(cls) -> None:
        if vars(cls).keys() & {"matvec", "rmatvec", "_matvec", "_rmatvec"}:
            raise TypeError(
                f"the solvers would not call the methods of {cls.__name__}; "
                "pass matvec and rmatvec to the constructor of LinearOperator"
            )

    def on(self, space: VectorSpace) -> DeviceOperator:
        """Internal: the operator on the device and in the scalar type of `space`.

        It is for the matrices as they are now, and needs `in_use()` and `backend.active()`.
        """
        check_castable(self.dtype, space.dtype, "the operator")
        rows, columns = (space.resized(size) for size in self.shape)
        return FunctionOperator(rows, columns, self._functions, on_host=self._on_host)

    def in_use(self) -> AbstractContextManager[None]:
        """Internal: the scope in which other threads cannot change its matrices."""
        return locking.hold_for_solve(matrix.lock for matrix in self.matrices)

    def space_on(self, backend: Any) -> VectorSpace:
        """Internal: the space of its results. It raises if one of its matrices is not assembled."""
        offloads = [matrix.offload("a solve") for matrix in self.matrices]
        counters = offloads[0].counters if offloads else Counters()
        return VectorSpace(backend, self.shape[0], self.dtype, counters)

    def matvec(self, x: Any) -> Array:
        """Apply the operator. `A @ x` does the same.

        Parameters
        ----------
        x : array
            A vector, or several as columns, on the host or on the GPU.

        Returns
        -------
        array
            A x, on the side where x is.

        Examples
        --------
        >>> from mattypes import solvers
        >>> solvers.LinearOperator((2, 2), lambda x: x[::-1]).matvec([1.0, 2.0])
        array([2., 1.])
        """
        backend: Any = self.backend or select_backend("cuda" if on_gpu(x) else "cpu")
        return apply_by_parts(backend, self.dtype, functools.partial(self._apply, backend), x)

    def _apply(self, backend: Any, x: Any) -> Array:
        rows, columns = self.shape
        with self.in_use(), stream_scope(backend, x):
            space = self.space_on(backend)
            given = as_array(backend, x)
            if given.ndim not in (1, 2) or len(given) != columns:
                raise ValueError(f"x has shape {given.shape}, not ({columns},) or ({columns}, k)")
            check_castable(given.dtype, self.dtype, "x")
            block = (given if given.ndim == 2 else given[:, None]).astype(self.dtype, order="C")
            shape = rows, block.shape[1]
            result = (backend.result if on_gpu(x) else np.empty)(shape, self.dtype)
            with backend.active(), np.errstate(all="ignore"):
                if on_gpu(x):
                    self.on(space).apply_block(block, result)
                else:
                    X, Y = space.upload(block).reshape(block.shape), space.empty(shape)
                    self.on(space).apply_block(X, Y)
                    space.copy_out(Y.ravel(), result.ravel())
        return result if given.ndim == 2 else result[:, 0]

    __matmul__ = matvec

    def rmatvec(self, x: Any) -> Array:
        """Apply the adjoint. `A.H @ x` does the same.

        Parameters
        ----------
        x : array
            A vector, or several as columns, on the host or on the GPU.

        Returns
        -------
        array
            A^H x, on the side where x is.

        Examples
        --------
        >>> from mattypes import solvers
        >>> solvers.jacobi(np.diag([1j, 2.0])).rmatvec([1.0, 1.0])
        array([0. +1.j, 0.5+0.j])
        """
        return self.H @ x

    @property
    def H(self) -> LinearOperator:
        """The adjoint, which is the conjugate transpose."""
        return _Adjoint(self)

    def __repr__(self) -> str:
        return "<{} x {} {} of {}>".format(*self.shape, type(self).__name__, self.dtype)


class _Adjoint(LinearOperator):
    def __init__(self, original: LinearOperator) -> None:
        self._original, self.shape, self.dtype = original, original.shape[::-1], original.dtype
        self.backend, self.matrices = original.backend, original.matrices
        self.converts_vectors = original.converts_vectors

    def on(self, space: VectorSpace) -> DeviceOperator:
        return self._original.on(space).kept_adjoint

    @property
    def H(self) -> LinearOperator:
        return self._original
