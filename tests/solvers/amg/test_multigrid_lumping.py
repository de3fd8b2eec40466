"""Under convection, the coarse levels' smallest entries are lumped into their diagonals."""

import numpy as np
import pytest
import scipy.sparse as sp
from multigrid_support import complexity, iterations
from numpy.testing import assert_allclose

import mattypes
import systems
from benchmarks.field import problems as field
from benchmarks.problems import on_host
from mattypes import solvers
from mattypes.solvers.amg import lumping
from mattypes.sparse import row_group


@pytest.fixture
def lumped(monkeypatch):
    """Every level is lumped. The list gets each matrix before and after, outside a graph."""
    found, call = [], lumping.Lumping.__call__

    def to_scipy(A):
        arrays = A.blocks.values.ravel(), A.blocks.pattern.columns, A.blocks.pattern.offsets
        return sp.csr_array(tuple(on_host(a).copy() for a in arrays), A.blocks.pattern.shape)

    def watched(self, finer, A, allocate, changes):
        result = call(self, finer, A, allocate, changes)
        if changes is None:
            found.append((to_scipy(A), to_scipy(result)))
        return result

    monkeypatch.setattr(lumping, "LEAST_ENTRIES", 0)
    monkeypatch.setattr(lumping.Lumping, "__call__", watched)
    return found


@pytest.mark.quick_gpu
@pytest.mark.parametrize("has_long_rows", [False, True])
def test_small_entries_join_the_diagonal(has_long_rows, lumped, on, dtype, monkeypatch):
    if has_long_rows:
        monkeypatch.setattr(row_group, "_LONG_ROW", 0)
        monkeypatch.setattr(row_group, "_LONG_ROW_OVER_MEAN", 1)
    matrix = field.make("vortex-3d", 1e-4, "cpu").matrix * (1j if dtype.kind == "c" else 1)
    solvers.multigrid(on(matrix.astype(dtype)), coarse_rows=30)
    assert lumped[0][1].nnz < 0.8 * lumped[0][0].nnz
    for whole, result in lumped:
        fractions = np.minimum(0.004, 0.25 / np.diff(whole.indptr))
        dense = whole.toarray()
        small = dense * (abs(dense) < (fractions * abs(whole.diagonal()))[:, None])
        expected = dense - small + np.diag(small.sum(axis=1))
        assert result.nnz == np.count_nonzero(expected)
        assert_allclose(result.toarray(), expected, rtol=10 * np.finfo(dtype).eps)


def test_lumping_costs_no_iteration(on, monkeypatch):
    A = on(field.make("vortex-3d", 0.015, "cpu").matrix)
    M = solvers.multigrid(A)
    monkeypatch.setattr(lumping, "LEAST_ENTRIES", np.inf)
    exact = solvers.multigrid(A)
    assert complexity(M) < 0.8 * complexity(exact)
    assert iterations(A, M, solvers.gmres) <= iterations(A, exact, solvers.gmres)


@pytest.mark.quick_gpu
@pytest.mark.parametrize("float32", [None, False])
@pytest.mark.parametrize("diffusion", [1e-5, 1e-2])
def test_new_values_keep_the_same_entries_while_the_others_are_small(
    diffusion, float32, lumped, on, monkeypatch
):
    matrix = systems.vortex(16, 1e-5)
    A, b = on(matrix), systems.rhs(matrix)
    M = solvers.multigrid(A, coarse_rows=20, float32=float32)
    first = M @ b
    for factor in 4, 0.25:
        A.scale(factor)
        assert "coarse nodes reused\n" in M.describe()
    assert_allclose(M @ b, first, atol=1e-12 * abs(first).max())

    # Only the lumped entries can show a change.
    monkeypatch.setattr("mattypes.solvers.amg.staleness._FACTOR_IF_KEPT", 1e3)
    monkeypatch.setattr("mattypes.solvers.amg.staleness._BOUND_FACTOR", 1e3)
    monkeypatch.setattr("mattypes.solvers.amg.staleness._SCALE_FACTOR", 1e3)
    lumped.clear()
    M = solvers.multigrid(A, coarse_rows=20, float32=float32, max_weights=2)
    count = len(lumped)
    edited = sp.coo_array(systems.vortex(16, diffusion) * 2)
    A.set_values(*edited.coords, edited.data)
    A.assemble()
    assert ("coarse nodes reused\n" in M.describe()) == (diffusion == 1e-5)
    (whole, before), (new_whole, after) = lumped[0], lumped[count]
    assert new_whole.nnz == whole.nnz
    assert (after.nnz > before.nnz) == (diffusion > 1e-5)
    assert iterations(A, M, solvers.gmres) <= 20


@pytest.mark.quick_gpu
def test_a_graph_notices_that_a_lumped_entry_has_grown(lumped, gpu, monkeypatch):
    matrix = systems.vortex(16, 1e-5)
    A, b = mattypes.create("csrcuda", matrix, device="cuda"), systems.rhs(matrix)
    M = solvers.multigrid(A, coarse_rows=20)
    first, call = M @ b, lumping.Lumping.__call__

    def strict_on_level_1(self, finer, *rest):
        monkeypatch.setattr(lumping, "_GROWTH", 0.0 if finer.depth == 1 else 3.0)
        return call(self, finer, *rest)

    monkeypatch.setattr(lumping.Lumping, "__call__", strict_on_level_1)
    A.scale(2)
    assert "coarse nodes reused up to level 1\n" in M.describe()
    assert_allclose(2 * (M @ b), first, atol=1e-12 * abs(first).max())
