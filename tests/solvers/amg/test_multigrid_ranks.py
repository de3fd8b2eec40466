"""The multigrid on several ranks, which are threads here, beside the multigrid on one."""

import functools
import re

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from thread_ranks import local_problem, on_ranks
from tiers import slow_except

import systems
from benchmarks import partitions
from benchmarks.partitions import CUTS, Grid, boxes, partitioned, shuffled, slabs
from mattypes.solvers.amg.method import Multigrid
from mattypes.solvers.amg.overlap import Overlap
from mattypes.solvers.amg.partition import Partition
from mattypes.solvers.core.pseudorandom import hashed_indices
from mattypes.solvers.core.state import Norm
from mattypes.solvers.krylov import loop
from mattypes.solvers.krylov.cg import ConjugateGradients
from mattypes.solvers.krylov.driver import Driver
from mattypes.solvers.krylov.iterate import Iterate
from mattypes.solvers.krylov.method import LEFT, System
from mattypes.solvers.krylov.stopping import Observer, Stopping
from reference import random_values
from support import run_python

SPREAD = {"coarse_rows": 12, "rows_per_rank": 10}
"""Keeps the coarse levels of a tiny problem on several ranks."""


class Rank:
    """One rank's part of a grid's problem, and of its multigrid."""

    def __init__(self, comm, grid, starts, device="cpu", modes=None, **options):
        self.comm, self.grid, self.starts, self.device = comm, grid, starts, device
        self.own, size = slice(*starts[comm.rank : comm.rank + 2]), grid.block_size
        self.fields = {"block": (size, size)}
        if modes is not None:
            self.fields["near_null_space"] = lambda: modes[self.own]
        elif size > 1:
            self.fields["coordinates"] = grid.points[self.own.start // size : self.own.stop // size]
        self.method = Multigrid(**options)
        self.set_up(grid.matrix)

    def set_up(self, matrix):
        self.problem = local_problem(self.comm, matrix, self.starts, self.device, **self.fields)
        self.space = self.problem.space
        with self.space.backend.set_up():
            self.M = self.method.setup(self.problem)

    def apply(self, b, adjoint=False):
        space = self.space
        with space.backend.active():
            M, x, result = (
                self.M.kept_adjoint if adjoint else self.M,
                space.vector(),
                b[self.own] * 0,
            )
            x.fill(np.nan)
            M.apply(space.upload(b[self.own]), x)
            space.copy_out(x, result)
        return result

    def solve(self):
        space, x = self.space, np.empty_like(self.grid.b[self.own])
        with space.backend.active():
            system = System(space, self.problem.operator, self.M, Norm.UNPRECONDITIONED, LEFT)
            iterate = Iterate(Driver(ConjugateGradients, system), self.grid.b[self.own], None)
            outcome = loop.solve(iterate, Stopping(200, 1e-8), Observer(lambda *_: None))
            iterate.write_solution(x)
        return outcome.iterations, x

    def levels(self):
        """The rows, the entries and the owners of each level."""
        text = "\n".join(self.method.view())
        found = re.findall(
            r"(\d+) rows, (\d+) entries.*?(?:; on (\d+) of \d+ owners)?$", text, re.M
        )
        return [tuple(int(number or 1) for number in level) for level in found]


def iterations(grid, cut, ranks, **options):
    """The count, and the levels."""
    grid, starts = partitioned(grid, cut, ranks)

    def solve(comm):
        rank = Rank(comm, grid, starts, **options)
        return *rank.solve(), rank.levels()

    counts, x, levels = zip(*on_ranks(ranks, solve), strict=True)
    assert systems.residual(grid.matrix, np.concatenate(x), grid.b) < 2e-8
    return counts[0], levels[0]


def layers():
    """Strong connections across the slabs, and weak ones within them."""
    grid = partitions.poisson(16)
    line = systems.second_difference(16)
    return grid._replace(matrix=sp.csr_array(sp.kronsum(1e-3 * sp.kronsum(line, line), line)))


def tied(grid):
    """Stiff springs join a few pairs of neighbours. An aggregate that splits one does badly."""
    count = len(grid.points)
    first = 2 * np.random.default_rng(0).choice(count // 2, count // 50, replace=False)
    nodes = sp.eye_array(count, format="csr")
    stretch = sp.kron(nodes[first] - nodes[first + 1], np.identity(grid.block_size))
    springs = 100 * grid.matrix.diagonal().max() * stretch.T @ stretch
    return grid._replace(matrix=sp.csr_array(grid.matrix + springs))


GRIDS = {
    "tied poisson": lambda: tied(partitions.poisson(20)),
    "tied elasticity": lambda: tied(partitions.elasticity(11)),
    "poisson": lambda: partitions.poisson(24),
    "elasticity": lambda: partitions.elasticity(11),
    "layers": layers,
}


@functools.cache
def on_one_rank(name):
    grid = GRIDS[name]()
    return grid, *iterations(grid, slabs, 1, coarse_rows=50)


@pytest.mark.parametrize("ranks", slow_except(range(2, 9), 0, 6))
@pytest.mark.parametrize("cut", CUTS)
@pytest.mark.parametrize("name", slow_except(GRIDS, 0, 1))
def test_iterations_do_not_depend_on_the_partition(name, cut, ranks):
    grid, expected, alone = on_one_rank(name)
    count, levels = iterations(grid, cut, ranks, coarse_rows=50, rows_per_rank=50)
    assert abs(count - expected) <= 0.2 * expected
    assert sum(level[1] for level in levels) <= 1.1 * sum(level[1] for level in alone)
    owners = [level[2] for level in levels]
    assert len(owners) >= 3
    assert (owners[0], owners[-1]) == (ranks, 1)
    assert owners[1] > 1


def nonsymmetric(n, block_size, dtype):
    """With weak and one-way connections, and some rows that are in no aggregate."""
    rng, matrix = np.random.default_rng(n), systems.nonsymmetric(n, dtype)
    diagonal = sp.diags_array(matrix.diagonal())
    others = sp.csr_array(
        sp.diags_array(rng.random(n * n) > 0.05, dtype=float) @ (matrix - diagonal)
    )
    others.data *= rng.choice([1, 0.1, 0], others.nnz, p=[0.7, 0.2, 0.1])
    others.eliminate_zeros()
    block = np.identity(block_size) + np.triu(np.full((block_size, block_size), 0.2), 1)
    matrix = sp.kron(others + diagonal, block, "csr").astype(dtype)
    return Grid(matrix, partitions.poisson(n, 2).points, systems.rhs(matrix))


def assert_as_on_one_rank(grid, starts, device, tolerance, **options):
    """The levels, the cycle and its adjoint, also after new values."""
    changed = grid.matrix.copy()
    changed.setdiag(changed.diagonal() * (1 + abs(grid.b)))

    def results(comm, starts, device):
        rank = Rank(comm, grid, starts, device, **options)
        found = [rank.apply(grid.b), rank.apply(grid.b, adjoint=True)]
        rank.set_up(changed)
        return rank.levels(), [*found, rank.apply(grid.b), rank.apply(grid.b, adjoint=True)]

    ((alone, expected),) = on_ranks(1, lambda comm: results(comm, starts[[0, -1]], "cpu"))
    found = on_ranks(len(starts) - 1, lambda comm: results(comm, starts, device))
    for levels, _ in found:
        assert levels == found[0][0]
        assert [level[:2] for level in levels] == [level[:2] for level in alone]
    joined = np.hstack([vectors for _, vectors in found])
    assert_allclose(joined, expected, rtol=0, atol=tolerance * abs(np.array(expected)).max())
    return [level[2] for level in found[0][0]]


@pytest.mark.parametrize("block_size", [1, 2])
def test_the_cycle_is_that_of_one_rank(block_size, dtype, device, rng):
    grid, starts = partitioned(nonsymmetric(14, block_size, dtype), shuffled, 3)
    modes = 1 + 0.3 * random_values(rng, (len(grid.b), 2 * block_size - 1), dtype)
    tolerance = 1e4 * np.finfo(dtype).eps
    owners = assert_as_on_one_rank(grid, starts, device, tolerance, modes=modes, **SPREAD)
    assert (owners[0], owners[-1]) == (3, 1)
    assert owners[1] > 1


OPTIONS = [
    {"float32": True},
    {"smoother": "pbjacobi", "coarse_solver": "qr"},
    {"coarse_rows": 1000},
    {"smoother": "l1jacobi", "reuse": False},
    {"levels": 2},
    {"levels": 2, "coarse_solver": "qr"},
    {"rows_per_rank": 1000},
    {"rows_per_rank": 1, "coarse_rows": 1},
    {"coarse_rows": 1000, "float32": True},
]


@pytest.mark.parametrize("options", slow_except(OPTIONS, 0, 2), ids=str)
def test_options_and_empty_ranks(options, device):
    grid, starts = partitioned(nonsymmetric(16, 1, float), boxes, 3)
    starts = starts[[0, 0, 1, 1, 2, 3, 3]]
    # Arnoldi's estimates for a named smoother are sensitive to rounding.
    tolerance = 1e-4 if "float32" in options else 1e-7 if "smoother" in options else 1e-10
    assert_as_on_one_rank(
        grid, starts, device, tolerance, coarsening="aggregation", **SPREAD | options
    )


CLASSICAL = [
    {},
    {"restriction": "adjoint", "aggressive_levels": 1},
    {"float32": True},
    {"cycle": "w"},
    {"rows_per_rank": 1000},
    {"rows_per_rank": 1, "coarse_rows": 1},
]


@pytest.mark.parametrize("options", slow_except(CLASSICAL, 0, 1), ids=str)
@pytest.mark.parametrize("block_size", [1, 2])
def test_classical_levels_are_those_of_one_rank(options, block_size, device):
    scalar = float if block_size == 1 or "float32" in options else complex
    grid, starts = partitioned(nonsymmetric(16, block_size, scalar), shuffled, 3)
    modes = np.tile(np.identity(block_size), (256, 1))
    tolerance, options = 1e-4 if "float32" in options else 1e-10, SPREAD | options
    starts, options = starts[[0, 0, 1, 2, 2, 3]], options | {"coarsening": "classical"}
    assert_as_on_one_rank(grid, starts, device, tolerance, modes=modes, **options)


def test_lumped_levels_are_those_of_one_rank(device, monkeypatch):
    monkeypatch.setattr("mattypes.solvers.amg.lumping.LEAST_ENTRIES", 0)
    monkeypatch.setattr("mattypes.solvers.amg.lumping._SMALL", 0.03)
    grid, starts = partitioned(nonsymmetric(16, 1, float), shuffled, 3)
    starts = starts[[0, 0, 1, 2, 2, 3]]
    assert_as_on_one_rank(grid, starts, device, 1e-10, restriction="ideal", **SPREAD)


def test_a_filtered_prolongator_is_that_of_one_rank(device):
    matrix, points = systems.plate(8)
    grid, starts = partitioned(Grid(matrix, points, systems.rhs(matrix)), shuffled, 3)
    assert_as_on_one_rank(grid, starts, device, 1e-7, coarse_rows=30, rows_per_rank=10)


def test_all_ranks_give_up_a_dense_level_together():
    matrix = systems.network(10_000)
    grid = Grid(matrix, np.zeros((10_000, 1)), systems.rhs(matrix))
    assert (
        assert_as_on_one_rank(grid, np.array([0, 3000, 6000, 10_000]), "cpu", 1e-9, **SPREAD)[1]
        == 3
    )


def test_a_change_on_one_rank_makes_all_coarsen_afresh():
    line, starts = systems.second_difference(30), np.array([0, 300, 600, 900])
    grid = Grid(systems.anisotropic(30, 1e-3), np.zeros((900, 1)), np.ones(900))
    last = sp.diags_array(1.0 * (np.arange(900) >= 660))
    turned = sp.csr_array(grid.matrix + 1e3 * last @ sp.kron(line, sp.identity(30)) @ last)

    def run(comm):
        rank = Rank(comm, grid, starts, **SPREAD)
        rank.set_up(turned)
        assert "afresh" in rank.method.view()[5]
        fresh = Rank(comm, grid._replace(matrix=turned), starts, **SPREAD)
        assert_array_equal(rank.apply(grid.b), fresh.apply(grid.b))

    on_ranks(3, run)


@pytest.mark.quick_gpu
def test_rigid_body_modes_on_aggregates_that_cross_ranks(device):
    grid, starts = partitioned(partitions.elasticity(3), shuffled, 2)
    assert_as_on_one_rank(grid, starts, device, 1e-9, coarse_rows=6, rows_per_rank=1)


@pytest.mark.parametrize("size", [0, 1, 40])
def test_a_matrix_that_does_not_coarsen(size, device):
    matrix = sp.diags_array(np.arange(1.0, size + 1), shape=(size, size)).tocsr()
    grid, starts = (
        Grid(matrix, np.zeros((size, 1)), np.ones(size)),
        np.array([0, 0, size // 2, size]),
    )

    def apply(comm):
        problem = local_problem(comm, matrix, starts, device)
        space, result = problem.space, np.empty(problem.space.size)
        with space.backend.set_up():
            M, x = Multigrid(**SPREAD).setup(problem), space.vector()
            M.apply(space.upload(grid.b[: space.size]), x)
            space.copy_out(x, result)
        return result

    scaled = np.concatenate(on_ranks(3, apply)) * matrix.diagonal()
    assert_allclose(scaled, 1, rtol=1e-12 if size <= 12 else 0.6)


def test_a_dense_row_on_one_rank(device):
    border, inner = np.full((400, 1), -1e-3), partitions.poisson(20, 2).matrix
    matrix = sp.block_array([[inner, border], [border.T, [[7.4]]]])
    matrix = sp.kron(matrix, np.identity(2) + 0.1, "csr")
    grid = Grid(matrix, np.zeros((401, 2)), systems.rhs(matrix))
    modes, starts = np.tile(np.identity(2), (401, 1)), np.array([0, 400, 800, 802])
    assert_as_on_one_rank(grid, starts, device, 1e-10, modes=modes, **SPREAD)


@pytest.mark.parametrize(
    ("counts", "most", "expected"),
    [
        ([5, 5, 5, 5], 4, [5, 5, 5, 5]),
        ([5, 5, 5, 5], 2, [10, 0, 10, 0]),
        ([0, 5, 0, 5], 2, [0, 5, 0, 5]),
        ([0, 5, 0, 5, 0], 1, [0, 10, 0, 0, 0]),
        ([1, 1, 30, 1, 1], 3, [2, 0, 30, 2, 0]),
        ([0, 0], 1, [0, 0]),
    ],
)
def test_whole_ranks_merge(counts, most, expected):
    shrunk = Partition(np.cumsum([0, *counts]), 0).shrunk(most)
    assert_array_equal(np.diff(shrunk.starts), expected)


def test_coarse_levels_shrink_by_the_rule():
    _, levels = iterations(partitions.poisson(80, 2), boxes, 8, coarse_rows=20, rows_per_rank=200)
    assert [level[2] for level in levels] == [8, 4, 1, 1]
    assert levels[1][0] // 200 == 4


def test_new_values_move_only_values_and_the_cycle_only_halos():
    grid, starts = partitioned(partitions.poisson(30, 2), boxes, 4)

    def run(comm):
        rank = Rank(comm, grid, starts, **SPREAD)
        first, alltoall, calls = rank.apply(grid.b), comm.alltoall, []
        comm.alltoall = lambda values, kind="lists": calls.append(kind) or alltoall(values, kind)
        rank.set_up(4 * grid.matrix)
        assert calls.count("lists") == 1  # For the halo of the problem's own operator.
        assert "aggregates reused" in rank.method.view()[2]
        calls.clear()
        assert_allclose(4 * rank.apply(grid.b), first, rtol=1e-9)
        assert not calls

    on_ranks(4, run)


def test_a_rank_receives_no_more_as_ranks_are_added():
    def most_bytes(ranks):
        """Each rank has a square of a strip."""
        lines = map(systems.second_difference, (30, 30 * ranks))
        matrix, starts = sp.csr_array(sp.kronsum(*lines)), np.arange(ranks + 1) * 900
        grid = Grid(matrix, np.zeros((900 * ranks, 1)), np.zeros(900 * ranks))
        found = on_ranks(ranks, lambda comm: Rank(comm, grid, starts, **SPREAD).comm.bytes_received)
        return max(found)

    assert most_bytes(12) < 1.5 * most_bytes(4)


def test_global_indices_beyond_32_bits(device):
    def run(comm):
        space = local_problem(comm, sp.eye_array(2, format="csr"), [0, 1, 2], device).space
        nodes = Partition(2**33 + np.array([0, 3, 5]), comm.rank)
        with space.backend.set_up():
            xp = space.backend.xp
            overlap = Overlap.of(space, nodes, xp.asarray(2**33 + np.array([4, 1, 1])))
            indices = overlap.indices()
            assert overlap.positions(indices).tolist() == list(range(overlap.size))
            hashes = overlap.extend(hashed_indices(xp, nodes.count, nodes.first))
            assert hashes.tolist() == hashed_indices(xp, 5)[indices - 2**33].tolist()
            return (indices - 2**33).tolist()

    assert on_ranks(2, run) == [[0, 1, 2, 4], [1, 3, 4]]


@pytest.mark.parametrize(
    "options", [{}, {"coarse_rows": 1000}, {"float32": True}, {"coarse_solver": "qr"}], ids=str
)
@pytest.mark.parametrize("capturable", [False, True])
def test_the_cycle_is_capturable_if_its_communicator_is(capturable, options):
    grid, starts = partitioned(partitions.poisson(16, 2), slabs, 3)

    def run(comm):
        comm.capturable = capturable
        return Rank(comm, grid, starts, **SPREAD | options).M.capturable

    assert on_ranks(3, run) == [capturable and "coarse_solver" not in options] * 3


def test_an_error_on_the_coarsest_level_ends_the_set_up():
    grid, starts = partitioned(partitions.poisson(16, 2), slabs, 3)

    class Refusing:
        supports_large_levels = False

        def setup(self, level):
            raise ValueError(f"level {level.depth} is refused")

    class Method(Multigrid):
        def parts(self, choice):
            return super().parts(choice)._replace(coarse_solver=Refusing)

    def run(comm):
        Method().setup(local_problem(comm, grid.matrix, starts, "cpu"))

    with pytest.raises(ValueError, match="level 1 is refused"):
        on_ranks(3, run)


@pytest.mark.slow
def test_the_benchmark_under_mpiexec():
    pytest.importorskip("petsc4py")
    sizes = "-poisson", 16, "-elasticity", 8, "-pc_amgcuda_rows_per_rank", 50
    text = run_python("-m", "benchmarks.partitions", *sizes, ranks=3).stdout
    counts = np.array(re.findall(r"\| (\d+) \| (\d+) \| (\d+) \|", text)[1:], int)
    assert counts.shape == (6, 3)
    assert (abs(counts - counts[:, :1]) <= 0.2 * counts[:, :1]).all()
