"""`Matrix`: the public interface of a stand-alone matrix."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from ..backend import Array, Operand
from ..sparse.csr import scalar_type
from . import arithmetic, locking, products, sources
from .matrix_operators import MatrixOperators
from .operands import OperandAdapter, on_gpu, shape_and_dtype
from .spec import StorageSpec
from .state import MatrixState

if TYPE_CHECKING:
    import scipy.sparse

_make_petsc_shell: Callable[[Matrix, Any], Any]


def set_petsc_shell_factory(factory: Callable[[Matrix, Any], Any]) -> None:
    """Supply `Matrix.to_petsc`. The PETSc bridge does so, since it depends on this module."""
    global _make_petsc_shell  # noqa: PLW0603
    _make_petsc_shell = factory


def state_of(matrix: Matrix) -> MatrixState:
    """The internal interface of `matrix`, for the package's own code."""
    return matrix._state


def sparse_product(
    A: Any, B: Any, workspace: int | None = None, *, triple: bool = False
) -> tuple[Matrix, products.MatrixProduct]:
    """A B, or B^T A B with `triple`, and its plan. One factor may be another library's."""
    factors = (M._state if isinstance(M, Matrix) else M for M in (A, B))
    state, plan = products.multiply(*factors, workspace=workspace, triple=triple)
    return Matrix(state), plan


def _is_sparse(operand: Any) -> bool:
    return isinstance(operand, Matrix) or sources.is_sparse(operand)


def _is_complex(x: Any) -> bool:
    dtype = getattr(x, "dtype", None)  # This is quicker than the array interface.
    return (dtype if isinstance(dtype, np.dtype) else shape_and_dtype(x)[1]).kind == "c"


class Matrix(MatrixOperators):
    """An m x n sparse matrix of one of the registered types.

    Make one with `mattypes.create` or `mattypes.from_triplets`. `A @ x` and `x @ A` take a vector,
    a dense matrix or a sparse matrix. `+` and `-` take a sparse matrix, and `*` and `/` a number.
    SciPy's iterative solvers accept a `Matrix` as their operator. A matrix can be pickled, and a
    `with` block destroys it at its end.

    Examples
    --------
    >>> import mattypes
    >>> A = mattypes.create("csrcuda", [[1.0, 2.0], [0.0, 3.0]])
    >>> A @ [1.0, 1.0]
    array([3., 3.])
    >>> A.shape, A.nnz, A.type
    ((2, 2), 3, 'csrcuda')
    >>> (2 * A - A.T).toarray()
    array([[ 1.,  4.],
           [-2.,  3.]])
    """

    __array_ufunc__ = None  # Makes NumPy leave `x @ A` to `__rmatmul__`.
    ndim = 2
    _state: MatrixState

    def __init__(self, state: MatrixState) -> None:
        super().__init__(state)
        self._mutex = state.lock.mutex

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and columns."""
        return self._state.shape

    @property
    def dtype(self) -> np.dtype:
        """The scalar type: float32, float64 or complex128."""
        return self._state.dtype

    @property
    def type(self) -> str:
        """The name of the matrix type, such as "sellcuda"."""
        return self._state.spec.layout_type.name

    @property
    def nnz(self) -> int:
        """The number of entries, which includes stored zeros but not padding."""
        with self._mutex:
            return self._state.offload("nnz").entries

    @property
    def T(self) -> Matrix:
        """The transpose, as a view that shares this matrix's values. It is not conjugated."""
        return Matrix(self._state.transposed_view())

    @property
    def H(self) -> Matrix:
        """The conjugate transpose. Unlike `T` it is a new matrix, which each access computes."""
        return Matrix(arithmetic.conjugate(self._state.transposed_view(), "H"))

    def set_values(self, rows: Any, columns: Any, values: Any, *, add: bool = False) -> None:
        """Queue entries for the next `assemble`. Until then the matrix cannot be used.

        Parameters
        ----------
        rows, columns : array of int
            The indices, on the host. They broadcast against each other and against `values`.
        values : array or scalar
            The values, on the host. A 2-D array with 1-D `rows` and `columns` is a dense block.
        add : bool, default False
            Add to the existing values instead of replacing them.

        Examples
        --------
        >>> import mattypes
        >>> A = mattypes.create("csrcuda", (2, 2))
        >>> A.set_values([0, 1], [0, 1], 1.0)
        >>> A.set_values(1, 1, 4.0, add=True)
        >>> A.assemble()
        >>> A.diagonal()
        array([1., 5.])
        """
        with locking.hold(edited=self._state.lock):
            self._state.check_alive()
            if any(map(on_gpu, (rows, columns, values))):
                raise TypeError("set_values takes arrays on the host")
            self._state.set_values(rows, columns, values, add=add)

    def assemble(self) -> None:
        """Apply the entries that `set_values` has queued, in the order of the calls.

        Examples
        --------
        >>> import mattypes
        >>> A = mattypes.create("csrcuda", [[1.0, 2.0], [0.0, 3.0]])
        >>> A.set_values(1, 0, 7.0)
        >>> A.assemble()
        >>> A.nnz
        4
        """
        with locking.hold(edited=self._state.lock):
            self._state.assemble()

    def scale(self, factor: complex) -> None:
        """Multiply every entry by a number, on the device if the values are current there.

        Parameters
        ----------
        factor : float or complex
            It may be complex only if the matrix is.

        Examples
        --------
        >>> import mattypes
        >>> A = mattypes.create("csrcuda", [[1.0, 2.0], [0.0, 3.0]])
        >>> A.scale(2)
        >>> A.diagonal()
        array([2., 6.])
        """
        with locking.hold(edited=self._state.lock):
            self._state.scale(factor)

    def zero_entries(self) -> None:
        """Set every value to zero, and keep the sparsity pattern.

        Examples
        --------
        >>> import mattypes
        >>> A = mattypes.create("csrcuda", [[1.0, 2.0], [0.0, 3.0]])
        >>> A.zero_entries()
        >>> A.nnz, A.diagonal()
        (3, array([0., 0.]))
        """
        with locking.hold(edited=self._state.lock):
            self._state.zero_entries()

    def mult(self, x: Any, y: Any = None) -> Any:
        """Compute y = A x (SpMV).

        Parameters
        ----------
        x : array, shape (n,)
            A NumPy array, which is copied to the device, or a GPU array, which is used in place.
        y : array, shape (m,), optional
            A contiguous array of the matrix's scalar type, for the result. It may be x.

        Returns
        -------
        array
            y, or else a new array: NumPy's if x is on the host, and CuPy's if x is on the GPU.

        Examples
        --------
        >>> import mattypes
        >>> A = mattypes.create("csrcuda", [[1.0, 2.0], [0.0, 3.0]])
        >>> A.mult([1.0, 2.0])
        array([5., 6.])
        """
        with self._mutex:
            return self._operands("mult").apply(self._state.multiply, x, None, y)

    def mult_add(self, x: Any, z: Any, y: Any = None) -> Any:
        """Compute y = A x + z.

        Parameters
        ----------
        x : array, shape (n,)
            A NumPy array, which is copied to the device, or a GPU array, which is used in place.
        z : array, shape (m,)
            The vector to add.
        y : array, shape (m,), optional
            A contiguous array of the matrix's scalar type, for the result. It may be x or z.

        Returns
        -------
        array
            y, or else a new array: NumPy's if x is on the host, and CuPy's if x is on the GPU.

        Examples
        --------
        >>> import mattypes
        >>> A = mattypes.create("csrcuda", [[1.0, 2.0], [0.0, 3.0]])
        >>> A.mult_add([1.0, 2.0], [10.0, 20.0])
        array([15., 26.])
        """
        if z is None:
            raise TypeError("mult_add needs a vector z to add")
        with self._mutex:
            return self._operands("mult_add").apply(self._state.multiply, x, z, y)

    def mult_transpose(self, x: Any, y: Any = None) -> Any:
        """Compute y = A^T x, without conjugation.

        The first call builds a transposed copy on the device, unless the storage is symmetric.

        Parameters
        ----------
        x : array, shape (m,)
            A NumPy array, which is copied to the device, or a GPU array, which is used in place.
        y : array, shape (n,), optional
            A contiguous array of the matrix's scalar type, for the result. It may be x.

        Returns
        -------
        array
            y, or else a new array: NumPy's if x is on the host, and CuPy's if x is on the GPU.

        Examples
        --------
        >>> import mattypes
        >>> A = mattypes.create("csrcuda", [[1.0, 2.0], [0.0, 3.0]])
        >>> A.mult_transpose([1.0, 2.0])
        array([1., 8.])
        """
        with self._mutex:
            self._state.offload("mult_transpose")
            return self.T.mult(x, y)

    def mult_transpose_add(self, x: Any, z: Any, y: Any = None) -> Any:
        """Compute y = A^T x + z, without conjugation.

        Parameters
        ----------
        x : array, shape (m,)
            A NumPy array, which is copied to the device, or a GPU array, which is used in place.
        z : array, shape (n,)
            The vector to add.
        y : array, shape (n,), optional
            A contiguous array of the matrix's scalar type, for the result. It may be x or z.

        Returns
        -------
        array
            y, or else a new array: NumPy's if x is on the host, and CuPy's if x is on the GPU.

        Examples
        --------
        >>> import mattypes
        >>> A = mattypes.create("csrcuda", [[1.0, 2.0], [0.0, 3.0]])
        >>> A.mult_transpose_add([1.0, 2.0], [10.0, 20.0])
        array([11., 28.])
        """
        with self._mutex:
            self._state.offload("mult_transpose_add")
            return self.T.mult_add(x, z, y)

    def __matmul__(self, x: Any) -> Array:
        if _is_sparse(x):
            return sparse_product(self, x)[0]
        with self._mutex:
            if self.dtype.kind != "c" and _is_complex(x):
                return self._operands("@").apply_to_complex(self._state, x)
            return self._operands("@").apply_to_columns(self._state, x)

    def __rmatmul__(self, x: Any) -> Array:
        if _is_sparse(x):
            return sparse_product(x, self)[0]
        return (self.T @ (x.T if hasattr(x, "T") else np.transpose(x))).T

    def matvec(self, x: Any) -> Array:
        """Compute A x, as SciPy's `LinearOperator` protocol requires.

        Parameters
        ----------
        x : array, shape (n,) or (n, k)
            On the host or on the GPU. It may be complex even if the matrix is real.

        Returns
        -------
        array, shape (m,) or (m, k)
            A new array, on the same side as x.

        Examples
        --------
        >>> import mattypes
        >>> A = mattypes.create("csrcuda", [[1.0, 2.0], [0.0, 3.0]])
        >>> A.matvec([1j, 0])
        array([0.+1.j, 0.+0.j])
        """
        return self @ x

    def rmatvec(self, x: Any) -> Array:
        """Compute A^H x with the conjugate transpose, as SciPy's `LinearOperator` requires.

        Parameters
        ----------
        x : array, shape (m,) or (m, k)
            On the host or on the GPU. It may be complex even if the matrix is real.

        Returns
        -------
        array, shape (n,) or (n, k)
            A new array, on the same side as x.

        Examples
        --------
        >>> import mattypes
        >>> mattypes.create("csrcuda", [[1 + 2j]]).rmatvec([1.0])
        array([1.-2.j])
        """
        transpose = self.T
        if self.dtype.kind != "c":
            return transpose.matvec(x)
        with self._mutex:
            operands = transpose._operands("rmatvec")
            return operands.apply_to_columns(transpose._state, x, conjugate=True)

    def diagonal(self) -> np.ndarray:
        """Copy the main diagonal to the host.

        Returns
        -------
        numpy.ndarray, shape (min(m, n),)
            It holds zero where the matrix has no entry.

        Examples
        --------
        >>> import mattypes
        >>> A = mattypes.create("csrcuda", [[1.0, 2.0], [0.0, 3.0]])
        >>> A.diagonal()
        array([1., 3.])
        """
        with self._mutex:
            return self._state.diagonal()

    def duplicate(self) -> Matrix:
        """Copy the matrix, on the device if the values are current only there.

        Returns
        -------
        Matrix
            An independent matrix with the same type, options and device.

        Examples
        --------
        >>> import mattypes
        >>> A = mattypes.create("csrcuda", [[1.0, 2.0], [0.0, 3.0]])
        >>> B = A.duplicate()
        >>> A.zero_entries()
        >>> B.diagonal()
        array([1., 3.])
        """
        with self._mutex:
            return Matrix(self._state.copy(self._state.spec, "duplicate"))

    def copy(self) -> Matrix:
        """Copy the matrix, on the device if the values are current there.

        Returns
        -------
        Matrix
            An independent matrix with the same type, options and device.

        Examples
        --------
        >>> import mattypes
        >>> mattypes.create("csrcuda", [[1.0, 2.0]]).copy().nnz
        2
        """
        return Matrix(arithmetic.cast(self._state, self.dtype, "copy"))

    def conj(self) -> Matrix:
        """Conjugate every entry, on the device if the values are current there.

        Returns
        -------
        Matrix
            An independent matrix, even if this one is real.

        Examples
        --------
        >>> import mattypes
        >>> mattypes.create("csrcuda", [[1 + 2j]]).conj().toarray()
        array([[1.-2.j]])
        """
        return Matrix(arithmetic.conjugate(self._state, "conj"))

    def astype(self, dtype: Any, *, copy: bool = True) -> Matrix:
        """Convert the values to another scalar type, on the device if they are current there.

        Parameters
        ----------
        dtype : {float32, float64, complex128}
            From complex to real, the imaginary parts are dropped with a `ComplexWarning`.
        copy : bool, default True
            If False, a matrix that already has this scalar type is returned itself.

        Returns
        -------
        Matrix
            It has the same pattern, type, options and device.

        Examples
        --------
        >>> import mattypes
        >>> mattypes.create("csrcuda", [[1.0, 2.0]]).astype("float32").dtype
        dtype('float32')
        """
        if scalar_type(dtype) == self.dtype and not copy:
            self._state.offload("astype")
            return self
        return Matrix(arithmetic.cast(self._state, scalar_type(dtype), "astype"))

    def transpose(self) -> Matrix:
        """Copy the transpose, on the device if the values are current there.

        Returns
        -------
        Matrix
            An independent matrix. `T` gives a view instead.

        Examples
        --------
        >>> import mattypes
        >>> A = mattypes.create("csrcuda", [[1.0, 2.0], [0.0, 3.0]])
        >>> A.transpose().to_scipy().toarray()
        array([[1., 0.],
               [2., 3.]])
        """
        with self._mutex:
            view = self._state.transposed_view()
            return Matrix(view.copy(view.spec, "transpose"))

    def __copy__(self) -> Matrix:
        return self.duplicate()

    def __deepcopy__(self, memo: object) -> Matrix:
        return self.duplicate()

    def convert(
        self,
        type: str,  # noqa: A002
        *,
        block_size: int | tuple[int, int] | None = None,
        **options: Any,
    ) -> Matrix:
        """Copy the matrix into another type, or into the same type with other options.

        Parameters
        ----------
        type : str
            A registered matrix type.
        block_size : int or (int, int), optional
            The default is this matrix's block size.
        **options
            The options of the new type. They are not inherited from this matrix.

        Returns
        -------
        Matrix
            An independent matrix on the same device.

        Examples
        --------
        >>> import mattypes
        >>> A = mattypes.create("csrcuda", [[1.0, 2.0], [0.0, 3.0]])
        >>> A.convert("sellcuda", slice_height=8).type
        'sellcuda'
        """
        with self._mutex:
            state = self._state
            backend = state.offload("convert").backend
            block = state.block if block_size is None else block_size
            spec = StorageSpec.parse(type, options, backend, self.shape, block)
            return Matrix(state.copy(spec, "convert"))

    def permutation(self) -> np.ndarray | None:
        """Return the ordering in which a type such as `pkt` stores a square matrix.

        Returns
        -------
        numpy.ndarray or None
            p, such that `mult_permuted` multiplies by `A[p][:, p]`. It is None for a type that
            does not reorder, for a rectangular matrix and for the view `T`.

        Examples
        --------
        >>> import mattypes
        >>> A = mattypes.create("pkt", [[1.0, 2.0], [0.0, 3.0]])
        >>> sorted(A.permutation().tolist())
        [0, 1]
        """
        with self._mutex:
            offload = self._state.offload("permutation")
            reordered = None if self._state.transposed else offload.own_order()
            if reordered is None:
                return None
            with offload.backend.set_up():
                return offload.backend.download(reordered[0], offload.counters).copy()

    def mult_permuted(self, x: Any, y: Any = None) -> Any:
        """Compute y = A[p][:, p] x, where p is `permutation()`.

        This is faster than `mult`, which permutes the vectors in every call.

        Parameters
        ----------
        x : array, shape (n,)
            The vector in the permuted order, on the host or on the GPU.
        y : array, shape (n,), optional
            A contiguous array of the matrix's scalar type, for the result. It may be x.

        Returns
        -------
        array
            y, or else a new array: NumPy's if x is on the host, and CuPy's if x is on the GPU.

        Raises
        ------
        RuntimeError
            If `permutation()` is None.

        Examples
        --------
        >>> import mattypes, numpy
        >>> A = mattypes.create("pkt", [[1.0, 2.0], [0.0, 3.0]])
        >>> p, x = A.permutation(), numpy.array([1.0, 2.0])
        >>> numpy.array_equal(A.mult_permuted(x[p]), (A @ x)[p])
        True
        """
        with self._mutex:
            offload = self._state.offload("mult_permuted")
            reordered = None if self._state.transposed else offload.own_order()
            if reordered is None:
                raise RuntimeError("this matrix is not reordered: its permutation() is None")

            def multiply(x: Operand, z: Operand | None, y: Operand) -> None:
                offload.backend.run(reordered[1], x, z, y, offload.counters)
                offload.counters.add_product(offload.backend.name)

            return self._operands("mult_permuted").apply(multiply, x, None, y)

    def to_scipy(self) -> scipy.sparse.csr_array:
        """Copy the matrix to the host.

        Returns
        -------
        scipy.sparse.csr_array
            It has sorted column indices, and keeps stored zeros.

        Examples
        --------
        >>> import mattypes
        >>> A = mattypes.create("csrcuda", [[1.0, 2.0], [0.0, 3.0]])
        >>> A.to_scipy().data
        array([1., 2., 3.])
        """
        with self._mutex:
            return self._state.scipy_view("to_scipy").tocsr(copy=True)

    def toarray(self) -> np.ndarray:
        """Copy the matrix to a dense array on the host.

        Returns
        -------
        numpy.ndarray, shape (m, n)

        Examples
        --------
        >>> import mattypes
        >>> mattypes.create("csrcuda", [[0.0, 2.0]]).toarray()
        array([[0., 2.]])
        """
        with self._mutex:
            return self._state.scipy_view("toarray").toarray(order="C")

    def to_petsc(self, comm: Any = None) -> Any:
        """Wrap the matrix in a PETSc shell (MATPYTHON), which shares its values.

        Parameters
        ----------
        comm : PETSc.Comm or mpi4py.MPI.Intracomm, optional
            With several ranks, each passes its local rows with all the columns, and calls the
            shell's `assemble()` after any edit. The default is `PETSc.COMM_SELF`.

        Returns
        -------
        PETSc.Mat
            The assembled shell.

        Raises
        ------
        TypeError
            If the scalar type is not PETSc's.

        Examples
        --------
        >>> import mattypes
        >>> from petsc4py import PETSc
        >>> A = mattypes.create("csrcuda", [[1, 2], [0, 3]], dtype=PETSc.ScalarType)
        >>> A.to_petsc().getSize()
        (2, 2)
        """
        self._state.offload("to_petsc")
        return _make_petsc_shell(self, comm)

    def describe(self) -> str:
        """Describe the device and the layout. This builds the layout if there is none yet.

        Returns
        -------
        str
            The line that `-ksp_view` prints for a PETSc matrix.

        Examples
        --------
        >>> import mattypes
        >>> A = mattypes.create("csrcuda", [[1.0, 2.0], [0.0, 3.0]])
        >>> A.describe()
        'csrcuda on ... bytes read per entry'
        """
        with self._mutex:
            return self._state.offload("describe").read_device().describe()

    def destroy(self) -> None:
        """Free the host's and the device's copy now. Any later use raises `RuntimeError`.

        Dropping the last reference frees them too. Destroying the view `T` leaves the matrix alive.

        Examples
        --------
        >>> import mattypes
        >>> A = mattypes.create("csrcuda", [[1.0, 2.0], [0.0, 3.0]])
        >>> A.destroy()
        >>> A.nnz
        Traceback (most recent call last):
        RuntimeError: the matrix has been destroyed
        """
        with locking.hold(edited=self._state.lock):
            self._state.destroy()

    def __enter__(self) -> Matrix:
        self._state.check_alive()
        return self

    def __exit__(self, *exception: object) -> None:
        self.destroy()

    def __repr__(self) -> str:
        return repr(self._state)

    def _operands(self, operation: str) -> OperandAdapter:
        state = self._state
        return OperandAdapter(state.offload(operation).backend, state.shape, state.dtype)
