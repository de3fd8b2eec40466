"""What is particular to pkt: its partitions, its packets and its own order."""

import functools
import re
import sys

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal

import mattypes
from mattypes.formats.pkt.partition import METHODS
from reference import (
    PATTERNS,
    arrow,
    assert_all_products,
    assert_product,
    laplacian,
    layout_of,
    random_values,
    rows_of_lengths,
    with_values,
)


@pytest.fixture
def create(device):
    return functools.partial(mattypes.create, "pkt", device=device)


def shuffled_grid(side):
    order = np.random.default_rng(0).permutation(side**2)
    return laplacian(side)[order][:, order]


def remainder(A):
    return float(re.search(r"remainder ([\d.]+)%", A.describe())[1])


@pytest.mark.parametrize("partition", METHODS)
def test_the_small_cases(create, partition):
    A = create([[1.0, 2], [3, 4]], packet_rows=1, partition=partition)
    assert "2 packets" in A.describe()
    assert_array_equal(A @ [1, 1], [3, 7])
    wide = create([[1.0, 0, 2], [0, 1, 0]], packet_rows=1, partition=partition)
    assert_array_equal(wide @ [1, 2, 3], [7, 2])
    assert_array_equal(wide.T @ [1, 2], [1, 2, 2])


@pytest.mark.parametrize("partition", METHODS)
def test_disconnected_nonsymmetric_and_rectangular(create, partition, rng):
    islands = sp.block_diag(
        [laplacian(12), sp.csr_array((50, 50)), sp.triu(laplacian(9)), sp.eye(70)]
    )
    for pattern in (islands, islands.tocsr()[:200], PATTERNS["every length"]()):
        matrix = with_values(pattern, rng)
        assert_all_products(create(matrix, partition=partition, packet_rows=40), matrix, rng)


def test_partitions_find_the_neighbours_that_a_shuffle_hides(create):
    metis, grow, rows = (
        remainder(create(shuffled_grid(100), partition=method, packet_rows=500))
        for method in METHODS
    )
    assert metis < 5
    assert grow < 12
    assert rows > 70


def test_metis_gives_way_where_it_would_dominate_set_up(create):
    assert "by metis" in create(laplacian(100)).describe()
    assert "by grow" in create(laplacian(80, 3)).describe()


def test_more_columns_than_shared_memory_holds(create, dtype, rng):
    matrix = with_values(rows_of_lengths([100] * 600, 90_000), rng, dtype)
    A = create(matrix, packet_rows=2000, partition="rows")
    assert layout_of(A).chosen.local_size > 48 * 1024 // 4
    x = random_values(rng, 90_000, dtype)
    assert_product(A @ x, matrix, x)


def test_threads_get_even_work(create):
    lengths = np.random.default_rng(0).integers(1, 12, 4000)
    A = create(rows_of_lengths(lengths[:3500], 3500), packet_rows=16_000)
    counts = layout_of(A).chosen.thread_counts
    assert int(counts.max()) - int(counts.min()) <= 11


@pytest.mark.parametrize("long_rows", [False, True])
def test_the_product_in_its_own_order(create, long_rows, dtype, rng):
    pattern = shuffled_grid(40) + 9 * arrow(1600)[::-1] if long_rows else shuffled_grid(40)
    matrix = with_values(pattern, rng, dtype)
    A = create(matrix, packet_rows=700)
    order, x = A.permutation(), random_values(rng, 1600, dtype)
    assert_array_equal(np.sort(order), np.arange(1600))
    assert_product(A.mult_permuted(x[order]), matrix[order][:, order], x[order])
    A.scale(2)
    assert_product(A.mult_permuted(x[order]), 2 * matrix[order][:, order], x[order])


def test_what_has_no_order_of_its_own(create, device):
    others = create(np.ones((2, 3))), mattypes.create("sellcuda", np.eye(3), device=device)
    for A in others:
        assert A.permutation() is None
        with pytest.raises(RuntimeError, match="not reordered"):
            A.mult_permuted(np.ones(3))


def test_without_pymetis(create, monkeypatch):
    monkeypatch.setitem(sys.modules, "pymetis", None)
    with pytest.raises(RuntimeError, match=r"needs the package pymetis.*-mat_pkt_partition grow"):
        create(laplacian(9), packet_rows=9).describe()
