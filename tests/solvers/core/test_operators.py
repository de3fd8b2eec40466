"""What the solvers take as A and as a preconditioner, and the adjoints of those."""

import numpy as np
import pytest
import scipy.sparse as sp
import scipy.sparse.linalg as spla
from numpy.testing import assert_allclose

import mattypes
from mattypes import solvers
from systems import definite, nonsymmetric, residual, rhs

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture
def on(device):
    return lambda matrix, **options: mattypes.create("sellcuda", matrix, device=device, **options)


def dense_of(operator):
    return operator @ np.identity(operator.shape[1], operator.dtype)


OPERATORS = {
    "ours, on the solver's device": lambda A, S: solvers.LinearOperator(
        S.shape, A.mult, dtype=S.dtype
    ),
    "ours, on the host": lambda A, S: solvers.LinearOperator(
        S.shape, S.dot, dtype=S.dtype, device="cpu"
    ),
    "scipy's": lambda A, S: spla.aslinearoperator(S),
    "scipy matrix": lambda A, S: sp.coo_matrix(S),
    "dense": lambda A, S: S.toarray(),
}
INVERSES = {
    "splu": lambda A, S: spla.splu(S.tocsc()),
    "qr": lambda A, S: solvers.qr(A),
    "solver": lambda A, S: solvers.Solver("gmres", A, rtol=1e-12),
}


@pytest.mark.parametrize("kind", OPERATORS)
@pytest.mark.parametrize("dtype", [float, complex])
def test_an_operator_as_A_and_as_preconditioner(kind, dtype, on, device):
    matrix = nonsymmetric(5, dtype)
    inverse, b = sp.csr_array(np.linalg.inv(matrix.toarray())), rhs(matrix)
    A, M = (OPERATORS[kind](on(S), S) for S in (matrix, inverse))
    assert residual(matrix, solvers.gmres(A, b, rtol=1e-10, device=device).x, b) < 1e-10
    for first in A, on(matrix):
        result = solvers.gmres(first, b, preconditioner=M, device=device)
        assert (result.steps, result.converged) == (1, True)


@pytest.mark.parametrize("kind", INVERSES)
@pytest.mark.parametrize("dtype", [float, complex])
def test_an_inverse_as_A_and_as_preconditioner(kind, dtype, on):
    matrix = nonsymmetric(4, dtype)
    A, b = on(matrix), rhs(matrix)
    inverse = INVERSES[kind](A, matrix)
    assert solvers.gmres(A, b, preconditioner=inverse).steps == 1
    assert_allclose(solvers.gmres(inverse, b, preconditioner=A, rtol=1e-9).x, matrix @ b, atol=1e-8)


@pytest.mark.parametrize(("of_M", "of_A"), [("f", "d"), ("d", "D"), ("d", "f"), ("F", "D")])
def test_a_factorisation_in_another_scalar_type(of_M, of_A, on):
    matrix = nonsymmetric(5)
    M, A = spla.spilu(matrix.astype(of_M).tocsc()), on(matrix.astype(of_A))
    b = rhs(matrix.astype(of_A))
    result = solvers.gmres(A, b, preconditioner=M)
    assert result.steps <= 3
    assert residual(matrix, result.x, b) < 1e-5


@pytest.mark.gpu
def test_cupys_matrices_operators_and_factorisations(gpu):
    sparse = pytest.importorskip("cupyx.scipy.sparse")
    linalg = pytest.importorskip("cupyx.scipy.sparse.linalg")
    matrix = nonsymmetric(6)
    A, b = sparse.csr_matrix(matrix), gpu.xp.asarray(rhs(matrix))
    before = mattypes.stats()["bytes_to_device"]
    M = solvers.jacobi(A)
    assert mattypes.stats()["bytes_to_device"] - before < matrix.data.nbytes
    for first, second in (A, M), (A.tocoo(), A.tocsc()), (linalg.aslinearoperator(A), None):
        result = solvers.gmres(first, b, preconditioner=second, rtol=1e-10)
        assert residual(matrix, result.x.get(), b.get()) < 1e-10
    assert solvers.gmres(A, b, preconditioner=linalg.splu(A)).steps == 1


@pytest.mark.parametrize("name", ["jacobi", "pbjacobi", "multigrid", "qr", "solver"])
@pytest.mark.parametrize("transposed", [False, True])
def test_every_preconditioner_has_its_adjoint(name, transposed, on):
    A = on(nonsymmetric(4, complex), block_size=2)
    A = A.T if transposed else A
    if name == "solver":
        M = solvers.Solver("bicgstab", A, preconditioner="pbjacobi", rtol=1e-13)
    else:
        M = solvers.Preconditioner(A, name, **({"coarse_rows": 4} if name == "multigrid" else {}))
    for _ in range(2):
        assert_allclose(dense_of(M.H), dense_of(M).conj().T, atol=1e-11)
        assert_allclose(M.H.H @ np.ones(16), M @ np.ones(16))
        A.scale(2j)


def test_chebyshev_is_its_own_adjoint(on):
    M = solvers.chebyshev(on(definite(4, complex)))
    assert_allclose(dense_of(M.H), dense_of(M), atol=1e-13)


def test_scipys_solvers_that_need_an_adjoint_take_ours(on):
    matrix = nonsymmetric(6)
    x, status = spla.bicg(matrix, rhs(matrix), M=solvers.jacobi(on(matrix), 3), rtol=1e-10)
    assert status == 0
    assert residual(matrix, x, rhs(matrix)) < 1e-9


def test_a_rectangular_operator_on_vectors_and_columns():
    dense = np.arange(6).reshape(2, 3) * 1j
    A = solvers.LinearOperator((2, 3), dense.dot, dense.conj().T.dot, dtype=complex)
    assert_allclose(dense_of(A), dense)
    assert_allclose(A.rmatvec([1, 2]), dense.conj().T @ [1, 2])
    assert (A @ np.zeros((3, 0))).shape == (2, 0)


def test_scipys_guess_of_a_scalar_type_changes_no_vector(on):
    seen, halves = [], np.full(4, 0.5, np.float32)
    M = spla.LinearOperator((4, 4), lambda r: seen.append(r.dtype) or halves * r)
    assert M.dtype == np.float32
    seen.clear()
    assert solvers.gmres(on(np.identity(4, complex)), np.ones(4), preconditioner=M)
    assert set(seen) == {np.dtype(complex)}


def test_a_real_function_that_reuses_its_result_on_a_complex_system(on):
    matrix, out = nonsymmetric(4, complex), np.empty(16)
    M = solvers.LinearOperator((16, 16), lambda r: np.multiply(r, 0.2, out=out), device="cpu")
    result = solvers.gmres(on(matrix), rhs(matrix), preconditioner=M, rtol=1e-10)
    assert_allclose(result.norms, solvers.gmres(on(matrix), rhs(matrix), rtol=1e-10).norms, 1e-5)


def test_a_function_as_A_stays_on_the_host_beside_a_scipy_preconditioner(device):
    matrix = definite(4)
    A = solvers.LinearOperator(matrix.shape, matrix.dot)
    assert solvers.cg(A, rhs(matrix), preconditioner=sp.diags_array(1 / matrix.diagonal()))


def test_mistakes_are_named(on):
    identity = solvers.LinearOperator((2, 2), lambda x: x)
    complex_identity = solvers.LinearOperator((2, 2), lambda x: x, dtype=complex)
    host = mattypes.create("csrcuda", np.identity(2), device="cpu")
    for error, message, call in [
        (ValueError, "is on cpu", lambda: solvers.cg(host, [1, 1], device="cuda")),
        (ValueError, "unknown device", lambda: solvers.cg(host, [1, 1], device="gpu0")),
        (TypeError, "constructor", lambda: type("Mine", (type(identity),), {"matvec": abs})),
        (TypeError, "no adjoint: give it an rmatvec", lambda: identity.H @ [1, 1]),
        (TypeError, "must be functions", lambda: solvers.LinearOperator((2, 2), np.identity(2))),
        (ValueError, r"x has shape \(3,\), not \(2,\) or", lambda: identity @ [1, 1, 1]),
        (TypeError, "needs the entries of a matrix", lambda: solvers.jacobi(identity)),
        (
            ValueError,
            r"operator gave shape \(1,\), and \(2,\) is needed",
            lambda: solvers.cg(solvers.LinearOperator((2, 2), lambda x: x[:1]), [1, 1]),
        ),
        (
            ValueError,
            "2 x 3, and must be square",
            lambda: solvers.cg(solvers.LinearOperator((2, 3), np.ones((2, 3)).dot), [1, 1]),
        ),
        (
            TypeError,
            "complex",
            lambda: solvers.cg(on(np.identity(2)), [1, 1], preconditioner=complex_identity),
        ),
        (
            ValueError,
            "shape, scalar type and device",
            lambda: solvers.cg(on(np.identity(2)), [1, 1], preconditioner=on(np.identity(2, "f"))),
        ),
    ]:
        with pytest.raises(error, match=message):
            call()


def test_a_real_operator_and_its_adjoint_take_complex_columns(on, rng):
    matrix = nonsymmetric(3)
    F, X = solvers.qr(on(matrix)), rng.standard_normal((9, 2, 2)) @ [1, 1j]
    assert_allclose(matrix @ (F @ X), X)
    assert_allclose(matrix.T @ (F.H @ X[:, 0]), X[:, 0])
