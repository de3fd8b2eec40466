"""`mattypes.linalg` has SciPy's names and signatures, and takes the arguments that scripts pass."""

import inspect

import numpy as np
import pytest
import scipy.sparse.linalg

from mattypes import linalg

OURS = [name for name in linalg.__all__ if getattr(linalg, name).__module__.startswith("mattypes")]


@pytest.mark.parametrize("name", sorted(set(OURS) - {"SuperLU"}))
def test_the_parameters_and_their_defaults(name):
    ours, scipys = (
        inspect.signature(getattr(module, name)).parameters.values()
        for module in (linalg, scipy.sparse.linalg)
    )
    if scipy.__version__.split(".")[:2] != ["1", "18"]:
        pytest.skip("the signatures are those of SciPy 1.18")
    assert [(p.name, p.kind, p.default) for p in ours] == [
        (p.name, p.kind, p.default) for p in scipys
    ]


def test_the_names():
    iterative = {"cg", "bicgstab", "gmres", "minres", "lsqr", "lsmr", "lobpcg"}
    direct = {"spsolve", "splu", "spilu", "factorized", "spsolve_triangular", "SuperLU"}
    assert set(OURS) == iterative | direct
    for name in set(linalg.__all__) - set(OURS):
        assert getattr(linalg, name) is getattr(scipy.sparse.linalg, name)


def test_any_other_name_of_scipys_is_its_own():
    from mattypes.linalg import eigsh, expm

    assert (eigsh, expm) == (scipy.sparse.linalg.eigsh, scipy.sparse.linalg.expm)
    assert not hasattr(linalg, "no_such_solver")


def test_a_number_may_be_a_0d_array_and_a_limit_infinite(side):
    A, b, small = np.diag([1.0, 2, 4]), side.put(np.ones(3)), side.put(np.array(1e-9))
    results = [
        linalg.cg(A, b, rtol=0, atol=small, maxiter=np.inf),
        linalg.gmres(A, b, rtol=small, maxiter=np.inf),
        linalg.minres(A, b, rtol=small, shift=small),
        linalg.lsqr(A, b, damp=small, btol=small, iter_lim=np.inf),
    ]
    for x, *_ in results:
        np.testing.assert_allclose(side.get(x), [1, 0.5, 0.25], rtol=1e-6)
    values, _ = linalg.lobpcg(A, b[:, None], tol=small, maxiter=1e3)
    np.testing.assert_allclose(side.get(values), [4])


@pytest.mark.filterwarnings("ignore:Sparse CSR tensor support")
def test_a_matrix_may_be_a_csr_tensor(default_device):
    torch = pytest.importorskip("torch")
    A = torch.diag(torch.tensor([1.0, 2, 4], dtype=torch.float64)).to_sparse_csr()
    if default_device == "cuda" and torch.cuda.is_available():
        A = A.cuda()
    for x in linalg.cg(A, np.ones(3))[0], linalg.spilu(A).solve(np.ones(3)):
        np.testing.assert_allclose(x, [1, 0.5, 0.25])
