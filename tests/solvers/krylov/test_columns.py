"""Several right-hand sides at once, and a complex one for a real matrix."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from tiers import slow_except

import mattypes
from mattypes import solvers
from mattypes.backend import Kernel
from mattypes.linalg.lenient_cg import LenientCg
from mattypes.solvers.core.state import HISTORY_LENGTH
from mattypes.solvers.krylov import batch
from systems import definite, neumann, nonsymmetric

pytestmark = pytest.mark.filterwarnings("error")
METHODS = ["cg", "gmres", "bicgstab", "minres", "pipecg", "pgmres"]


@pytest.fixture
def on(device):
    return lambda matrix, **options: mattypes.create("sellcuda", matrix, device=device, **options)


def uneven_columns(matrix, rng, count=5):
    """They take different numbers of iterations, and differ in size."""
    B = rng.standard_normal((matrix.shape[0], count)) * np.logspace(-30, 30, count)
    B[:, 1], B[:, 2] = 0, np.linalg.eigh((matrix + matrix.T).toarray())[1][:, 3]
    return B


def assert_as_single_solves(solver, B, X0=None):
    result = solver.solve(B, X0)
    assert result
    assert result.steps == max(column.steps for column in result.columns)
    for k, column in enumerate(result.columns):
        single = solver.solve(B[:, k], None if X0 is None else X0[:, k])
        assert abs(column.steps - single.steps) <= 1
        assert_allclose(result.x[:, k], single.x, atol=1e-7 * abs(single.x).max())
        assert_array_equal(column.x, result.x[:, k])
    return result


@pytest.mark.parametrize("preconditioner", slow_except(["multigrid", "jacobi", "sor", None], 0))
@pytest.mark.parametrize("method", slow_except(METHODS, 0, 1))
def test_each_column_stops_as_it_would_alone(method, preconditioner, on, device, rng):
    matrix = definite(16)
    restart = {"restart": 7} if "gmres" in method else {}
    solver = solvers.Solver(method, on(matrix), preconditioner=preconditioner, rtol=1e-9, **restart)
    B = uneven_columns(matrix, rng)
    result = assert_as_single_solves(solver, B)
    assert result.columns[1].steps == 0 < result.columns[0].steps
    assert_array_equal(solver.solve(B).x, result.x)
    assert len(solver._idle_batches) == (device == "cuda")


@pytest.mark.quick_gpu
@pytest.mark.parametrize(
    ("method", "uses"),
    [
        (LenientCg, 3),  # M for the first residual; A and M in the graph of an iteration.
        ("cg", 0),  # It keeps the blocks by rows.
    ],
)
def test_a_batch_multiplies_by_blocks(method, uses, gpu, rng, monkeypatch):
    widths, apply = [], batch.Batch._apply
    monkeypatch.setattr(batch.Batch, "_apply", lambda *a: widths.append(len(a[2])) or apply(*a))
    matrix = definite(16)
    A, B = mattypes.create("sellcuda", matrix, device="cuda"), rng.standard_normal((256, 3))
    solver = solvers.Solver(method, A, preconditioner="multigrid", rtol=1e-9)
    assert_allclose(matrix @ solver.solve(gpu.xp.asarray(B)).x.get(), B, atol=1e-7)
    assert widths == [3] * uses
    assert bool(solver._idle_batches[0][1]._by_rows) == (method == "cg")


@pytest.mark.quick_gpu
@pytest.mark.parametrize("norm", ["scaled", "natural", "preconditioned"])
def test_the_products_of_a_batch_leave_its_inner_products(norm, gpu, dtype, rng, monkeypatch):
    names, launch = set(), Kernel.launch
    monkeypatch.setattr(Kernel, "launch", lambda *a, **k: names.add(a[0].name) or launch(*a, **k))
    phases = np.exp(1j * np.arange(256)) if np.dtype(dtype).kind == "c" else 1.0
    scales = np.resize([1, 30, 1], 256) * phases
    matrix = sp.csr_array(sp.diags_array(scales.conj()) @ definite(16) @ sp.diags_array(scales))
    matrix = sp.csr_array((matrix + matrix.T.conj()).astype(dtype))
    A = mattypes.create("sellcuda", matrix, device="cuda")
    M = solvers.multigrid(A, coarse_rows=30)
    solver = solvers.Solver("cg", A, preconditioner=M, norm=norm, rtol=1e-4)
    B = rng.standard_normal((256, 8)).astype(dtype)
    result = solver.solve(B)
    assert "compute_alpha_from_terms" in names
    assert ("compute_beta_from_terms" in names) == (norm != "preconditioned")
    assert result
    assert_allclose(result.columns[5].norms[:5], solver.solve(B[:, 5]).norms[:5], rtol=1e-3)


@pytest.mark.quick_gpu
def test_a_column_goes_on_alone_after_the_others_stop_at_their_start(on, rng):
    matrix = definite(6)
    X = rng.standard_normal((36, 4))
    solver = solvers.Solver("cg", on(matrix), preconditioner="chebyshev", rtol=1e-10)
    for X0, weights in (None, [0, 0, 1, 0]), (X * [1, 1, 0.5, 1], 1), (X * [0.5, 2, 1e12, 1], 1):
        result = assert_as_single_solves(solver, np.asfortranarray(matrix @ (X * weights)), X0)
        assert_allclose(result.x, X * weights, atol=1e-8)


@pytest.mark.parametrize("count", slow_except([6, 16, 31], 0))
def test_more_iterations_by_rows_than_a_history_holds(count, gpu, dtype, rng):
    matrix = sp.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(150, 150), format="csr")
    A = mattypes.create("sellcuda", matrix.astype(dtype), device="cuda")
    solver = solvers.Solver("cg", A, preconditioner="jacobi", rtol=1e-3)
    B = rng.standard_normal((150, count)).astype(dtype)
    result, single = solver.solve(B), solver.solve(B[:, -1])
    assert result
    assert result.steps > HISTORY_LENGTH
    assert all(len(column.norms) == column.steps + 1 for column in result.columns)
    assert_allclose(result.columns[-1].norms[:140], single.norms[:140], rtol=1e-2)


@pytest.mark.parametrize("name", slow_except(["sellcuda", "bsr"], 0))
def test_a_batch_on_long_rows_that_need_a_copy_in_csr(name, gpu, rng):
    """The kernels that make the copy must run at once, and not be recorded with the batch's."""
    matrix = (definite(20) + sp.eye_array(400)).tolil()
    matrix[0, 1:] = matrix[1:, 0] = -1e-3
    A, B = mattypes.create(name, matrix.tocsr(), device="cuda"), rng.standard_normal((400, 4))
    assert_allclose(matrix @ solvers.cg(A, B, rtol=1e-10).x, B, atol=1e-8)


@pytest.mark.slow
@pytest.mark.parametrize("method", ["cg", "bicgstab", "gmres"])
def test_guesses_and_rows_of_different_sizes(method, on, rng):
    scales = sp.diags_array(np.resize([1, 1e3, 1], 64))
    matrix = sp.csr_array(scales @ definite(8) @ scales)
    X = rng.standard_normal((64, 4))
    X0 = X * [0, 1, 1.01, 1e12]
    solver = solvers.Solver(method, on(matrix), preconditioner="jacobi", rtol=1e-11)
    assert_allclose(assert_as_single_solves(solver, matrix @ X, X0).x, X, atol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("method", ["cg", "minres"])
def test_a_null_space(method, on, rng):
    matrix = neumann(6)
    ones = np.ones(matrix.shape[0])
    solver = solvers.Solver(method, on(matrix), preconditioner="sor", null_space=ones, rtol=1e-10)
    assert_as_single_solves(solver, rng.standard_normal((ones.size, 3)))


@pytest.mark.slow
def test_more_columns_than_a_batch_and_new_values(on, rng):
    matrix = definite(4)
    A, B = on(matrix), rng.standard_normal((16, 35))
    solver = solvers.Solver("cg", A, rtol=1e-10)
    assert_allclose(matrix @ solver.solve(B).x, B, atol=1e-8)
    A.scale(2)
    assert_allclose(2 * matrix @ solver.solve(B[:, :17]).x, B[:, :17], atol=1e-8)


@pytest.mark.quick_gpu
def test_the_size_of_each_column_is_found_wherever_it_is(on):
    B = np.zeros((1600, 3))
    B[0, 0], B[777, 1], B[-1, 2] = 1e300, -1e-300, 1e-200  # Their squares are out of range.
    result = solvers.cg(on(2 * sp.eye_array(1600, format="csr")), B)
    assert result
    assert_allclose(result.x, B / 2)


def test_a_failed_column_is_named_and_spoils_no_other(on, rng):
    matrix = definite(5)
    B = rng.standard_normal((25, 4))
    B[3, 2] = np.nan
    with pytest.warns(solvers.ConvergenceWarning, match="in column 2, .* DIVERGED_NANORINF"):
        result = solvers.cg(on(matrix), B, rtol=1e-10)
    assert not result
    assert [bool(column) for column in result.columns] == [True, True, False, True]
    assert_allclose((matrix @ result.x)[:, [0, 1, 3]], B[:, [0, 1, 3]], atol=1e-8)


@pytest.mark.parametrize("shape", [(), (1,), (2,)])
def test_a_complex_b_for_a_real_matrix(shape, on, rng):
    matrix = nonsymmetric(5)
    b = rng.standard_normal((matrix.shape[0], *shape, 2)) @ [1, 1j]
    result = solvers.gmres(on(matrix), b, b.real, rtol=1e-6)
    assert (result.x.shape, result.x.dtype) == (b.shape, complex)
    errors = np.linalg.norm(b - matrix @ result.x, axis=0) / np.linalg.norm(b, axis=0)
    assert result.relative_residual == pytest.approx(errors.max(), rel=1e-4)
    assert errors.max() < 1e-6


def test_no_columns_and_wrong_shapes(on):
    A = on(definite(3))
    result = solvers.cg(A, np.ones((9, 0)))
    assert (bool(result), result.x.shape) == (True, (9, 0))
    with pytest.raises(ValueError, match=r"b has shape \(2, 9\)"):
        solvers.cg(A, np.ones((2, 9)))
    with pytest.raises(ValueError, match=r"x0 has shape \(9,\), and b has \(9, 2\)"):
        solvers.cg(A, np.ones((9, 2)), np.ones(9))


def test_a_monitor_gets_one_column_after_another_and_may_stop_the_solve(on):
    def monitor(iteration, norm):
        seen.append(iteration)
        if seen.count(0) == 2:
            raise StopIteration

    seen = []
    with pytest.raises(StopIteration):
        solvers.cg(on(np.diag([1.0, 2.0])), np.ones((2, 3)), monitor=monitor)
    assert seen == [0, 1, 2, 0]


def test_a_matrix_as_the_preconditioner(on, rng):
    """Its product leaves the terms of rho, for one column too."""
    matrix = definite(6)
    inverse = np.linalg.inv(matrix.toarray() + np.eye(36))
    solver = solvers.Solver("cg", on(matrix), preconditioner=on(inverse), rtol=1e-10)
    B = rng.standard_normal((36, 3))
    assert_allclose(matrix @ assert_as_single_solves(solver, B).x, B, atol=1e-8)
