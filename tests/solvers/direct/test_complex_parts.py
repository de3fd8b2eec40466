"""A real factorisation takes a complex right-hand side."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from mattypes import solvers
from systems import definite

pytestmark = [pytest.mark.filterwarnings("error"), pytest.mark.usefixtures("_with_cudss")]


def right_hand_sides(rows):
    real, imaginary = np.random.default_rng(0).standard_normal((2, rows, 3))
    return real + 1j * imaginary


@pytest.mark.parametrize("factor", [solvers.lu, solvers.cholesky, solvers.qr])
@pytest.mark.parametrize(("dtype", "of_x"), ["fF", "dD"])
def test_square(factor, dtype, of_x, on):
    matrix, B = definite(3, dtype), right_hand_sides(9)
    F = factor(on(matrix))
    for b in B, B[:, 0]:
        for x in F.solve(b), F @ b, F.solve(b, adjoint=True):
            assert (x.dtype, x.shape) == (of_x, b.shape)
            assert_allclose(matrix @ x, b, atol=100 * np.finfo(dtype).eps)


def test_least_squares(on):
    matrix, b = definite(3)[:, :5], right_hand_sides(9)
    assert_allclose(solvers.lstsq(on(matrix), b).x, np.linalg.lstsq(matrix.toarray(), b)[0])


def test_on_the_gpu(gpu):
    matrix, b = definite(3), right_hand_sides(9)
    for factor in solvers.lu, solvers.qr:
        assert_allclose(matrix @ factor(matrix).solve(gpu.xp.asarray(b)).get(), b)
