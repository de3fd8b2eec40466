"""`Inverse` keeps its choice and its set-up, for as long as they are right."""

import gc
import weakref

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

import mattypes
from mattypes import solvers
from mattypes.solvers.automatic import Inverse, costs, plan
from systems import definite, neumann, nonsymmetric, residual, rhs, saddle_point

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture
def only(monkeypatch):
    """`only(name)` leaves out the methods before the first that has this word in its name."""

    def restrict(name):
        def shortened(survey):
            choices = plan.plan(survey)
            return choices[next(k for k, each in enumerate(choices) if name in each.name) :]

        monkeypatch.setattr(costs, "is_quickly_factored", lambda *facts: False)
        monkeypatch.setattr("mattypes.solvers.automatic.inverse.plan", shortened)

    return restrict


def assembled(matrix, device):
    listed = sp.coo_array(matrix)
    A, assembly = mattypes.from_triplets(
        "autocuda", listed.shape, listed.row, listed.col, listed.data, device=device
    )
    return listed, A, assembly


@pytest.mark.parametrize("dtype", [float, pytest.param(complex, marks=pytest.mark.slow)])
@pytest.mark.parametrize(
    ("make", "name"),
    [
        (definite, "jacobi"),
        (definite, "multigrid"),
        (definite, "cholesky"),
        (nonsymmetric, "jacobi"),
        (nonsymmetric, "multigrid"),
        (nonsymmetric, "ilu"),
        (nonsymmetric, "qr"),
        (saddle_point, "fieldsplit"),
    ],
)
def test_new_values_and_adjoints_keep_the_method(device, only, make, name, dtype):
    only(name)
    matrix, A, assembly = assembled(make(16, dtype), device)
    inverse, b, rng = Inverse(A, rtol=1e-10), rhs(matrix), np.random.default_rng(0)
    first = inverse.solve(b)
    method = inverse._method
    for _ in range(2):
        scales = rng.uniform(0.8, 1.25, len(b))
        matrix.data = matrix.data * (scales[matrix.row] * scales[matrix.col])
        assembly.update(matrix.data)
        assert residual(matrix, inverse.solve(b).x, b) < 1e-9
        assert residual(matrix.conj().T, inverse.solve(b, adjoint=True).x, b) < 1e-9
    assert (inverse.plans, inverse._method) == (1, method)
    assert inverse.solve(b).failures == first.failures
    dropped = weakref.ref(method)
    gc.disable()
    try:
        del inverse, method
        assert dropped() is None
    finally:
        gc.enable()


@pytest.mark.parametrize("name", ["multigrid", "cholesky"])
def test_values_that_lose_their_symmetry_get_a_new_plan(device, only, name):
    only(name)
    matrix, A, assembly = assembled(definite(6), device)
    inverse, b = Inverse(A, rtol=1e-12), rhs(matrix)
    was_qr = inverse.solve(b).method == "qr"  # It is so on a GPU without cuDSS.
    only("")
    matrix.data[np.flatnonzero(matrix.row > matrix.col)[0]] += 1e-6
    assembly.update(matrix.data)
    assert residual(matrix.T, inverse.solve(b, adjoint=True).x, b) < 1e-11
    assert inverse.plans == 2 - was_qr


def test_a_failure_with_new_values_and_a_new_pattern_get_new_plans(device, only):
    only("")
    matrix, A, assembly = assembled(nonsymmetric(4), device)
    inverse, b = Inverse(A), rhs(matrix)
    inverse.solve(b)
    matrix.data[matrix.row == matrix.col] *= np.arange(16) > 0
    assembly.update(matrix.data)
    result = inverse.solve(b)
    assert result.failures[0] == ("bicgstab with jacobi", "the diagonal is zero in row 0")
    assert residual(matrix, result.x, b) < 1e-8
    A.set_values(0, 15, 3.0)
    A.assemble()
    assert residual(A.to_scipy(), inverse.solve(b).x, b) < 1e-8
    assert inverse.plans == 3


def test_a_b_out_of_range_leaves_the_factors_for_the_next(device):
    inverse = Inverse(matrix := neumann(4), device=device)
    with pytest.raises(solvers.SingularMatrixError):
        inverse.solve(np.ones(16))
    result, notice = inverse.solve_quietly(b := matrix @ rhs(matrix), adjoint=True)
    assert residual(matrix, result.x, b) < 1e-12
    assert (result.rank, inverse.plans, "one of many" in notice) == (15, 1, True)


def test_a_rectangular_view_and_its_adjoint(device):
    matrix = np.random.default_rng(0).standard_normal((3, 5))
    inverse = Inverse(mattypes.create("csrcuda", matrix, device=device).T)
    assert_allclose(inverse.solve(np.eye(5)).x, np.linalg.pinv(matrix.T))
    assert_allclose(inverse.solve(np.eye(3), adjoint=True).x, np.linalg.pinv(matrix))
