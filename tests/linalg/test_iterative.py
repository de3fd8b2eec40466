"""`cg`, `bicgstab`, `gmres` and `minres` against SciPy's."""

import numpy as np
import pytest
import scipy.sparse as sp
import scipy.sparse.linalg as spla
from numpy.testing import assert_allclose, assert_array_equal

import mattypes
from mattypes import linalg, solvers
from systems import definite, nonsymmetric, residual, rhs

pytestmark = pytest.mark.filterwarnings("error")
METHODS = "cg", "bicgstab", "gmres", "minres"


def with_iterates(function, *arguments, **keywords):
    iterates = []
    if function.__name__ == "gmres":
        keywords |= {"callback_type": "x", "restart": 2}
    x, info = function(*arguments, callback=lambda x: iterates.append(x.copy()), **keywords)
    return x, info, iterates


@pytest.mark.parametrize("name", METHODS)
def test_the_iterates_and_info_are_scipys(name, side):
    A = definite(5)
    b, x0 = 1000 * rhs(A), rhs(A, 1)
    *_, info, expected = with_iterates(getattr(spla, name), A, b, x0, rtol=1e-14, maxiter=3)
    given = side.put(b[:, None]), side.put(x0)
    x, ours, iterates = with_iterates(getattr(linalg, name), A, *given, rtol=1e-14, maxiter=3)
    assert ours == info == 3
    assert_allclose([side.get(each) for each in iterates], expected, rtol=1e-9)
    assert_allclose(side.get(x), expected[-1], rtol=1e-9)
    assert_array_equal(side.get(given[1]), x0)


@pytest.mark.parametrize(
    ("of_A", "of_b", "of_x"),
    ["fff", "fdd", "dfd", "lld", "fld", "FFF", "fFF", "dDD", "DdD", "?fd"],
)
def test_scalar_types(of_A, of_b, of_x, default_device):
    A = (definite(3, complex if of_A in "FD" else float) * 4).astype(of_A)
    A = sp.eye_array(9, dtype=bool) if of_A == "?" else A
    b = (np.arange(9) + (1j if of_b in "FD" else 0)).astype(of_b)
    for given in A, spla.LinearOperator(A.shape, A.__matmul__, dtype=A.dtype):
        x, info = linalg.gmres(given, b)
        assert (x.dtype, info) == (of_x, 0)
        assert residual(A, x, b) < 2e-5


def preconditioners(A, device):
    inverse, stored = np.linalg.inv(A.toarray()), mattypes.create("csrcuda", A, device=device)
    single = mattypes.create("csrcuda", A, device=device, dtype="f")
    return {
        "dense": lambda: inverse,
        "sparse": lambda: sp.csc_matrix(inverse),
        "Matrix": lambda: mattypes.create("csrcuda", inverse, device=device, dtype="f"),
        "wrapped": lambda: linalg.aslinearoperator(inverse),
        "function": lambda: linalg.LinearOperator(A.shape, inverse.__matmul__),
        "spilu": lambda: linalg.spilu(A),
        "SciPy's splu": lambda: spla.splu(A.tocsc()),
        "ilu": lambda: solvers.ilu(single, levels=9),
        "Solver": lambda: solvers.Solver("cg", stored),
    }


@pytest.mark.parametrize(
    "kind",
    ["dense", "sparse", "Matrix", "wrapped", "function", "spilu", "SciPy's splu", "ilu", "Solver"],
)
@pytest.mark.parametrize("unit", [1, 1 + 2j])
def test_each_kind_of_preconditioner_is_used(kind, unit, side):
    A = definite(3)
    b, M = unit * rhs(A), preconditioners(A, side.device)[kind]()
    x, info = linalg.gmres(A, side.put(b), M=M, restart=2, maxiter=1, rtol=1e-6)
    assert info == 0
    assert residual(A, side.get(x), b) < 1e-6


def test_a_dense_matrix_on_either_side(side):
    A = nonsymmetric(3)
    x, info = linalg.bicgstab(side.put(A.toarray()), side.put(rhs(A)), rtol=1e-9)
    assert info == 0
    assert residual(A, side.get(x), rhs(A)) < 1e-9


def test_a_wrapped_matrix_stays_on_the_device(default_device):
    A, before = definite(3), mattypes.stats()["mults"]
    assert linalg.cg(linalg.aslinearoperator(A), rhs(A))[1] == 0
    assert mattypes.stats()["mults"] > before


def test_guesses_and_tolerances(side):
    A = definite(3)
    b, exact = side.put(rhs(A)), np.linalg.solve(A.toarray(), rhs(A))
    x, info, iterates = with_iterates(linalg.cg, A, b, "Mb", M=np.linalg.inv(A.toarray()))
    assert (info, iterates) == (0, [])
    assert_allclose(side.get(x), exact)
    for keywords in {"b": 0 * b, "x0": b}, {"b": b, "rtol": np.inf}, {"b": b, "atol": 100}:
        x, info = linalg.cg(A, **keywords)
        assert info == 0
        assert not side.get(x).any()
    assert linalg.cg(A, b, maxiter=0)[1] == 1


@pytest.mark.parametrize(("kind", "calls"), [("legacy", 2), ("pr_norm", 6)])
def test_the_norms_of_gmres(kind, calls, side):
    A, found, expected = nonsymmetric(4), [], []
    keywords = {"restart": 3, "maxiter": 2, "rtol": 1e-12, "callback_type": kind}
    spla.gmres(A, rhs(A), callback=expected.append, **keywords)
    assert linalg.gmres(A, side.put(rhs(A)), callback=found.append, **keywords)[1] == 2
    assert len(found) == calls
    assert_allclose(found, expected)


def test_the_type_of_a_callback_counts_only_with_one(default_device):
    A = nonsymmetric(4)
    assert linalg.gmres(A, rhs(A), maxiter=1, callback_type="legacy")[1] == 0
    with pytest.warns(DeprecationWarning, match="callback_type"):
        assert linalg.gmres(A, rhs(A), maxiter=1, callback=abs)[1] == 1


def test_minres_with_a_shift(side, capsys):
    A = definite(4, complex)
    x, info = linalg.minres(A, side.put(rhs(A)), shift=6, rtol=1e-9, check=True, show=True)
    assert info == 0
    assert residual(A - 6 * sp.eye_array(16), side.get(x), rhs(A)) < 1e-9
    assert "CONVERGED" in capsys.readouterr().out


@pytest.mark.quick_gpu
def test_cg_goes_on_with_an_indefinite_matrix(default_device):
    x, info = linalg.cg(np.diag([1.0, -2, 3]), [1, 2, 3], maxiter=1e3)
    assert info == 0
    assert_allclose(x, [1, -1, 1])


def test_failures(default_device):
    assert linalg.bicgstab(np.array([[0.0, 1], [-1, 0]]), [1, 0])[1] == -10
    with pytest.warns(solvers.ConvergenceWarning, match="INDEFINITE_PC"):
        assert linalg.minres(np.eye(2), [1, 1], M=-np.eye(2))[1] > 0
    with pytest.warns(solvers.ConvergenceWarning, match="NANORINF"):
        assert linalg.gmres(np.eye(2), [1, np.nan])[1] > 0


@pytest.mark.parametrize(
    ("name", "keywords", "error", "words"),
    [
        ("cg", {"A": np.ones((2, 3))}, ValueError, "must be square"),
        ("cg", {"A": np.ones(2)}, ValueError, "expected 2-D"),
        ("cg", {"b": np.ones((2, 2))}, ValueError, r"b has shape \(2, 2\)"),
        ("cg", {"b": sp.csr_array(np.ones((2, 1)))}, TypeError, "b must be a dense array"),
        ("cg", {"x0": "b"}, ValueError, "x0 must be a vector or 'Mb'"),
        ("cg", {"M": np.eye(3)}, ValueError, r"M has shape \(3, 3\)"),
        ("cg", {"M": abs}, TypeError, "M must hold numbers"),
        ("cg", {"atol": None}, ValueError, "atol must be at least 0"),
        ("cg", {"maxiter": 1.5}, ValueError, "maxiter must be a whole number"),
        ("gmres", {"restart": 0}, ValueError, "restart must be a whole number"),
        ("gmres", {"callback_type": "r"}, ValueError, "callback_type cannot be 'r'"),
        ("minres", {"shift": 1j}, ValueError, "shift must be a real number"),
        ("minres", {"A": np.tri(2), "check": True}, ValueError, "A is not symmetric"),
        ("minres", {"M": np.tri(2), "check": True}, ValueError, "M is not symmetric"),
    ],
)
def test_bad_input(name, keywords, error, words):
    with pytest.raises(error, match=words):
        getattr(linalg, name)(**{"A": np.eye(2), "b": np.ones(2)} | keywords)
