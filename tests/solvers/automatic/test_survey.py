"""The survey against dense algebra, and the plans that it gives for a GPU's large matrices."""

import numpy as np
import pytest
import scipy.sparse as sp

import mattypes
from mattypes.core.matrix import state_of
from mattypes.solvers.automatic.plan import plan
from mattypes.solvers.automatic.survey import Survey, Symmetry, survey


@pytest.mark.quick_gpu
@pytest.mark.parametrize("dtype", [np.float32, float, complex])
def test_random_matrices_with_empty_rows(device, dtype):
    rng = np.random.default_rng(0)
    for trial in range(12):
        size = rng.integers(2, 40)
        real, imaginary = rng.integers(-2, 3, (2, size, size)) * (rng.random((size, size)) < 0.06)
        M = (real + 1j * imaginary if dtype is complex else real).astype(dtype)
        M = (M, M + M.T, M + M.conj().T)[trial % 3]
        found = survey(state_of(mattypes.create("sellcuda", sp.csr_array(M), device=device)), None)
        is_hermitian, d = (M.conj().T == M).all(), M.diagonal()
        assert found.symmetry == ((M == M.T).all(), is_hermitian, is_hermitian)
        signs = found.positive_rows, found.negative_rows, found.zero_rows
        assert signs == ((d.real > 0).sum(), (d.real < 0).sum(), (d == 0).sum())
        assert found.dominant_rows == ((M.sum(axis=1)[d != 0] / d[d != 0]).real > 0.02).sum()
        ratios = np.divide(M.sum(axis=1), d, out=np.ones_like(d), where=d != 0)
        assert found.row_sum == pytest.approx(abs(ratios).mean())
        signed = M.sum().real * (signs[0] - signs[1])
        assert found.is_shifted == (signed < 0)
        spans = [np.ptp(np.flatnonzero(row)) if row.any() else 0 for row in M]
        assert found.bandwidth == pytest.approx(max(np.mean(spans) / 2, 1))


@pytest.mark.quick_gpu
def test_more_rows_than_threads_and_a_hub(device):
    size = 20_000
    star = sp.coo_array((np.ones(size - 1), (np.zeros(size - 1), np.arange(1, size))), (size, size))
    matrix = sp.csgraph.laplacian(star + star.T)
    found = survey(state_of(mattypes.create("csrcuda", matrix, device=device)), None)
    assert (found.positive_rows, found.hub_rows, found.sums_to_zero) == (size, 1, True)


@pytest.mark.parametrize(
    ("rows", "bandwidth", "is_hermitian", "names"),
    [
        (9000, 95, True, ["lu"]),
        (9000, 440, True, ["cg with jacobi", "cg with multigrid"]),
        (40_000, 200, False, ["lu"]),
        (40_000, 1200, False, ["bicgstab with ilu", "gmres with multigrid"]),
        (1_000_000, 1000, True, ["cg with multigrid"]),
        (1_000_000, 1, True, ["lu"]),
    ],
)
def test_the_first_choices_on_the_host(rows, bandwidth, is_hermitian, names):
    symmetry = Symmetry(*[is_hermitian] * 3)
    choices = plan(Survey((rows, rows), 7 * rows, False, symmetry, rows, bandwidth=bandwidth))
    assert [choice.name for choice in choices[: len(names)]] == names


@pytest.mark.parametrize(
    ("rows", "length", "hubs", "block_size", "first"),
    [
        (500, 7, 0, 1, "lu"),
        (150_000, 7, 0, 1, "cg with jacobi"),
        (5_000_000, 7, 0, 1, "cg with multigrid"),
        (600_000, 80, 0, 3, "cg with multigrid"),
        (2_000_000, 10, 50, 1, "cg with jacobi"),
    ],
)
def test_the_first_choice_on_a_gpu(rows, length, hubs, block_size, first):
    facts = Symmetry(True, True, True), rows, 0, 0, 0, hubs, 0.01, block_size
    choices = plan(Survey((rows, rows), rows * length, True, *facts))
    assert (choices[0].name, choices[-1].name) == (first, "qr")
