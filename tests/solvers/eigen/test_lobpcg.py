"""`solvers.lobpcg`, against LAPACK and ARPACK."""

import warnings

import numpy as np
import pytest
import scipy.linalg
import scipy.sparse as sp
import scipy.sparse.linalg

import mattypes
from benchmarks import eigen as benchmark
from mattypes import gallery, solvers

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def chain(n, diagonal=2.0, beside=-1.0):
    return sp.diags_array([np.conj(beside), diagonal, beside], offsets=[-1, 0, 1], shape=(n, n))


def poisson(side=12):
    return sp.csr_array(gallery.poisson(side).rows())


def free_truss(side):
    """Springs between the neighbours of a cubic grid, diagonal ones too; and its nodes."""
    points = np.indices((side,) * 3).reshape(3, -1).T.astype(float)
    first, second = np.nonzero(np.triu(abs(points[:, None] - points).max(axis=2) == 1))
    along = points[second] - points[first]
    columns = 3 * np.stack([first, second], axis=1)[..., None] + np.arange(3)
    entries = np.stack([-along, along], axis=1).ravel()
    strain = sp.csr_array((entries, (np.arange(len(first)).repeat(6), columns.ravel())))
    return sp.csr_array(strain.T @ strain), points


def quietly(*arguments, **keywords):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", solvers.ConvergenceWarning)
        return solvers.lobpcg(*arguments, **keywords)


def dense(matrix):
    return None if matrix is None else sp.csr_array(matrix).toarray().astype(complex)


def check(result, A, mass=None, tolerance=1e-6, expected=None):
    """The values, the residuals and the orthonormality, relative to the largest value."""
    values, X = result
    if expected is None:
        expected = scipy.linalg.eigvalsh(dense(A), dense(mass))[: len(values)]
    X = X.astype(complex)
    BX, scale = X if mass is None else mass @ X, abs(expected).max()
    bounds = tolerance * scale * np.linalg.norm(BX, axis=0)
    residuals = np.linalg.norm(A @ X - BX * values, axis=0)
    assert result
    np.testing.assert_allclose(values, expected, rtol=0, atol=tolerance * scale)
    assert (residuals <= 1.1 * bounds).all()
    assert (abs(result.residuals - residuals) <= 0.1 * bounds).all()
    np.testing.assert_allclose(X.conj().T @ BX, np.eye(len(values)), atol=tolerance / 10)


@pytest.mark.parametrize("has_mass", [False, True])
def test_each_scalar_type(device, dtype, has_mass):
    beside = -np.exp(0.3j) if dtype.kind == "c" else -1.0
    A = (chain(60, 2.0, beside) + sp.diags_array(np.arange(60.0))).astype(dtype)
    mass = chain(60, 4.0, beside).astype(dtype) if has_mass else None
    result = solvers.lobpcg(A, 4, mass, "jacobi", device=device)
    check(result, A, mass, 1e-4 if dtype == np.float32 else 1e-6)
    assert (result.vectors.dtype, result.values.dtype) == (dtype, np.finfo(dtype).dtype)
    assert result.value_history.shape == result.residual_history.shape == (result.steps + 1, 4)


def test_multigrid_finds_repeated_values_in_few_iterations(device):
    A = poisson(24)
    result = solvers.lobpcg(A, 5, preconditioner="multigrid", device=device)  # It splits a pair.
    arpack = scipy.sparse.linalg.eigsh(A.tocsc(), 8, sigma=0, v0=np.sin(np.arange(576.0) ** 2))[0]
    check(result, A, expected=np.sort(arpack)[:5])
    assert result.steps <= 15


@pytest.mark.parametrize("k", [1, 6, 10])
def test_a_free_body_under_multigrid(device, k):
    K, points = free_truss(5)
    A = mattypes.create("autocuda", K, block_size=3, device=device)
    M = solvers.multigrid(A, coordinates=points, coarse_rows=60)
    mass = sp.diags_array(np.linspace(1, 2, 375))
    result = solvers.lobpcg(A, k, mass, M)
    assert result
    assert result.steps <= 40
    assert abs(result.values[:6]).max() < 1e-10
    assert abs(K @ result.vectors[:, :6]).max() < 1e-6
    if k > 6:
        check(result, K, mass)


@pytest.mark.parametrize(("stored_as", "k"), [("d", 1), ("f", 7)])
def test_a_free_body_whose_zeros_are_inexact(device, rng, stored_as, k):
    K, points = free_truss(5)
    turn = np.linalg.qr(rng.standard_normal((3, 3)))[0]
    turn_all = sp.kron(sp.eye_array(125), turn)
    K = turn_all @ K @ turn_all.T
    K = sp.csr_array(K + K.T).astype(stored_as).astype(float)
    A = mattypes.create("autocuda", K, block_size=3, device=device)
    M = solvers.multigrid(A, coordinates=points @ turn.T, coarse_rows=60)
    result = solvers.lobpcg(A, k, None, M, max_steps=25)
    assert result
    np.testing.assert_allclose(result.values, np.linalg.eigvalsh(K.toarray())[:k], atol=1e-10)


@pytest.mark.parametrize(
    ("scalar", "a", "b"), [("d", 1e150, 1e-100), ("d", 1e-200, 1e-180), ("f", 1e22, 1e-12)]
)
def test_scaling_changes_neither_the_iterations_nor_the_pairs(device, scalar, a, b):
    A, mass = poisson(8), chain(64, 4.0, 1.0)
    plain, scaled = (
        solvers.lobpcg((A * s).astype(scalar), 2, (mass * t).astype(scalar), device=device)
        for s, t in [(1, 1), (a, b)]
    )
    assert scaled
    assert abs(scaled.steps - plain.steps) <= 1
    np.testing.assert_allclose(scaled.values, plain.values * (a / b), rtol=1e-5)
    first = abs(scaled.vectors[:, 0]) * b**0.5
    np.testing.assert_allclose(first, abs(plain.vectors[:, 0]), atol=1e-4)


@pytest.mark.parametrize(("n", "k"), [(1, 1), (2, 1), (7, 7), (16, 2), (32, 5), (40, 39)])
def test_tiny_problems_and_k_near_n(device, rng, n, k):
    H, G = rng.standard_normal((2, n, n))
    A, mass = H + H.T, G @ G.T + n * np.eye(n)
    check(solvers.lobpcg(A, k, mass, device=device), A, mass)


@pytest.mark.parametrize(
    "diagonal", [np.ones(50), np.zeros(50), np.arange(50) // 10, np.arange(50) - 1.0]
)
def test_spectra_that_exhaust_the_search_space(device, diagonal):
    result = solvers.lobpcg(sp.diags_array(diagonal.astype(float)), 3, device=device)
    assert result
    np.testing.assert_allclose(result.values, diagonal[:3], atol=1e-12)
    np.testing.assert_allclose(result.vectors.T @ result.vectors, np.eye(3), atol=1e-13)


@pytest.mark.parametrize("k", [2, 12])
def test_penalty_rows_do_not_loosen_the_stop_test(device, k):
    is_fixed = np.arange(45) % 11 == 5
    K = sp.csr_array(chain(45, 2 + np.arange(45) / 45, np.full(44, -1.0)))
    A = K + sp.diags_array(1e30 * is_fixed)
    expected = np.linalg.eigvalsh(K.toarray()[~is_fixed][:, ~is_fixed])[:k]
    check(solvers.lobpcg(A, k, preconditioner="jacobi", device=device), A, expected=expected)


@pytest.mark.parametrize("k", [1, 3, 20])
def test_penalty_rows_may_be_the_majority(device, k):
    K = poisson(8) / poisson(8).max()
    A = K + sp.diags_array(1e20 * (np.arange(64) < 48))
    result = solvers.lobpcg(A, k, preconditioner="jacobi", device=device)
    assert result
    expected = np.linalg.eigvalsh(K.toarray()[48:, 48:])[:k]
    np.testing.assert_allclose(result.values[:16], expected, rtol=1e-6)


@pytest.mark.parametrize(("scalar", "softness"), [("d", 1e-18), ("f", 1e-8)])
def test_the_rounding_of_stiff_rows_does_not_excuse_a_soft_part(device, scalar, softness):
    A = sp.block_diag([chain(50, 3.0), softness * chain(10)]).astype(scalar)
    result = quietly(A, 2, preconditioner="jacobi", max_steps=30, device=device)
    expected = softness * np.linalg.eigvalsh(chain(10).toarray())[:2]
    assert not result or np.allclose(result.values, expected, rtol=1e-4, atol=0)


def test_the_mode_of_a_light_part_is_not_missed(device):
    A = sp.block_diag([chain(60, 2 + np.arange(60.0), np.full(59, -1.0)), [[1e-10]]])
    mass = sp.diags_array(np.append(np.ones(60), 1e-8))
    result = quietly(A, 1, mass, max_steps=100, device=device)
    assert not result or result.values[0] == pytest.approx(1e-2)


@pytest.mark.quick_gpu
def test_the_zeros_of_a_far_stiffer_free_part_are_found(device):
    K = free_truss(3)[0]
    result = solvers.lobpcg(sp.block_diag([K, 1e-9 * K]), 8, None, "ilu", device=device)
    assert result
    assert abs(result.values).max() < 1e-13


@pytest.mark.parametrize("mass", [1e-8, 1e-12])
def test_the_mode_of_a_light_node_is_not_missed_in_float32(device, mass):
    A = sp.block_diag([4 * poisson(14) / poisson(14).max(), [[mass / 100]]]).astype("f")
    B = sp.diags_array(np.append(np.ones(196), mass)).astype("f")
    result = solvers.lobpcg(A, 1, B, device=device)
    assert result
    assert result.values[0] == pytest.approx(1e-2, rel=1e-4)


def test_unknowns_in_very_different_units_hide_no_zero(device):
    scales = sp.diags_array(np.where(np.arange(192) % 3, 1, 1e6))
    A, B = (scales @ free_truss(4)[0] @ scales).astype("f"), (scales @ scales).astype("f")
    result = quietly(A, 3, B, max_steps=250, device=device)
    assert not result or abs(result.values).max() < 1e-4


@pytest.mark.quick_gpu
@pytest.mark.parametrize("largest", [False, True])
def test_a_start_of_other_modes_does_not_end_the_solve(device, dtype, largest):
    beside = -np.exp(0.3j) if dtype.kind == "c" else -1.0
    A, mass = chain(40, 2.0, beside).astype(dtype), chain(40, 4.0, -beside).astype(dtype)
    values, X = scipy.linalg.eigh(A.toarray(), mass.toarray())
    values, X = (values[::-1], X[:, ::-1]) if largest else (values, X)
    settings = {"x0": X[:, 2:4], "constraints": X[:, 0], "largest": largest, "device": device}
    result = solvers.lobpcg(A, 2, mass, **settings)
    assert result
    np.testing.assert_allclose(result.values, values[1:3], rtol=1e-4)


def test_a_guess_that_converges_in_one_step_hides_no_mode(device):
    angles = np.arange(1, 201) * np.pi / 201
    guess = np.sin(2 * angles) + np.sin(9 * angles)
    result = solvers.lobpcg(chain(200, 2.0, -1.0), 1, x0=guess, device=device)
    assert result
    np.testing.assert_allclose(result.values, 2 - 2 * np.cos(np.pi / 201), rtol=1e-6)


def test_a_null_vector_as_the_guess_hides_no_negative_value(device):
    springs = np.ones(99)
    springs[50] = -2
    stretch = sp.diags_array([-1.0, 1.0], offsets=[0, 1], shape=(99, 100))
    K = sp.csr_array(stretch.T @ sp.diags_array(springs) @ stretch)
    result = solvers.lobpcg(K, 1, x0=np.ones(100), device=device)
    assert result
    np.testing.assert_allclose(result.values, np.linalg.eigvalsh(K.toarray())[0], rtol=1e-6)


def test_a_missed_mode_with_no_steps_left_is_a_failure(device):
    A = sp.diags_array(np.arange(1.0, 41))
    with pytest.warns(solvers.ConvergenceWarning, match="lower values may have been missed"):
        assert not solvers.lobpcg(A, 1, x0=np.eye(40)[1], max_steps=0, device=device)


def test_a_value_that_is_lost_in_rounding_is_no_zero(device):
    beam = (chain(150) @ chain(150)).astype("f")
    with pytest.warns(solvers.ConvergenceWarning, match="lost in the rounding"):
        assert not solvers.lobpcg(beam, 1, None, "ilu", device=device)


@pytest.mark.parametrize("sign", [1, -1])
def test_an_outlier_does_not_loosen_the_test_of_the_other_values(device, sign):
    diagonal = sign * np.append(-1e9, np.arange(1.0, 50))
    result = solvers.lobpcg(sp.diags_array(diagonal), 3, largest=sign < 0, device=device)
    assert result
    np.testing.assert_allclose(result.values, diagonal[:3], rtol=1e-6)


def test_small_values_below_a_wide_gap_are_not_taken_for_zeros(device):
    diagonal = np.append([1e-13, 2e-13], np.arange(1.0, 50))
    result = solvers.lobpcg(sp.diags_array(diagonal), 3, device=device)
    assert result
    np.testing.assert_allclose(result.values, diagonal[:3], rtol=1e-4)


@pytest.mark.parametrize("name", ["jacobi", "ilu"])
def test_an_indefinite_preconditioner_that_hides_a_deep_well_is_a_failure(device, name):
    A = poisson(8) / poisson(8).max() - sp.diags_array(1e4 * (np.arange(64) == 5))
    with pytest.warns(solvers.ConvergenceWarning, match="not positive definite, so lower"):
        assert not solvers.lobpcg(A, 1, preconditioner=name, max_steps=60, device=device)
    M = solvers.jacobi(mattypes.create("csrcuda", A + 2e4 * sp.eye_array(64), device=device))
    check(solvers.lobpcg(A, 1, preconditioner=M), A)


def test_the_inverse_of_an_indefinite_matrix_is_no_preconditioner(device):
    A = sp.csc_array(chain(40, 1.95))
    with pytest.warns(solvers.ConvergenceWarning, match="not positive definite, so lower"):
        assert not solvers.lobpcg(A, 2, None, scipy.sparse.linalg.splu(A), device=device)


def test_an_ill_conditioned_mass(device):
    A, mass = chain(80).tocsc(), sp.diags_array(np.geomspace(1e-12, 1, 80))
    expected = 1 / scipy.linalg.eigvalsh(dense(mass), dense(A))[:-4:-1]
    result = solvers.lobpcg(A, 3, mass, scipy.sparse.linalg.splu(A), device=device)
    check(result, A, mass, expected=expected)


def test_a_preconditioner_that_makes_the_residuals_nearly_parallel(device):
    A = sp.diags_array(np.arange(60.0))
    result = solvers.lobpcg(A, 4, None, sp.diags_array(1 / (np.arange(60) + 1e-13)), device=device)
    check(result, A)


def test_the_largest_values(device):
    A = sp.diags_array(np.geomspace(1, 1e3, 40))
    check(solvers.lobpcg(A, 2, largest=True, device=device), A, expected=A.diagonal()[:-3:-1])


@pytest.mark.parametrize("n", [12, 50])
def test_constraints_need_not_be_eigenvectors(device, rng, n):
    A, mass = sp.diags_array(np.arange(1.0, n + 1)), chain(n, 4.0, 1.0)
    Y = rng.standard_normal((n, 3))
    result = solvers.lobpcg(A, 2, mass, "jacobi", constraints=Y, device=device)
    Z = scipy.linalg.null_space((mass @ Y).T)
    assert result
    expected = scipy.linalg.eigvalsh(Z.T @ (A @ Z), Z.T @ (mass @ Z))[:2]
    np.testing.assert_allclose(result.values, expected, rtol=1e-9)
    assert abs(Y.T @ (mass @ result.vectors)).max() < 1e-12


def test_a_start_is_used_and_may_be_dependent(device):
    A = poisson(7)
    first = solvers.lobpcg(A, 3, rtol=1e-9, device=device)
    assert solvers.lobpcg(A, 3, x0=first.vectors, device=device).steps == 0
    check(solvers.lobpcg(A, 3, x0=np.ones((49, 3)) * [1, 1, 0], device=device), A)


def test_operators_that_are_only_functions(device):
    A, weights = sp.diags_array(np.arange(1.0, 41)), np.linspace(2, 1, 40)
    operator = scipy.sparse.linalg.aslinearoperator(A)
    result = solvers.lobpcg(operator, 2, lambda x: 2 * x, lambda r: r[:], device=device)
    check(result, A, 2 * sp.eye_array(40))
    mass = solvers.LinearOperator((40, 40), lambda x: weights * x, device="cpu")
    check(solvers.lobpcg(A, 2, mass, "jacobi", device=device), A, sp.diags_array(weights))


def test_a_complex_mass_makes_the_problem_complex(device):
    A, mass = sp.diags_array(np.arange(1.0, 31)), chain(30, 4.0, 1j)
    check(solvers.lobpcg(A, 2, mass, "jacobi", device=device), A, mass)


def test_the_same_input_gives_the_same_bits(device):
    first, second = (solvers.lobpcg(poisson(6), 2, device=device) for _ in range(2))
    assert first.vectors.tobytes() == second.vectors.tobytes()
    assert first.values.tobytes() == second.values.tobytes()


def test_only_small_matrices_leave_the_gpu(gpu):
    diagonal = np.geomspace(1, 1e4, 3000) * np.where(np.arange(3000) < 4, 0.01, 1)
    A = mattypes.create("csrcuda", sp.diags_array(diagonal), device="cuda")
    M = solvers.jacobi(A)
    before = mattypes.stats()["bytes_to_host"]
    result = solvers.lobpcg(A, 2, preconditioner=M, on_device=True)
    assert mattypes.stats()["bytes_to_host"] - before < 3000 * 4 * 8
    assert isinstance(result.vectors, gpu.xp.ndarray)
    np.testing.assert_allclose(abs(result.vectors.get()), np.eye(3000, 2), atol=1e-3)
    again = solvers.lobpcg(A, 2, x0=result.vectors)
    assert (again.steps, type(again.vectors)) == (0, gpu.xp.ndarray)


@pytest.mark.parametrize("max_steps", [0, 2])
def test_a_failure_is_false_and_warns_with_true_residuals(device, max_steps):
    A = poisson()
    with pytest.warns(solvers.ConvergenceWarning, match="3 of 3 .* Give a preconditioner"):
        result = solvers.lobpcg(A, 3, max_steps=max_steps, device=device)
    values, X = result
    assert (bool(result), result.steps) == (False, max_steps)
    np.testing.assert_allclose(result.residuals, np.linalg.norm(A @ X - X * values, axis=0))


def test_a_preconditioner_of_zero_ends_the_solve(device):
    with pytest.warns(solvers.ConvergenceWarning, match="No new direction"):
        assert not solvers.lobpcg(poisson(), 2, preconditioner=lambda r: 0 * r, device=device)


def test_a_tolerance_below_rounding_warns(device):
    A = poisson(6)
    with pytest.warns(solvers.ConvergenceWarning, match="rounding has kept"):
        result = solvers.lobpcg(A, 2, rtol=1e-20, device=device)
    assert result.steps < 100
    assert np.linalg.norm(A @ result.vectors - result.vectors * result.values) < 1e-14 * A.max()


def test_atol_is_in_the_units_of_the_problem(device):
    A, mass = 1e6 * poisson(7), 1e-4 * sp.eye_array(49)
    result = solvers.lobpcg(A, 2, mass, rtol=0, atol=10.0, device=device)
    assert result.residuals.max() <= 10 < result.residual_history[-2].max()


ONE_WRONG_ENTRY = chain(40) + sp.csr_array(([1e-2], ([3], [9])), shape=(40, 40))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"A": ONE_WRONG_ENTRY}, "A is not Hermitian"),
        ({"A": chain(40) * (1 + 1j)}, "A is not Hermitian"),
        ({"A": np.array([[1j]]), "k": 1}, "A is not Hermitian"),
        ({"mass": ONE_WRONG_ENTRY}, "mass is not Hermitian"),
        ({"mass": -sp.eye_array(40)}, "mass is not positive definite"),
        ({"mass": chain(40, 1.0)}, "mass is not positive definite"),
        ({"mass": sp.csr_array((40, 40))}, "mass is not positive definite"),
        ({"mass": chain(41)}, "mass must have the shape"),
        ({"A": chain(40, np.nan)}, "A gives values that are not finite"),
        ({"preconditioner": lambda r: r * np.nan}, "not finite"),
        ({"A": np.ones((3, 4))}, "must be square"),
        ({"k": 0}, "k must be a whole number"),
        ({"k": 41}, "only 40 rows"),
        ({"k": 39, "constraints": np.eye(40, 2)}, "2 constraints"),
        ({"constraints": np.ones((40, 2))}, "not independent"),
        ({"x0": np.ones((40, 3))}, "x0 has 3 columns"),
        ({"x0": np.ones(39)}, "needs 40 rows"),
        ({"x0": np.full(40, np.inf)}, "x0 has entries that are not finite"),
        ({"rtol": -1}, "rtol must be at least 0"),
    ],
)
def test_bad_input_is_named(device, changes, message):
    with pytest.raises(ValueError, match=message):
        solvers.lobpcg(**{"A": chain(40), "k": 2, "device": device} | changes)


@pytest.mark.slow
def test_the_benchmark_holds_both_solvers_to_its_check(capsys):
    options = "--problem poisson-small --scale 0.01 --modes 4 --rounds 1 --device cpu"
    benchmark.main(options.split())
    rows = [line.split(" | ") for line in capsys.readouterr().out.splitlines() if " | " in line][2:]
    assert [row[0] for row in rows] == ["| mattypes", "| SciPy"]
    assert all(float(row[4]) <= benchmark.TOLERANCE for row in rows)
