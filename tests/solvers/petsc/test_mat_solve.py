"""KSP.matSolve, whose columns a GPU solves together."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from petsc4py import PETSc
from tiers import slow_except

import mattypes
from mattypes.solvers.krylov.batch import Batch
from petsc_support import mat
from systems import definite, neumann, nonsymmetric


@pytest.fixture
def widths(monkeypatch, options, device):
    options(mattypes_device=device)
    found, take_all = [], Batch.take_all
    monkeypatch.setattr(Batch, "take_all", lambda *a: found.append(len(a[1])) or take_all(*a))
    return found


def dense(values):
    M = PETSc.Mat().createDense(values.shape).setUp()
    M.getDenseArray()[...] = values
    M.assemble()
    return M


@pytest.mark.parametrize(
    ("kind", "line"),
    slow_except(
        [
            ("cgcuda", "-pc_type amgcuda -pc_amgcuda_coarse_rows 20"),
            ("gmres", "-pc_type ilu"),
            ("bcgs", "-ksp_initial_guess_nonzero"),
            ("minres", ""),
        ],
        0,
        1,
    ),
)
def test_each_column_is_that_of_a_single_solve(kind, line, solver, widths, device, rng):
    matrix = definite(8)
    A, B = mat(matrix, "sellcuda"), rng.standard_normal((64, 5)) * [1, 0, 1e9, 1, 1e-9]
    ksp, X = solver(kind, A, f"-ksp_rtol 1e-10 {line}"), dense(B)
    for factor in 1, 2:
        ksp.matSolve(dense(B), X)
        assert ksp.reason > 0
        errors = np.linalg.norm(factor * matrix @ X.getDenseArray() - B, axis=0)
        assert (errors <= 1e-8 * np.linalg.norm(B, axis=0)).all()
        A.scale(2)
    assert widths == [4, 4] * (device == "cuda")
    assert mattypes.stats(A)["solves"] == 10


@pytest.mark.slow
def test_the_transpose(solver, widths, device, rng):
    matrix, B = nonsymmetric(6), rng.standard_normal((36, 4))
    ksp, X = solver("gmrescuda", mat(matrix, "sellcuda"), "-ksp_rtol 1e-10"), dense(B)
    ksp.matSolveTranspose(dense(B), X)
    assert_allclose(matrix.T @ X.getDenseArray(), B, atol=1e-7)
    assert widths == [3] * (device == "cuda")


@pytest.mark.parametrize("extra", ["a monitor", "a null space", "setPreSolve", "setPostSolve"])
def test_what_a_batch_would_skip_gets_single_solves(extra, solver, widths, rng):
    matrix, starts = neumann(4), []
    A, B = mat(matrix, "sellcuda"), matrix @ rng.standard_normal((matrix.shape[0], 3))
    ksp, X = solver("cgcuda", A, "-ksp_rtol 1e-10"), dense(B)
    if extra == "a monitor":
        ksp.setMonitor(lambda ksp, iteration, norm: starts.append(iteration))
    elif extra == "a null space":
        A.setNullSpace(PETSc.NullSpace().create(constant=True))
    elif hasattr(ksp, extra):
        getattr(ksp, extra)(lambda ksp, b, x: starts.append(0))
    else:
        pytest.skip(f"this petsc4py has no {extra}")
    ksp.matSolve(dense(B), X)
    assert_allclose(matrix @ X.getDenseArray(), B, atol=1e-7)
    assert (widths, starts.count(0)) == ([], 3 * (extra != "a null space"))


@pytest.mark.filterwarnings("ignore")
def test_a_failure_in_a_middle_column_is_raised(solver, widths, device):
    if device == "cpu":
        pytest.skip("PETSc's own loop runs, which stops raising once any solve has raised")
    B = np.zeros((64, 4))
    B[0, 2] = 1
    line = "-ksp_max_it 2 -ksp_error_if_not_converged"
    with pytest.raises(PETSc.Error) as caught:
        solver("cgcuda", mat(definite(8), "sellcuda"), line).matSolve(dense(B), dense(B))
    assert caught.value.ierr == 91
