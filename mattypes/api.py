"""The top-level functions of `mattypes`. Only `read` needs PETSc."""

from __future__ import annotations

import copyreg
import os
from typing import TYPE_CHECKING, Any

from . import backend, petsc
from .backend.counters import PROCESS
from .core import assembly, pickling, sources
from .core.matrix import Matrix, sparse_product, state_of
from .core.operands import shape_and_dtype
from .core.products import MatrixProduct
from .core.spec import StorageSpec
from .sparse.blocks import parse_block
from .sparse.conversion import parse_shape, promote_scalar_type
from .sparse.csr import scalar_type

if TYPE_CHECKING:
    from .io.petsc_binary import Scalars
    from .io.triangles import Triangle


def create(
    type: str,  # noqa: A002
    source: Any,
    *,
    dtype: Any = None,
    device: str | None = None,
    block_size: int | tuple[int, int] | None = None,
    **options: Any,
) -> Matrix:
    """Create a sparse matrix, from another matrix or from a shape.

    Parameters
    ----------
    type : str
        A registered matrix type: "sellcuda", "bsr", "pkt", "csrcuda", "autocuda" or a plug-in's.
    source : sparse matrix, 2-D array or (int, int)
        A matrix is copied, and the result is assembled. A sparse one is SciPy's, CuPy's or
        PyTorch's. Its stored zeros are kept, its duplicates are summed, and if it is on the GPU it
        stays there. A shape gives an empty matrix, to be filled with `Matrix.set_values` and
        `Matrix.assemble`.
    dtype : {float32, float64, complex128}, optional
        The scalar type. The default is that of the values, with float64 for integers.
    device : {"auto", "cuda", "cuda:N", "cpu"}, optional
        Where the matrix is multiplied. The default is the value of `-mattypes_device` if PETSc is
        initialised, and otherwise "auto": the GPU if there is one.
    block_size : int or (int, int), optional
        The size of the matrix's dense blocks, which `bsr`, multigrid and SpGEMM use.
        The default is that of a BSR source, and otherwise none.
    **options
        The options of that type, such as `slice_height`. `mattypes info` lists them.

    Returns
    -------
    Matrix
        Values from the host are uploaded to the device when they are first needed there.

    Examples
    --------
    >>> import mattypes, numpy, scipy.sparse
    >>> A = mattypes.create("sellcuda", 2 * scipy.sparse.eye(3), slice_height=32)
    >>> A @ numpy.ones(3)
    array([2., 2., 2.])
    """

    def spec_for(shape: tuple[int, int], own_block: tuple[int, int] | None) -> StorageSpec:
        block = own_block if block_size is None else block_size
        return StorageSpec.parse(type, options, select_backend(device), shape, block)

    return Matrix(sources.copy_of(source, dtype, spec_for))


def unpickle_matrix(record: dict[str, Any]) -> Matrix:
    """Stored pickles call this by its module and its name, so neither may ever change."""
    return Matrix(pickling.from_record(record, select_backend(None)))


# The reduction is registered here, as the default device is not known to `core`.
copyreg.pickle(Matrix, lambda A: (unpickle_matrix, (pickling.to_record(state_of(A)),)))


def from_triplets(
    type: str,  # noqa: A002
    shape: tuple[int, int],
    rows: Any,
    columns: Any,
    values: Any = None,
    *,
    blocks: int | tuple[int, int] | None = None,
    drop_zeros: bool = False,
    dtype: Any = None,
    device: str | None = None,
    block_size: int | tuple[int, int] | None = None,
    **options: Any,
) -> tuple[Matrix, assembly.Plan]:
    """Assemble a matrix on its device from COO triplets.

    The triplets may be in any order, and duplicates are summed. GPU arrays stay on the GPU.

    Parameters
    ----------
    type : str
        A registered matrix type: "sellcuda", "bsr", "pkt", "csrcuda", "autocuda" or a plug-in's.
    shape : (int, int)
        The numbers of scalar rows and columns.
    rows, columns : array of int, shape (n,)
        The index of each triplet, on the host or on the GPU. For block triplets they count blocks.
    values : array, shape (n,) or (n, r, c), optional
        A scalar or an r x c block for each triplet. Without values, the matrix stores zeros.
    blocks : int or (int, int), optional
        The size r x c of block triplets. It is needed only if `values` is left out.
    drop_zeros : bool, default False
        Leave out the entries, or blocks, that sum to zero.
    dtype : {float32, float64, complex128}, optional
        The scalar type. The default is that of the values, with float64 for integers.
    device : {"auto", "cuda", "cuda:N", "cpu"}, optional
        Where the matrix is multiplied. The default is the value of `-mattypes_device` if PETSc is
        initialised, and otherwise "auto": the GPU if there is one.
    block_size : int or (int, int), optional
        The size of the matrix's dense blocks, which `bsr`, multigrid and SpGEMM use.
        The default is the size of block triplets, and otherwise none.
    **options
        The options of that type, such as `slice_height`. `mattypes info` lists them.

    Returns
    -------
    A : Matrix
        The assembled matrix.
    plan : Plan
        `plan.update(values)` gives A new values for the same triplets, without sorting again.

    Examples
    --------
    >>> import mattypes
    >>> A, plan = mattypes.from_triplets("csrcuda", (2, 2), [0, 1, 0], [0, 1, 0], [1.0, 5.0, 2.0])
    >>> A.diagonal()
    array([3., 5.])
    """
    shape = parse_shape(shape)
    if values is None and drop_zeros:
        raise ValueError("drop_zeros needs values")
    value_shape, value_type = shape_and_dtype(values)
    block = parse_block(value_shape[1:] if len(value_shape) == 3 and blocks is None else blocks)
    dtype = scalar_type(promote_scalar_type(value_type) if dtype is None else dtype)
    spec = StorageSpec.parse(type, options, select_backend(device), shape, block_size)
    triplets = assembly.UserTriplets(rows, columns, values, block)
    state, plan = assembly.assemble(spec, shape, triplets, dtype, drop_zeros=drop_zeros)
    return Matrix(state), plan


def matmul(A: Any, B: Any, *, workspace: int | None = None) -> tuple[Matrix, MatrixProduct]:
    """Compute the sparse product A B (SpGEMM) on the device.

    Parameters
    ----------
    A, B : Matrix
        The factors, with one scalar type and one device. One of them may be a sparse matrix of
        SciPy, CuPy or PyTorch.
    workspace : int, optional
        The most bytes to use for sorting the rows that are too long for a hash table. The default
        is a quarter of the free memory.

    Returns
    -------
    C : Matrix
        The product, with the type and the options of A.
    plan : MatrixProduct
        `plan.update()` recomputes the result's values after the values of a factor have changed.

    Examples
    --------
    >>> import mattypes
    >>> A = mattypes.create("csrcuda", [[1.0, 2.0], [0.0, 3.0]])
    >>> C, plan = mattypes.matmul(A, A)
    >>> C.to_scipy().toarray()
    array([[1., 8.],
           [0., 9.]])
    """
    return sparse_product(A, B, workspace)


def ptap(A: Any, P: Any, *, workspace: int | None = None) -> tuple[Matrix, MatrixProduct]:
    """Compute the Galerkin product P^T A P on the device. P is not conjugated.

    Parameters
    ----------
    A : Matrix, shape (n, n)
    P : Matrix, shape (n, m)
        The factors, with one scalar type and one device. One of them may be a sparse matrix of
        SciPy, CuPy or PyTorch.
    workspace : int, optional
        The most bytes to use for sorting the rows that are too long for a hash table. The default
        is a quarter of the free memory.

    Returns
    -------
    C : Matrix, shape (m, m)
        The product, with the type and the options of A.
    plan : MatrixProduct
        `plan.update()` recomputes the result's values after the values of a factor have changed.

    Examples
    --------
    >>> import mattypes
    >>> A = mattypes.create("csrcuda", [[1.0, 2.0], [0.0, 3.0]])
    >>> C, plan = mattypes.ptap(A, mattypes.create("csrcuda", [[1.0], [1.0]]))
    >>> C.diagonal()
    array([6.])
    """
    return sparse_product(A, P, workspace, triple=True)


def select_backend(device: str | None) -> backend.Backend:
    """The back end that a `device` keyword names."""
    if petsc.is_initialised() and device in (None, "auto", "cuda"):
        from .petsc import devices

        return devices.select(device or devices.requested())
    return backend.select(device or "auto")


def read(
    path: str | os.PathLike[str],
    comm: Any = None,
    *,
    triangle: Triangle | None = None,
    scalars: Scalars | None = None,
) -> Any:
    """Read a file into a distributed PETSc matrix. Every rank of `comm` must call this.

    Parameters
    ----------
    path : str or os.PathLike
        A file in any format that `mattypes.io.read_matrix` reads.
    comm : PETSc.Comm or mpi4py.MPI.Intracomm, optional
        The ranks that share the rows. The default is `PETSc.COMM_WORLD`.
    triangle : {"symmetric", "hermitian", "triangular"}, optional
        How to read a file that stores one triangle, as for `mattypes.io.read_matrix`.
    scalars : {"float32", "float64", "complex64", "complex128"}, optional
        The scalar type of a PETSc binary file, as for `mattypes.io.read_matrix`.

    Returns
    -------
    PETSc.Mat
        The assembled matrix, which follows `-mat_type` and `-mat_block_size`.

    Raises
    ------
    ValueError
        On every rank, if the file is invalid or ambiguous.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> import mattypes, scipy.io, scipy.sparse
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "A.mtx")
    ...     scipy.io.mmwrite(path, scipy.sparse.eye(3))
    ...     A = mattypes.read(path)
    >>> A.getSize()
    (3, 3)
    """
    from .petsc import files

    return files.read(path, comm, triangle=triangle, scalars=scalars)


def stats(matrix: Any = None) -> dict[str, Any]:
    """Count this rank's products, solves and transfers.

    Parameters
    ----------
    matrix : Matrix or PETSc.Mat, optional
        A matrix of mattypes. By default the counts are summed over the process.

    Returns
    -------
    dict
        `device` ("cuda" or "cpu"), `mults`, `solves`, `pattern_uploads`, `value_uploads`,
        `bytes_to_device` and `bytes_to_host`. For one matrix there is also `offload_mask`, which
        names the copies that are current: "UNALLOCATED", "CPU", "GPU" or "BOTH".

    Examples
    --------
    >>> import mattypes
    >>> A = mattypes.create("csrcuda", [[1.0, 2.0], [0.0, 3.0]])
    >>> y = A @ (A @ [1.0, 1.0])
    >>> counts = mattypes.stats(A)
    >>> counts["mults"], counts["value_uploads"], counts["offload_mask"]
    (2, 1, 'BOTH')
    """
    if matrix is None:
        return PROCESS.as_dict()
    if isinstance(matrix, Matrix):
        return state_of(matrix).stats()
    if petsc.is_initialised():
        from .petsc import shell

        if (found := shell.stats_of(matrix)) is not None:
            return found
    kind = type(matrix).__name__
    if hasattr(matrix, "getType"):
        kind = f"one of type {matrix.getType()}" if matrix.handle else "a destroyed one"
    raise TypeError(f"stats needs a matrix of mattypes, not {kind}")
