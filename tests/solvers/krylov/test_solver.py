"""A `Solver` is kept and called again, and serves as an operator."""

import gc
import inspect
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

from mattypes import solvers
from mattypes.backend import select
from mattypes.solvers.krylov.driver import Driver
from systems import boundary_problem, definite, neumann, residual, rhs

pytestmark = pytest.mark.filterwarnings("error")
METHODS = ["cg", "bicgstab", "gmres", "minres", "pipecg", "pgmres"]


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("system", ["plain", "penalty", "singular"])
def test_later_solves_make_no_vector_and_no_graph(method, system, on, device, monkeypatch):
    matrix, keywords = {
        "plain": (definite(), {"preconditioner": "chebyshev"}),
        "penalty": (boundary_problem("penalty", 1e10, 7)[0], {}),
        "singular": (neumann(), {"null_space": np.ones(64)}),
    }[system]
    A, sides = on(matrix), [1e-9**k * (matrix @ rhs(matrix, k)) for k in range(3)]
    expected = [getattr(solvers, method)(A, b, **keywords) for b in sides]
    solver = solvers.Solver(method, A, **keywords)
    for b in sides:
        solver.solve(b)
    for name in {"empty", "zeros", "capture"} & set(dir(select(device))):
        monkeypatch.setattr(select(device), name, lambda *_, name=name: pytest.fail(name))
    for b, fresh in zip(sides, expected, strict=True):
        result = solver.solve(b)
        assert_array_equal(result.x, fresh.x)
        assert_array_equal(result.norms, fresh.norms)


def test_a_repeated_solve_starts_with_a_long_batch(on, device, monkeypatch):
    matrix = sp.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(200, 200), format="csr")
    solver = solvers.Solver("cg", on(matrix), preconditioner="jacobi", rtol=1e-8, max_steps=40)
    launch, counts = Driver.launch, []
    monkeypatch.setattr(Driver, "launch", lambda self, n: (counts.append(n), launch(self, n)))
    b, eigenvector = rhs(matrix), np.sin(np.arange(1, 201) * np.pi / 201)
    solutions = []
    for _ in range(2):
        counts.clear()
        with pytest.warns(solvers.ConvergenceWarning, match="after 40 iterations"):
            solutions.append(solver.solve(b).x)
    assert_array_equal(*solutions)
    assert counts == ([40] if device == "cuda" else [1] * 40)
    easy = solver.solve(eigenvector)  # It stops inside that batch.
    assert (easy.converged, easy.steps) == (True, 1)
    assert residual(matrix, easy.x, eigenvector) < 1e-8


def test_it_follows_the_matrix_and_that_of_its_preconditioner(on):
    matrix = definite()
    A, M, b = on(matrix), on(sp.identity(64, format="csr")), rhs(matrix)
    solver = solvers.Solver("cg", A, preconditioner=M, rtol=1e-10)
    x = solver @ b
    A.scale(4)
    assert_allclose(4 * (solver @ b), x)
    A.set_values(0, 63, 1.0)
    with pytest.raises(RuntimeError, match="needs an assembled matrix"):
        solver.solve(b)
    A.set_values(63, 0, 1.0)
    A.assemble()
    assert residual(A.to_scipy(), solver @ b, b) < 1e-10
    rows, columns = np.indices((64, 64))
    M.set_values(rows, columns, np.linalg.inv(A.to_scipy().toarray()))
    M.assemble()
    assert solver.solve(b).steps == 1


def test_a_failure_does_not_spoil_the_next_solve(on):
    matrix = definite()
    solver = solvers.Solver("minres", on(matrix))
    with pytest.warns(solvers.ConvergenceWarning, match="NANORINF") as caught:
        assert not solver.solve(np.full(64, np.nan))
    assert caught[0].filename == __file__
    assert solver.solve(rhs(matrix))


def test_an_inner_solve_may_stop_short_only_as_a_preconditioner(on):
    matrix = definite()
    A, b = on(matrix), rhs(matrix)
    inner = solvers.Solver("cg", A, max_steps=3)
    result = solvers.gmres(A, b, preconditioner=inner, flexible=True, rtol=1e-10)
    assert result
    assert 2 * result.steps < solvers.gmres(A, b, rtol=1e-10).steps
    with pytest.warns(solvers.ConvergenceWarning, match="DIVERGED_MAX_IT"):
        assert np.isnan(inner @ b).all()
    with pytest.warns(solvers.ConvergenceWarning):
        assert not solvers.gmres(inner, b)


def test_threads_and_monitors_may_share_it(on):
    matrix = definite(4)
    sides, nested = [rhs(matrix, k) for k in range(8)], []

    def monitor(iteration, norm):
        if iteration == 1 and not nested:
            nested.append(None)
            nested.append(solver @ sides[0])

    solver = solvers.Solver("cg", on(matrix), rtol=1e-10, monitor=monitor)
    with ThreadPoolExecutor(4) as pool:
        solutions = list(pool.map(solver.matvec, sides))
    for x, b in zip([*solutions, nested[1]], [*sides, sides[0]], strict=True):
        assert residual(matrix, x, b) < 1e-10


def test_it_is_freed_without_the_collector(on):
    gc.disable()
    try:
        A = on(definite(4))
        M = solvers.multigrid(A, coarse_rows=4)
        solver = solvers.Solver("gmres", A, preconditioner=M)
        solver @ np.ones(16), solver.H @ np.ones(16)
        watched = [weakref.ref(each) for each in (solver, M, solver._idle[0][1], M._operator)]
        del solver, M
        assert [each() for each in watched] == [None] * 4
    finally:
        gc.enable()


@pytest.mark.parametrize("method", METHODS)
def test_a_function_documents_each_of_its_keywords(method):
    function = getattr(solvers, method)
    parameters = inspect.signature(function).parameters
    assert parameters["rtol"].default == 1e-5
    lines = [line.partition(" : ") for line in function.__doc__.splitlines()]
    documented = [name for names, colon, _ in lines if colon for name in names.split(", ")]
    assert documented == list(parameters)


def test_an_unknown_method():
    with pytest.raises(ValueError, match="unknown Krylov method 'qmr'; the choices are cg, "):
        solvers.Solver("qmr", np.identity(2))
