"""Sparse QR with no PETSc."""

import numpy as np
import pytest
import scipy.linalg
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from qr_systems import heavy_rows

import mattypes
from benchmarks import spqr
from mattypes import backend, io, solvers
from reference import laplacian, random_values, with_values
from support import data_file, data_files
from systems import gradient

norm = np.linalg.norm


def assert_factors(F, matrix):
    """R is upper triangular, and R^H R is the Gram matrix of the columns."""
    M = sp.csr_array(matrix.T.conj() if F.of_adjoint else matrix)[:, F.order].toarray()
    R = F.R
    assert R.shape == (F.rank, M.shape[1])
    assert not sp.tril(R, -1).nnz
    assert R.diagonal().all()
    R, bound = R.toarray(), 300 * np.finfo(M.dtype).eps * (1 + norm(M, axis=0).max(initial=0) ** 2)
    assert_allclose(R.T.conj() @ R, M.T.conj() @ M, rtol=0, atol=bound)


@pytest.mark.parametrize("shape", [(90, 50), (60, 60), (50, 90)], ids=str)
def test_every_shape_and_scalar(shape, on, dtype, rng):
    matrix = with_values(sp.random(*shape, 0.05, rng=rng), rng, dtype)
    matrix = (matrix + 4 * sp.eye(*shape)).astype(dtype)
    for A, M in (on(matrix), matrix), (on(matrix).T, matrix.T):
        F, b = solvers.qr(A), random_values(rng, (M.shape[0], 19), dtype)
        expected, close = np.linalg.lstsq(M.toarray(), b)[0], {"atol": 500 * np.finfo(dtype).eps}
        assert (F.rank, F.of_adjoint) == (min(shape), M.shape[0] < M.shape[1])
        assert_allclose(F.solve(b), expected, **close)
        assert_allclose(x := F.solve(b[:, 3]), expected[:, 3], **close)
        assert x.dtype == dtype
        assert_factors(F, M)


def test_every_type(create):
    A = create(laplacian(7))
    assert_allclose(solvers.lstsq(A, A @ np.ones(49)).x, 1)


@pytest.mark.parametrize(
    ("side", "dimensions"), [(40, 2), pytest.param(13, 3, marks=pytest.mark.slow)]
)
def test_fronts_with_many_children_and_wider_than_a_tile(
    side, dimensions, on, dtype, rng, analyses
):
    matrix = gradient(side, dimensions, dtype)[:, 1:]
    F, b = solvers.qr(on(matrix)), random_values(rng, matrix.shape[0], dtype)
    analysis = analyses[-1]
    assert len(analysis.levels) > 4  # So levels reuse the workspace.
    assert any(level.large_count for level in analysis.levels) == (dimensions == 3)
    assert_factors(F, matrix)
    close = 2e4 * np.finfo(dtype).eps
    assert norm(matrix.T.conj() @ (b - matrix @ F.solve(b))) < close * norm(b)
    wide, c = matrix.T.conj(), b[: matrix.shape[1]]
    x = solvers.lstsq(on(wide), c).x
    assert norm(wide @ x - c) < close * norm(c)
    assert norm(matrix @ F.solve(x) - x) < close * norm(x)  # No shorter x exists.


@pytest.mark.quick_gpu
@pytest.mark.parametrize("weight", [1, 1e4], ids=["balanced", "row pivoting"])
def test_small_and_large_fronts_in_both_directions(weight, on, rng, analyses):
    """This launches every kernel of the QR."""
    blocks = sp.block_diag([gradient(6, 2), rng.standard_normal((150, 140))])
    matrix = sp.csr_array(heavy_rows(rng, blocks.shape[0], weight, 0.1) @ blocks)
    F = solvers.qr(on(matrix))
    assert (F.rank, "row pivoting" in F.describe()) == (175, weight > 1)
    assert len(analyses[-1].levels) > 1
    assert any(level.large_count for level in analyses[-1].levels)
    (b, c), kept = (rng.standard_normal(size) for size in matrix.shape), F.order[:175]
    inverse = np.linalg.pinv(matrix[:, kept].toarray())
    assert_allclose(F.solve(b)[kept], inverse @ b, atol=1e-9)
    assert_allclose(F.solve(c, adjoint=True), inverse.T @ c[kept], atol=1e-9)


def test_r_is_that_of_a_dense_qr(on, rng):
    matrix = with_values(gradient(9, 2), rng)
    F = solvers.qr(on(matrix))
    expected = np.linalg.qr(matrix.toarray()[:, F.order], mode="r")
    assert_allclose(abs(F.R.toarray()), abs(expected), atol=1e-12)


def test_dependent_columns_all_over_a_large_front(on, dtype, rng):
    basis = random_values(rng, (260, 150), dtype)
    matrix = np.hstack([basis, basis[:, :70] + basis[:, 70:140]])[:, rng.permutation(220)]
    F, b = solvers.qr(on(matrix)), random_values(rng, 260, dtype)
    x = F.solve(b)
    assert (F.rank, np.count_nonzero(x)) == (150, 150)
    assert not x[F.order[150:]].any()
    assert_allclose(
        matrix @ x, basis @ np.linalg.lstsq(basis, b)[0], atol=1e4 * np.finfo(dtype).eps
    )


def test_ranks(on):
    zero = solvers.lstsq(on(np.zeros((3, 2))), [1, 2, 3])
    assert (zero.rank, list(zero.x)) == (0, [0, 0])
    stored_zero = sp.csr_array(([1.0, 1, 0], [0, 0, 1], [0, 1, 2, 3]))
    x, rank = solvers.lstsq(on(stored_zero), [1, 3, 5])
    assert_allclose([rank, *x], [1, 2, 0])
    assert_allclose(solvers.lstsq(on([[1.0, 1]]), [2]).x, [1, 1])
    x, rank = solvers.lstsq(on(np.ones((2, 3))), [1, 3])
    assert_allclose([rank, *np.sort(x)], [1, 0, 0, 2])
    nearly = on([[1, 1], [1, 1 + 1e-6]])
    assert [solvers.qr(nearly, tolerance=t).rank for t in (None, 1e-5)] == [2, 1]


@pytest.mark.parametrize("shape", [(60, 40), (40, 60)], ids=str)
def test_rounding_does_not_pass_for_an_independent_column(shape, on):
    for seed in range(100, 140):
        rng = np.random.default_rng(seed)
        left, right = (
            rng.standard_normal(s) * (rng.random(s) < 0.15)
            for s in ((shape[0], 20), (20, shape[1]))
        )
        matrix, b = left @ right, np.ones(shape[0])
        expected, _, rank, _ = np.linalg.lstsq(matrix, b)
        x, found = solvers.lstsq(on(matrix), b)
        assert found == rank
        assert_allclose(matrix @ x, matrix @ expected, atol=1e-8)


@pytest.mark.parametrize("n", [100, 3000])
@pytest.mark.parametrize("keeps_order", [False, True])
def test_a_dependence_that_no_pivot_shows(n, keeps_order, on):
    matrix = sp.diags_array([1.0, -2], offsets=[0, 1], shape=(n, n + 1))
    matrix, b = sp.vstack([matrix, sp.csr_array((2, n + 1))]), np.append(np.ones(n), [0, 0])
    x, rank = solvers.lstsq(on(matrix), b, order=np.arange(n + 1) if keeps_order else None)
    assert rank == n
    assert_allclose(matrix @ x, b, atol=1e-10)


def test_nonsingular_matrices_that_look_singular(on):
    line = sp.diags_array([-1, 2, -1], offsets=[-1, 0, 1], shape=(1000, 1000), dtype=np.float32)
    assert solvers.qr(on(line)).rank == 1000
    uneven = np.array([[1e14, 1e14], [1, 2]])
    for A in on(uneven), on(uneven.T).T:
        F = solvers.qr(A)
        assert_allclose([F.rank, *F.solve([2e14, 3])], [2, 1, 1])
        assert_factors(F, F.row_weights[:, None] * uneven)
    singular = solvers.qr(on([[1e3, 1e3], [1, 1]]))
    assert singular.row_weights is None
    assert_allclose(singular.solve([1e3, 0]).sum(), 1e6 / (1e6 + 1))


@pytest.mark.parametrize("shape", [(0, 0), (0, 3), (3, 0)], ids=str)
def test_empty(shape, on):
    F = solvers.qr(on(np.zeros(shape)))
    assert_array_equal(F.solve(np.ones(shape[0])), np.zeros(shape[1]))
    assert (F.rank, F.R.nnz, F.solve(np.ones((shape[0], 0))).shape) == (0, 0, (shape[1], 0))


def test_columns_of_any_size(on, rng):
    matrix, scales = laplacian(5).toarray(), 10.0 ** rng.integers(-250, 250, 25)
    x, rank = solvers.lstsq(on(matrix * scales), matrix.sum(axis=1))
    assert_allclose([rank, *(x * scales)], [25] + [1] * 25)


@pytest.mark.parametrize("unit", [1.0, 1 + 2j])
def test_denormal_columns_and_rows(unit, on):
    tall = np.array([[1, 1], [2, 3], [1, 0]]) * [1, 2.0**-1030] * unit
    x, rank = solvers.lstsq(on(tall), tall[:, 1] * 2**20)
    assert_allclose([rank, *x], [2, 0, 2**20], atol=1e-9)
    x, rank = solvers.lstsq(on(tall.T), tall.T @ [2, 5, 1])
    assert_allclose([rank, *x], [2, 2, 5, 1])


@pytest.mark.parametrize(("name", "rank"), [("Maragal_1", 10), ("mbeacxc", 448), ("Erdos971", 413)])
def test_real_ranks(name, rank, on):
    matrix = io.read_matrix(data_file(f"matrices/{name}.mtx.gz"))
    assert solvers.qr(on(matrix)).rank == rank == np.linalg.matrix_rank(matrix.toarray())


@pytest.mark.slow
@pytest.mark.parametrize("path", data_files("matrices/*.mtx*"))
def test_real_matrices(path, on, device):
    matrix = sp.csr_array(io.read_matrix(path))
    is_heavy = path.name.startswith(("ca-CondMat", "rajat01"))
    if is_heavy and device == "cpu":
        pytest.skip("minutes of work on the host")
    F, known = solvers.qr(on(matrix)), np.linspace(1, 2, matrix.shape[1])
    if is_heavy:  # The references are too slow too. This bound is near the rounding error.
        assert norm(matrix @ (known - F.solve(matrix @ known))) < 1e-13 * norm(abs(matrix) @ known)
        return
    for b in matrix @ known, np.cos(np.arange(matrix.shape[0])):
        if spqr.is_installed() and matrix.dtype.kind != "c":
            theirs = spqr.solve(matrix, b)
        elif max(matrix.shape) < 2000:
            theirs = scipy.linalg.lstsq(matrix.toarray(), b, lapack_driver="gelsy")[0]
        else:
            pytest.skip("no SuiteSparseQR, and too large for a dense solve")
        rounding = np.finfo(float).eps * norm(abs(matrix) @ abs(theirs) + abs(b))
        assert norm(b - matrix @ F.solve(b)) <= 10 * (norm(b - matrix @ theirs) + rounding)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.integers(1, 45), st.integers(1, 45), st.floats(0, 0.3), st.booleans())
def test_any_pattern_of_small_whole_numbers(rows, columns, density, keeps_order):
    rng = np.random.default_rng(rows * columns)
    matrix = sp.csr_array((rng.random((rows, columns)) < density) * 1.0)
    F = solvers.qr(matrix, order=np.arange(min(rows, columns)) if keeps_order else None)
    b, dense = rng.standard_normal(rows), matrix.toarray()
    assert F.rank == np.linalg.matrix_rank(dense)
    assert_allclose(matrix @ F.solve(b), dense @ np.linalg.lstsq(dense, b)[0], atol=1e-9)
    assert_factors(F, matrix)


def test_changes_of_the_matrix(on, analyses):
    A = on(np.diag([1.0, 2]))
    F = solvers.qr(A)
    A.scale(2)
    assert_allclose(F.solve([1, 1]), [0.5, 0.25])
    for value, rank in (0, 1), (np.nan, None), (8, 2):
        A.set_values(1, 1, value)
        A.assemble()
        if rank is None:
            with pytest.raises(ValueError, match="holds an infinity or a NaN"):
                F.solve([1, 1])
        else:
            assert F.rank == rank
    assert len(analyses) == 1
    A.set_values(0, 1, 8)
    A.assemble()
    assert_allclose(F.solve([1, 1]), [0, 0.125], atol=1e-15)


def test_results_are_bitwise_reproducible(on, rng):
    matrix = gradient(9, 3)
    b = rng.standard_normal(matrix.shape[0])
    first, second = (solvers.lstsq(on(matrix), b) for _ in range(2))
    assert first.rank == 728
    assert_array_equal(first.x, second.x)


def test_one_dense_row(on):
    x = solvers.lstsq(on(np.ones((1, 10**5))), [1e5]).x
    assert_allclose(x, 1)


def test_what_does_not_fit_is_refused_with_the_figure(on, device, monkeypatch):
    matrix = sp.vstack([sp.identity(200_000), sp.coo_array(np.ones((1, 200_000)))])
    monkeypatch.setattr(backend.select(device), "free_bytes", lambda: 2**33)
    with pytest.raises(
        MemoryError, match=r"needs at least \d+\.\d\d GiB, with 20,000,100,000 .* 8.00 GiB"
    ):
        solvers.qr(on(matrix))


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"b": [1, 2]}, ValueError, r"b has shape \(2,\), and needs 3 rows"),
        ({"b": ["1", "2", "3"]}, TypeError, "cannot take"),
        ({"order": [0, 0]}, ValueError, "each number from 0 to 1 once"),
        ({"tolerance": -1}, ValueError, "fraction of a column's norm"),
    ],
)
def test_bad_input(arguments, error, message, on):
    with pytest.raises(error, match=message):
        solvers.lstsq(on(np.ones((3, 2))), **{"b": [1, 2, 3]} | arguments)


@pytest.mark.gpu
def test_fronts_and_vectors_stay_on_the_gpu(gpu):
    matrix = gradient(16, 3)[:, 1:]
    A = mattypes.create("csrcuda", matrix, device="cuda")
    x = solvers.qr(A).solve(gpu.xp.asarray(matrix @ np.ones((4095, 2))))
    assert mattypes.stats(A)["bytes_to_host"] == 0
    assert_allclose(x.get(), 1)
