"""`solvers.solve`: what it takes, what it chooses, and what it refuses."""

import numpy as np
import pytest
import scipy.linalg
import scipy.sparse as sp
from numpy.testing import assert_allclose

import mattypes
from mattypes import backend, gallery, solvers
from mattypes.backend import cudss
from mattypes.solvers.automatic import SolveError, costs, direct, plan
from systems import definite, neumann, nonsymmetric, residual, rhs, saddle_point

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture
def large(monkeypatch):
    """Every matrix counts as large."""
    monkeypatch.setattr(costs, "is_quickly_factored", lambda *facts: False)


@pytest.fixture
def no_jacobi(large, monkeypatch):
    monkeypatch.setattr(plan, "_cheap", lambda survey: [])


def ran(result):
    return result.method, result.preconditioner


def assert_direct(result, method):
    """A GPU may lack cuDSS."""
    lacks_cudss = any("need cuDSS" in cause for _, cause in result.failures)
    assert ran(result) == ("qr" if lacks_cudss else method, None)


def poisson(n, shift=0.0):
    matrix = gallery.poisson(n).rows()
    return sp.csr_array(4 * matrix / matrix[0, 0] - shift * sp.eye_array(n * n))


@pytest.mark.quick_gpu
@pytest.mark.parametrize("dtype", [np.float32, float, complex])
@pytest.mark.parametrize("shape", [(), (0,), (1,), (3,)])
@pytest.mark.parametrize("is_large", [False, True])
def test_b_of_each_shape_type_and_side(device, dtype, shape, is_large, request):
    if is_large:
        request.getfixturevalue("large")
    matrix, rng, xp = nonsymmetric(4, dtype), np.random.default_rng(0), backend.select(device).xp
    real, imaginary = rng.standard_normal((2, 16, *shape))
    for b, side in (real, xp), (real + 1j * imaginary, xp), (real + 1j * imaginary, np):
        result = solvers.solve(matrix, side.asarray(b), device=device)
        assert isinstance(result, solvers.Result)
        assert isinstance(result.x, side.ndarray)
        assert (bool(result), result.x.shape) == (True, b.shape)
        assert result.x.dtype == np.result_type(dtype, np.complex64 if b is not real else dtype)
        assert len(result.columns) == sum(shape)
        x = np.reshape(result.x.tolist(), b.shape)
        assert_allclose(matrix @ x, b, atol=1e-3 if dtype is np.float32 else 1e-6)
        assert bool(result.preconditioner) == is_large


@pytest.mark.parametrize(
    ("make", "expected"),
    [
        (lambda: poisson(16), ("cg", "multigrid")),
        (lambda: -poisson(16), ("cg", "multigrid")),
        (lambda: definite(16, complex), ("cg", "multigrid")),
        (lambda: nonsymmetric(16), ("gmres", "multigrid")),
        (lambda: saddle_point(16), ("minres", "fieldsplit")),
        (lambda: -saddle_point(16, complex), ("minres", "fieldsplit")),
        (lambda: saddle_point(16) - 0.01 * sp.eye_array(342), ("minres", "fieldsplit")),
        (lambda: sp.tril(saddle_point(16)) / 5 + saddle_point(16), ("gmres", "fieldsplit")),
    ],
)
def test_the_choice_for_a_large_matrix(device, no_jacobi, make, expected):
    matrix = make()
    result = solvers.solve(matrix, b := rhs(matrix), device=device)
    assert (ran(result), result.failures) == (expected, ())
    assert result.relative_residual == pytest.approx(residual(matrix, result.x, b), rel=1e-3)
    assert result.relative_residual < 1e-8


def test_rounding_in_the_assembly_leaves_a_matrix_to_cg(device, large):
    matrix = definite(6).tolil()
    matrix[0, 1] *= 1 + 1e-15
    matrix[0, 30] = 1e-16
    result = solvers.solve(matrix, rhs(matrix), device=device)
    assert (ran(result), result.why) == (("cg", "jacobi"), "the diagonal dominates")
    matrix[0, 30] = 1e-9
    assert ran(solvers.solve(matrix, rhs(matrix), device=device)) == ("bicgstab", "jacobi")


def test_a_matrix_with_almost_no_diagonal_is_factored_at_once(device, large):
    matrix = nonsymmetric(6)[np.roll(np.arange(36), 15)]
    result = solvers.solve(matrix, b := rhs(matrix), device=device)
    assert_direct(result, "lu")
    assert residual(matrix, result.x, b) < 1e-14


@pytest.mark.parametrize("shift", [1.0, 1 + 0.001j])
def test_multigrid_is_given_up_early_on_helmholtz(device, no_jacobi, shift):
    matrix = poisson(32, shift)
    result = solvers.solve(matrix, b := rhs(matrix), device=device)
    assert residual(matrix, result.x, b) < 1e-11
    assert_direct(result, "cholesky")
    assert "stalled after" in dict(result.failures)["gmres with multigrid"]
    assert "gave up gmres with multigrid" in str(result)


def test_without_cudss_the_qr_serves(device, monkeypatch):
    with monkeypatch.context() as patch:  # The message names NVRTC's version.
        patch.setattr(backend.nvrtc, "version", lambda: (13, 0))
        error = cudss.NoCudssError("it is not installed")

    def refuse(self, problem):
        raise error

    monkeypatch.setattr(direct.SparseLu, "factorize", refuse)
    result = solvers.solve(matrix := nonsymmetric(4), b := rhs(matrix), device=device)
    assert (result.method, result.failures[0].method) == ("qr", "lu")
    assert residual(matrix, result.x, b) < 1e-14


@pytest.mark.slow
def test_blocks_are_found_and_coordinates_help(device, no_jacobi):
    problem = gallery.elasticity(6)
    matrix, points = problem.rows(), problem.coordinates(np.arange(problem.order // 3))
    plain = solvers.solve(matrix, b := rhs(matrix), device=device)
    assert "blocks of 3" in plain.why
    assert solvers.solve(matrix, b, coordinates=points, device=device).steps < plain.steps
    modes = np.tile(np.eye(3), (len(points), 1))
    assert solvers.solve(matrix, b, near_null_space=modes, device=device).steps == plain.steps


@pytest.mark.parametrize("is_large", [False, True])
@pytest.mark.parametrize("symmetric", [False, True])
def test_rows_of_very_different_sizes_hide_no_error(device, is_large, symmetric, request):
    if is_large:
        request.getfixturevalue("large")
    scales = np.where(np.arange(100) % 10, 1, 1e30)
    matrix, x = poisson(10), rhs(poisson(10))
    matrix = matrix + sp.diags_array(scales - 1) if symmetric else sp.diags_array(scales) @ matrix
    assert_allclose(solvers.solve(matrix, matrix @ x, device=device).x, x, atol=1e-5)


def test_an_ill_conditioned_matrix_is_solved_and_a_numerically_singular_one_is_named(device):
    matrix = scipy.linalg.hilbert(9)
    assert_allclose(solvers.solve(matrix, matrix.sum(axis=1), device=device).x, 1, atol=1e-3)
    with pytest.raises(solvers.SingularMatrixError, match="no solution"):
        solvers.solve(matrix := scipy.linalg.hilbert(30), rhs(matrix), device=device)


@pytest.mark.parametrize("is_large", [False, True])
def test_a_singular_system_needs_b_in_range(device, is_large, request):
    if is_large:
        request.getfixturevalue("large")
    matrix = neumann(6)
    b = matrix @ rhs(matrix)
    with pytest.warns(solvers.ConvergenceWarning, match="sum to zero" if is_large else "35 of 36"):
        result = solvers.solve(matrix, b, device=device)
    assert residual(matrix, result.x, b) < 1e-8
    with pytest.raises(solvers.SingularMatrixError, match=r"no solution.*rank 35 of 36"):
        solvers.solve(matrix, np.stack([b, b + 1e-4], axis=1), device=device)


def test_a_zero_and_an_empty_matrix(device):
    with pytest.raises(solvers.SingularMatrixError, match="rank 0 of 3"):
        solvers.solve(sp.csr_array((3, 3)), np.ones(3), device=device)
    assert solvers.solve(np.zeros((0, 0)), np.zeros(0), device=device).x.shape == (0,)


@pytest.mark.parametrize("shape", [(9, 4), (4, 9)])
def test_a_rectangular_matrix_gets_the_pseudoinverse(device, shape):
    matrix = np.random.default_rng(0).standard_normal(shape)
    result = solvers.solve(matrix, b := rhs(matrix), device=device)
    assert (ran(result), result.rank) == (("qr", None), 4)
    assert_allclose(result.x, np.linalg.pinv(matrix) @ b)
    assert result.true_residual == pytest.approx(np.linalg.norm(b - matrix @ result.x), abs=1e-13)


def test_when_every_method_fails_the_error_lists_them(device):
    with pytest.raises(SolveError, match="qr: ") as caught:
        solvers.solve([[1e-300]], [1e300], device=device)
    assert [failure.method for failure in caught.value.failures] == ["lu", "qr"]


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"A": [[1.0, np.nan], [0, 1]]}, ValueError, "matrix holds an infinity or a NaN"),
        ({"A": [[1.0], [np.inf]]}, ValueError, "matrix holds an infinity or a NaN"),
        ({"A": solvers.LinearOperator((2, 2), abs)}, TypeError, "needs the entries"),
        ({"b": [1.0, np.inf]}, ValueError, "b holds an infinity"),
        ({"b": [1.0]}, ValueError, r"b has shape \(1,\)"),
        ({"b": sp.eye_array(2)}, TypeError, "dense array of numbers"),
        ({"rtol": 0}, ValueError, "rtol must be between"),
        ({"coordinates": np.ones((3, 2))}, ValueError, "do not fit 2 rows"),
        ({"near_null_space": np.ones(3)}, ValueError, "columns of 2 rows"),
        ({"near_null_space": [1, 1], "coordinates": [0, 1]}, ValueError, "either"),
    ],
)
def test_bad_input(device, changes, error, message):
    with pytest.raises(error, match=message):
        solvers.solve(**{"A": np.eye(2), "b": [1.0, 1.0], "device": device} | changes)


def test_a_matrix_stays_on_its_device():
    with pytest.raises(ValueError, match="A is on cpu"):
        solvers.solve(mattypes.create("csrcuda", np.eye(1), device="cpu"), [1.0], device="cuda")


@pytest.mark.quick_gpu
def test_the_host_factors_a_small_matrix_unless_the_gpu_is_named(gpu):
    matrix = nonsymmetric(4)
    A, B = mattypes.create("csrcuda", matrix, device="cuda").T, np.eye(16, 2) + 1j
    result = solvers.solve(A, gpu.xp.asarray(B))
    assert "SuperLU" in result.factors
    assert_allclose(matrix.T @ result.x.get(), B, atol=1e-13)
    assert "SuperLU" not in solvers.solve(A, B, device="cuda").factors


def test_multigrid_starts_from_what_jacobi_has_reached(device, large, monkeypatch):
    matrix, steps = poisson(16), []
    for budget in 0, 40:
        monkeypatch.setattr(costs, "jacobi_estimate", lambda survey: 1)
        monkeypatch.setattr(costs, "jacobi_budget", lambda survey, budget=budget: budget)
        result = solvers.solve(matrix, b := rhs(matrix), device=device)
        assert ran(result) == ("cg", "multigrid")
        assert residual(matrix, result.x, b) < 1e-8
        steps.append(result.steps)
    assert steps[1] < steps[0]
