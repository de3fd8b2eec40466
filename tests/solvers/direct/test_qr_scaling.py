"""QR on systems that are badly scaled or ill-conditioned, beside LU and exact solutions."""

import concurrent.futures

import exact
import numpy as np
import pytest
import scipy.io
import scipy.linalg
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from qr_systems import banded, decades, error, free_line, heavy_rows
from scipy.sparse.linalg import splu

import mattypes
import systems
from mattypes import io, solvers
from mattypes.solvers.direct.multifrontal import factorizer
from reference import random_values
from support import data_file, run_python

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


@pytest.fixture
def qr(device):
    def factor(matrix, **options):
        A = mattypes.create("csrcuda", sp.csr_array(matrix), device=device)
        return solvers.qr(A, **options)

    return factor


def lu(matrix, b):
    return splu(matrix.tocsc()).solve(b)


def backward_error(matrix, x, b):
    """Row by row, so no scaling changes it."""
    x = x.astype(np.result_type(x, float))
    return (abs(b - matrix @ x) / (abs(matrix) @ abs(x) + abs(b))).max()


def assert_triangle(F, matrix):
    """R is that of the matrix with its `row_weights`."""
    M = sp.csr_array(matrix.T.conj() if F.of_adjoint else matrix).toarray()[:, F.order]
    M = M if F.row_weights is None else F.row_weights[:, None] * M
    lengths = np.linalg.norm(M, axis=0)
    M, R = M / lengths, F.R.toarray() / lengths
    assert_allclose(R.T.conj() @ R, M.T.conj() @ M, rtol=0, atol=1e-13)


@pytest.mark.parametrize("penalty", [1e16, 1e30, 1e300])
def test_penalty_rows(penalty, qr):
    matrix = banded(6, -1, 2, -1).tolil()
    matrix[0, 0] = matrix[5, 5] = penalty
    F = qr(matrix)
    assert_allclose(F.solve([penalty, 0, 0, 0, 0, 6 * penalty]), np.arange(1, 7), rtol=1e-15)
    assert F.rank == 6
    assert_triangle(F, matrix)


@pytest.mark.parametrize("coefficient", [1e-14, 2e11])
def test_identity_rows_beside_other_coefficients(coefficient, qr, dtype, rng):
    is_fixed = np.arange(144) % 7 == 0
    matrix = sp.diags_array(coefficient * ~is_fixed) @ systems.nonsymmetric(12, dtype)
    matrix, x = (matrix + sp.diags_array(1.0 * is_fixed)).astype(dtype), 1 + rng.random(144)
    assert error(qr(matrix).solve((matrix @ x).astype(dtype)), x) < 10 * np.finfo(dtype).eps


@pytest.mark.parametrize("sides", ["rows", "columns", "both", "graded"])
@pytest.mark.parametrize("share", [0.03, 0.1, 0.3], ids="range {}".format)
def test_scaled_square_systems(sides, share, qr, dtype, rng):
    reach, epsilon = share * np.log10(np.finfo(dtype).max), np.finfo(dtype).eps
    left, right = (decades(rng, 144, reach * (sides != other)) for other in ("columns", "rows"))
    if sides == "graded":
        left, right = (sp.diags_array(np.logspace(-k, k, 144)) for k in (reach, -reach))
    matrix = (left @ systems.nonsymmetric(12, dtype) @ right).astype(dtype)
    x = (1 + rng.random(144)) / right.diagonal()
    F, b = qr(matrix), (matrix @ x).astype(dtype)
    assert F.rank == 144
    found = F.solve(b)
    if sides == "graded":  # Such rows look balanced, and x has elements of every size.
        assert error(found, x) < 10 * epsilon
        assert error(found / x, x / x) < max(10 * epsilon, error(lu(matrix, b) / x, x / x))
    else:
        assert_allclose(found, x, rtol=10 * epsilon)
        assert backward_error(matrix, found, b) < 3 * epsilon


def test_row_pivoting_in_large_fronts(qr, dtype, rng, analyses):
    """A nonsingular system's x does not depend on the weights, so the reference has none."""
    matrix = systems.nonsymmetric(9, dtype, dim=3)
    weights, b = 2.0 ** rng.integers(-40, 40, (729, 1)), random_values(rng, (729, 3), dtype)
    F = qr(matrix.multiply(weights).astype(dtype))
    assert any(level.large_count for level in analyses[-1].levels)
    expected = np.linalg.solve(matrix.toarray().astype(np.result_type(dtype, float)), b)
    assert error(F.solve((weights * b).astype(dtype)), expected) < 20 * np.finfo(dtype).eps


@pytest.mark.parametrize("n", [1000, 5000, 12000])
def test_beams(n, qr):
    matrix, i = banded(n, 1, -4, 6, -4, 1), np.arange(1.0, n + 1)
    F, expected = qr(matrix), i * (i + 1) * (n + 1 - i) * (n + 2 - i) / 24
    assert F.rank == n
    assert error(F.solve(np.ones(n)), expected) < 1e-15


@pytest.mark.parametrize(
    "matrix",
    [
        banded(1000, -1, 6, -15, 20, -15, 6, -1),
        sp.diags_array(np.pi ** (np.arange(3000) % 40)) @ banded(3000, 1, -4, 6, -4, 1),
        banded(3000, -1, 2, -1).astype(np.float32),
        banded(100, 0, 1, -2),
        sp.csr_array(scipy.linalg.hilbert(11)),
    ],
    ids=["sixth order", "weighted beam", "float32", "bidiagonal", "Hilbert"],
)
def test_ill_conditioned_systems_beside_lu(matrix, qr):
    F, b = qr(matrix), np.ones(matrix.shape[0], matrix.dtype)
    x = F.solve(b)
    assert F.rank == len(b)
    assert backward_error(matrix, x, b) < 2 * np.finfo(b.dtype).eps
    assert error(x, lu(matrix, b)) < 1e-2


@pytest.mark.parametrize("wide", [False, True])
def test_an_ill_conditioned_rectangle_has_full_rank(wide, qr):
    beam = banded(4000, 1, -4, 6, -4, 1)
    matrix, x = sp.vstack([beam, beam[[7]]], "csr"), np.arange(4000.0) ** 2
    F = qr(matrix.T if wide else matrix)
    assert F.rank == 4000
    if wide:
        assert error(F.solve(matrix.T @ (matrix @ x)), matrix @ x) < 1e-14
    else:
        assert error(F.solve(matrix @ x), x) < 1e-14


def test_a_given_tolerance_is_kept(qr):
    assert qr(scipy.linalg.hilbert(11), tolerance=1e-10).rank < 11


WEIGHTS = {
    "a few 1e12": lambda rng, size: heavy_rows(rng, size, 1e12, 0.1),
    "many 1e12": lambda rng, size: heavy_rows(rng, size, 1e12, 0.6),
    "many 1e30": lambda rng, size: heavy_rows(rng, size, 1e30, 0.6),
    "20 decades": lambda rng, size: decades(rng, size, 10),
}


@pytest.mark.parametrize("weights", WEIGHTS)
def test_weighted_least_squares(weights, qr, dtype, rng):
    """Heavy rows that close a cycle of the grid depend on each other, and contradict each other."""
    gradient = systems.gradient(5, 2, dtype)[:, 1:]
    W, close = WEIGHTS[weights](rng, 40), max(1e-11, np.finfo(dtype).eps)
    matrix, b = (W @ gradient).astype(dtype), (W @ random_values(rng, 40, dtype)).astype(dtype)
    F = qr(matrix)
    assert F.rank == 24
    assert error(F.solve(b), exact.least_squares(matrix, b)) < close
    if dtype != np.float32:
        assert_triangle(F, matrix)
    wide, c = matrix.T.conj(), random_values(rng, 24, dtype)
    assert error(qr(wide).solve(c), exact.least_squares(wide, c)) < close


@pytest.mark.parametrize("weights", WEIGHTS)
def test_weighted_wide_problems(weights, qr, rng):
    wide, b = systems.gradient(5, 2)[:, 1:].T, rng.standard_normal(24)
    W = WEIGHTS[weights](rng, 24)
    assert error(qr(W @ wide).solve(W @ b), exact.least_squares(wide, b)) < 1e-13


@pytest.mark.parametrize("weights", WEIGHTS)
@pytest.mark.parametrize("shape", ["tall", "square", "wide"])
def test_weighted_deficient_problems(shape, weights, qr, rng):
    gradient = systems.gradient(5, 2)
    matrix = {"tall": gradient, "square": systems.neumann(5), "wide": gradient.T}[shape]
    W = WEIGHTS[weights](rng, matrix.shape[0])
    matrix, b = sp.csr_array(W @ matrix), W @ rng.standard_normal(matrix.shape[0])
    F = qr(matrix)
    x, live = F.solve(b), F.order[:24]
    assert (F.rank, np.count_nonzero(x)) == (24, 24)
    assert error(x[live], exact.least_squares(matrix[:, live], b)) < 1e-11


def test_weights_in_large_fronts_with_a_dependent_column(qr, rng):
    gradient, x = systems.gradient(13, 3), rng.standard_normal(13**3)
    matrix = heavy_rows(rng, gradient.shape[0], 1e12, 0.1) @ gradient
    F = qr(matrix)
    assert F.rank == 13**3 - 1
    assert np.ptp(F.solve(matrix @ x) - x) < 1e-12


@pytest.mark.parametrize(("name", "rank"), [("Maragal_1", 10), ("mbeacxc", 448), ("Erdos971", 413)])
def test_scaling_changes_no_real_rank(name, rank, qr, rng):
    matrix = sp.csr_array(io.read_matrix(data_file(f"matrices/{name}.mtx.gz")))
    rows, columns = matrix.shape
    for left, reach in (heavy_rows(rng, rows, 1e12, 0.2), 0), (decades(rng, rows, 8), 8):
        assert qr(left @ matrix @ decades(rng, columns, reach)).rank == rank


def test_singular_matrices_stay_singular(qr, dtype, rng):
    line = free_line(12)
    for matrix in sp.kronsum(line, line), sp.kronsum(0.1 * line, 0.7 * line), systems.neumann(12):
        for W in sp.identity(144), decades(rng, 144, 8):
            assert qr((W @ matrix).astype(dtype)).rank == 143
    for n in range(2, 22):
        product = random_values(rng, (n, n - 1), dtype) @ random_values(rng, (n - 1, n), dtype)
        assert qr(product).rank == n - 1


@pytest.mark.parametrize("n", [2000, 2100, 2500])
def test_singular_and_ill_conditioned(qr, n):
    assert qr((free_line(n) / 3).astype(np.float32)).rank == n - 1


def test_balanced_rows_take_one_factorisation(qr, monkeypatch):
    calls, factorize = [], factorizer.factorize
    monkeypatch.setattr(factorizer, "factorize", lambda *a: calls.append(a[0]) or factorize(*a))
    gradient, line = systems.gradient(8, 3), free_line(12)
    squares = systems.definite(12), systems.neumann(12), sp.kronsum(line, line)
    for count, matrix in enumerate((gradient, gradient[:, 1:].T, *squares), 1):
        assert qr(matrix).row_weights is None
        assert len(calls) == count
        assert not calls[-1].has_row_pivoting


def test_zeros_and_nan_in_b(qr):
    F = qr([[1e20, 0], [0, 1], [0, 1]])
    x = F.solve(np.array([[0, 0, 0], [0, 1, -1], [np.nan, 0, 0], [1e20, 1, 3]]).T)
    assert_allclose(x[:, [0, 1, 3]], [[0, 0, 1], [0, 0, 2]], atol=1e-15)
    assert np.isnan(x[0, 2])


def test_refinement_that_does_not_converge_warns(qr, rng):
    """Each element of x is twice the next, and so is its error."""
    matrix = banded(400, 0, 1, -2)
    with pytest.warns(RuntimeWarning, match="x may be wrong by"):
        qr(matrix).solve(matrix @ np.ones(400))


def test_threads_share_a_factorisation(device, rng):
    """One thread doubles the matrix meanwhile, so each x is the first over a power of two."""
    matrix = sp.csr_array(decades(rng, 100, 10) @ systems.nonsymmetric(10))
    A, b = mattypes.create("csrcuda", matrix, device=device), rng.standard_normal(100)
    F = solvers.qr(A)
    first = F.solve(b)

    def work(turn):
        if turn % 4 == 0:
            with mattypes.core.locking.hold(mattypes.core.matrix.state_of(A).lock):
                A.scale(2)
        return F.rank, F.solve(b)

    with concurrent.futures.ThreadPoolExecutor(4) as threads:
        for rank, x in threads.map(work, range(40)):
            assert rank == 100
            assert_allclose(x * 2 ** np.rint(np.log2(first[0] / x[0])), first, rtol=1e-14)
    assert_array_equal(np.rint(first / F.solve(b)), 2**10)


@pytest.mark.slow
def test_the_command_fails_where_b_is_not_in_the_range(tmp_path):
    pytest.importorskip("petsc4py")
    scipy.io.mmwrite(tmp_path / "A.mtx", free_line(4))
    for b, status in ([1.0, 0, 0, 0], 1), ([1.0, 0, 0, -1], 0):
        scipy.io.mmwrite(tmp_path / "b.mtx", np.reshape(b, (4, 1)))
        line = "-m mattypes solve A.mtx -rhs b.mtx -ksp_type preonly -pc_type qrcuda"
        result = run_python(*line.split(), cwd=tmp_path, check=False)
        assert result.returncode == status, result.stderr
        assert ("DIVERGED_PCSETUP_FAILED" in result.stdout) == bool(status)


@pytest.mark.parametrize("seed", range(3))
def test_a_regression_that_is_collinear_but_for_cancellation(seed, device):
    rng = np.random.default_rng(seed)
    columns = 100 + rng.standard_normal((200, 4))
    columns = np.column_stack([columns, columns.mean(axis=1)])
    A = mattypes.create("csrcuda", columns - columns.mean(axis=0), device=device)
    x, rank = solvers.lstsq(A, rng.standard_normal(200))
    assert rank == 4
    assert abs(x).max() < 1
