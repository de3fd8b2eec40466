"""`M.H` is the exact conjugate transpose of the cycle."""

import gc
import weakref

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from tiers import slow_except

import systems
from mattypes import solvers
from mattypes.solvers.amg.coarsener import Coarsener
from reference import random_values


def nonsymmetric_blocks(n, block_size, dtype):
    block = np.identity(block_size) + np.triu(np.full((block_size, block_size), 0.2), 1)
    phase = np.exp(0.3j) if np.dtype(dtype).kind == "c" else 1  # The diagonal is complex too.
    return sp.csr_array(phase * sp.kron(systems.nonsymmetric(n, dtype), block)).astype(dtype)


def assert_adjoint(M, rng, tolerance=1e-12):
    """Y^H (M X) = (M^H Y)^H X, for an M that is far from Hermitian."""
    X, Y = (random_values(rng, (M.shape[0], 3), M.dtype) for _ in range(2))
    expected, adjoint = Y.conj().T @ (M @ X), M.H @ Y
    assert_allclose(adjoint.conj().T @ X, expected, rtol=0, atol=tolerance * abs(expected).max())
    assert abs(adjoint - M @ Y).max() > 0.01 * abs(adjoint).max()


OPTIONS = [
    {},
    {"smoother": "l1jacobi", "sweeps": 3},
    {"smoother": "pbjacobi", "coarse_solver": "qr"},
    {"levels": 1},
    {"levels": 2},
    {"coarse_rows": 1000},
]


@pytest.mark.parametrize("block_size", [1, 2])
@pytest.mark.parametrize("options", slow_except(OPTIONS, 0), ids=str)
def test_the_adjoint(options, block_size, dtype, on, rng):
    A = on(nonsymmetric_blocks(14, block_size, dtype), block_size=block_size)
    vectors = 1 + 0.3 * random_values(rng, (A.shape[0], 2 * block_size - 1), dtype)
    M = solvers.multigrid(A, near_null_space=vectors, **{"coarse_rows": 20} | options)
    assert_adjoint(M, rng, 1000 * np.finfo(dtype).eps)


CLASSICAL = [{}, {"restriction": "adjoint"}, {"cycle": "w", "smoother": "multicolor_ilu"}]


@pytest.mark.parametrize("block_size", [1, 2])
@pytest.mark.parametrize("options", slow_except(CLASSICAL, 0), ids=str)
def test_of_classical_levels(options, block_size, dtype, on, rng):
    A = on(nonsymmetric_blocks(14, block_size, dtype), block_size=block_size)
    M = solvers.multigrid(A, coarse_rows=10, **options)
    for age in "new", "reused":
        assert f"coarse nodes {age}" in M.describe()
        assert_adjoint(M, rng, 1000 * np.finfo(dtype).eps)
        A.scale(3)


@pytest.mark.quick_gpu
def test_with_float32_levels(on, rng):
    A = on(1e50 * nonsymmetric_blocks(14, 1, float))
    assert_adjoint(solvers.multigrid(A, coarse_rows=20, float32=True), rng)


def test_of_a_transposed_matrix(on, rng):
    assert_adjoint(solvers.multigrid(on(nonsymmetric_blocks(14, 1, float)).T, coarse_rows=5), rng)


@pytest.mark.parametrize("float32", [False, True])
def test_it_follows_new_values_and_shares_no_array_with_the_cycle(float32, on, rng):
    matrix = nonsymmetric_blocks(14, 1, float)
    A, b, every = on(matrix), systems.rhs(matrix), np.arange(196)
    M = solvers.multigrid(A, coarsening="aggregation", coarse_rows=20, float32=float32)
    adjoint = M.H
    for _ in range(2):
        before = adjoint @ b
        A.set_values(every, every, rng.uniform(0, 4, every.size), add=True)
        A.assemble()
        assert abs(adjoint @ b - before).max() > 0.01 * abs(before).max()
        assert "aggregates reused" in M.describe()
        forward = M @ b
        assert_adjoint(M, rng, 1e-12)
        assert_array_equal(M @ b, forward)


def test_new_values_free_the_old_cycle_and_its_adjoint(on, monkeypatch):
    A, alive, coarsen = on(nonsymmetric_blocks(14, 1, float)), [], Coarsener.coarsen
    M = solvers.multigrid(A, coarse_rows=20)

    def cycle():
        M.H @ np.ones(196)
        return M.on(M.space_on(M.backend))

    def count_and_coarsen(self, level, entries):
        alive.append(sum(each() is not None for each in old))
        return coarsen(self, level, entries)

    old = [weakref.ref(each) for each in (cycle().kept_adjoint, cycle(), cycle()._coarse_b)]
    monkeypatch.setattr(Coarsener, "coarsen", count_and_coarsen)
    gc.disable()
    try:
        A.scale(2)
        cycle()
    finally:
        gc.enable()
    assert alive
    assert not any(alive)
