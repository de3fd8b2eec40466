"""Other smoothers, coarse solvers, coarsenings and interpolations."""

import re

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from threadpoolctl import threadpool_info, threadpool_limits
from tiers import slow_except

import mattypes
import systems
from mattypes import gallery, solvers
from mattypes.solvers.amg.coarsening import MisCoarsening
from mattypes.solvers.amg.dense_inverse import regularized_inverse
from mattypes.solvers.amg.method import Multigrid
from mattypes.solvers.amg.partition import Partition
from mattypes.solvers.amg.tentative import tentative_prolongator
from mattypes.solvers.core.registry import PRECONDITIONERS
from reference import random_values


def iterations(A, M, method=solvers.cg, **settings):
    matrix = A.to_scipy()
    b = matrix @ systems.rhs(matrix)
    result = method(A, b, preconditioner=M, rtol=1e-8, max_steps=100, **settings)
    assert result.converged, result
    assert systems.residual(matrix, result.x, b) < 2e-8
    return result.steps


class RowNorms(solvers.PreconditionerMethod):
    """Stands for an outside package's preconditioner. It keeps an array between set-ups."""

    name, calls = "test_row_norms", []

    def setup(self, problem):
        if not hasattr(self, "ones"):
            self.ones = problem.space.vector()
            self.ones[...] = 1
        self.calls.append((self, problem.space.size, problem.block, problem.near_null_space()))
        entries = problem.space.vector()
        entries[...] = self.ones / problem.operator.row_norms()
        return solvers.Diagonal(problem.space, entries)


class Zero(solvers.PreconditionerMethod):
    name = "test_zero"

    def setup(self, problem):
        return solvers.Diagonal(problem.space, problem.space.vector())


@pytest.fixture
def registered(monkeypatch):
    monkeypatch.setattr(PRECONDITIONERS, "_classes", dict(PRECONDITIONERS._classes))
    RowNorms.calls.clear()
    mattypes.register(RowNorms)
    mattypes.register(Zero)
    yield
    RowNorms.calls.clear()


@pytest.mark.parametrize("float32", slow_except([False, True], 0))
@pytest.mark.parametrize("smoother", slow_except(["pbjacobi", "jacobi", "qr", "multigrid"], 0))
def test_any_preconditioner_smooths(smoother, float32, on):
    matrix, points = systems.cube(5)
    A, options = on(matrix, block_size=3), {"coordinates": points, "coarse_rows": 30}
    M = solvers.multigrid(A, smoother=smoother, float32=float32, **options)
    assert f"2 {smoother} sweeps" in M.describe()
    assert "level 2" in M.describe()
    first = iterations(A, M)
    assert first <= iterations(A, solvers.multigrid(A, **options)) + 1
    A.scale(-3)
    assert iterations(A, M) == first


@pytest.mark.parametrize("smoother", ["jacobi", "pbjacobi"])
def test_a_preconditioner_smooths_convection(smoother, on):
    A = on(gallery.convection_diffusion(48).rows())
    usual = iterations(A, "multigrid", solvers.gmres)
    assert iterations(A, solvers.multigrid(A, smoother=smoother), solvers.gmres) <= usual + 4


@pytest.mark.parametrize("name", slow_except(systems.HARD, 3))
def test_smoothing_by_a_preconditioner_on_hard_problems(name, on):
    matrix, points = systems.HARD[name]()
    A = on(matrix, block_size=1 if points is None else 3)
    usual = iterations(A, solvers.multigrid(A, coordinates=points))
    M = solvers.multigrid(A, coordinates=points, smoother="pbjacobi")
    assert iterations(A, M) <= usual + 2


@pytest.mark.parametrize("coarse_solver", ["qr", "multigrid"])
def test_an_exact_coarse_solver_gives_the_same_cycle(coarse_solver, on, dtype):
    matrix = systems.nonsymmetric(20, dtype)
    A, b = on(matrix), systems.rhs(matrix)
    M = solvers.multigrid(A, coarse_solver=coarse_solver)
    assert "dense" not in M.describe()
    for _ in range(2):
        assert_allclose(M @ b, solvers.multigrid(A) @ b, atol=100 * np.finfo(dtype).eps)
        A.scale(2)


def test_a_named_coarse_solver_takes_a_large_level(on):
    A = on(gallery.poisson(50).rows())
    two_grid = solvers.multigrid(A, levels=2, coarse_solver="qr")
    assert re.search(r"level 1: [3-9]\d\d rows.*QR", two_grid.describe())
    assert iterations(A, two_grid) <= 12 < iterations(A, solvers.multigrid(A, levels=2))
    assert iterations(A, solvers.multigrid(A, coarse_rows=2500, coarse_solver="qr")) == 1


@pytest.mark.parametrize("options", slow_except([{"coarse_rows": 1}, {}], 0), ids=str)
def test_singular_levels(options, on):
    pieces = [20, 2, 3]
    A = on(sp.block_diag([systems.neumann(n) for n in pieces], "csr"))
    null_space = sp.block_diag([sp.coo_array(np.ones((n * n, 1))) for n in pieces]).toarray()
    M = solvers.multigrid(A, smoother="jacobi", coarse_solver="qr", **options)
    assert iterations(A, M, null_space=null_space) <= 16


def test_an_outside_preconditioner_has_an_instance_for_each_level(on, registered):
    matrix, points = systems.cube(5)
    A = on(matrix, block_size=3)
    M = solvers.multigrid(A, coordinates=points, coarse_rows=30, smoother="test_row_norms")
    first = iterations(A, M)
    A.scale(4)
    assert iterations(A, M) == first <= 20
    methods, sizes, blocks, vectors = zip(*RowNorms.calls, strict=True)
    assert methods[0] is not methods[1]
    assert methods[2:] == methods[:2]
    assert blocks == ((3, 3), (6, 6)) * 2
    assert vectors[3].shape == (sizes[3], 6)
    assert M.on(M.space_on(M.backend)).capturable


def test_what_a_part_cannot_do_is_an_error(on, registered):
    A = on(sp.kron(gallery.poisson(12).rows(), np.ones((2, 2))), block_size=2)
    with pytest.raises(ValueError, match=r"pbjacobi on level 0 .* rows 0 to 1 is singular"):
        solvers.multigrid(A, smoother="pbjacobi")
    with pytest.raises(ValueError, match="test_zero cannot smooth level 0"):
        solvers.multigrid(A, smoother="test_zero")
    with pytest.raises(TypeError, match="the options are coarsening, threshold"):
        solvers.Preconditioner(A, "multigrid", theta=0.1)


class Triples(MisCoarsening):
    def aggregate(self, level, strength):
        xp, nodes = level.space.backend.xp, level.matrix.rows.count
        return xp.arange(nodes, dtype=np.int32) // 3, Partition.of(-(-nodes // 3), level.space.comm)


class Unsmoothed:
    is_constant = True

    def __init__(self, level, strength, aggregates):
        vectors = level.near_null_space
        self.T, self.coarse_near_null_space = tentative_prolongator(aggregates, vectors)

    def prolongator(self, level, allocate):
        return self.T


def test_the_coarsening_and_the_interpolation_can_be_replaced(on):
    def with_parts(**parts):
        class Method(Multigrid):
            def parts(self, choice):
                usual = super().parts(choice)
                return usual._replace(schemes=[usual.schemes[0]._replace(**parts)])

        return solvers.Preconditioner(A, Method, coarse_rows=30)

    A = on(systems.second_difference(270))
    smoothed = with_parts(coarsening=Triples(0.3))
    unsmoothed = with_parts(coarsening=Triples(0.3), interpolation=Unsmoothed)
    for M in smoothed, unsmoothed:
        assert re.findall(r"(\d+) rows", M.describe()) == ["270", "90", "30"]
    assert iterations(A, smoothed) <= 10 < iterations(A, unsmoothed)


@pytest.mark.parametrize("rank", [0, 1, 17, 20])
@pytest.mark.parametrize("kind", ["positive", "negative", "indefinite", "general"])
@pytest.mark.parametrize("scalar", [float, complex])
def test_the_dense_inverse_solves_every_system_that_has_a_solution(kind, rank, scalar, rng):
    U, V = (np.linalg.qr(random_values(rng, (20, 20), np.dtype(scalar)))[0] for _ in range(2))
    values = rng.uniform(0.1, 1, 20) * (np.arange(20) < rank)
    signs = {"negative": -1, "indefinite": (-1) ** np.arange(20)}.get(kind, 1)
    matrix = U * (signs * values) @ (V if kind == "general" else U).conj().T
    inverse = regularized_inverse(matrix, 1e-13)
    assert_allclose(matrix @ inverse @ matrix, matrix, atol=1e-12)
    assert np.linalg.cond(inverse) < 1e4
    if kind != "general":
        assert_allclose(inverse, inverse.conj().T, atol=1e-11)
    if kind in ("positive", "negative") and rank:
        assert (signs * np.linalg.eigvalsh(inverse) > 0).all()


@pytest.mark.parametrize("rank", [150, 149])
def test_a_small_dense_inverse_takes_one_thread_and_gives_the_others_back(rank, monkeypatch):
    def threads():
        return {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}

    seen, invert = [], np.linalg.inv
    monkeypatch.setattr(np.linalg, "inv", lambda matrix: seen.append(threads()) or invert(matrix))
    with threadpool_limits(2, "blas"):
        before = threads()
        regularized_inverse(np.diag(np.arange(150) < rank) * 1.0, 1e-13)
        assert threads() == before
    assert 1 in seen[0]  # Only NumPy's BLAS need be limited here.
    assert seen[1:] == [{1}] * (rank < 150)
