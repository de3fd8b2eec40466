"""Smoothed aggregation with no PETSc."""

import re

import numpy as np
import pytest
import scipy.sparse as sp
from multigrid_support import complexity, iterations, level_rows, rigid_body_modes
from numpy.testing import assert_allclose, assert_array_equal
from tiers import slow_except

import mattypes
import systems
from benchmarks.problems import on_host
from mattypes import backend, gallery, solvers
from mattypes.backend.counters import Counters
from mattypes.solvers.amg.aggregates import Aggregates
from mattypes.solvers.amg.aggregation import aggregate
from mattypes.solvers.amg.overlap import Overlap
from mattypes.solvers.amg.partition import Partition
from mattypes.solvers.amg.tentative import tentative_prolongator
from mattypes.solvers.core.space import VectorSpace
from mattypes.sparse.csr import Pattern
from reference import random_values, without_some
from systems import residual, rhs


def space_and_nodes(place, count):
    space = VectorSpace(place, count, np.dtype(float), Counters(place.name))
    return space, Partition.of(count, space.comm)


def test_every_type_and_scalar(create, dtype):
    phases = sp.diags_array(np.exp(1j * np.arange(1600)) if dtype.kind == "c" else np.ones(1600))
    A = create((phases @ gallery.poisson(40).rows() @ phases.conj()).astype(dtype))
    M = solvers.multigrid(A, near_null_space=phases.diagonal(), coarse_rows=50)
    assert len(level_rows(M)) == 3
    assert iterations(A, M, rtol=1e-4) <= 6


@pytest.mark.parametrize("name", slow_except(systems.HARD, 0, 7))
def test_beside_pyamg(name, on):
    pyamg = pytest.importorskip("pyamg")
    matrix, points = systems.HARD[name]()
    side = 1 if points is None else 3
    modes = None if points is None else rigid_body_modes(points)
    theirs = sp.bsr_matrix(matrix, blocksize=(side, side)) if side > 1 else sp.csr_matrix(matrix)
    history = []
    peer = pyamg.smoothed_aggregation_solver(theirs, modes, max_coarse=50)
    peer.solve(matrix @ rhs(matrix), tol=1e-8, accel="cg", maxiter=300, residuals=history)
    A = on(matrix, block_size=side)
    M = solvers.multigrid(A, coordinates=points)
    assert iterations(A, M) <= 2 * (len(history) - 1)
    assert complexity(M) < (1.9 if "classical" in M.describe() else 1.8)


@pytest.mark.slow
def test_iterations_hardly_grow_with_the_grid(on):
    coarse, fine = (iterations(on(gallery.poisson(n, 3).rows()), "multigrid") for n in (16, 64))
    assert fine <= min(1.5 * coarse, 11)


@pytest.mark.parametrize("options", [{}, {"smoother": "l1jacobi", "sweeps": 1}, {"levels": 2}])
def test_the_cycle_is_symmetric_and_definite(options, on):
    matrix, points = systems.cube(3)
    M = solvers.multigrid(on(matrix, block_size=3), coordinates=points, coarse_rows=6, **options)
    dense = M @ np.identity(matrix.shape[0])
    assert_allclose(dense, dense.T, atol=1e-11 * abs(dense).max())
    eigenvalues = np.linalg.eigvals(dense @ matrix.toarray()).real
    assert 0.02 < eigenvalues.min() < eigenvalues.max() < 1.2


def test_blocks_stay_blocks_and_the_modes_help(on):
    matrix, points = systems.cube(10)
    A = on(matrix, block_size=3)
    M = solvers.multigrid(A, coordinates=points + 1e4, coarse_rows=60)
    assert re.findall(r"in (\d x \d) blocks", M.describe()) == ["3 x 3", "6 x 6", "6 x 6"]
    with_modes = iterations(A, M)
    assert with_modes <= 13 < iterations(A, "multigrid")
    matrix.data[abs(matrix.data) < 1e-12] = 0
    matrix.eliminate_zeros()
    holed = on(matrix, block_size=3)
    assert (
        iterations(holed, solvers.multigrid(holed, coordinates=points, coarse_rows=60))
        <= with_modes + 1
    )


@pytest.mark.quick_gpu
def test_coordinates_give_the_rigid_body_modes(on):
    matrix, points = systems.cube(4)
    A, b = on(matrix, block_size=3), rhs(matrix)
    given = {"coordinates": points}, {"near_null_space": rigid_body_modes(points)}
    assert_array_equal(*(solvers.multigrid(A, coarse_rows=30, **each) @ b for each in given))


@pytest.mark.parametrize("scale", [1, -1e60, 1e-30])
@pytest.mark.parametrize("float32", [False, True])
def test_any_scale_and_sign_in_either_precision(scale, float32, on):
    A = on(scale * gallery.poisson(50).rows())
    M = solvers.multigrid(A, float32=float32)
    assert ("in float32" in M.describe()) == float32
    assert iterations(A, M, rtol=1e-12) <= 17


@pytest.mark.parametrize("pieces", [[60], [50, 2, 3, 12], [5]], ids=str)
@pytest.mark.parametrize("options", [{}, {"coarse_rows": 1}, {"float32": True}], ids=str)
def test_neumann_problems(pieces, options, on):
    matrix = sp.block_diag([systems.neumann(n) for n in pieces], "csr")
    null_space = sp.block_diag([sp.coo_array(np.ones((n * n, 1))) for n in pieces]).toarray()
    A = on(matrix)
    M = solvers.multigrid(A, **options)
    assert iterations(A, M, null_space=null_space) <= 16


def test_boundary_rows_of_every_kind(on):
    matrix = gallery.poisson(60).rows()
    is_fixed = np.arange(3600) % 60 == 30
    free, fixed = sp.diags_array(1.0 * ~is_fixed), sp.diags_array(1.0 * is_fixed)
    assert iterations(on(free @ matrix @ free + fixed), "multigrid") <= 12
    assert iterations(on(free @ matrix + fixed), "multigrid", solvers.gmres) <= 12
    penalised = on(matrix + 1e30 * fixed)
    assert solvers.cg(penalised, ~is_fixed, preconditioner="multigrid", rtol=1e-8).steps <= 14


@pytest.mark.parametrize("smoother", ["chebyshev", "l1jacobi"])
def test_convection(smoother, on):
    A = on(gallery.convection_diffusion(128).rows())
    for view in A, A.T:
        assert iterations(view, solvers.multigrid(view, smoother=smoother), solvers.gmres) <= 30


@pytest.mark.parametrize("size", [0, 1, 500])
def test_a_matrix_that_does_not_coarsen(size, on):
    A = on(sp.diags_array(np.arange(1.0, size + 1)))
    M = solvers.multigrid(A)
    assert level_rows(M) == [size]
    assert solvers.cg(A, np.ones(size), preconditioner=M, rtol=1e-10).steps == min(size, 1)


@pytest.mark.quick_gpu
def test_values_that_coarsen_after_some_that_did_not(on):
    laplacian = gallery.poisson(40).rows().tocoo()
    A = on(sp.identity(1600) + 1e-6 * laplacian)
    M = solvers.multigrid(A)
    A.set_values(laplacian.row, laplacian.col, laplacian.data)
    A.assemble()
    assert iterations(A, M) <= 12


@pytest.mark.parametrize("side", [1, 2])
def test_a_dense_row_and_column_fill_no_level(side, on):
    border = np.full((6400, 1), -1e-3)
    inner = gallery.poisson(80).rows() + 1e-3 * sp.identity(6400)
    matrix = sp.block_array([[inner, border], [border.T, [[7.4]]]])
    A = on(sp.kron(matrix, np.identity(side) + 0.1), block_size=side)
    M = solvers.multigrid(A)
    assert complexity(M) < 1.6
    assert iterations(A, M) <= 14


def test_applying_it_keeps_no_vectors(on):
    M = solvers.multigrid(on(sp.identity(500)))
    held = M.on(M.space_on(M.backend)).space.allocate
    count = len(list(held))
    assert (M @ np.ones(500) > 0).all()
    assert len(list(held)) == count


def test_a_small_matrix_is_solved_directly(on, dtype):
    matrix = systems.nonsymmetric(9, dtype)
    x = solvers.multigrid(on(matrix)) @ rhs(matrix)
    assert residual(matrix, x, rhs(matrix)) < 100 * np.finfo(dtype).eps


@pytest.mark.parametrize("name", ["anisotropic", "cube"])
def test_new_values_reuse_the_aggregates(name, on, rng):
    matrix, points = systems.HARD[name]()
    A = on(matrix, block_size=1 if points is None else 3)
    M, r = solvers.multigrid(A, coordinates=points), rhs(matrix)
    first, rows = M @ r, level_rows(M)
    assert_array_equal(solvers.multigrid(A, coordinates=points) @ r, first)
    A.scale(4)
    assert "aggregates reused" in M.describe()
    assert_allclose(4 * (M @ r), first, rtol=1e-9, atol=1e-9)
    every = np.arange(A.shape[0])
    A.set_values(every, every, matrix.diagonal() * rng.uniform(0, 0.1, every.size), add=True)
    A.assemble()
    assert iterations(A, M) <= iterations(A, solvers.multigrid(A, coordinates=points)) + 2
    assert level_rows(M)[:3] == rows[:3]  # On the coarser levels, the new diagonal dominates.
    A.set_values([0, every[-1]], [every[-1], 0], 1e-9)
    A.assemble()
    assert "aggregates new" in M.describe()
    assert iterations(A, M) <= 12


def test_aggregates_are_connected_and_cover_a_graph_with_one_way_links(device):
    place, graph = backend.select(device), systems.definite(30)
    graph = without_some(graph - sp.diags_array(graph.diagonal()))
    linked = np.arange(900) > 0
    graph = sp.csr_array(sp.diags_array(1.0 * linked) @ graph @ sp.diags_array(1.0 * linked))
    graph.sort_indices()
    with place.set_up():
        arrays = graph.indptr, graph.indices, abs(graph.data).astype(np.float32), linked
        offsets, columns, weights, mask = map(place.xp.asarray, arrays)
        (space, nodes), pattern = (
            space_and_nodes(place, 900),
            Pattern(graph.shape, offsets, columns),
        )
        found, roots = aggregate(space, pattern, Overlap(space, nodes), weights, mask)
        found, count = on_host(found), roots.total
    assert list(np.unique(found)) == [-1, *range(count)]
    assert list(np.flatnonzero(found < 0)) == [0]
    assert 900 / 10 < count < 900 / 5
    inside = graph.multiply(found[:, None] == found).tocsr()
    inside.eliminate_zeros()
    assert sp.csgraph.connected_components(inside, directed=False)[0] == count + 1


def test_the_tentative_prolongator_is_orthonormal_and_exact_on_the_modes(device, dtype, rng):
    place, groups = backend.select(device), np.array([0, 1, 2, -1, 1, 2] + [2] * 40, np.int32)
    modes = random_values(rng, (46, 2, 3), dtype)
    with place.set_up():
        space, nodes = space_and_nodes(place, 46)
        aggregates = Aggregates(space, nodes, place.xp.asarray(groups), Partition.of(3, space.comm))
        T, coarse = tentative_prolongator(aggregates, place.xp.asarray(modes))
        pattern = T.blocks.pattern
        arrays = map(on_host, (T.blocks.values, pattern.columns, pattern.offsets))
        T, coarse = sp.bsr_array(tuple(arrays), (92, 9)).toarray(), on_host(coarse)
    close = {"atol": 100 * np.finfo(dtype).eps}
    modes[3] = 0
    assert_allclose(T @ coarse.reshape(9, 3), modes.reshape(92, 3), **close)
    assert_allclose(T.conj().T @ T, np.diag([1, 1, 0] + [1] * 6), **close)


@pytest.mark.parametrize(
    ("entry", "options", "error", "message"),
    [
        (0, {}, ValueError, "a zero on the diagonal in row 7"),
        (np.inf, {}, ValueError, "an infinity or a NaN in row 7"),
        (np.nan, {}, ValueError, "an infinity or a NaN in row 7"),
        (1j, {"float32": True}, ValueError, "float32 levels need a real matrix"),
        (1, {"smoother": "eisenstat"}, ValueError, "chebyshev, l1jacobi"),
        (1, {"threshold": 2}, ValueError, "at most 1"),
        (1, {"theta": 0.1}, TypeError, "theta"),
        (1, {"coarse_solver": "svd"}, ValueError, "choices are auto, dense, jacobi, .* qr"),
        (1, {"coarse_rows": 2049}, ValueError, "dense coarse solver, which takes 1 to 2048"),
        (1, {"near_null_space": np.ones(5)}, ValueError, "columns of 12 rows"),
        (1, {"near_null_space": np.ones((12, 13))}, ValueError, "1 to 12 vectors"),
        (1, {"coordinates": np.ones((6, 3))}, ValueError, "need a block size of 3"),
        (1, {"coordinates": [0], "near_null_space": [0]}, ValueError, "either"),
    ],
)
def test_bad_input(entry, options, error, message, on):
    A = on(np.diag([1] * 7 + [entry] + [1] * 4), block_size=2)
    with pytest.raises(error, match=message):
        solvers.multigrid(A, **options)


@pytest.mark.gpu
@pytest.mark.parametrize("is_convective", [False, True])
def test_the_set_up_stays_on_the_gpu_and_agrees_with_the_host(is_convective, gpu):
    matrix = systems.neumann(300) + 1e-3 * sp.identity(90_000)
    if is_convective:
        matrix = matrix - 0.5 * sp.triu(matrix, 1)
    host, device = (mattypes.create("sellcuda", matrix, device=name) for name in ("cpu", "cuda"))
    device.describe()
    before = mattypes.stats(device)
    both = [solvers.multigrid(A, float32=False) for A in (host, device)]
    coarsest = level_rows(both[1])[-1]  # The host inverts this level, and uploads it as CSR.
    for key, inverse in ("bytes_to_device", 12 * coarsest**2), ("bytes_to_host", 0):
        assert mattypes.stats(device)[key] - before[key] < 90_000 + inverse
    assert level_rows(both[0]) == level_rows(both[1])
    assert_allclose(both[1] @ rhs(matrix), both[0] @ rhs(matrix), atol=1e-6)
