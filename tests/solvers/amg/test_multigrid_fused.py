"""The quicker forms of the cycle and of its set-up give what the plain forms give."""

import weakref

import numpy as np
import pytest
import scipy.sparse as sp
from multigrid_support import iterations
from numpy.testing import assert_allclose, assert_array_equal

import mattypes
import systems
from mattypes import gallery, solvers
from mattypes.solvers.amg import hierarchy, one_launch
from mattypes.solvers.amg.coarsener import Coarsener
from mattypes.solvers.amg.replay import Replay
from mattypes.sparse import row_group


def system(name):
    """A matrix, its block size, and the options that give it at least four levels."""
    if name in ("elasticity", "filtered"):
        matrix, points = systems.cube(7)
        more = {"max_complexity": 1.3} if name == "filtered" else {}
        return sp.csr_array(matrix), 3, {"coordinates": points, "coarse_rows": 6, **more}
    if name == "convection":
        return sp.csr_array(systems.vortex(16, 1e-2)), 1, {"coarse_rows": 20}
    if name == "large":  # The sums of its level 1 take several blocks of threads.
        return sp.csr_array(gallery.poisson(80).rows()), 1, {}
    matrix, options = sp.csr_array(gallery.poisson(24).rows()), {"coarse_rows": 5}
    if name == "complex":
        return matrix * (1 + 0.1j), 1, options
    return matrix, 1, options | ({} if name == "poisson" else {"coarsening": name})


def assert_close(actual, expected, tolerance=1e-11):
    assert_allclose(actual, expected, atol=tolerance * abs(expected).max(), rtol=0)


@pytest.mark.parametrize("sweeps", [1, 2, 3])
@pytest.mark.parametrize("float32", [False, True])
@pytest.mark.parametrize(
    ("name", "kind", "options"),
    [
        pytest.param(
            "poisson", "sellcuda", {"symmetric_storage": True}, marks=pytest.mark.quick_gpu
        ),
        ("poisson", "csrcuda", {}),
        ("convection", "autocuda", {}),
        ("elasticity", "bsr", {}),
    ],
)
def test_the_gpu_has_the_cycle_of_the_host(name, kind, options, float32, sweeps, gpu):
    matrix, side, settings = system(name)
    on_gpu, on_host = (
        solvers.multigrid(A, float32=float32, sweeps=sweeps, **settings) @ systems.rhs(matrix)
        for device in ("cuda", "cpu")
        for A in [mattypes.create(kind, matrix, block_size=side, device=device, **options)]
    )
    assert_close(on_gpu, on_host, 1e-5 if float32 else 1e-10)


@pytest.mark.parametrize("cycle", ["v", "w"])
@pytest.mark.parametrize("name", ["poisson", "elasticity", "convection", "complex"])
def test_the_coarsest_levels_in_one_launch(name, cycle, gpu, monkeypatch):
    matrix, side, settings = system(name)
    A, b = mattypes.create("autocuda", matrix, block_size=side, device="cuda"), systems.rhs(matrix)
    results, launches = [], []
    for most in 10**6, 0:
        monkeypatch.setattr(one_launch, "MOST_ENTRIES", most)
        M = solvers.multigrid(A, cycle=cycle, **settings)
        results.append(M @ b)
        with gpu.set_up():
            space = M.space_on(gpu)
            x, y, operator = space.vector(), space.vector(), M.on(space)
            launches.append(len(gpu.record(lambda: operator.apply(x, y))))  # noqa: B023
    assert_close(*results)
    assert launches[0] == 8 < launches[1]


@pytest.mark.parametrize("float32", [None, False])
@pytest.mark.parametrize(
    "name",
    [
        pytest.param("large", marks=pytest.mark.quick_gpu),
        *("poisson", "elasticity", "filtered", "convection", "complex", "classical", "plain"),
    ],
)
def test_a_replayed_set_up_has_the_bits_of_a_dispatched_one(name, float32, gpu, monkeypatch):
    matrix, side, settings = system(name)
    A, b = mattypes.create("autocuda", matrix, block_size=side, device="cuda"), systems.rhs(matrix)
    replayed, dispatched = (solvers.multigrid(A, float32=float32, **settings) for _ in range(2))
    replays, run, rng = [], Replay.run, np.random.default_rng(0)
    monkeypatch.setattr(Replay, "run", lambda self, level: replays.append(self) or run(self, level))
    for factor in 3, -0.7, 5, 1e40:
        scales = sp.diags_array(1 + 1e-4 * rng.random(b.size))
        edited = sp.coo_array(factor * (scales @ matrix @ scales))
        A.set_values(*edited.coords, edited.data)
        A.assemble()
        results = replayed @ b, replayed.H @ b
        with monkeypatch.context() as patch:
            patch.setattr(hierarchy, "can_replay", lambda *_: False)
            assert_array_equal(results, (dispatched @ b, dispatched.H @ b))
        assert replayed.describe() == dispatched.describe()
    assert len(replays) == 4
    assert replays[0] is replays[2]


@pytest.mark.parametrize("side", [pytest.param(1, marks=pytest.mark.quick_gpu), 2, 3])
@pytest.mark.parametrize("options", [{}, {"restriction": "ideal"}], ids=str)
def test_rows_that_take_a_whole_block_of_threads(options, side, gpu, monkeypatch):
    matrix, settings = systems.network(300), {"coarse_rows": 10, "float32": False, **options}
    matrix = sp.csr_array(sp.kron(matrix, 2 * np.eye(side) + 0.1))
    A, b = mattypes.create("csrcuda", matrix, block_size=side, device="cuda"), systems.rhs(matrix)
    usual = solvers.multigrid(A, **settings) @ b
    monkeypatch.setattr(row_group, "_LONG_ROW", 0)
    monkeypatch.setattr(row_group, "_LONG_ROW_OVER_MEAN", 2)
    monkeypatch.setattr(one_launch, "MOST_ENTRIES", 0)
    M = solvers.multigrid(A, **settings)
    assert sum(found.number > 0 for found in row_group._FOUND.values()) > 2
    assert_close(M @ b, usual)
    A.scale(2)
    assert_close(2 * (M @ b), usual)


@pytest.mark.parametrize("is_convective", [False, True])
def test_a_large_hierarchy_holds_no_scratch_array(is_convective, real_gpu):
    """One would pin the whole reserved block. At this size the kept arrays share allocations."""
    matrix = systems.vortex(600, 1e-5) if is_convective else gallery.poisson(600).rows()
    A = mattypes.create("sellcuda", matrix, device="cuda")
    A.describe()
    before = real_gpu.memory.scratch.used_bytes()
    M = solvers.multigrid(A)
    for _ in range(3):
        assert iterations(A, M, solvers.gmres) < 30
        assert real_gpu.memory.scratch.used_bytes() <= before
        A.scale(2)


@pytest.mark.parametrize("name", ["poisson", "convection"])
def test_a_level_frees_its_arrays_before_the_next_is_coarsened(name, on, monkeypatch):
    matrix, _, settings = system(name)
    coarsen, earlier, alive = Coarsener.coarsen, [], []

    def count_and_coarsen(self, level, entries):
        alive.append(sum(each() is not None for each in earlier))
        earlier.extend(map(weakref.ref, (level.matrix, level.summary.node_bounds)))
        return coarsen(self, level, entries)

    monkeypatch.setattr(Coarsener, "coarsen", count_and_coarsen)
    solvers.multigrid(on(matrix), **settings)
    assert len(alive) > 1
    assert not any(alive)


def test_a_replay_notices_a_stale_coarse_level(gpu, monkeypatch):
    matrix, _, settings = system("poisson")
    A, b = mattypes.create("autocuda", matrix, device="cuda"), systems.rhs(matrix)
    M = solvers.multigrid(A, **settings)
    first = M @ b
    A.scale(2)
    assert "aggregates reused\n" in M.describe()
    for module in "replay", "staleness":
        name = f"mattypes.solvers.amg.{module}.has_too_many_changes"
        monkeypatch.setattr(name, lambda level, changes: level.depth == 2)
    A.scale(0.5)
    assert "aggregates reused up to level 2\n" in M.describe()
    assert_array_equal(M @ b, first)
    monkeypatch.undo()
    A.scale(4)
    assert_close(4 * (M @ b), first)


def test_the_precision_follows_the_diagonal(on):
    matrix = sp.csr_array(gallery.poisson(30).rows())
    assert "in float32, with float64 vectors" in solvers.multigrid(on(matrix)).describe()
    assert "in float32\n" in solvers.multigrid(on(matrix.astype(np.float32))).describe()
    is_held = sp.diags_array(1.0 * (np.arange(900) < 30))
    A = on(matrix + 1e30 * is_held)
    assert "in float64, as the diagonal entries differ" in solvers.multigrid(A).describe()
    b = systems.rhs(matrix)
    assert_close(*(solvers.multigrid(A, float32=each) @ b for each in (True, False)), 1e-5)
    with pytest.raises(ValueError, match=r"cannot hold diagonal entries from .* to 1\.0e\+60"):
        solvers.multigrid(on(matrix + 1e60 * is_held), float32=True)


def test_float32_levels_are_linear_and_reach_any_tolerance(on, rng):
    A = on(gallery.poisson(30).rows())
    M, (u, v) = solvers.multigrid(A, float32=True), rng.standard_normal((2, 900))
    assert_close(M @ (u + 1e-3 * v), M @ u + 1e-3 * (M @ v), 1e-14)
    full = solvers.multigrid(A, float32=False)
    for method in solvers.cg, solvers.gmres:
        assert iterations(A, M, method, 1e-13) == iterations(A, full, method, 1e-13)
