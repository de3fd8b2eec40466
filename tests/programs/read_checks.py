"""Check mattypes.petsc.files on every rank. Takes a scratch folder; prints what passed."""

import sys
import tracemalloc
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import numpy as np
import petsc4py
import pytest
import scipy.io
from scipy import sparse

petsc4py.init(sys.argv[:1])

from petsc4py import PETSc  # noqa: E402

import mattypes  # noqa: E402
from mattypes import io  # noqa: E402
from mattypes.io import containers  # noqa: E402
from mattypes.petsc import files  # noqa: E402
from mattypes.petsc.assembly import from_rows  # noqa: E402

FOLDER = Path(sys.argv[1])
COMM = PETSc.COMM_WORLD.tompi4py()
IS_COMPLEX = np.issubdtype(PETSc.ScalarType, np.complexfloating)
PREFIX = "seq" if COMM.size == 1 else "mpi"


def sample(rows, columns):
    values = np.arange(1.0, rows * columns + 1).reshape(rows, columns)
    return np.where(np.random.default_rng(0).random(values.shape) < 0.4, values, 0)


SQUARE = sample(12, 12)
SYMMETRIC = SQUARE + SQUARE.T  # some of its diagonal is absent
SHAPES = [SQUARE, sample(4, 10), sample(10, 4), np.diag([2.0, 4.0]), np.zeros((4, 2))]


@contextmanager
def options(**values):
    database = PETSc.Options()
    for name, value in values.items():
        database[name] = value
    yield
    for name in values:
        del database[name]


def on_root(work):
    COMM.barrier()
    if COMM.rank == 0:
        work()
    COMM.barrier()


def text_file(content, name="text.mtx"):
    on_root(lambda: (FOLDER / name).write_text(f"%%MatrixMarket matrix {content}\n"))
    return FOLDER / name


def market_file(dense):
    on_root(lambda: scipy.io.mmwrite(FOLDER / "a.mtx", sparse.coo_array(dense)))
    return FOLDER / "a.mtx"


def npz_file(dense):
    on_root(lambda: sparse.save_npz(FOLDER / "a.npz", sparse.csc_array(dense)))
    return FOLDER / "a.npz"


def binary_file(dense, *vectors):
    """A file that PETSc itself wrote."""

    def write():
        csr = sparse.csr_array(dense.astype(PETSc.ScalarType))
        arrays = csr.indptr, csr.indices, csr.data
        viewer = PETSc.Viewer().createBinary(str(FOLDER / "a.bin"), "w", PETSc.COMM_SELF)
        PETSc.Mat().createAIJ(dense.shape, csr=arrays, comm=PETSc.COMM_SELF).view(viewer)
        for values in vectors:
            PETSc.Vec().createWithArray(values, comm=PETSc.COMM_SELF).view(viewer)
        viewer.destroy()

    on_root(write)
    return FOLDER / "a.bin"


def assert_holds(matrix, dense):
    assert matrix.assembled
    assert matrix.getSize() == dense.shape
    x, y = matrix.createVecs()
    first, last = x.getOwnershipRange()
    for column, unit in enumerate(np.eye(dense.shape[1])):
        x.setArray(unit[first:last])
        matrix.mult(x, y)
        np.testing.assert_array_equal(y.array_r, dense[slice(*y.getOwnershipRange()), column])
    for thing in (x, y, matrix):
        thing.destroy()


@contextmanager
def same_error(kind, message):
    with pytest.raises(kind, match=message) as caught:
        yield
    assert len(set(COMM.allgather(str(caught.value)))) == 1


def check_types_and_shapes():
    for kind in ("aij", "sellcuda", "baij", "sbaij", "dense", "sell"):
        matrices = [SYMMETRIC, np.diag([2.0, 4.0])] if kind == "sbaij" else SHAPES
        if kind == "sell" and PETSc.Sys.hasExternalPackage("cuda"):
            continue  # Such a build's slices are too high for its own product on the host.
        if kind == "sell" and PETSc.Sys.getVersion() < (3, 26, 0):
            # PETSc's own product reads padding, and crashes on a rank with rows and no columns.
            matrices = [dense for dense in matrices if len(dense) <= dense.shape[1]]
        for dense in [*matrices, np.zeros((0, 0))]:
            for path in (market_file(dense), binary_file(dense)):
                for block_size in (1, 2):
                    with options(mat_type=kind, mat_block_size=block_size):
                        matrix = files.read(path)
                    assert matrix.getType() == PREFIX + kind.replace("sellcuda", "aijsellcuda")
                    assert matrix.getBlockSize() == block_size
                    assert not (matrix.getOwnershipRanges() % block_size).any()
                    assert_holds(matrix, dense)


def check_stored_zeros_and_later_edits():
    matrix = files.read(text_file("coordinate real general\n4 4 4\n1 4 0\n4 4 1\n4 4 2\n2 1 5"))
    info = matrix.getInfo()
    assert (info["nz_used"], info["nz_allocated"], info["mallocs"]) == (3, 3, 0)
    matrix.setValue(2, 0, 7)
    matrix.assemble()
    assert_holds(matrix, np.array([[0, 0, 0, 0], [5, 0, 0, 0], [7, 0, 0, 0], [0, 0, 0, 3]]))


def saved_as(kind, block_size, dense):
    with options(mat_type=kind, mat_block_size=block_size):
        matrix = files.read(market_file(dense))
    viewer = PETSc.Viewer().createBinary(str(FOLDER / "saved.bin"), "w")
    matrix.view(viewer)
    viewer.destroy()
    COMM.barrier()
    return FOLDER / "saved.bin"


def check_a_saved_sbaij_needs_its_meaning():
    two_rows = np.array([[2.0, 1], [1, 3]])  # fewer than ranks
    for block_size, dense in ((1, SYMMETRIC), (2, SYMMETRIC), (3, SYMMETRIC), (1, two_rows)):
        path = saved_as("sbaij", block_size, dense)
        with same_error(ValueError, "saved.bin: .*upper triangle"):
            mattypes.read(path)
        for kind in ("aij", "sellcuda", "sbaij"):
            with options(mat_type=kind):
                assert_holds(mattypes.read(path, triangle="symmetric"), dense)
        blocks = np.arange(len(dense)) // block_size
        half = dense * (blocks[:, None] <= blocks)
        assert_holds(mattypes.read(path, triangle="triangular"), half)
    assert_holds(mattypes.read(saved_as("baij", 3, SYMMETRIC)), SYMMETRIC)
    assert_holds(mattypes.read(market_file(np.tril(SYMMETRIC)), triangle="symmetric"), SYMMETRIC)
    with same_error(ValueError, "a.bin: the matrix is not symmetric"):
        mattypes.read(binary_file(SQUARE), triangle="symmetric")


def check_the_marker_in_place_of_the_count():
    path = binary_file(SQUARE)
    content, index = bytearray(path.read_bytes()), np.dtype(PETSc.IntType).newbyteorder(">")
    np.frombuffer(content, index, 4)[3] = np.iinfo(index).max
    on_root(lambda: path.write_bytes(content))
    assert_holds(mattypes.read(path), SQUARE)
    if COMM.size > 1:  # PETSc's sequential reader does not know it.
        assert_holds(PETSc.Mat().load(PETSc.Viewer().createBinary(str(path))), SQUARE)


def check_npz():
    for dense in SHAPES:
        assert_holds(files.read(npz_file(dense)), dense)


def check_who_holds_the_whole_matrix():
    if COMM.size == 1:
        return
    dense = np.ones((1000, 1000))
    whole = dense.size * (np.dtype(PETSc.ScalarType).itemsize + np.dtype(PETSc.IntType).itemsize)
    for write, holders in ((binary_file, []), (market_file, [0]), (npz_file, [0])):
        path = write(dense)
        tracemalloc.start()
        matrix = files.read(path)
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        assert matrix.getInfo()["nz_used"] == dense.size
        matrix.destroy()
        peaks = COMM.allgather(peak)
        assert [rank for rank, peak in enumerate(peaks) if peak >= whole] == holders, peaks


def check_only_the_first_rank_shows_progress():
    with mock.patch.object(containers, "tqdm", wraps=containers.tqdm) as bar:
        for path in (market_file(SQUARE), binary_file(SQUARE), npz_file(SQUARE)):
            assert_holds(files.read(path), SQUARE)
    assert bar.call_count == (3 if COMM.rank == 0 else 0)


def check_communicators():
    for comm in (PETSc.COMM_SELF, PETSc.COMM_SELF.tompi4py()):
        matrix = files.read(market_file(SQUARE), comm)
        assert matrix.getType() == "seqaij"
        assert_holds(matrix, SQUARE)


def check_from_rows():
    asked = []

    def rows(start, stop):
        asked.append((start, stop))
        return sparse.csr_array(SQUARE[start:stop].astype(int))

    matrix = from_rows((12, 12), rows, block_size=3)
    assert (matrix.getBlockSize(), asked) == (3, [matrix.getOwnershipRange()])
    assert_holds(matrix, SQUARE)
    with options(mat_block_size=4):
        assert from_rows((12, 12), rows, block_size=3).getBlockSize() == 4

    def repeated(start, stop):
        count = stop - start
        arrays = (
            np.tile([1.0, 2.0, 4.0], count),
            np.tile([1, 0, 1], count),
            np.arange(count + 1) * 3,
        )
        return sparse.csr_array(arrays, shape=(count, 2))

    assert_holds(from_rows((3, 2), repeated), np.array([[2, 5]] * 3))

    def failing(start, stop):
        if stop == 12:
            raise KeyError("the last rank")
        return rows(start, stop)

    with same_error(KeyError, "the last rank"):
        from_rows((12, 12), failing)
    with same_error(ValueError, "shape"):
        from_rows((12, 13), rows)


def check_refusals():
    with same_error(FileNotFoundError, "absent.mtx"):
        files.read(FOLDER / "absent.mtx")
    with same_error(ValueError, "text.mtx: line 3: indices start at 1"):
        files.read(text_file("coordinate real general\n2 2 1\n0 1 1"))
    with options(mat_block_size=5), same_error(ValueError, "5 does not divide the 12 x 12"):
        files.read(market_file(SQUARE))
    with options(mat_type="sbaij"), same_error(ValueError, "symmetric"):
        files.read(market_file(SQUARE))
    with options(mat_type="sbaij"), same_error(ValueError, "symmetric"):
        files.read(market_file(np.array([[1e30, 0, 0], [0, 2, 1], [0, 0, 2]])))

    path = binary_file(np.eye(6))
    content = bytearray(path.read_bytes())
    last_column = (4 + 6 + 6) * np.dtype(PETSc.IntType).itemsize - 1
    content[last_column] = 9
    on_root(lambda: path.write_bytes(content))
    with same_error(ValueError, "a.bin: row 5 has column 9"):
        files.read(path)


def check_complex():
    dense = SQUARE * (1 + 2j)
    path = market_file(dense)
    if IS_COMPLEX:
        assert_holds(files.read(path), dense)
        assert_holds(files.read(binary_file(dense)), dense)
        return
    with same_error(ValueError, "a.mtx: the values are complex"):
        files.read(path)
    one_entry = np.array([1211216, 1, 1, 1, 1, 0], ">i4").tobytes() + np.array(1j, ">c16").tobytes()
    on_root(lambda: (FOLDER / "z.bin").write_bytes(one_entry))
    with same_error(ValueError, "z.bin: the values are complex"):
        files.read(FOLDER / "z.bin")


def check_vectors():
    for size in (0, 2, 7):
        values = (np.arange(size) / -3 * (1 + 1j if IS_COMPLEX else 1)).astype(PETSc.ScalarType)
        written = PETSc.Vec().createMPI(size)
        written.setArray(values[slice(*written.getOwnershipRange())])
        for name in ("x.mtx", "x.mtx.gz", "x.bin"):
            files.check_writable(FOLDER / name)
            files.write_vector(FOLDER / name, written)
            assert io.read_vector(FOLDER / name).tobytes() == values.tobytes()
            vec = written.duplicate()
            assert vec.norm() == 0  # PETSc caches this, so it must notice the new values
            files.read_vector(FOLDER / name, vec)
            assert vec.array_r.tobytes() == written.array_r.tobytes()
            assert vec.norm() == written.norm()
    assert PETSc.Vec().load(PETSc.Viewer().createBinary(str(FOLDER / "x.bin"))).equal(written)

    assert not files.has_vector(binary_file(np.eye(7)))
    path = binary_file(np.eye(7), 2 * values, 3 * values)
    assert files.has_vector(path)
    files.read_vector(path, vec)
    np.testing.assert_array_equal(vec.array_r, 2 * written.array_r)
    with same_error(ValueError, "x.mtx: the vector has 7 entries where 8 are needed"):
        files.read_vector(FOLDER / "x.mtx", PETSc.Vec().createMPI(8))
    with same_error(FileNotFoundError, "absent/x.mtx"):
        files.check_writable(FOLDER / "absent" / "x.mtx")
    with same_error(FileNotFoundError, "absent/x.mtx"):
        files.write_vector(FOLDER / "absent" / "x.mtx", vec)


for name, check in list(globals().items()):
    if name.startswith("check_"):
        check()
        PETSc.Sys.Print(name)
