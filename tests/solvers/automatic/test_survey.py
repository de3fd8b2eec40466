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
        assert found.longest_row == (M != 0).sum(axis=1).max()


@pytest.mark.parametrize(
    ("rows", "length", "longest", "block_size", "first"),
    [
        (500, 7, 7, 1, "lu"),
        (150_000, 7, 7, 1, "cg with jacobi"),
        (5_000_000, 7, 7, 1, "cg with multigrid"),
        (600_000, 80, 81, 3, "cg with multigrid"),
        (2_000_000, 10, 20_000, 1, "cg with jacobi"),
    ],
)
def test_the_first_choice_on_a_gpu(rows, length, longest, block_size, first):
    facts = Symmetry(True, True, True), rows, 0, 0, 0, longest, block_size
    choices = plan(Survey((rows, rows), rows * length, True, *facts))
    assert (choices[0].name, choices[-1].name) == (first, "qr")
