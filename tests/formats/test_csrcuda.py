"""The hubs of csrcuda: the columns whose elements of x are copied together."""

import numpy as np
import pytest
import scipy.sparse as sp

import mattypes
from mattypes.formats.csrcuda import hubs
from reference import assert_all_products, assert_same, laplacian, with_values


@pytest.fixture
def create(gpu, monkeypatch):
    monkeypatch.setattr(hubs, "_BYTES", 512)
    monkeypatch.setattr(hubs, "_LEAST_ENTRIES", 1000)
    return lambda matrix: mattypes.create("csrcuda", matrix, device="cuda")


def in_random_rows(columns, used_rows, shape, rng, dtype):
    rows = rng.integers(0, used_rows, columns.size)
    return with_values(sp.csr_array((np.ones(rows.size), (rows, columns)), shape), rng, dtype)


@pytest.mark.quick_gpu
def test_a_power_law_graph_has_hubs(create, dtype, rng):
    columns = rng.permutation(2000)[(2000 * rng.random(9000) ** 5).astype(int)]
    matrix = in_random_rows(columns, 1500, (1600, 2000), rng, dtype)
    A = create(matrix)
    count = {4: 250, 8: 250, 16: 128}[dtype.itemsize]
    assert f" {count} hubs" in A.describe()
    assert_all_products(A, matrix, rng)
    assert_same(A.transpose().to_scipy(), sp.csr_array(matrix.T))


def test_more_hubs_than_the_cache_holds(create, monkeypatch, dtype, rng):
    monkeypatch.setattr(hubs, "_BYTES", 100 * 1024)
    columns = (110_000 * rng.random(120_000) ** 3).astype(int)
    matrix = in_random_rows(columns, 3000, (3000, 110_000), rng, dtype)
    A = create(matrix)
    count = {4: 25_600, 8: 13_750, 16: 13_750}[dtype.itemsize]
    assert f" {count} hubs" in A.describe()
    assert_all_products(A, matrix, rng)


@pytest.mark.parametrize("side", [17, 20, 50])
def test_a_grid_has_none(create, side):
    assert "hubs" not in create(laplacian(side)).describe()
