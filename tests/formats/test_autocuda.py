"""What autocuda chooses, and what it says."""

import functools
from unittest import mock

import numpy as np
import pytest
import scipy.sparse as sp

import mattypes
from mattypes.core import registry
from mattypes.formats.block_detection import RowSample
from reference import PATTERNS, assert_all_products, laplacian, with_values


@pytest.fixture
def create(device):
    return functools.partial(mattypes.create, "autocuda", device=device)


@pytest.mark.parametrize(
    ("pattern", "choice"),
    [
        ("grid", "chose sellcuda, as no structure favours another type; slice height"),
        ("3 x 3 blocks", "chose bsr, as the entries nearly fill 3 x 3 blocks; 3 x 3 blocks (detec"),
        ("power law", "chose csrcuda, as row lengths deviate by"),
    ],
)
def test_the_structure_decides(create, pattern, choice):
    descriptions = {
        create(with_values(PATTERNS[pattern](), np.random.default_rng(seed))).describe()
        for seed in range(3)
    }
    assert len(descriptions) == 1
    assert choice in descriptions.pop()


def test_a_block_size_that_the_entries_do_not_fill_is_not_followed(create):
    assert "chose sellcuda" in create(PATTERNS["grid"](), block_size=23).describe()


def test_the_matrixs_own_block_size_is_weighed(create):
    matrix = sp.kron(laplacian(5), np.ones((6, 6)), format="csr")
    assert "3 x 3 blocks (given)" in create(matrix, block_size=3).describe()


def test_by_timing(create, rng):
    matrix = with_values(PATTERNS["3 x 3 blocks"](), rng)
    A = create(matrix, timing=True)
    chosen, times = A.describe().split("chose ")[1].split(";")[0].split(", as an SpMV took")
    ranking = [entry.split()[0] for entry in times.split(": ")[1].split(", ")]
    assert ranking[0] == chosen
    assert set(ranking) == set(registry.types()) - {"autocuda"}
    assert_all_products(A, matrix, rng)
    assert mattypes.stats(A)["mults"] == 6


def test_blocks_are_detected_once(create, rng):
    with mock.patch.object(
        RowSample, "best_block", autospec=True, side_effect=RowSample.best_block
    ) as f:
        assert "chose bsr" in create(with_values(PATTERNS["3 x 3 blocks"](), rng)).describe()
    assert f.call_count == 1
