"""The kernels from which a set-up builds patterns, beside NumPy and SciPy."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal

from benchmarks.problems import on_host
from mattypes import backend
from mattypes.sparse import dense_blocks, grouping
from mattypes.sparse.csr import Pattern
from mattypes.sparse.scan import NEGATIVE, scan
from mattypes.sparse.selection import select

pytestmark = pytest.mark.quick_gpu


@pytest.fixture
def place(device):
    chosen = backend.select(device)
    with chosen.set_up():
        yield chosen


def pattern_of(matrix, place):
    arrays = (place.xp.asarray(a, np.int32) for a in (matrix.indptr, matrix.indices))
    return Pattern(matrix.shape, *arrays)


def assert_pattern(pattern, matrix):
    assert_array_equal(on_host(pattern.offsets), matrix.indptr)
    assert_array_equal(on_host(pattern.columns), matrix.indices)


@pytest.mark.parametrize("size", [0, 1, 2047, 2048, 16_384, 50_001])
@pytest.mark.parametrize("kind", [bool, np.int32])
def test_scan(size, kind, place, rng):
    lengths = rng.integers(0, 5, size).astype(kind)
    offsets, total, largest = scan(place, place.xp.asarray(lengths))
    assert_array_equal(on_host(offsets), np.append(0, np.cumsum(lengths)))
    assert (total, largest) == (lengths.sum(), lengths.max(initial=0))


def test_scan_reports_negative_lengths_and_totals_beyond_32_bits(place):
    lengths = np.full(20_000, 2**30, np.int32)
    lengths[7] = -1
    _, total, largest = scan(place, place.xp.asarray(lengths))
    assert total == 19_999 * 2**30
    assert largest >= NEGATIVE


@pytest.mark.parametrize("share", [0, 0.4, 1])
@pytest.mark.parametrize("density", [0, 0.002, 0.1])
def test_select(share, density, place, rng):
    matrix = sp.random_array((300, 40), density=density, rng=rng, format="csr")
    stays = rng.random(matrix.nnz) < share
    given = pattern_of(matrix, place), place.xp.asarray(stays)
    part, entries, positions = select(place, *given, entries=True, positions=True)
    matrix.data *= stays
    matrix.eliminate_zeros()
    assert_pattern(part, matrix)
    assert_array_equal(on_host(entries), np.flatnonzero(stays))
    assert_array_equal(on_host(positions), np.where(stays, np.cumsum(stays) - 1, -1))


@pytest.mark.parametrize("groups", [range(0), range(50), range(20, 30), range(3, 4)], ids=str)
@pytest.mark.parametrize("by_radix", [False, True])
def test_group_by(groups, by_radix, place, rng, monkeypatch):
    if by_radix:
        monkeypatch.setattr(grouping, "_LONGEST_GROUP", 0)
        monkeypatch.setattr(grouping, "_MOST_COMPARISONS", 0)
    keys = rng.integers(-1, 40, 1000).astype(np.int32)
    *arrays, longest = grouping.group_by(place, place.xp.asarray(keys), groups)
    offsets, order = map(on_host, arrays)
    assert longest == np.diff(offsets).max(initial=0)
    members = [np.flatnonzero(keys == key) for key in groups]
    assert_array_equal(offsets, np.cumsum([0, *map(len, members)]))
    assert_array_equal(order, np.concatenate([[], *members]))


@pytest.mark.parametrize("block", [(1, 1), (3, 3), (2, 5), (4, 1)], ids=str)
def test_dense_blocks_there_and_back(block, place, rng):
    nodes = sp.random_array((30, 20), density=0.1, rng=rng, format="csr")
    matrix = sp.csr_array(sp.kron(nodes, 1 + rng.random(block), "csr"))
    blocks = dense_blocks.block_pattern(place, pattern_of(matrix, place), block)
    assert_pattern(blocks, nodes)
    assert_pattern(dense_blocks.scalar_pattern(place, blocks, block), matrix)
    values = dense_blocks.block_values(place, blocks, block, place.xp.asarray(matrix.data))
    assert_array_equal(on_host(values), sp.bsr_array(matrix, blocksize=block).sorted_indices().data)


@pytest.mark.parametrize(
    "rows",
    [
        [[1, 1, 0, 0], [0, 0, 1, 1]],
        [[0, 1, 1, 0], [0, 1, 1, 0]],
        [[1, 0, 0, 1], [1, 0, 0, 1]],
        [[1, 1, 1, 1], [0, 0, 0, 0]],
        [[0, 0, 0, 0], [1, 1, 1, 1]],
        [[1, 1, 1, 0], [1, 0, 0, 0]],
        [[1, 1, 0, 0], [1, 0, 0, 0]],
    ],
)
def test_blocks_that_are_not_dense(rows, place):
    assert dense_blocks.block_pattern(place, pattern_of(sp.csr_array(rows), place), (2, 2)) is None
