"""New values keep the coarsening while it fits them, and no longer."""

import numpy as np
import pytest
import scipy.sparse as sp
from multigrid_support import iterations
from numpy.testing import assert_allclose

import systems
from mattypes import solvers
from support import data_file


def follow(matrices, on, method=solvers.cg, **options):
    """Give one preconditioner each matrix in turn, and return its descriptions."""
    rows, columns = matrices[0].tocoo().coords
    A = on(matrices[0])
    M, views = solvers.multigrid(A, **options), []
    for matrix in matrices[1:]:
        A.set_values(rows, columns, matrix.data)
        A.assemble()
        fresh = iterations(A, solvers.multigrid(A, **options), method)
        assert iterations(A, M, method) <= 1.5 * fresh + 2
        views.append(M.describe())
    return views


@pytest.mark.parametrize("coarsening", [None, "classical"])
@pytest.mark.parametrize("mass", ["mass", "lumped_mass"])
def test_a_growing_time_step(mass, coarsening, on):
    path = data_file("fem/heat.npz")
    K, values = sp.csr_array(sp.load_npz(path)), np.load(path)[mass]
    steps = 1e-9, 1e-7, 1e-5, 1e-3, 0.1
    matrices = [sp.csr_array((values + dt * K.data, K.indices, K.indptr)) for dt in steps]
    follow(matrices, on, coarsening=coarsening)


@pytest.mark.parametrize("coarsening", [None, "classical"])
def test_an_anisotropy_that_turns_in_small_steps(coarsening, on):
    matrices = [systems.anisotropic(50, ratio) for ratio in np.geomspace(1e-3, 1e3, 21)]
    views = follow(matrices, on, coarsening=coarsening)
    assert "reused" in views[0]
    assert any("coarsened afresh, as its strong connections have changed" in view for view in views)


def test_the_method_follows_a_growing_wind(on):
    matrices = [systems.vortex(48, diffusion) for diffusion in (100, 10, 1e-2, 1e-5)]
    views = follow(matrices, on, solvers.gmres)
    assert "aggregates reused" in views[0]
    assert "ideal restriction" in views[2]


def test_rows_of_convection_that_are_scaled(on):
    matrix = systems.vortex(48, 1e-2)
    scaled = matrix.copy()
    scaled.data[matrix.indptr[1200] :] *= 1000
    follow([matrix, scaled], on, solvers.gmres)


@pytest.mark.parametrize("shift", [0.15, 0.03])
def test_a_small_mass_that_vanishes_on_classical_levels(shift, on):
    matrix = systems.stretched_elements(64, 1e-3)
    follow([sp.csr_array(matrix + shift * sp.diags_array(matrix.diagonal())), matrix], on)


def test_a_wind_that_turns(on):
    views = follow([systems.vortex(48, 1e-4, turn) for turn in (0, 1e-4, 1)], on, solvers.gmres)
    assert "coarse nodes reused\n" in views[0]
    assert "coarse nodes new\n" in views[1]


@pytest.mark.quick_gpu
@pytest.mark.parametrize("options", [{}, {"coarsening": "plain"}, {"float32": False}], ids=str)
def test_a_multiple_of_the_matrix_keeps_everything(options, on):
    matrix = systems.vortex(14, 1e-3)
    A, b = on(matrix), systems.rhs(matrix)
    M = solvers.multigrid(A, coarse_rows=20, **options)
    first = M @ b
    for factor in 4, -0.25:
        A.scale(factor)
        assert "reused\n" in M.describe()
    assert_allclose(M @ b, -first, atol=1e-12 * abs(first).max())


def test_levels_that_were_too_dense_are_reused_too(on):
    matrix = systems.network(10_000)
    A, b = on(matrix), systems.rhs(matrix)
    M = solvers.multigrid(A)
    first, arena = M @ b, M.on(M.space_on(M.backend)).transfers.prolongator.space.allocate
    assert "to bound the complexity" in M.describe()
    sizes = sorted(array.size for array in arena)
    A.scale(2)
    assert "aggregates reused\n" in M.describe()
    assert_allclose(2 * (M @ b), first, rtol=1e-9)
    assert sum(array.size for array in arena) <= 1.1 * sum(sizes)
