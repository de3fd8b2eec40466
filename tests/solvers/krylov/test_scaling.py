"""The functions' defaults give the right x however the system is scaled."""

import warnings

import numpy as np
import pytest
import scipy.sparse as sp
import scipy.sparse.linalg
from numpy.testing import assert_allclose, assert_array_equal

import mattypes
from mattypes import solvers
from systems import (
    boundary_problem,
    definite,
    inclusion,
    neumann,
    nonsymmetric,
    residual,
    rhs,
    second_difference,
)

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture(params=["cg", "bicgstab", "gmres", "minres", "pipecg", "pgmres"])
def method(request):
    return getattr(solvers, request.param)


@pytest.mark.parametrize("preconditioner", [None, "jacobi", "multigrid"])
@pytest.mark.parametrize(
    ("kind", "size"),
    [("penalty", 1e10), ("penalty", 1e30), ("symmetric", 1e-14), ("symmetric", 2e11)],
)
def test_boundary_values(method, on, preconditioner, kind, size):
    matrix, b, u = boundary_problem(kind, size)
    result = method(on(matrix), b, preconditioner=preconditioner)
    assert result
    assert_allclose(result.x, u, rtol=1e-3)


@pytest.mark.parametrize("preconditioner", [None, "jacobi", "multigrid"])
@pytest.mark.parametrize("stiffness", [1e-14, 1, 2e5, 2e11])
@pytest.mark.parametrize("method", [solvers.bicgstab, solvers.gmres, solvers.pgmres])
def test_identity_rows_that_carry_the_only_load(method, on, stiffness, preconditioner):
    matrix, b, u = boundary_problem("rows", stiffness)
    result = method(on(matrix), b, preconditioner=preconditioner)
    assert result
    assert_allclose(result.x, u, rtol=1e-3)
    assert residual(matrix, result.x, b) < max(1e-5, 1e-13 * stiffness)


def with_inclusion(penalty, *, heated):
    """Held at 1 on one side. The weighted norm is all but blind to the inclusion's level."""
    matrix, inside = inclusion(16, 1e6)
    held = float(penalty) * (np.arange(256) < 16)
    matrix = sp.csr_array(matrix + sp.diags_array(held))
    b = 1.0 * inside if heated else held + 0.01
    return matrix, b, scipy.sparse.linalg.spsolve(matrix, b)


@pytest.mark.parametrize("preconditioner", [None, "multigrid"])
@pytest.mark.parametrize(("penalty", "heated"), [(1, False), (1e30, False), (1, True)])
@pytest.mark.parametrize("method", [solvers.cg, solvers.bicgstab, solvers.pipecg])
def test_a_stiff_inclusion(method, on, penalty, heated, preconditioner):
    matrix, b, exact = with_inclusion(penalty, heated=heated)
    result = method(on(matrix), b, preconditioner=preconditioner)
    assert result
    assert_allclose(result.x, exact, atol=1e-4 * exact.max())


@pytest.mark.parametrize("penalty", [1, 1e30])
def test_steps_that_run_out_with_only_the_weighted_norm_met(penalty, on):
    matrix, b, _ = with_inclusion(penalty, heated=False)
    with pytest.warns(solvers.ConvergenceWarning, match="own residual met the tolerance"):
        assert not solvers.gmres(on(matrix), b, rtol=1e-4, max_steps=300, restart=10)


def loaded_tie(penalty, ratio=-1.0):
    """x[200] + ratio x[650] = 1, by a penalty."""
    tie = sp.csr_array(([1, ratio], ([0, 0], [200, 650])), shape=(1, 900))
    line = second_difference(30)
    return sp.csr_array(sp.kronsum(line, line) + penalty * tie.T @ tie), 0.01 + penalty * tie.T @ [
        1
    ]


def beside_a_stiffer_block():
    matrix, b = loaded_tie(1e8)
    return sp.block_diag([matrix, 1e10 * definite()], "csr"), np.r_[b, np.full(64, 1e8)]


def loaded_inclusion(contrast):
    matrix = sp.csr_array(inclusion(16, contrast)[0] + sp.diags_array(1.0 * (np.arange(256) < 16)))
    return matrix, matrix @ np.random.default_rng(0).random(256)


def loaded_hump():
    """A conductance that rises smoothly to 1e8, so that no row is unlike its neighbours."""
    slope = sp.diags_array([-1.0, 1], offsets=[-1, 0], shape=(21, 20))
    gradient = sp.vstack([sp.kron(slope, sp.identity(20)), sp.kron(sp.identity(20), slope)], "csr")
    hump = np.exp(-(((np.indices((20, 20)) - 9.5) / 5) ** 2).sum(axis=0)).ravel()
    matrix = sp.csr_array(gradient.T @ sp.diags_array(1e4 ** (abs(gradient) @ hump)) @ gradient)
    return matrix, matrix @ np.random.default_rng(0).random(400)


STIFF_ROWS_CARRY_THE_LOAD = {
    "tie": lambda: loaded_tie(1e6),
    "stiffer tie": lambda: loaded_tie(1e10),
    "lever": lambda: loaded_tie(1e8, 2.0),
    "long lever": lambda: loaded_tie(1e8, 1000.0),
    "tie beside a stiffer block": beside_a_stiffer_block,
    "inclusion": lambda: loaded_inclusion(1e4),
    "stiffer inclusion": lambda: loaded_inclusion(1e8),
    "hump": loaded_hump,
}


@pytest.mark.parametrize("preconditioner", [None, "jacobi"])
@pytest.mark.parametrize("problem", STIFF_ROWS_CARRY_THE_LOAD)
@pytest.mark.parametrize("method", [solvers.cg, solvers.minres, solvers.bicgstab, solvers.pipecg])
def test_stiff_rows_that_carry_the_load(method, device, problem, preconditioner):
    matrix, b = STIFF_ROWS_CARRY_THE_LOAD[problem]()
    exact = scipy.sparse.linalg.spsolve(matrix, b)
    result = method(matrix, b, preconditioner=preconditioner, device=device)
    assert result
    assert_allclose(result.x, exact, atol=1e-3 * exact.max())


@pytest.mark.parametrize("problem", ["tie", "inclusion"])
def test_restarted_gmres_needs_multigrid_to_move_stiff_rows(problem, device):
    matrix, b = STIFF_ROWS_CARRY_THE_LOAD[problem]()
    with pytest.warns(solvers.ConvergenceWarning, match="own residual met the tolerance"):
        assert not solvers.gmres(matrix, b, max_steps=300, device=device)
    exact = scipy.sparse.linalg.spsolve(matrix, b)
    result = solvers.gmres(matrix, b, preconditioner="multigrid", device=device)
    assert_allclose(result.x, exact, atol=1e-3 * exact.max())


@pytest.mark.parametrize(("tied", "penalty"), [(2, 1e13), (2, 1e14), (16, 1e8), (449, 1e8)])
def test_hard_ties_give_the_right_x_or_a_failure(method, tied, penalty, device):
    identity, line = sp.identity(900, format="csr"), second_difference(30)
    ties = {
        2: identity[200] - identity[650],
        16: sp.csr_array(identity[100:692:37].sum(axis=0)),
        449: identity[:449] - identity[450:899],
    }[tied]
    matrix = sp.csr_array(sp.kronsum(line, line) + penalty * ties.T @ ties)
    b = 0.01 + penalty * ties.T @ np.ones(ties.shape[0])
    exact = scipy.sparse.linalg.spsolve(matrix, b)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", solvers.ConvergenceWarning)
        result = method(matrix, b, max_steps=1000, device=device)
    assert not result or np.linalg.norm(result.x - exact) < 0.03 * np.linalg.norm(exact)


def test_a_graded_mass_matrix_converges_at_rounding_with_no_warning(method, device):
    h = np.logspace(-3, 0, 30)
    line = sp.diags_array([h / 6, (np.r_[h, 0] + np.r_[0, h]) / 3, h / 6], offsets=[-1, 0, 1])
    matrix = sp.kron(line, line, "csr").astype(np.float32)
    assert_allclose(method(matrix, matrix @ np.ones(961), device=device).x, 1, rtol=1e-4)


def test_stiff_rows_of_a_complex_adjoint_in_packets(device):
    matrix, b = loaded_tie(1e8)
    A = mattypes.create("pkt", 1j * matrix, device=device, packet_rows=64)
    exact = scipy.sparse.linalg.spsolve(matrix, b)
    assert_allclose(solvers.Solver("bicgstab", A).H @ b, 1j * exact, atol=1e-3 * exact.max())


@pytest.mark.parametrize("rows", [1, 72, 144], ids=["one", "half a block", "a separate block"])
def test_rows_that_are_merely_scaled_down_cost_no_iterations(rows, device):
    matrix = sp.block_diag([definite(12)] * 2, "csr")
    scales, b = np.where(np.arange(288) < rows, 1e-20, 1), rhs(matrix)
    steps = solvers.gmres(sp.diags_array(scales) @ matrix, scales * b, device=device).steps
    assert steps <= solvers.gmres(matrix, b, device=device).steps + 2


def test_penalties_from_scikit_fem(device):
    skfem = pytest.importorskip("skfem")
    from skfem.models.poisson import laplace

    basis = skfem.Basis(skfem.MeshTri().refined(5), skfem.ElementTriP1())
    u = 1 + basis.mesh.p[0]
    matrix, b = skfem.penalize(laplace.assemble(basis), 0 * u, x=u, D=basis.get_dofs())
    A = mattypes.create("autocuda", matrix, device=device)
    assert_allclose(solvers.cg(A, b, preconditioner="multigrid", rtol=1e-8).x, u, rtol=1e-6)


def test_every_type_and_scalar(method, create, dtype):
    matrix = definite(6, dtype)
    x, scales = rhs(matrix), sp.diags_array(np.resize([1, 1, 1e-8, 1e9], 36))
    hermitian = method in (solvers.cg, solvers.minres, solvers.pipecg)
    matrix = sp.csr_array(scales @ matrix @ (scales if hermitian else sp.identity(36)))
    x = x / scales.diagonal() if hermitian else x
    result = method(create(matrix.astype(dtype)), matrix @ x, rtol=1e-6)
    assert result
    assert_allclose(result.x, x, rtol=1e-3)


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("method", [solvers.bicgstab, solvers.gmres, solvers.pgmres])
def test_random_scales_of_the_rows(method, seed, device):
    rng = np.random.default_rng(seed)
    order, scales = rng.permutation(400), 10 ** rng.uniform(-40, 40, 400)
    matrix = nonsymmetric(20)[order][:, order]
    x, scaled = rhs(matrix), sp.csr_array(sp.diags_array(scales) @ matrix)
    A = mattypes.create("pkt", scaled.T, device=device, packet_rows=64).T
    A = A if seed % 2 else A.duplicate()
    result = method(A, scaled @ x, preconditioner=[None, "jacobi"][seed // 4])
    assert result
    assert_allclose(result.x, x, atol=1e-3)
    assert_allclose(result.norms[0], np.linalg.norm(scaled @ x))
    assert result.relative_residual <= 1e-5


def test_the_weights_follow_the_values(method, device):
    (even, _, _), (uneven, b, u) = (boundary_problem("penalty", size) for size in (1, 1e20))
    A, plan = mattypes.from_triplets("sellcuda", even.shape, *even.tocoo().coords, device=device)
    for matrix in even, uneven:
        plan.update(matrix.data)
        results = [method(view, b) for view in (A, A.T)]
    for result in results:
        assert_allclose(result.x, u, rtol=1e-3)


def test_rows_that_are_alike_get_the_unweighted_test(method, on):
    matrix = definite()
    default, plain = (
        method(on(matrix), rhs(matrix), **given) for given in ({}, {"norm": "unpreconditioned"})
    )
    assert_array_equal(default.norms, plain.norms)


def test_a_null_space_beside_uneven_rows(method, on):
    matrix = neumann(5).tolil()
    matrix[:2, :2] += 1e6 * np.array([[1, -1], [-1, 1]])
    x = rhs(matrix) - rhs(matrix).mean()
    result = method(on(matrix), matrix @ x, null_space=np.ones(25), rtol=1e-11)
    assert_allclose(result.x, x, atol=1e-6)


@pytest.mark.parametrize("seed", range(1, 9))
def test_rounding_that_a_null_space_spreads_from_stiff_rows_is_no_failure(seed, device):
    matrix = neumann(5).tolil()
    matrix[:2, :2] += 1e6 * np.array([[1, -1], [-1, 1]])
    x = rhs(matrix, seed) - rhs(matrix, seed).mean()
    result = solvers.bicgstab(matrix, matrix @ x, null_space=np.ones(25), rtol=1e-12, device=device)
    assert_allclose(result.x, x, atol=1e-6)


@pytest.mark.parametrize(
    ("of_A", "of_b"), [(1e-60, 1e-60), (1, 1e-300), (1e-200, 1e-200), (1e200, 1), (1e250, 1e250)]
)
def test_sizes_whose_squares_are_out_of_range(method, on, of_A, of_b):
    assert_allclose(method(on(of_A * np.identity(2)), [of_b, of_b]).x, of_b / of_A)
    matrix = definite()
    result = method(on(of_A * matrix), of_b * rhs(matrix))
    left = residual(matrix, result.x * of_A / of_b, rhs(matrix))
    assert left < 1e-5
    assert_allclose([result.relative_residual, result.true_residual / result.norms[0]], left, 1e-3)


@pytest.mark.parametrize("of_b", [1e-30, 1e30])
def test_a_solution_that_the_scalar_type_cannot_hold(method, on, of_b):
    with pytest.warns(solvers.ConvergenceWarning):
        assert not method(on((definite(4) / of_b).astype(np.float32)), np.full(16, of_b))


@pytest.mark.parametrize("answer", [1e-5, 1e-30, 1e-200, 0])
def test_a_poor_first_guess(method, on, answer):
    matrix = second_difference(100, 4.0)
    result = method(on(matrix), matrix @ np.full(100, answer), np.ones(100))
    assert result
    assert_allclose(result.x, answer, rtol=1e-3)


def test_an_absolute_tolerance_is_on_the_plain_residual(method, on):
    matrix, b, _ = boundary_problem("symmetric", 2e11)
    assert 1e3 < method(on(matrix), b, rtol=0, atol=1e6).true_residual <= 1e6
    assert method(on(definite()), np.full(64, 1e-9), atol=1e-6).steps == 0


def test_columns_as_vectors(method, on):
    matrix = definite()
    b = rhs(matrix)[:, None]
    result = method(on(matrix), b, b.tolist())
    assert result.x.shape == (64, 1)
    assert residual(matrix, result.x, b) < 1e-5


def test_bicgstab_restarts_as_often_as_a_front_moves(on):
    upwind = sp.csr_array(sp.diags_array([-1.0, 1], offsets=[-1, 0], shape=(12, 12)))
    assert_allclose(solvers.bicgstab(on(upwind), np.identity(12)[0]).x, 1, rtol=1e-4)
