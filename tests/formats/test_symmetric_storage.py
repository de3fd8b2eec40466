"""Mirrored values are stored once, for exactly as long as they are equal."""

import functools

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal

import mattypes
from mattypes.formats.sliced import cuda
from reference import (
    PATTERNS,
    assert_all_products,
    assert_product,
    assert_same,
    laplacian,
    layout_of,
    random_values,
    symmetric,
    without_some,
)


@pytest.fixture(params=["sellcuda", "bsr", "pkt"])
def create(request, device):
    return functools.partial(mattypes.create, request.param, device=device, symmetric_storage=True)


def is_mirrored(A):
    return "symmetric storage" in A.describe()


def blocks_with_holes():
    upper = without_some(sp.triu(PATTERNS["3 x 3 blocks"]()))
    return upper + upper.T


SQUARE = {
    "grid": PATTERNS["grid"],
    "uneven": lambda: PATTERNS["every length"]()[:257],
    "blocks": PATTERNS["3 x 3 blocks"],
    "blocks with holes": blocks_with_holes,
    "no diagonal": lambda: sp.eye(70, k=33),
}


@pytest.mark.parametrize("pattern", SQUARE)
def test_products_and_export(create, pattern, dtype, rng):
    matrix = symmetric(SQUARE[pattern](), rng, dtype)
    A = create(matrix)
    assert is_mirrored(A)
    assert_all_products(A, matrix, rng)
    assert_same(A.transpose().to_scipy(), matrix)
    x = np.ones(matrix.shape[1], dtype)
    x[[1, 40]] = np.nan
    assert_array_equal(np.isnan(A @ x), np.isnan(matrix @ x))


@pytest.mark.parametrize("settings", [{"slice_height": 4}, {"slice_height": 32, "kernel": "row"}])
@pytest.mark.parametrize("create", ["sellcuda", "bsr"], indirect=True)
def test_other_slices(create, settings, rng):
    matrix = symmetric(blocks_with_holes(), rng)
    A = create(matrix, sort_window=50, **settings)
    assert is_mirrored(A)
    assert_all_products(A, matrix, rng)


def test_it_follows_the_values_with_no_new_upload_of_the_pattern(create, rng):
    matrix = symmetric(PATTERNS["3 x 3 blocks"](), rng)
    A, x = create(matrix), random_values(rng, 243)
    first, size = A @ x, layout_of(A).size
    original = matrix[200, 199]
    for value, mirrored in ((np.nextafter(original, 9), False), (7, False), (original, True)):
        matrix[200, 199] = value
        A.set_values(200, 199, value)
        A.assemble()
        assert is_mirrored(A) == mirrored
        assert (layout_of(A).size > 1.2 * size) != mirrored
        assert_all_products(A, matrix, rng)
        A.scale(1)
        assert_same(A.to_scipy(), matrix)
    assert (A @ x).tobytes() == first.tobytes()
    assert mattypes.stats(A)["pattern_uploads"] == 1


@pytest.mark.quick_gpu
def test_new_values_are_tested_with_no_map(create, dtype, rng, monkeypatch):
    first, second = (symmetric(PATTERNS["grid"](), rng, dtype).tocoo() for _ in range(2))
    A = create(first)
    assert is_mirrored(A)
    with monkeypatch.context() as patch:
        patch.delattr("mattypes.sparse.symmetry.mirror_entries")
        A.set_values(*second.coords, second.data)
        A.assemble()
        assert is_mirrored(A)
        A.scale(-2)
        assert_same(A.to_scipy(), sp.csr_array(-2 * second))
    row, column = (int(each[-2]) for each in second.coords)
    A.set_values(row, column, 1j + A.to_scipy()[row, column] if dtype.kind == "c" else 7)
    A.assemble()
    assert not is_mirrored(A)


@pytest.mark.parametrize("pair", [(1 + 1j, 1 - 1j), (0.0, -0.0)], ids=["Hermitian", "signed zeros"])
def test_only_equal_bits_count(create, pair):
    matrix = sp.csr_array((np.array([1, *pair, 1]), [0, 1, 0, 1], [0, 2, 4]))
    assert not is_mirrored(create(matrix))


def test_it_says_why_not(create):
    for matrix in (np.triu(np.ones((17, 17))), np.ones((13, 17))):
        assert "stored, as the matrix is not exactly symmetric" in create(matrix).describe()
    assert "both triangles stored, as some rows are long" in create(PATTERNS["arrow"]()).describe()


def test_an_asymmetry_that_moves_builds_nothing(create):
    A = create(laplacian(9))
    layouts = set()
    for row in range(1, 6):
        A.set_values([row - 1, row], [row, row + 1], [-1, 7])
        A.assemble()
        layouts.add(layout_of(A))
    assert len(layouts) == 1


@pytest.mark.slow
@pytest.mark.gpu
@pytest.mark.parametrize("name", ["sellcuda", "bsr", "autocuda"])
def test_a_large_grid_gets_it_by_default(gpu, name, rng):
    matrix = symmetric(laplacian(96, 3), rng)
    A, x = mattypes.create(name, matrix, device="cuda"), random_values(rng, 96**3)
    assert is_mirrored(A)
    assert A._state.shared.offload.read_device().nbytes < 5.5 * matrix.nnz
    assert_product(A @ x, matrix, x)
    assert not is_mirrored(A.convert(name, symmetric_storage=False))
    assert not is_mirrored(mattypes.create(name, laplacian(20, 3), device="cuda"))


@pytest.mark.parametrize("side", [29, 64])
def test_the_prefetch_for_later_blocks_changes_no_bit(gpu, side, dtype, rng, monkeypatch):
    matrix, x = symmetric(laplacian(side), rng, dtype), random_values(rng, side**2, dtype)
    create = functools.partial(mattypes.create, "sellcuda", device="cuda", symmetric_storage=True)
    without = create(matrix) @ x
    monkeypatch.setattr(gpu, "cache_bytes", 0)
    monkeypatch.setattr(cuda, "_LOOKAHEAD_BYTES", cuda._MOST_LOOKAHEAD_SHARE)
    assert_array_equal(create(matrix) @ x, without)
    assert_product(without, matrix, x)
