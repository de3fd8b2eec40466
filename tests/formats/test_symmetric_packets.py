"""pkt's layout for symmetric matrices, and when it is chosen unasked."""

import functools

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial import Delaunay

import mattypes
from mattypes import solvers
from mattypes.formats.pkt.partition import METHODS
from mattypes.formats.pkt.symmetric.limits import LONGEST_ROW
from reference import (
    assert_all_products,
    assert_product,
    assert_same,
    laplacian,
    layout_of,
    random_values,
    symmetric,
    with_values,
)


@pytest.fixture
def create(device):
    return functools.partial(mattypes.create, "pkt", device=device, symmetric_storage=True)


@pytest.fixture
def small_cache(gpu, monkeypatch):
    monkeypatch.setattr(gpu, "cache_bytes", 1 << 14)


@functools.cache
def mesh(nodes, side=1):
    """The pattern of tetrahedra on random points, which are in no order."""
    tets = Delaunay(np.random.default_rng(0).random((nodes, 3))).simplices
    ends = np.repeat(tets, 4, axis=1).ravel(), np.tile(tets, 4).ravel()
    return sp.kron(sp.csr_array((np.ones(ends[0].size), ends)), np.ones((side, side)), "csr")


def definite(pattern, rng):
    matrix = -abs(symmetric(pattern, rng))
    return sp.csr_array(matrix + sp.diags_array(1.05 * abs(matrix).sum(axis=1)))


@pytest.mark.parametrize(("side", "nodes"), [(1, 2500), (2, 900), (3, 700), (4, 500), (6, 200)])
def test_products_export_and_own_order(create, side, nodes, dtype, rng):
    matrix = symmetric(mesh(nodes, side), rng, dtype)
    A, x = create(matrix), random_values(rng, nodes * side, dtype)
    tile = 3 if side == 6 else side
    assert (f"{tile} x {tile} blocks" in A.describe()) == (side > 1)
    assert "packets by grow" in A.describe()
    assert layout_of(A).mirrored
    assert_all_products(A, matrix, rng)
    assert (A @ x).tobytes() == (create(matrix) @ x).tobytes()
    order = A.permutation()
    assert_array_equal(A.mult_permuted(x[order]), (A @ x)[order])
    A.scale(2)
    assert_same(A.to_scipy(), 2 * matrix)


@pytest.mark.parametrize("partition", METHODS)
@pytest.mark.parametrize("packet_rows", [1, 33, 5000])
def test_islands_empty_rows_and_missing_diagonals(create, partition, packet_rows, rng):
    parts = mesh(300), sp.csr_array((40, 40)), sp.eye(70), sp.eye(50, k=7), laplacian(9)
    matrix = symmetric(sp.block_diag(parts), rng)
    A = create(matrix, partition=partition, packet_rows=packet_rows)
    assert layout_of(A).mirrored
    assert_all_products(A, matrix, rng)
    x = np.ones(matrix.shape[0])
    x[[5, 310, 350, 420]] = np.nan
    assert_array_equal(np.isnan(A @ x), np.isnan(matrix @ x))


@pytest.mark.parametrize("length", [60, LONGEST_ROW])
def test_packets_that_overflow_shared_memory_are_split(create, length, rng):
    size, steps = 3000, rng.choice(np.arange(1, 1500), length // 2, replace=False)
    rows = np.repeat(np.arange(size), steps.size)
    ring = sp.csr_array((np.ones(rows.size), (rows, (rows + np.tile(steps, size)) % size)))
    matrix = symmetric(ring + ring.T + sp.eye(size), rng, np.dtype(complex))
    A, x = create(matrix, partition="rows"), random_values(rng, size, np.dtype(complex))
    assert layout_of(A).mirrored
    assert_product(A @ x, matrix, x)


def test_a_row_of_one_more_entry_is_too_long(create):
    size = LONGEST_ROW
    assert layout_of(create(np.ones((size, size)), block_size=1)).mirrored
    assert "as some rows are long" in create(np.ones((size + 1, size + 1)), block_size=1).describe()


@pytest.mark.quick_gpu
@pytest.mark.parametrize("side", [1, 3])
def test_the_solvers_use_its_fused_products(create, side, rng):
    matrix = definite(mesh(1800 // side, side), rng)
    A, X = create(matrix, block_size=side), rng.standard_normal((1800, 5))
    assert_allclose(A @ X, matrix @ X, atol=1e-10)
    for preconditioner in ("jacobi", "multigrid"):
        for x in (X[:, 0], X) if side == 1 else (X[:, 0],):
            result = solvers.cg(A, matrix @ x, preconditioner=preconditioner, rtol=1e-12)
            assert_allclose(result.x, x, atol=1e-8)


def test_several_columns_follow_new_values(create, rng):
    first, second = (symmetric(mesh(300, 3), rng).tocoo() for _ in range(2))
    A, X = create(first), rng.standard_normal((900, 6))
    assert_allclose(A @ X, first @ X, atol=1e-10)
    A.set_values(*second.coords, second.data)
    A.assemble()
    assert_allclose(A @ X, second @ X, atol=1e-10)


@pytest.mark.parametrize("side", [1, 3])
def test_autocuda_takes_it_while_a_large_mesh_is_symmetric(gpu, small_cache, side, rng):
    matrix = symmetric(mesh(3000 // side, side), rng)
    A, x = mattypes.create("autocuda", matrix, device="cuda"), random_values(rng, 3000)
    assert "chose pkt, as the matrix is symmetric" in A.describe()
    assert layout_of(A).size < 0.8 * matrix.nnz
    row, column = 0, int(matrix.indices[matrix.indptr[1] - 1])
    for value, is_packed in ((7, False), (matrix[row, column], True)):
        matrix[row, column] = value
        A.set_values(row, column, value)
        A.assemble()
        assert ("chose pkt" in A.describe()) == is_packed
        assert_product(A @ x, matrix, x)
    assert "chose pkt" not in A.convert("autocuda", symmetric_storage=False).describe()


def test_a_proposal_that_lost_is_not_used_for_later_values(gpu, small_cache, rng):
    matrix = symmetric(mesh(300, 5), rng, np.dtype(np.float32))
    A, x = mattypes.create("pkt", matrix, device="cuda"), random_values(rng, 1500, matrix.dtype)
    assert layout_of(A).mirrored
    A.scale(2)
    assert "chose bsr" in A.convert("autocuda").describe()
    nonsymmetric = with_values(matrix, rng, matrix.dtype).tocoo()
    A.set_values(*nonsymmetric.coords, nonsymmetric.data)
    A.assemble()
    assert_product(A @ x, nonsymmetric.tocsr(), x)


def test_autocuda_leaves_it_where_it_does_not_pay(gpu, small_cache, rng):
    scattered = sp.random_array((4000, 4000), density=0.002, rng=rng)
    for matrix in (
        symmetric(laplacian(30, 3), rng),
        symmetric(scattered + scattered.T, rng),
        symmetric(mesh(300), rng),
        with_values(mesh(3000), rng),
    ):
        assert "chose sellcuda" in mattypes.create("autocuda", matrix, device="cuda").describe()
