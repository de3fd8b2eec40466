"""`mattypes.linalg.lobpcg` has SciPy's signature and results."""

import inspect

import numpy as np
import pytest
import scipy.sparse as sp
import scipy.sparse.linalg

import mattypes
from mattypes import backend, solvers
from mattypes.linalg import lobpcg

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

N = 40
DIAGONAL = np.geomspace(1, 100, N)
A, B = sp.diags_array(DIAGONAL), sp.diags_array([1, 8.0, 1], offsets=[-1, 0, 1], shape=(N, N))
INVERSE = sp.diags_array(1 / DIAGONAL)
TIGHT = {"tol": 1e-7, "maxiter": 200}
FORMS = {
    "sparse": lambda matrix: matrix,
    "dense": lambda matrix: matrix.toarray(),
    "function": lambda matrix: lambda block: matrix @ block[:, :],
    "operator": lambda matrix: scipy.sparse.linalg.LinearOperator((N, N), matrix.dot, dtype=float),
    "ours": lambda matrix: mattypes.create("csrcuda", matrix),
}


@pytest.fixture
def X(rng):
    return rng.standard_normal((N, 2))


def test_the_signature_is_scipys():
    ours, theirs = (
        [(each.name, each.default) for each in inspect.signature(function).parameters.values()]
        for function in (lobpcg, scipy.sparse.linalg.lobpcg)
    )
    assert ours == theirs


@pytest.mark.parametrize("largest", [True, False])
@pytest.mark.parametrize("form", FORMS)
def test_it_agrees_with_scipy(X, form, largest):
    M, before = sp.eye_array(N) if largest else INVERSE, X.copy()
    first, second, third = map(FORMS[form], (A, B, M))
    values, vectors = lobpcg(first, X, second, third, largest=largest, **TIGHT)
    assert (before == X).all()
    expected, theirs = scipy.sparse.linalg.lobpcg(A, X, B, M, largest=largest, **TIGHT)
    np.testing.assert_allclose(values, expected, rtol=1e-10)
    np.testing.assert_allclose(abs(vectors), abs(theirs), atol=1e-5)
    assert np.linalg.norm(A @ vectors - B @ vectors * values, axis=0).max() <= 1e-7


@pytest.mark.parametrize("form", ["matrix", "function"])
def test_results_are_on_the_side_of_X(device, X, form):
    xp = backend.select(device).xp
    column = xp.asarray(DIAGONAL)[:, None]
    matrix = mattypes.create("csrcuda", A, device=device)
    operator, M = (matrix, "jacobi") if form == "matrix" else (lambda V: column * V, None)
    Y = xp.asarray(np.eye(N, 3))
    values, vectors, history = lobpcg(
        operator, xp.asarray(X), M=M, Y=Y, largest=False, retLambdaHistory=True, **TIGHT
    )
    assert all(isinstance(each, xp.ndarray) for each in (values, vectors, *history))
    np.testing.assert_allclose(values.tolist(), DIAGONAL[3:5])
    np.testing.assert_allclose(abs(vectors).tolist(), np.eye(N, 2, -3), atol=1e-5)


@pytest.mark.parametrize(("of_A", "of_X", "result"), ["fff", "fdd", "dfd", "FfF", "dDD", "ldd"])
def test_scalar_types(X, of_A, of_X, result):
    values, vectors = lobpcg(A.astype(of_A), X.astype(of_X), maxiter=100)
    assert (vectors.dtype, values.dtype) == (np.dtype(result), np.finfo(result).dtype)
    np.testing.assert_allclose(values, A.astype(of_A).diagonal()[:-3:-1], rtol=1e-4)


def test_histories_and_the_warning_of_a_run_that_is_cut_short(X):
    options = {"tol": 1e-12, "maxiter": 2, "retLambdaHistory": True}
    with pytest.warns(UserWarning, match="Exited at iteration 2") as caught:
        values, vectors, lambdas, norms = lobpcg(A, X, retResidualNormsHistory=True, **options)
    assert issubclass(caught[0].category, solvers.ConvergenceWarning)
    assert np.shape(lambdas) == np.shape(norms) == (5, 2)
    assert (lambdas[-1] == values).all()
    np.testing.assert_allclose(norms[-1], np.linalg.norm(A @ vectors - vectors * values, axis=0))


def test_a_tolerance_below_rounding_warns(X):
    with pytest.warns(UserWarning, match="rounding allows no less"):
        lobpcg(A, X, B, tol=1e-25, maxiter=200)


def test_a_small_problem_keeps_its_constraints(capsys):
    matrix, X = np.diag([1.0, 2.0, 3.0]), np.ones((3, 2))
    values, _ = lobpcg(matrix, X, Y=np.eye(3, 1), largest=False, verbosityLevel=1)
    np.testing.assert_allclose(values, [2, 3])
    assert capsys.readouterr().out.startswith("Solving standard eigenvalue problem")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"X": np.ones(N)}, "X must be a 2-D array"),
        ({"B": np.eye(3)}, r"B has shape \(3, 3\)"),
        ({"A": lambda V: V[1:]}, "a function gave shape"),
        ({"A": np.triu(np.ones((N, N)))}, "not Hermitian"),
        ({"tol": np.nan}, "tol must be a number"),
        ({"maxiter": -1}, "maxiter must be a whole number"),
    ],
)
def test_bad_input_is_named(X, changes, message):
    with pytest.raises(ValueError, match=message):
        lobpcg(**{"A": A, "X": X} | changes)


def test_an_indefinite_preconditioner_gives_a_warning(X):
    well = sp.diags_array(np.where(np.arange(N) == 5, -1e6, DIAGONAL))
    with pytest.warns(solvers.ConvergenceWarning, match="not positive definite"):
        lobpcg(well, X, M="jacobi", largest=False, tol=1e-5, maxiter=200)
