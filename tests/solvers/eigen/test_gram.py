"""The Gram matrices of tall blocks."""

import numpy as np
import pytest

from mattypes import backend
from mattypes.backend.counters import Counters
from mattypes.solvers.core.space import VectorSpace
from mattypes.solvers.eigen.gram import Grams


@pytest.mark.parametrize("rows", [1, pytest.param(301, marks=pytest.mark.quick_gpu), 5000])
def test_ranges_of_columns_are_summed_in_double_precision(device, dtype, rng, rows):
    parts = rng.standard_normal((2, rows, 11))
    block = (parts[0] + 1j * parts[1] if dtype.kind == "c" else parts[0]).astype(dtype)
    space = VectorSpace(backend.select(device), rows, dtype, Counters())
    ranges = [(slice(0, 11), slice(0, 11)), (slice(1, 10), slice(6, 11)), (slice(3, 4), slice(4))]
    with space.backend.active():
        S = space.upload(block).reshape(block.shape)
        grams = Grams(space, 11)(*((S[:, left], S[:, right]) for left, right in ranges))
    wide = block.astype(complex)
    for gram, (left, right) in zip(grams, ranges, strict=True):
        expected = wide[:, left].conj().T @ wide[:, right]
        assert gram.shape == expected.shape
        np.testing.assert_allclose(gram, expected, rtol=0, atol=1e-13 * rows)
