"""Systems whose x is wrong although its residual looks small."""

from unittest.mock import Mock

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

import mattypes
from mattypes import solvers
from mattypes.solvers.automatic import Inverse, SolveError, costs, iterative, plan
from systems import anisotropic, definite, free_grid, rhs, saddle_point, second_difference

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture
def large(monkeypatch):
    monkeypatch.setattr(costs, "is_quickly_factored", lambda *facts: False)
    monkeypatch.setattr(plan, "_cheap", lambda survey: [])


def solved(matrix, device, tolerance=1e-3):
    """The result for an x with a large smooth part, which b hardly shows."""
    x = 1 + rhs(matrix)
    result = solvers.solve(matrix, matrix @ x, device=device)
    assert_allclose(result.x, x, atol=tolerance * abs(x).max())
    return result


def test_a_weakly_grounded_grid_keeps_its_constant(device):
    solved(free_grid(46) + 1e-10 * sp.eye_array(46 * 46), device)


def test_a_shift_just_past_an_eigenvalue(device, large):
    least = 4 - 4 * np.cos(np.pi / 21)
    result = solved(anisotropic(20, 1.0) - least * (1 + 5e-7) * sp.eye_array(400), device)
    assert not result.preconditioner or len(result.norms) == result.steps + 1


@pytest.mark.quick_gpu
@pytest.mark.parametrize("with_jacobi", [False, True])
@pytest.mark.parametrize("distance", [1e-6, -1e-6, 1e-8, -1e-9])
def test_a_nearly_singular_vector_that_b_lacks(device, monkeypatch, with_jacobi, distance):
    monkeypatch.setattr(costs, "is_quickly_factored", lambda *facts: False)
    if not with_jacobi:
        monkeypatch.setattr(plan, "_cheap", lambda survey: [])
    least = 4 - 4 * np.cos(np.pi / 25)
    solved(anisotropic(24, 1.0) - least * (1 - distance) * sp.eye_array(576), device)


@pytest.mark.quick_gpu
@pytest.mark.parametrize("pair", [[[1, 1], [1, 1]], [[1, 1j], [-1j, 1]], [[1, 2], [0.5, 1]]])
def test_two_nearly_equal_rows_among_dominant_ones(device, monkeypatch, pair):
    monkeypatch.setattr(costs, "is_quickly_factored", lambda *facts: False)
    block = np.array(pair) + 1e-10 * np.eye(2)
    result = solved(sp.block_diag([definite(12), block], format="csr"), device)
    assert result.preconditioner


@pytest.mark.quick_gpu
@pytest.mark.parametrize("distance", [1, 1e-8, -1e-8])
def test_a_probe_that_is_solved_beside_b(device, large, monkeypatch, distance):
    monkeypatch.setattr(costs, "is_bound_by_entries", lambda survey: True)
    least = 4 - 4 * np.cos(np.pi / 25)
    solved(anisotropic(24, 1.0) - least * (1 - distance) * sp.eye_array(576), device)


def test_new_values_are_probed_anew_and_a_new_b_is_not(device, large, monkeypatch):
    matrix = sp.coo_array(anisotropic(12, 1.0))
    A, assembly = mattypes.from_triplets(
        "autocuda", matrix.shape, *matrix.coords, matrix.data, device=device
    )
    made = Mock(wraps=iterative.HermitianProbe)
    monkeypatch.setattr(iterative, "HermitianProbe", made)
    inverse, x = Inverse(A), 1 + rhs(matrix)
    for b in x, matrix @ x:
        inverse.solve(b)
    assert made.call_count == 1
    matrix.data[matrix.row == matrix.col] -= (4 - 4 * np.cos(np.pi / 13)) * (1 - 1e-9)
    assembly.update(matrix.data)
    assert_allclose(inverse.solve(matrix @ x).x, x, atol=3e-3)


def test_a_singular_matrix_whose_rows_do_not_sum_to_zero(device, large):
    scales = sp.diags_array(np.linspace(1, 2, 144))
    matrix = sp.csr_array(scales @ free_grid(12) @ scales)
    with pytest.warns(solvers.ConvergenceWarning, match="one of many solutions"):
        result = solvers.solve(matrix, b := matrix @ rhs(matrix), device=device)
    assert result.preconditioner == "multigrid"
    assert_allclose(matrix @ result.x, b, rtol=0, atol=1e-13)


def test_rows_that_sum_to_zero_excuse_only_a_constant(device, large):
    matrix = sp.block_diag([free_grid(12), free_grid(12)]).tolil()
    matrix[143:145, 143:145] += 1e-8 * np.array([[1, -1], [-1, 1]])
    x = rhs(matrix) + (np.arange(288) < 144)
    with pytest.warns(solvers.ConvergenceWarning, match="sum to zero"):
        result = solvers.solve(matrix, matrix @ x, device=device)
    assert np.ptp(result.x - x) < 3e-3


@pytest.mark.parametrize("is_large", [False, True])
def test_an_x_that_rounding_decides_is_not_returned_silently(device, is_large, request):
    if is_large:
        request.getfixturevalue("large")
    matrix = free_grid(30) + 1e-13 * sp.eye_array(900)
    with pytest.warns(solvers.ConvergenceWarning, match="ill-conditioned"):
        solvers.solve(matrix, rhs(matrix), device=device)


@pytest.mark.quick_gpu
def test_multipliers_in_small_units_are_corrected_in_each_column(device, large):
    matrix = saddle_point(12)
    scales = sp.diags_array(np.where(matrix.diagonal() == 0, 1e-6, 1))
    matrix = sp.csr_array(scales @ matrix @ scales)
    X = np.stack([np.zeros(matrix.shape[0]), rhs(matrix)], axis=1)
    result = solvers.solve(matrix, B := matrix @ X, device=device)
    assert_allclose(result.x, X, atol=3e-3)
    assert (result.method, len(result.norms)) == ("minres", result.steps + 1)
    assert result.true_residual == pytest.approx(np.linalg.norm(B - matrix @ result.x), rel=0.01)


def test_a_long_line_in_float32(device, large):
    solved(second_difference(8000).astype(np.float32), device, 0.01)


def test_a_factorisation_warns_where_rounding_is_near_b(device):
    beam = (second_difference(100) @ second_difference(100)).astype(np.float32)
    with pytest.warns(solvers.ConvergenceWarning, match="rounding keeps"):
        solvers.solve(beam, 1 + abs(rhs(beam)), device=device)
    heavy = np.array([[1e30, -1e30 / 3], [0, 1]])
    assert_allclose(solvers.solve(heavy, [1.0, 1.1], device=device).x, [1.1 / 3, 1.1])
    adjoint = Inverse(heavy.T, device=device).solve([1.0, 1.1], adjoint=True)
    assert_allclose(adjoint.x, [1.1 / 3, 1.1])


@pytest.mark.parametrize("shape", [(2, 2), (3, 2), (2, 3)])
def test_an_x_that_underflows_is_refused(device, shape):
    with pytest.raises(SolveError, match="x underflows"):
        solvers.solve(1e200 * np.eye(*shape), np.full(shape[0], 1e-200), device=device)


def test_a_least_squares_solution_may_be_zero(device):
    assert solvers.solve([[1.0], [0.0]], [0.0, 1.0], device=device).x == 0
    with pytest.warns(solvers.ConvergenceWarning, match="many least-squares solutions"):
        solvers.solve(np.ones((2, 3)), [1.0, -1.0], device=device)


def test_a_b_that_float32_cannot_hold_is_refused(device):
    matrix = definite(3, np.float32)
    with pytest.raises(ValueError, match="underflows float32"):
        solvers.solve(matrix, np.ones((9, 2)) * [1, 1e-60], device=device)
    with pytest.raises(ValueError, match="infinity"):
        solvers.solve(matrix, np.full(9, 1e60), device=device)


def test_integers_and_booleans(device):
    result = solvers.solve(np.array([[2, 0], [0, 4]], np.int8), [True, True], device=device)
    assert result.x.tolist() == [0.5, 0.25]
