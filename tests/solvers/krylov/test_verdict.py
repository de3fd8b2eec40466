"""What the functions call converged has been checked against b - A x."""

import contextlib
import functools
import itertools
import warnings

import numpy as np
import pytest
import scipy.sparse as sp
import scipy.sparse.linalg
from numpy.testing import assert_allclose

from mattypes import gallery, solvers
from mattypes.solvers import ConvergenceWarning, Reason
from systems import definite, free_grid, residual, rhs, second_difference

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture(params=["cg", "bicgstab", "gmres", "flexible", "minres", "pipecg", "pgmres"])
def method(request):
    if request.param == "flexible":
        return functools.partial(solvers.gmres, flexible=True)
    return getattr(solvers, request.param)


def test_the_result_has_the_true_residual(method, on, dtype):
    matrix = definite(6, dtype)
    b = 1000 * rhs(matrix)
    result = method(on(matrix), b, rtol=1e-3, preconditioner="jacobi")
    assert result
    assert_allclose(result.true_residual, np.linalg.norm(b - matrix @ result.x), rtol=1e-2)
    assert_allclose(result.relative_residual, residual(matrix, result.x, b), rtol=1e-2)


def test_a_failure_is_false_and_warns_at_the_callers_line(method, on):
    matrix = gallery.poisson(10).rows()
    with pytest.warns(ConvergenceWarning, match="DIVERGED_MAX_IT after 2 iterations") as caught:
        result = method(on(matrix), rhs(matrix), max_steps=2)
    assert (bool(result), result.converged, caught[0].filename) == (False, False, __file__)
    assert_allclose(result.relative_residual, residual(matrix, result.x, rhs(matrix)))


@pytest.mark.parametrize("preconditioner", [None, "jacobi", "multigrid"])
@pytest.mark.parametrize("name", ["cg", "bicgstab", "gmres", "pipecg", "pgmres"])
def test_a_system_with_no_solution(name, preconditioner, on):
    for side, norm in itertools.product([3, 4, 7], ["scaled", "preconditioned"]):
        A, b = on(free_grid(side)), np.identity(side**2)[0]
        with pytest.warns(ConvergenceWarning, match="failed"):
            result = getattr(solvers, name)(
                A, b, preconditioner=preconditioner, norm=norm, max_steps=300
            )
        assert not result


@pytest.mark.parametrize("norm", ["scaled", "preconditioned", "natural", "none"])
def test_a_residual_that_is_orthogonal_to_its_preconditioned_self(norm, on):
    with pytest.warns(ConvergenceWarning, match=r"\|b - A x\| is 1.0e\+00 of \|b\|"):
        result = solvers.cg(on(np.diag([1.0, -1])), [1, 1], preconditioner="jacobi", norm=norm)
    assert result.reason < 0


def test_a_singular_preconditioner_hides_nothing(on):
    hiding = on(np.diag([1.0, 0, 0]))
    for method in solvers.cg, solvers.bicgstab, solvers.gmres, solvers.pipecg, solvers.pgmres:
        with pytest.warns(ConvergenceWarning, match="own residual met the tolerance"):
            assert not method(
                on(np.eye(3)), np.ones(3), preconditioner=hiding, norm="preconditioned"
            )


def test_fixed_steps_that_lead_nowhere(on):
    with pytest.warns(ConvergenceWarning):
        result = solvers.cg(on(np.diag([1, 100.0])), [1, 0.1], norm="none", max_steps=1)
    assert (result.reason, result.converged) == (Reason.CONVERGED_ITS, False)
    assert result.relative_residual > 1


def test_rounding_far_above_the_tolerance_converges_with_a_warning(method, on):
    matrix, b = second_difference(3000), np.ones(3000)
    with pytest.warns(ConvergenceWarning, match="rounding"):
        result = method(on(matrix.astype(np.float32)), b, preconditioner="multigrid")
    assert result
    assert 0.01 < result.relative_residual < 0.3
    assert_allclose(result.relative_residual, residual(matrix, result.x, b), rtol=0.5)
    assert_allclose(result.norms[-1], result.true_residual)
    exact = scipy.sparse.linalg.spsolve(matrix, b)
    assert abs(result.x - exact).max() < 2e-3 * exact.max()


def test_a_breakdown_does_not_end_the_second_solve_that_proves_rounding(on):
    """Which sizes break down depends on the rounding."""
    for size in range(2990, 3006):
        A = on(second_difference(size).astype(np.float32))
        with pytest.warns(ConvergenceWarning, match="rounding keeps"):
            assert solvers.pipecg(A, np.ones(size), preconditioner="multigrid")


@pytest.mark.parametrize(("rtol", "warns"), [(1e-15, False), (1e-20, True)])
def test_a_tolerance_below_rounding(method, on, rtol, warns):
    matrix, b = second_difference(24) * np.pi, np.ones(24)
    with pytest.warns(ConvergenceWarning, match="rounding") if warns else contextlib.nullcontext():
        result = method(on(matrix), b, rtol=rtol)
    assert result
    assert result.steps < 300
    assert residual(matrix, result.x, b) < 1e-13


def test_a_recurrence_that_has_drifted_goes_on(method, on):
    """The guess is 10^6 times too large, and its rounding stays in the recurrence."""
    matrix = definite()
    b = rhs(matrix)
    result = method(on(matrix), b, 1e6 * rhs(matrix, 1), rtol=1e-13)
    assert result
    assert residual(matrix, result.x, b) < 1e-13
    assert len(result.norms) == result.steps + 1


def test_a_preconditioner_that_changes_under_plain_gmres(on):
    matrix, calls = definite(), itertools.count()
    b = rhs(matrix)
    result = solvers.gmres(
        on(matrix), b, preconditioner=lambda r: r * (1 + 0.01 * np.sin(next(calls))), rtol=1e-9
    )
    assert result
    assert residual(matrix, result.x, b) < 1e-9


@pytest.mark.parametrize("seed", range(30))
def test_convergence_is_never_false(seed, on):
    rng = np.random.default_rng(seed)
    size = rng.integers(2, 30)
    spectrum = 10 ** rng.uniform(-rng.uniform(0, 10), 0, size) * rng.choice([1, 1, 1, -1, 0], size)
    basis = np.linalg.qr(rng.standard_normal((size, size)))[0]
    matrix = sp.csr_array(basis * spectrum @ basis.T + 1e-300 * np.identity(size))
    for method in solvers.cg, solvers.bicgstab, solvers.gmres, solvers.pipecg, solvers.pgmres:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            result = method(on(matrix), rhs(matrix), rtol=1e-8, max_steps=300)
        left = residual(matrix, result.x, rhs(matrix))
        assert (left < 1e-6 and result) or (caught and (left < 1 or not result))
        assert spectrum.all() or not result


@pytest.mark.parametrize("noise", [0, 1])
def test_cg_with_b_all_but_in_the_null_space(noise, on):
    matrix = free_grid(12)
    rest = noise * (rhs(matrix) - rhs(matrix).mean())
    result = solvers.cg(on(matrix.astype(np.float32)), 300.1 + rest, null_space=np.ones(144))
    assert result
    assert_allclose(matrix @ result.x, rest, atol=1e-3)
