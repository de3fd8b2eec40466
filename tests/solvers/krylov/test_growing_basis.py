"""GMRES allocates a large basis as its iterations need it, and gives the same bits."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import mattypes
import systems
from mattypes import solvers
from mattypes.backend import growing, libcuda
from mattypes.solvers.core import basis


@pytest.fixture
def grown(gpu, monkeypatch):
    """The counts of usable vectors, one after another. Any vector counts as large."""
    counts, extend = [], basis.GrowingBasis.extend
    monkeypatch.setattr(basis, "PAGE_BYTES", 0)
    monkeypatch.setattr(
        basis.GrowingBasis, "extend", lambda self, n: (extend(self, n), counts.append(n))
    )
    return counts


def solver_for(method, dtype=float, **settings):
    matrix = systems.vortex(15, 1e-2).astype(dtype)
    A = mattypes.create("csrcuda", matrix, device="cuda")
    M = solvers.Preconditioner(A, "multigrid", levels=1, coarse_rows=1)
    return solvers.Solver(method, A, preconditioner=M, **settings), systems.rhs(matrix)


@pytest.mark.quick_gpu
@pytest.mark.parametrize("method", ["gmres", "pgmres"])
@pytest.mark.parametrize("restart", [12, 100])
def test_a_basis_that_grows_changes_no_bit(method, restart, grown, monkeypatch):
    solver, b = solver_for(method, restart=restart, rtol=1e-8)
    first, again = solver.solve(b), solver.solve(b)
    assert first.steps > 20
    assert grown == sorted(set(grown))
    assert len(grown) > 1
    assert grown[-1] == 13 if restart == 12 else first.steps < grown[-1] <= 1.25 * first.steps
    monkeypatch.undo()
    whole = solver_for(method, restart=restart, rtol=1e-8)[0].solve(b)
    for result in first, again:
        assert_array_equal(result.x, whole.x)
        assert_array_equal(result.norms, whole.norms)


def test_a_solve_with_no_test_takes_the_whole_basis_in_one_step(grown):
    solver, b = solver_for("gmres", restart=20, norm="none", max_steps=25)
    assert solver.solve(b).steps == 25
    assert grown == [9, 21]


def test_a_gpu_with_no_virtual_memory_gets_the_whole_basis(grown, monkeypatch):
    def refuse(*_):
        raise libcuda.DriverError.__new__(libcuda.DriverError)

    monkeypatch.setattr(growing.GrowingArray, "extend", refuse)
    solver, b = solver_for("gmres")
    assert solver.solve(b).converged
    assert not grown


def test_an_array_keeps_its_values_as_it_grows(real_gpu):
    size = 1 << 20
    with real_gpu.active():
        memory = growing.GrowingArray(real_gpu, 1 << 37, np.dtype(float))  # More than any GPU has.
        for k in range(3):
            memory.extend((k + 1) * size)
            memory.array[k * size : (k + 1) * size].fill(k)
        assert memory.allocated_bytes == 3 * 8 * size
        assert float(memory.array[: 3 * size].sum()) == 3 * size
