"""`spsolve`, `splu`, `spilu`, `factorized` and `spsolve_triangular` against SciPy's."""

import numpy as np
import pytest
import scipy.sparse as sp
import scipy.sparse.linalg as spla
from lu_support import require_cudss
from numpy.testing import assert_allclose, assert_array_equal

import mattypes
from mattypes import linalg
from systems import neumann, nonsymmetric, rhs

pytestmark = pytest.mark.filterwarnings("error")
OPERATIONS = {"N": lambda A: A, "T": lambda A: A.T, "H": lambda A: A.conj().T}


def columns(dtype, rows=16, count=3):
    real, imaginary = np.random.default_rng(5).integers(-9, 9, (2, rows, count))
    return (real + 1j * imaginary if np.dtype(dtype).kind == "c" else real).astype(dtype)


def assert_solves(A, x, b):
    assert_allclose(A @ x, b, atol=500 * np.finfo(x.dtype).eps)


@pytest.mark.parametrize(("of_A", "of_b", "of_x"), ["fff", "fdd", "lld", "fFF", "dDD", "FfF"])
def test_shapes_and_scalar_types(of_A, of_b, of_x, side):
    require_cudss(side.device)
    A, B = nonsymmetric(4, of_A if of_A != "l" else float).astype(of_A), columns(of_b)
    triangle, solve = sp.tril(A), linalg.factorized(A)
    for b in B, B[:, 0], B[:, :1], B[:, :0]:
        x = side.get(linalg.spsolve(A, side.put(b)))
        assert (x.dtype, x.shape) == (of_x, (16,) if b.size == 16 else b.shape)
        assert_solves(A, x.reshape(b.shape), b)
        for matrix, x in (
            (A, solve(side.put(b))),
            (triangle, linalg.spsolve_triangular(triangle, side.put(b))),
        ):
            assert (x.dtype, x.shape) == (of_x, b.shape)
            assert_solves(matrix, side.get(x), b)


@pytest.mark.parametrize("kind", [sp.csr_array, sp.csc_matrix, sp.coo_array])
def test_a_sparse_b(kind, default_device):
    require_cudss(default_device)
    A, b = kind(sp.block_diag([nonsymmetric(2)] * 20)), sp.eye_array(80, 70, format="lil")
    x = linalg.spsolve(A, b)
    assert type(x) is (sp.csc_array if kind is sp.coo_array else kind)
    assert x.nnz == 4 * 70
    assert_allclose((A @ x).toarray(), b.toarray(), atol=1e-14)
    assert_allclose(linalg.spsolve(A, b[:, [1]]), x.toarray()[:, 1])


def test_cupys_sparse_matrices(real_gpu):
    require_cudss("cuda")
    sparse, A = pytest.importorskip("cupyx.scipy.sparse"), nonsymmetric(9)
    given, b = sparse.csr_matrix(sp.csr_matrix(A)), real_gpu.xp.asarray(rhs(A))
    assert_solves(A, linalg.spsolve(given, b).get(), rhs(A))
    assert_solves(A, linalg.spsolve(given, given).toarray().get(), A.toarray())
    assert_solves(A, linalg.gmres(given, b, M=linalg.spilu(given), rtol=1e-14)[0].get(), rhs(A))
    assert_solves(sp.tril(A), linalg.spsolve_triangular(sparse.tril(given), b).get(), rhs(A))


@pytest.mark.parametrize("A", [neumann(3), sp.csr_array((9, 9))], ids=["nearly", "exactly"])
def test_a_singular_matrix(A, side):
    require_cudss(side.device)
    with pytest.warns(linalg.MatrixRankWarning, match="Matrix is exactly singular"):
        x = side.get(linalg.spsolve(A, side.put(np.ones((9, 2)))))
    assert x.shape == (9, 2)
    assert np.isnan(x).all()
    with pytest.raises(RuntimeError, match="Factor is exactly singular"):
        linalg.splu(A)


def test_float32_does_not_lower_the_limit_on_the_condition(default_device):
    require_cudss(default_device)
    A = np.array([[1, 1], [1, 1 + 2**-23]], "f")
    assert_allclose(linalg.spsolve(A, A[:, 1]), [0, 1], atol=1e-7)


@pytest.mark.parametrize("trans", OPERATIONS)
def test_splu_keeps_the_values_that_it_was_given(trans, side):
    require_cudss(side.device)
    A, b = nonsymmetric(4, complex), columns(complex)
    stored = mattypes.create("sellcuda", A, device=side.device)
    lu, expected = linalg.splu(stored, "NATURAL"), spla.splu(A.tocsc(), "NATURAL")
    stored.scale(2)
    assert_solves(OPERATIONS[trans](A), side.get(lu.solve(side.put(b), trans)), b)
    assert (lu.shape, lu.nnz) == (expected.shape, expected.nnz)
    assert_array_equal([lu.perm_r, lu.perm_c], [expected.perm_r, expected.perm_c])
    assert_allclose((lu.L + lu.U).toarray(), (expected.L + expected.U).toarray())


@pytest.mark.parametrize("dtype", "fdFD")
def test_spilu_applies_scipys_factors(dtype, side):
    order = np.random.default_rng(1).permutation(36)
    A, b = sp.csc_array(nonsymmetric(6, dtype)[order]), columns(dtype, 36)
    ours, scipys = (module.spilu(A, drop_tol=0.05) for module in (linalg, spla))
    assert (ours.perm_r != ours.perm_c).any()
    for trans in OPERATIONS:
        x = side.get(ours.solve(side.put(b), trans))
        assert x.dtype == dtype
        assert_allclose(x, scipys.solve(b, trans), atol=500 * np.finfo(dtype).eps)


@pytest.mark.parametrize("lower", [True, False])
@pytest.mark.parametrize("diagonal", ["stored", "ignored", "absent"])
def test_triangles(lower, diagonal, side):
    A, b = nonsymmetric(4, complex), columns(complex)
    strict = sp.tril(A, -1) if lower else sp.triu(A, 1)
    whole = strict + sp.diags_array(A.diagonal())
    given = strict if diagonal == "absent" else whole
    view = mattypes.create("csrcuda", given.T, device=side.device).T
    for each in given, view:
        x = linalg.spsolve_triangular(each, side.put(b), lower, unit_diagonal=diagonal != "stored")
        solved = whole if diagonal == "stored" else strict + sp.eye_array(16)
        assert_allclose(solved @ side.get(x), b, atol=1e-11)


def test_no_entries_and_no_rows(default_device):
    require_cudss(default_device)
    x = linalg.spsolve_triangular(sp.csr_array((2, 2)), [1, 2], unit_diagonal=True)
    assert x.tolist() == [1, 2]
    for solve in linalg.spsolve, linalg.spsolve_triangular, lambda A, b: linalg.spilu(A).solve(b):
        assert solve(sp.csr_array((0, 0)), np.zeros(0)).shape == (0,)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: linalg.spsolve(np.ones((2, 3)), [1, 1]), ValueError, "square"),
        (lambda: linalg.spsolve(np.eye(2), [1, 1, 1]), ValueError, "incompatible size"),
        (lambda: linalg.spsolve(np.eye(2), sp.eye_array(3)), ValueError, "incompatible size"),
        (lambda: linalg.spsolve(np.eye(2), [1, 1], "AMD"), ValueError, "permc_spec"),
        (lambda: linalg.splu(np.eye(2), options={"Pivot": 1}), TypeError, "Pivot"),
        (lambda: linalg.splu(linalg.LinearOperator((2, 2), abs)), TypeError, "entries"),
        (lambda: linalg.spilu(np.eye(2)).solve([1, 1], "C"), ValueError, "trans must be"),
        (lambda: linalg.spilu(np.eye(2)).solve(np.ones((2, 2, 2))), ValueError, "or a matrix"),
        (lambda: linalg.spilu(sp.csc_array((2, 2))), RuntimeError, "singular"),
        (
            lambda: linalg.spsolve_triangular(np.tri(2), [1, 1], lower=False),
            np.linalg.LinAlgError,
            "not upper triangular: it has an entry in row 1 and column 0",
        ),
        (
            lambda: linalg.spsolve_triangular(np.diag([1, 0]), [1, 1]),
            np.linalg.LinAlgError,
            "singular: row 1 has a zero diagonal",
        ),
    ],
)
def test_bad_input(call, error, words, default_device):
    with pytest.raises(error, match=words):
        call()
