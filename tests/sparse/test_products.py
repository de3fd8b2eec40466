"""SpGEMM and P^T A P, compared with SciPy."""

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import mattypes
from mattypes import io
from mattypes.sparse.spgemm import hashing, merging
from reference import arrow, laplacian, rows_of_lengths, with_values, without_some
from support import data_files

REAL_MATRICES = [
    pytest.param(*file.values, id=file.id, marks=[*file.marks, pytest.mark.slow])
    if file.id != "lp_e226.mtx.gz"
    else file
    for file in data_files("matrices/*.mtx*")
]


@pytest.fixture
def on(device):
    return lambda matrix, **options: mattypes.create("csrcuda", matrix, device=device, **options)


@pytest.fixture(params=["usual", "hashed", "sorted"])
def path(request, monkeypatch):
    """With groups of one thread, all but the shortest rows of a product go through the sort."""
    if request.param != "usual":
        monkeypatch.setattr(merging, "pays", lambda *_: False)
    if request.param == "sorted":
        monkeypatch.setattr(hashing, "GROUP_SIZES", (1,))


def assert_product(C, *factors):
    """The pattern is that of the factors' patterns, whatever cancels; rows are sorted."""
    pattern = exact = bound = sp.identity(factors[0].shape[0], format="csr")
    for M in map(sp.csr_array, factors):
        ones = sp.csr_array((np.ones(M.nnz), M.indices, M.indptr), M.shape)
        pattern, exact, bound = pattern @ ones, exact @ M, bound @ abs(M)
    result = C.to_scipy()
    pattern.sort_indices()
    assert (result.shape, C.nnz) == (pattern.shape, pattern.nnz)
    assert_array_equal(result.indptr, pattern.indptr)
    assert_array_equal(result.indices, pattern.indices)
    excess = abs(result - exact) - 200 * np.finfo(C.dtype).eps * bound
    assert not (excess.data > 0).any()


def in_blocks(pattern, block, rng, dtype=float):
    return with_values(sp.kron(pattern, np.ones(block), "csr"), rng, dtype)


def test_every_type_and_scalar(create, type_name, dtype, rng):
    a, b = (with_values(sp.random(*s, 0.1, rng=rng), rng, dtype) for s in ((40, 30), (30, 50)))
    A, B = create(a), create(b)
    A.describe()  # One factor comes out of its layout, and the other never gets one.
    C = A @ B
    assert (C.type, C.dtype, mattypes.stats(C)["offload_mask"]) == (type_name, dtype, "GPU")
    assert_product(C, a, b)
    assert_allclose(C @ np.ones(50, dtype), a @ b.sum(axis=1), atol=1e-4)
    assert_allclose(B @ np.ones(50, dtype), b.sum(axis=1), atol=1e-4)
    assert mattypes.stats(B)["pattern_uploads"] == 1
    assert_product(B.T @ A.T, b.T, a.T)


@pytest.mark.parametrize("file", REAL_MATRICES)
def test_real_matrices(file, path, on):
    a = sp.csr_array(io.read_matrix(file))
    A = on(a)
    products = (np.diff(a.tocsc().indptr).astype(int) ** 2).sum()
    assert_product(mattypes.matmul(A, A.T, workspace=int(64 * products // 7 + 1))[0], a, a.T)


@pytest.mark.parametrize(
    "sides", [(3, 3, 3), (3, 3, 6), pytest.param((2, 5, 1), marks=pytest.mark.quick_gpu), (1, 2, 1)]
)
def test_blocks(sides, path, on, rng):
    tall, inner, wide = sides
    a = in_blocks(sp.random(20, 30, 0.2, rng=rng), (tall, inner), rng)
    b = in_blocks(sp.random(30, 25, 0.2, rng=rng), (inner, wide), rng)
    A, B = on(a, block_size=(tall, inner)), on(b, block_size=(inner, wide))
    C, plan = mattypes.matmul(A, B, workspace=5000)
    assert [factor.blocking.block for factor in plan._factors] == [(tall, inner), (inner, wide)]
    assert_product(C, a, b)
    holed = without_some(a.copy())
    assert_product(on(holed, block_size=(tall, inner)) @ B, holed, b)
    assert_product(A @ on(b), a, b)


def test_transposed_blocks_keep_their_size(device, rng):
    p = in_blocks(sp.random(20, 8, 0.3, rng=rng), (3, 6), rng)
    P = mattypes.create("bsr", p, block_size=(3, 6), device=device)
    assert_product(C := P.T @ P, p.T, p)
    assert "6 x 6 blocks (given)" in C.describe()


@pytest.mark.parametrize("block", [(1, 1), (3, 6)])
def test_a_plan_follows_its_factors(block, path, on, rng):
    a = in_blocks(laplacian(6), (block[0], block[0]), rng)
    p = in_blocks(sp.random(36, 20, 0.15, rng=rng), block, rng)
    A, P = on(a, block_size=block[0]), on(p, block_size=block)
    (C, plan), (G, triple) = mattypes.matmul(A, P, workspace=3000), mattypes.ptap(A, P)
    x = np.ones(p.shape[1])
    for changed, factor, multiply_between in (A, 2, False), (P, 3, True), (A, 0.5, True):
        changed.scale(factor)
        plan.update()
        triple.update()
        a, p = A.to_scipy(), P.to_scipy()
        if multiply_between:
            assert_allclose(C @ x, a @ p @ x, atol=1e-11)
        assert_product(C, a, p)
        assert_product(G, p.T, a, p)
    G.zero_entries()
    triple.update()
    assert_allclose(G @ x, p.T @ a @ p @ x, atol=1e-10)
    assert mattypes.stats(G)["value_uploads"] == 0
    A.set_values(0, a.shape[1] - 1, 1.0)
    A.assemble()
    with pytest.raises(RuntimeError, match="factor has gained or lost entries"):
        plan.update()


def test_an_edited_product_is_not_updated(on):
    A = on(np.identity(2))
    C, plan = mattypes.matmul(A, A)
    copy = C.duplicate()
    C.set_values(0, 1, 7.0)
    C.assemble()
    with pytest.raises(RuntimeError, match="product has gained or lost entries"):
        plan.update()
    assert_allclose(C @ [1, 1], [8, 1])
    assert_allclose(copy @ [1, 1], [1, 1])


@pytest.mark.parametrize("lists_rows", [False, True])
def test_rows_for_every_group_size_and_for_none(lists_rows, on, rng, monkeypatch):
    if lists_rows:  # As the retries of a large product do.
        monkeypatch.setattr(hashing.HashedRows, "_sizes_to_try", lambda *_: hashing.GROUP_SIZES)
        monkeypatch.setattr(hashing, "_MOST_IDLE_THREADS", 0)
    a = with_values(rows_of_lengths([0, 3, 9, 40, 200, 700, 5000, 9000] + [2] * 300, 9000), rng)
    b = with_values(rows_of_lengths(rng.integers(0, 5, 9000), 20_000), rng)
    assert_product(on(a) @ on(b), a, b)
    wide = sp.vstack([a, sp.identity(9000)] + 8 * [sp.identity(9000)], "csr")
    assert_product(on(wide) @ on(b), wide, b)


def test_the_bits_repeat_whatever_the_workspace(path, on, rng):
    A, P = (on(with_values(sp.random(60, n, 0.3, rng=rng), rng)) for n in (60, 30))
    C, plan = mattypes.ptap(A, P)
    first = C.to_scipy().data
    for _ in range(100):
        plan.update()
        assert_array_equal(C.to_scipy().data, first)
    for workspace in 20_000, 300_000:
        assert_array_equal(mattypes.ptap(A, P, workspace=workspace)[0].to_scipy().data, first)


@pytest.mark.slow
def test_more_products_than_32_bits_count(on):
    A = on(np.ones((1291, 1291)))
    assert_array_equal((A @ A).to_scipy().toarray(), 1291)


@pytest.mark.slow
@pytest.mark.gpu
def test_more_products_than_32_bits_count_through_the_sort(gpu, monkeypatch):
    monkeypatch.setattr(hashing, "GROUP_SIZES", (1,))
    A = mattypes.create("csrcuda", np.ones((1291, 1291)), device="cuda")
    assert_array_equal(mattypes.matmul(A, A, workspace=2**32)[0].to_scipy().toarray(), 1291)


@pytest.mark.slow
def test_one_row_above_the_workspace(on):
    C, _ = mattypes.matmul(on(np.ones((1, 4097))), on(np.ones((4097, 4097))), workspace=2**25)
    assert_array_equal(C.to_scipy().toarray(), np.full((1, 4097), 4097))


@pytest.mark.quick_gpu
@pytest.mark.parametrize("longest", [8, 9, 200], ids=["all merged", "one hashed", "a long one"])
def test_merged_rows_have_the_bits_of_hashed_ones(longest, dtype, gpu, rng, monkeypatch):
    lengths = [*rng.integers(0, 9, 299), longest]
    a = with_values(rows_of_lengths(lengths, 300, rng), rng, dtype)
    A = mattypes.create("csrcuda", a, device="cuda")
    assert_product(merged := A @ A, a, a)
    monkeypatch.setattr(merging, "pays", lambda *_: False)
    assert_array_equal(merged.to_scipy().data, (A @ A).to_scipy().data)


def test_one_long_row_costs_its_entries(on):
    a, d = arrow(10**6), sp.diags_array(np.arange(1.0, 10**6 + 1))
    assert_product(on(a) @ d, a, d)


def test_stored_zeros_and_infinities(on):
    a = sp.csr_array(([1.0, -1, 0], [0, 1, 1], [0, 2, 3]))
    assert (on(a) @ on(np.ones((2, 1)))).nnz == 2
    C = on(np.identity(2)) @ on(np.diag([np.inf, 1]))
    assert_array_equal(C.to_scipy().toarray(), np.diag([np.inf, 1]))


@pytest.mark.parametrize("sizes", [(0, 0, 0), (3, 0, 2), (0, 3, 2), (2, 3, 0), (2, 3, 4)])
def test_nothing_to_multiply(sizes, on):
    a, b = sp.csr_array(np.ones(sizes[:2])), sp.csr_array(sizes[1:])
    assert_product(C := on(a) @ on(b), a, b)
    assert_array_equal(C @ np.ones(sizes[2]), np.zeros(sizes[0]))


def test_scipy_on_either_side(on):
    a = laplacian(3)
    assert_product(on(a) @ a, a, a)
    assert_product(a @ on(a), a, a)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(*[st.integers(1, 25)] * 3, st.floats(0, 1), st.integers(1, 3000), st.sampled_from([1, 256]))
def test_any_shapes_and_workspace(rows, inner, columns, density, workspace, group_size):
    rng = np.random.default_rng(workspace)
    a, b = (sp.random(*s, density, rng=rng) for s in ((rows, inner), (inner, columns)))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(hashing, "GROUP_SIZES", (group_size,))
        assert_product(mattypes.matmul(mattypes.create("pkt", a), b, workspace=workspace)[0], a, b)


def test_what_is_refused(on):
    A = on(np.ones((2, 3)))
    with pytest.raises(ValueError, match="cannot multiply 2 x 3 by 2 x 2"):
        A @ on(np.ones((2, 2)))
    with pytest.raises(ValueError, match="2147488281 or more entries of the product"):
        on(np.ones((46341, 1))) @ on(np.ones((1, 46341)))
    with pytest.raises(TypeError, match="one scalar type and one device"):
        A @ on(np.ones((3, 2), np.float32))
    with pytest.raises(TypeError, match="complex"):
        A @ sp.csr_array(1j * np.ones((3, 2)))
    with pytest.raises(ValueError, match="A must be square"):
        mattypes.ptap(A, A.T)
    with pytest.raises(ValueError, match="workspace is a positive whole number"):
        mattypes.matmul(A, A.T, workspace=0)
    with pytest.raises(RuntimeError, match="needs an assembled matrix"):
        A @ on((3, 3))
    with pytest.raises(TypeError, match="must be a Matrix"):
        mattypes.matmul(np.identity(2), np.identity(2))
