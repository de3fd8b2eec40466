"""The Krylov methods as plain functions."""

import functools

import numpy as np
import pytest
import scipy.sparse as sp
import scipy.sparse.linalg
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import mattypes
from mattypes import gallery, solvers
from mattypes.solvers import Reason
from support import run_python
from systems import definite, neumann, nonsymmetric, residual, rhs

pytestmark = pytest.mark.filterwarnings("ignore::mattypes.solvers.ConvergenceWarning")

METHODS = {
    "cg": solvers.cg,
    "minres": solvers.minres,
    "bicgstab": solvers.bicgstab,
    "gmres": functools.partial(solvers.gmres, restart=5),
    "flexible": functools.partial(solvers.gmres, restart=5, flexible=True),
    "twice": functools.partial(solvers.gmres, restart=5, reorthogonalize=True),
    "pipecg": solvers.pipecg,
    "pgmres": functools.partial(solvers.pgmres, restart=5),
}


@pytest.fixture(params=METHODS)
def method(request):
    return METHODS[request.param]


def suited_to(method, *arguments):
    return (definite if method in (solvers.cg, solvers.minres, solvers.pipecg) else nonsymmetric)(
        *arguments
    )


def test_every_type_and_scalar(method, create, dtype):
    matrix = suited_to(method, 6, dtype)
    b, rtol = rhs(matrix), 1e-4 if dtype == np.float32 else 1e-10
    result = method(create(matrix), b, preconditioner="jacobi", rtol=rtol)
    assert (result.reason, result.converged, result.x.dtype) == (Reason.CONVERGED_RTOL, True, dtype)
    assert residual(matrix, result.x, b) < 1.1 * rtol
    assert len(result.norms) == result.steps + 1
    assert result.norms[-1] <= rtol * result.norms[0] < result.norms[-2]


@pytest.mark.parametrize("name", [None, "pbjacobi", "chebyshev", "matrix", "function"])
def test_preconditioners(method, on, name, dtype):
    matrix = suited_to(method, 6, dtype)
    b, inverse = rhs(matrix), on(sp.diags_array(1 / matrix.diagonal()).astype(dtype))
    M = {"matrix": inverse, "function": inverse.mult}.get(name, name)
    result = method(on(matrix, block_size=3), b, 2 * b, preconditioner=M, rtol=1e-4)
    assert result.converged
    assert residual(matrix, result.x, b) < 1.1e-4


def test_what_the_preconditioners_do(on, dtype):
    matrix = nonsymmetric(6, dtype)
    A, r, close = on(matrix), rhs(matrix), {"rtol": 1e4 * np.finfo(dtype).eps}
    assert_allclose(solvers.jacobi(A) @ r, r / matrix.diagonal(), **close)
    for view, dense in (A, matrix.toarray()), (A.T, matrix.T.toarray()):
        blocks = dense * np.kron(np.identity(9), np.ones((4, 4)))
        assert_allclose(solvers.jacobi(view, 4) @ r, np.linalg.solve(blocks, r), **close)


def test_chebyshev_saves_steps_here_and_in_scipy(on):
    matrix = gallery.poisson(20).rows()
    A, b = on(matrix), rhs(matrix)
    M = solvers.chebyshev(A, sweeps=4)
    steps = solvers.cg(A, b, preconditioner=M).steps
    assert 3 * steps < solvers.cg(A, b).steps
    assert scipy.sparse.linalg.cg(matrix, b, M=M, maxiter=steps + 1)[1] == 0


def test_a_changed_matrix_reaches_the_solver_and_its_preconditioner(method, on):
    A = on(np.diag([1.0, 2.0]))
    M = solvers.jacobi(A)
    assert_allclose(method(A, [1, 1], preconditioner=M).x, [1, 0.5])
    A.scale(2)
    assert_allclose(method(A, [1, 1], preconditioner=M).x, [0.5, 0.25])
    assert_allclose(M @ [1, 1], [0.5, 0.25])


def test_a_transposed_view(on):
    matrix = nonsymmetric()
    b = rhs(matrix)
    x = solvers.bicgstab(on(matrix).T, b, preconditioner="jacobi", rtol=1e-9).x
    assert residual(matrix.T, x, b) < 1e-9


def test_packets_solve_in_their_own_order(method, device):
    order = np.random.default_rng(0).permutation(400)
    matrix = suited_to(method, 20)[order][:, order]
    A, b = mattypes.create("pkt", matrix, device=device, packet_rows=64), rhs(matrix)
    assert (A.permutation() != np.arange(400)).any()
    assert residual(matrix, method(A, b, -b, preconditioner="jacobi", rtol=1e-9).x, b) < 1.1e-9


def test_a_scipy_matrix_is_converted():
    matrix = definite()
    assert residual(matrix, solvers.cg(matrix, rhs(matrix)).x, rhs(matrix)) < 1e-5


def test_breakdowns(method, on):
    A = on(2 * np.identity(3))
    exact = method(A, [2, 4, 6])
    assert (exact.converged, exact.steps) == (True, 1)
    assert_allclose(exact.x, [1, 2, 3])
    zero = method(A, np.zeros(3))
    assert (zero.reason, zero.steps, list(zero.x)) == (Reason.CONVERGED_ATOL, 0, [0, 0, 0])
    assert method(A, [1, np.nan, 1]).reason == Reason.DIVERGED_NANORINF
    assert method(on(np.diag([1, np.inf])), [1, 1]).reason == Reason.DIVERGED_NANORINF
    assert not method(on(np.zeros((2, 2))), [1, 1]).converged
    assert method(on(np.zeros((0, 0))), []).converged


@pytest.mark.parametrize("scale", [1e-25, 1e22])
def test_float32_whose_squares_are_out_of_range(method, on, scale):
    matrix = definite(6, np.float32)
    result = method(on(matrix), scale * rhs(matrix), rtol=1e-4)
    assert residual(matrix, result.x / scale, rhs(matrix)) < 2e-4


def test_cg_on_an_indefinite_matrix(on):
    result = solvers.cg(on(np.diag([1.0, -2, 3])), [1, 1, 1])
    assert (result.reason, result.converged) == (Reason.DIVERGED_INDEFINITE_MAT, False)
    assert_allclose(result.x, 1.5)  # The last step that was good.


@pytest.mark.parametrize("steps", [0, 1, 5, 23])
def test_the_count_of_steps_is_exact(method, on, steps):
    matrix = gallery.poisson(16).rows()
    A, b = on(matrix), rhs(matrix)
    cut = method(A, b, rtol=1e-12, max_steps=steps)
    assert (cut.reason, cut.steps) == (Reason.DIVERGED_MAX_IT, steps)
    assert_allclose(np.linalg.norm(b - matrix @ cut.x), cut.norms[-1], rtol=1e-7)
    fixed = method(A, b, norm="none", max_steps=steps)
    assert (fixed.reason, fixed.steps) == (Reason.CONVERGED_ITS, steps)
    assert_array_equal(fixed.x, cut.x)


def test_steps_run_ahead_give_the_bits_of_steps_that_are_watched(method, on):
    matrix = gallery.poisson(14).rows()
    A, b, seen = on(matrix), rhs(matrix), []
    ahead = method(A, b, rtol=1e-8)
    watched = method(A, b, rtol=1e-8, monitor=lambda *report: seen.append(report))
    assert seen == list(enumerate(ahead.norms))
    assert_array_equal(ahead.x, watched.x)


def test_a_basis_of_more_vectors_than_a_warp_has_lanes(on):
    matrix = gallery.convection_diffusion(24).rows()
    result = solvers.gmres(on(matrix), rhs(matrix), restart=100, rtol=1e-9, preconditioner="jacobi")
    assert 40 < result.steps < 100
    assert residual(matrix, result.x, rhs(matrix)) < 1.1e-9


def test_flexible_gmres_takes_an_inner_solve(on):
    matrix = nonsymmetric()
    A, b = on(matrix), rhs(matrix)

    def roughly(r):
        return solvers.bicgstab(A, r, rtol=0.1).x

    result = solvers.gmres(A, b, flexible=True, preconditioner=roughly, rtol=1e-10)
    assert result.steps <= 10
    assert residual(matrix, result.x, b) < 1e-10


def test_a_null_space(method, on):
    matrix = neumann()
    b = rhs(matrix)
    b -= b.mean()
    x = method(on(matrix), b, null_space=np.ones(64), preconditioner="jacobi", rtol=1e-8).x
    assert_allclose(x, np.linalg.pinv(matrix.toarray(), 1e-10) @ b, atol=1e-6)


def test_cg_drops_the_part_of_b_that_has_no_solution(on):
    matrix = sp.block_diag([neumann(4), neumann(5)], "csr")
    b, spanning = rhs(matrix), np.stack([np.ones(41), np.arange(41) < 16], axis=1)
    result = solvers.cg(on(matrix), b, null_space=spanning, rtol=1e-10)
    assert_allclose(result.x, np.linalg.pinv(matrix.toarray(), 1e-10) @ b, atol=1e-8)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.sampled_from(list(METHODS)), st.integers(1, 9), st.integers(-60, 60), st.booleans())
def test_scaling_by_a_power_of_two_changes_no_bit(name, n, power, guess):
    method = METHODS[name]
    matrix = suited_to(method, n)
    if name == "minres":  # It takes the square root of r^H M r.
        power -= power % 2
    b, factor = rhs(matrix), 2.0**power
    plain, scaled = (
        method(f * matrix, f * b, b if guess else None, preconditioner="jacobi")
        for f in (1, factor)
    )
    assert_array_equal(plain.x, scaled.x)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"A": np.ones((2, 3))}, ValueError, "2 x 3, and must be square"),
        ({"b": [1, 2, 3]}, ValueError, r"b has shape \(3,\)"),
        ({"x0": ["1", "2"]}, TypeError, "x0"),
        ({"rtol": np.nan}, ValueError, "rtol must be at least 0"),
        ({"max_steps": 1.5}, ValueError, "max_steps must be a whole number"),
        ({"restart": 0}, ValueError, "restart must be a whole number, at least 1"),
        ({"maxiter": 3}, TypeError, "unknown setting 'maxiter'.*max_steps"),
        ({"norm": "natural"}, ValueError, "choices are preconditioned, unpreconditioned, none"),
        ({"norm": "preconditioned", "flexible": True}, ValueError, "are unpreconditioned, none"),
        ({"preconditioner": "eisenstat"}, ValueError, "choices are none, jacobi"),
        ({"preconditioner": "pbjacobi"}, ValueError, "needs a matrix with one block_size"),
        ({"preconditioner": 3}, TypeError, "not int"),
        ({"preconditioner": lambda r: r[:1]}, ValueError, r"gave shape \(1,\)"),
        ({"A": np.diag([1, 0]), "preconditioner": "jacobi"}, ValueError, "zero in row 1"),
        ({"null_space": np.ones((2, 2))}, ValueError, "not independent"),
        ({"null_space": np.ones(3)}, ValueError, "columns of 2 rows"),
    ],
)
def test_bad_input(arguments, error, message, on):
    arguments = {"A": np.identity(2), "b": [1, 2]} | arguments
    with pytest.raises(error, match=message):
        solvers.gmres(**arguments | {"A": on(arguments["A"])})


def test_preconditioners_that_do_not_fit(on):
    with pytest.raises(ValueError, match="block of rows 2 to 3 is singular"):
        solvers.jacobi(on(np.diag([1, 1, 0, 1])), 2)
    with pytest.raises(ValueError, match="must have the shape, scalar type and device"):
        solvers.cg(on(np.identity(2)), [1, 1], preconditioner=solvers.jacobi(on(np.identity(3))))


def test_no_petsc_is_needed():
    program = """
import sys
sys.modules["petsc4py"] = sys.modules["mpi4py"] = None
import mattypes
print(mattypes.solvers.cg([[2.0]], [3]).x)
"""
    assert "[1.5]" in run_python("-c", program).stdout


@pytest.mark.gpu
def test_gpu_arrays_stay_there(method, gpu):
    matrix = suited_to(method, 100)
    A, b = mattypes.create("sellcuda", matrix, device="cuda"), gpu.xp.asarray(rhs(matrix))
    A.describe()
    before = mattypes.stats(A)
    x = method(A, b, b, preconditioner="jacobi").x
    moved = [mattypes.stats(A)[key] - before[key] for key in ("bytes_to_device", "bytes_to_host")]
    assert max(moved) < b.nbytes / 2
    assert residual(matrix, x.get(), b.get()) < 1.1e-5


@pytest.mark.gpu
@pytest.mark.parametrize("n", [30, 90])
def test_large_sums_repeat_and_agree_with_the_host(method, gpu, dtype, n):
    matrix = suited_to(method, n, dtype, 3)
    is_unpreconditioned = method is solvers.minres or "flexible" in str(method)
    host, first, second = (
        method(
            mattypes.create("sellcuda", matrix, device=device),
            rhs(matrix),
            preconditioner="jacobi",
            norm="unpreconditioned" if is_unpreconditioned else "preconditioned",
            rtol=0,
            max_steps=6,
        )
        for device in ("cpu", "cuda", "cuda")
    )
    assert_array_equal(first.x, second.x)
    assert_allclose(first.norms, host.norms, rtol=1e-2 if dtype == np.float32 else 1e-8)
