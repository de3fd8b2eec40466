"""PETSc's products of our sequential matrices."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

PETSc = pytest.importorskip("petsc4py.PETSc")

import mattypes  # noqa: E402
from mattypes.petsc import attachments  # noqa: E402
from petsc_support import SCALAR, assert_products, dense, fill, mat  # noqa: E402
from reference import with_values  # noqa: E402


def is_ours(C):
    return attachments.attached(C.handle, b"mattypes_product") is not None


@pytest.fixture
def factors(rng):
    return [with_values(sp.random(30, n, 0.2, rng=rng), rng, SCALAR) for n in (30, 12)]


@pytest.mark.parametrize("plain", [None, 0, 1])
def test_products_and_their_reuse(plain, petsc_type, factors):
    a, p = factors
    A, P = (mat(m, "aij" if k == plain else petsc_type) for k, m in enumerate(factors))
    C, G = A.matMult(P), A.ptap(P)
    assert (is_ours(C), is_ours(G), C.getType()) == (True, True, f"seqaij{petsc_type}")
    assert_products(C, a @ p)
    assert_allclose(dense(G), (p.T @ a @ p).toarray(), atol=1e-12)
    A.scale(2)
    assert_products(A.matMult(P, C), 2 * a @ p)
    assert_products(A.ptap(P, G), 2 * p.T @ a @ p)


def test_a_result_that_has_gained_entries_and_a_factor_that_has(device, options):
    options(mattypes_device=device, mat_product_workspace=1)
    A, corner = mat(np.diag([1, 2]), "sellcuda"), [[0, 5], [0, 0]]
    C = fill(A.matMult(A), corner)
    assert_allclose(dense(A.matMult(A, C)), np.diag([1, 4]))
    assert_allclose(dense(fill(A, corner).matMult(A, C)), [[1, 15], [0, 4]])


def test_block_sizes(device, options):
    options(mattypes_device=device)
    A, P = mat(np.ones((4, 4)), "bsr", 2), mat(np.ones((4, 3)), "bsr", (2, 3))
    assert (A.matMult(P).getBlockSizes(), A.ptap(P).getBlockSizes()) == ((2, 3), (3, 3))


def test_with_a_dense_matrix(petsc_type, factors):
    a, p = factors
    A = mat(a, petsc_type)
    C = A.matMult(mat(p).convert("dense"))
    assert_allclose(C.getDenseArray(), (a @ p).toarray(), atol=1e-12)
    assert mattypes.stats(A)["mults"] == 12


@pytest.mark.parametrize("count", [0, 1, 3, 40])
def test_a_dense_product_follows_both_factors(count, device, factors, options, rng):
    options(mattypes_device=device)
    a, _ = factors
    rows = a.shape[1]
    A, B = mat(a, "sellcuda"), PETSc.Mat().createDense((rows + 3, count)).setUp()
    B.getDenseArray()[...] = x = rng.standard_normal((rows + 3, count))
    B.assemble()
    part = B.getDenseSubMatrix(0, rows, 0, count)  # Its columns have gaps between them.
    C = A.matMult(part)
    assert_allclose(C.getDenseArray(), a @ x[:rows], atol=1e-12)
    A.scale(2)
    part.scale(3)
    A.matMult(part, C)
    assert_allclose(C.getDenseArray(), 6 * a @ x[:rows], atol=1e-12)
    C.destroy()
    B.restoreDenseSubMatrix(part)


def test_small_products_and_other_kinds_stay_with_petsc(factors, options):
    a, p = factors
    A, P = mat(a, "sellcuda"), mat(p, "sellcuda")
    assert not is_ours(A.matMult(P))
    options(mattypes_device="cpu")
    C = mat(p, "sellcuda").transposeMatMult(A)
    assert not is_ours(C)
    assert_allclose(dense(C), (p.T @ a).toarray(), atol=1e-12)
