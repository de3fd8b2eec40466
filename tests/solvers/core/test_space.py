"""The vectors of a solver."""

import numpy as np
import pytest

from mattypes import backend
from mattypes.backend.counters import Counters
from mattypes.solvers.core.space import VectorSpace


@pytest.mark.parametrize("size", [0, 5, 70_001, 300_001])
def test_vectors_are_zero_and_apart(size, dtype, device):
    space = VectorSpace(backend.select(device), size, dtype, Counters())
    with space.backend.active():
        vectors = space.vectors(3)
        vectors[1].fill(1)
        found = [space.backend.download(vector, space.counters) for vector in vectors]
    assert np.array_equal(found, np.outer([0, 1, 0], np.ones(size)))
    assert not space.on_gpu or not any(space.operand(vector) % 16 for vector in vectors)
