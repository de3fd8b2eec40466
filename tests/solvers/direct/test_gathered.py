"""LU, Cholesky and QR of a matrix whose rows are split over ranks."""

import dataclasses

import numpy as np
import pytest
import scipy.sparse as sp
from lu_support import require_cudss
from numpy.testing import assert_allclose, assert_array_equal
from thread_ranks import local_problem, on_ranks
from tiers import slow_except

import mattypes
import systems
from mattypes import solvers
from mattypes.core.matrix import state_of
from mattypes.solvers.core.registry import PRECONDITIONERS
from mattypes.solvers.direct import gathered_matrix

ROWS = [0, 0, 7, 7, 16]
"""Rank 0, which factors the matrix, has no rows."""


class Flag:
    has_failed = None

    def set(self, has_failed):
        self.has_failed = has_failed

    def outer_solve(self):
        return None


def problem_of(comm, matrix, rows, columns, device, **fields):
    problem = local_problem(comm, sp.eye_array(matrix.shape[0]).tocsr(), rows, device, **fields)
    own = sp.csr_array(matrix)[slice(*rows[comm.rank :][:2])]
    inside = np.arange(*columns[comm.rank :][:2])
    ghosts = np.setdiff1d(own.indices, inside)
    blocks = (mattypes.create("csrcuda", own[:, each], device=device) for each in (inside, ghosts))
    offloads = [state_of(block).offload("a test") for block in blocks]
    space = dataclasses.replace(problem.space, size=own.shape[0], dtype=matrix.dtype)
    return dataclasses.replace(problem, space=space, offloads=offloads, ghost_columns=ghosts)


def set_up(method, problem):
    with problem.space.backend.set_up():
        return method.setup(problem)


def local_part(space, whole):
    first = space.comm.exclusive_sum(space.size)
    return space.upload(whole[first : first + space.size].astype(space.dtype))


def applied(operator, b):
    space = operator.space
    with space.backend.active():
        y = space.upload(np.full(space.size, np.nan, space.dtype))
        operator.apply(local_part(operator.domain, b), y)
        space.copy_out(y, local := np.empty(space.size, space.dtype))
    return np.concatenate(space.comm.allgather(local))


@pytest.mark.parametrize("dtype", slow_except([np.float64, np.complex128, np.float32], 0))
@pytest.mark.parametrize("name", ["lu", "cholesky", "qr"])
def test_the_solves_are_those_of_one_rank(name, dtype, device):
    if name != "qr":
        require_cudss(device)
    matrix = (systems.definite if name == "cholesky" else systems.nonsymmetric)(4, dtype)
    b, serial = systems.rhs(matrix).astype(dtype), mattypes.create("csrcuda", matrix, device=device)

    def run(comm):
        method = PRECONDITIONERS.lookup(name)()
        M = set_up(method, problem_of(comm, matrix, ROWS, ROWS, device))
        with M.space.backend.active():
            adjoint = M.adjoint()
        return applied(M, b), applied(adjoint, b), method.rank, method.view()[0]

    one, rtol = solvers.Preconditioner(serial, name), 50 * np.finfo(dtype).eps
    for x, y, rank, line in on_ranks(4, run):
        assert_allclose(x, one @ b, rtol=rtol)
        assert_allclose(y, one.H @ b, rtol=rtol)
        assert (rank, line) == (16, "gathered from 4 owners on the first")


@pytest.mark.parametrize("seed", range(12))
def test_least_squares_under_any_split(seed):
    rng = np.random.default_rng(seed)
    ranks, shape = rng.integers(2, 9), tuple(rng.integers(1, 25, 2))
    dense = rng.standard_normal(shape) * (rng.random(shape) < 0.3) + 4 * np.eye(*shape)
    rows, columns = ([0, *np.sort(rng.integers(0, n + 1, ranks - 1)), n] for n in shape)
    b, c = map(rng.standard_normal, shape)

    def run(comm):
        problem = problem_of(comm, sp.csr_array(dense), rows, columns, "cpu")
        M = set_up(PRECONDITIONERS.lookup("qr")(), problem)
        return applied(M, b), applied(M.adjoint(), c)

    x, y = on_ranks(ranks, run)[-1]
    assert_allclose(x, np.linalg.pinv(dense) @ b, atol=1e-11)
    assert_allclose(y, np.linalg.pinv(dense).T @ c, atol=1e-11)


def test_new_values_move_only_values_and_keep_the_analysis(analyses, monkeypatch):
    matrix, sent = systems.nonsymmetric(4), []
    gather = gathered_matrix.gather
    monkeypatch.setattr(gathered_matrix, "gather", lambda c, x: sent.append(x) or gather(c, x))
    b = systems.rhs(matrix)

    def run(comm):
        method = PRECONDITIONERS.lookup("qr")()
        problems = (problem_of(comm, k * matrix, ROWS, ROWS, "cpu") for k in (1, 2))
        return [applied(set_up(method, problem), b) for problem in problems]

    first, second = on_ranks(4, run)[0]
    assert_array_equal(first, 2 * second)
    assert len(analyses) == 1
    assert len(sent) == 3 * 4  # The pattern, and the values twice.
    assert sum(each.size for each in sent[-4:]) == matrix.nnz


@pytest.mark.parametrize("iterates", [False, True])
@pytest.mark.parametrize("name", ["lu", "qr"])
def test_every_rank_gets_the_verdict_on_b(name, iterates):
    matrix = systems.neumann(4)
    good = matrix @ systems.rhs(matrix)

    def run(comm):
        method, flag = PRECONDITIONERS.lookup(name)(), Flag()
        fields = {"has_null_space": True, "failure": flag}
        M = set_up(method, problem_of(comm, matrix, ROWS, ROWS, "cpu", **fields))
        for b in good + 1, good:
            local, flag.has_failed = local_part(M.domain, b), False
            method.begin_solve(1e-8, (lambda local=local: local) if iterates else None)
            # Under a Krylov method only its own b counts, and not the vectors that it makes.
            x = applied(M, (good + 1 if b is good else good) if iterates else b)
            method.end_solve()
            assert flag.has_failed == np.isinf(x).all() == (b is not good)
        flag.has_failed = True
        assert systems.residual(matrix, applied(M, good), good) < 1e-13
        return method.rank, flag.has_failed

    assert on_ranks(4, run) == [(15, False)] * 4


def test_too_many_entries_for_one_rank_are_refused(monkeypatch):
    def run(comm):
        problem = problem_of(comm, systems.definite(4), ROWS, ROWS, "cpu")
        with pytest.raises(ValueError, match=r"gathers its matrix on one rank.* 64 entries exceed"):
            set_up(PRECONDITIONERS.lookup("lu")(), problem)

    monkeypatch.setattr(gathered_matrix, "INDEX_LIMIT", gathered_matrix.INDEX_MARGIN + 63)
    on_ranks(4, run)
