"""The paths that large host matrices take, here with thresholds that small ones pass."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal

import mattypes
from mattypes import backend
from mattypes.backend import launcher, staging, threads
from mattypes.core import offload
from mattypes.core.matrix import state_of
from mattypes.sparse import conversion
from mattypes.sparse.conversion import to_csr
from reference import assert_same, laplacian


@pytest.fixture
def as_if_large(monkeypatch):
    monkeypatch.setattr(threads, "PIECE_SIZE", 16)
    monkeypatch.setattr(launcher, "own_cores", lambda: 3)
    monkeypatch.setattr(offload, "_LEAST_BYTES_TO_OVERLAP", 0)
    monkeypatch.setattr(offload, "_MOST_ENTRIES_TO_COPY", 0)


@pytest.fixture
def matrix(rng):
    """It has empty rows at both ends and inside."""
    dense = rng.integers(1, 9, (40, 30)) * (rng.random((40, 30)) < 0.2)
    dense[[0, 1, 17, 18, 19, 20, 21, 39]] = 0
    return sp.csr_array(dense.astype(float))


@pytest.mark.usefixtures("as_if_large")
@pytest.mark.parametrize("index", [np.int32, np.int64])
@pytest.mark.parametrize("given", [np.float64, np.int64])
def test_a_canonical_matrix_is_copied_without_scipys_checks(matrix, index, given, monkeypatch):
    source = matrix.astype(given)
    source.indices, source.indptr = source.indices.astype(index), source.indptr.astype(index)
    with monkeypatch.context() as patch:
        patch.delattr(sp, "csr_array")
        copy = to_csr(source)
    for array in source.data, source.indices, source.indptr:
        array[:] = 0
    assert copy.pattern.offsets.dtype == copy.pattern.columns.dtype == np.int32
    assert_same(copy.to_scipy(), matrix)


def outcome(source):
    try:
        copy = to_csr(source)
    except ValueError as error:
        return str(error)
    return [a.tolist() for a in (copy.pattern.offsets, copy.pattern.columns, copy.values)]


@pytest.mark.usefixtures("as_if_large")
@pytest.mark.parametrize("name", ["indices", "indptr"])
def test_any_changed_index_is_repaired_or_refused_as_in_a_small_matrix(matrix, name, monkeypatch):
    def compare(array):
        source = matrix.copy()
        setattr(source, name, array)
        with monkeypatch.context() as patch:
            patch.setattr(conversion, "_is_canonical", lambda *arrays: False)
            expected = outcome(source)
        assert outcome(source) == expected

    original = getattr(matrix, name)
    for place in range(original.size):
        for value in -1, original[place - 1], original[place] + 1, 30, 10**6:
            compare(np.where(np.arange(original.size) == place, value, original))
    compare(original[:-1])


@pytest.mark.usefixtures("as_if_large")
@pytest.mark.parametrize("symmetric", [False, True])
def test_the_layout_waits_for_the_values(device, symmetric):
    matrix, x = laplacian(12), np.arange(144.0)
    matrix.data[1] += not symmetric
    A = mattypes.create("sellcuda", matrix, device=device, symmetric_storage=True)
    assert_array_equal(A @ x, matrix @ x)
    assert state_of(A).shared.offload.read_device().layout.mirrored == symmetric
    stats, size = mattypes.stats(A), 12 * matrix.nnz + 4 * 145 + x.nbytes
    assert stats["pattern_uploads"] == stats["value_uploads"] == 1
    assert stats["bytes_to_device"] == size * (device == "cuda")


@pytest.mark.usefixtures("as_if_large")
@pytest.mark.parametrize("error", [MemoryError, KeyboardInterrupt])
def test_a_failure_while_the_values_travel_loses_nothing(
    create, device, matrix, error, monkeypatch
):
    def refuse(*arguments):
        raise error

    A, x = create(matrix), np.arange(30.0)
    with monkeypatch.context() as patch:
        patch.setattr(backend.select(device), "trim_scratch", refuse)
        with pytest.raises(error):
            A @ x
    assert mattypes.stats(A)["offload_mask"] == "CPU"
    assert_array_equal(A @ x, matrix @ x)


@pytest.mark.usefixtures("as_if_large")
def test_a_borrowed_pattern_is_read_from_the_layout_at_the_first_edit(create, matrix):
    spec, x, y = state_of(create(matrix)).spec, np.arange(30.0), np.empty(40)
    copies = offload.Offload(spec)

    def upload(source):
        borrowed = to_csr(source)
        copies.upload_borrowed(borrowed, spec)
        borrowed.pattern.columns[:] = borrowed.values[:] = 0
        copies.multiply(x, None, y, False)
        assert_array_equal(y, source @ x)
        return copies.pattern_version, copies.stats()["pattern_uploads"]

    assert upload(matrix) == upload(2 * matrix) == upload(3 * matrix) == (1, 1)
    assert upload(matrix[:, ::-1]) == (2, 2)
    assert upload(matrix) == upload(-matrix) == (3, 3)
    assert upload(sp.triu(matrix)) == (4, 4)


def test_values_of_many_pieces_reach_a_block_that_was_just_in_use(gpu):
    size = 10 * staging._PIECE_BYTES // 8 + 1
    values, counters = np.arange(float(size)), backend.counters.Counters()
    with gpu.set_up():
        old = gpu.xp.zeros(size)
        for _ in range(20):
            old += 1
        del old
        copies = []
        gpu.upload_during(values, counters, lambda arrived: copies.append(arrived().copy()))
        assert_array_equal(gpu.download(copies.pop(), counters), values)
