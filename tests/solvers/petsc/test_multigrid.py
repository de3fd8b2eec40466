"""amgcuda, beside GAMG. test_mpi.py runs this on several ranks too."""

import re
import warnings

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

PETSc = pytest.importorskip("petsc4py.PETSc")

from tiers import slow_except  # noqa: E402

import mattypes  # noqa: E402
import systems  # noqa: E402
from mattypes import gallery, solvers  # noqa: E402
from petsc_support import (  # noqa: E402
    SCALAR,
    WORLD,
    fill,
    load,
    mat,
    owner_count,
    refused,
    solve,
    times,
    viewed,
    whole,
)

AMG = "-pc_type amgcuda -ksp_norm_type unpreconditioned -ksp_rtol 1e-8 -ksp_max_it 300"


@pytest.fixture(autouse=True)
def _on_each_device(device, options):
    options(mattypes_device=device)


def own_points(A, points):
    return points[slice(*(row // 3 for row in A.getOwnershipRange()))]


def with_modes(matrix, points, kind="aij"):
    A = mat(matrix, kind, 1 if points is None else 3)
    if points is not None:
        own = PETSc.Vec().createWithArray(own_points(A, points).astype(SCALAR).ravel(), bsize=3)
        A.setNearNullSpace(PETSc.NullSpace().createRigidBody(own))
    return A


def iterations(ksp, matrix):
    b = matrix @ systems.rhs(matrix)
    assert systems.residual(matrix, solve(ksp, b), b) < 2e-8
    return ksp.getIterationNumber()


@pytest.mark.parametrize("name", slow_except(systems.HARD, 0, 7))
def test_beside_gamg_and_beside_one_rank(name, solver):
    matrix, points = systems.HARD[name]()
    A = with_modes(matrix, points)
    ours = iterations(solver("cgcuda", A, AMG), matrix)
    alone = mattypes.create("csrcuda", matrix, device="cpu", block_size=A.getBlockSize())
    M, b = solvers.multigrid(alone, coordinates=points), matrix @ systems.rhs(matrix)
    assert ours <= 1.3 * solvers.cg(alone, b, preconditioner=M, rtol=1e-8).steps
    assert ours <= 1.5 * iterations(solver("cg", A, f"{AMG} -pc_type gamg"), matrix)


def test_several_levels_cross_the_ranks(solver, tmp_path):
    matrix = gallery.poisson(400).rows()
    ksp = solver("cgcuda", A := mat(matrix, "sellcuda"), AMG)
    assert iterations(ksp, matrix) <= 13
    text = viewed(ksp, tmp_path)
    assert re.search(r"operator complexity 1\.3\d\d, grid", text)
    assert "level 0: 160000 rows, 798400 entries; sellcuda on" in text
    assert re.search("preconditioner: multigrid of [45] levels, on the solver's device", text)
    if (size := owner_count(A)) > 1:
        assert re.search(f"level 1: .*halo.*; on {size} of {size} owners", text)
        assert re.search(f"a dense inverse; on 1 of {size} owners", text)


@pytest.mark.parametrize("line", ["", "-pc_amgcuda_smoother l1jacobi", "-pc_amgcuda_float32"])
def test_under_our_solvers_and_under_petscs(line, solver):
    if "float32" in line and SCALAR.kind == "c":
        pytest.skip("float32 levels are real")
    matrix = gallery.poisson(50).rows()
    A, b = mat(matrix), systems.rhs(matrix)
    for name in "cg", "gmres":
        ours, theirs = (solver(kind, A, f"{AMG} {line}") for kind in (f"{name}cuda", name))
        assert_allclose(solve(ours, b), solve(theirs, b), atol=1e-5)
        assert ours.its == theirs.its <= 18


def test_every_kind_of_matrix(solver):
    matrix, points = systems.cube(6)
    shell = mattypes.create("bsr", own_block_rows(matrix), block_size=3).to_petsc(PETSc.COMM_WORLD)
    counts = {iterations(solver("cgcuda", with_modes(matrix, points, "autocuda"), AMG), matrix)}
    for A in shell, mat(matrix, block_size=3).convert("baij"):
        ksp = solver("cgcuda", A, AMG)
        ksp.getPC().setCoordinates(own_points(A, points))
        counts.add(iterations(ksp, matrix))
    assert max(counts) <= min(counts) + 1 <= 14


def own_block_rows(matrix):
    return matrix.astype(SCALAR)[slice(*mat(matrix, block_size=3).getOwnershipRange())]


def test_a_singular_problem(solver):
    matrix = systems.neumann(70)
    A = mat(matrix)
    A.setNullSpace(PETSc.NullSpace().create(constant=True))
    for kind in "cgcuda", "cg":
        assert iterations(solver(kind, A, AMG), matrix) <= 14


def test_changes_between_solves(solver, tmp_path):
    matrix = systems.anisotropic(60, 0.01)
    A = mat(matrix, "sellcuda")
    ksp = solver("cgcuda", A, AMG)
    first = iterations(ksp, matrix)
    A.scale(3)
    assert iterations(ksp, 3 * matrix) == first
    assert "aggregates reused" in viewed(ksp, tmp_path)
    corners = sp.coo_array(([-0.01, -0.01], ([0, 3599], [3599, 0])))
    fill(A, corners)
    assert iterations(ksp, 3 * matrix + corners) <= first + 1
    assert "aggregates new" in viewed(ksp, tmp_path)
    other = gallery.poisson(30).rows()
    ksp.reset()
    ksp.setOperators(mat(other))
    assert iterations(ksp, other) <= 12


@pytest.mark.parametrize("size", [2, 3000])
def test_ranks_with_no_rows(size, solver):
    matrix = sp.diags_array([-1.0, 2, -1], offsets=[-1, 0, 1], shape=(size, size)).tocsr()
    own = matrix.astype(SCALAR)[: size * (WORLD.rank == WORLD.size - 1)]
    A = mattypes.create("sellcuda", own).to_petsc(PETSc.COMM_WORLD)
    assert iterations(solver("cgcuda", A, AMG), matrix) <= 16


def test_as_the_solver_of_a_block(solver):
    matrix = gallery.poisson(30).rows()
    line = f"{AMG} -pc_type bjacobi -pc_bjacobi_blocks 12 -sub_pc_type amgcuda"
    assert iterations(solver("cg", mat(matrix), line), matrix) < 60


PARTS = "-pc_amgcuda_smoother pbjacobi -pc_amgcuda_coarse_solver qr"
SPREAD = "-pc_amgcuda_rows_per_rank 100"  # Coarse levels stay on several ranks.


def convection(n, block_size):
    block = np.identity(block_size) + np.triu(np.full((block_size, block_size), 0.2), 1)
    matrix = sp.kron(gallery.convection_diffusion(n).rows(), block, "csr").astype(SCALAR)
    return matrix * np.exp(0.2j) if SCALAR.kind == "c" else matrix


@pytest.mark.parametrize(
    ("n", "block_size", "line"),
    slow_except(
        [
            (30, 1, ""),
            (30, 2, ""),
            (30, 2, PARTS),
            (30, 1, "-pc_amgcuda_float32"),
            (130, 1, SPREAD),
            (90, 2, f"{PARTS} {SPREAD}"),
        ],
        0,
    ),
)
def test_the_transpose(n, block_size, line, solver):
    if "float32" in line and SCALAR.kind == "c":
        pytest.skip("float32 levels are real")
    matrix = convection(n, block_size)
    A, u, v = mat(matrix, "sellcuda", block_size), systems.rhs(matrix), systems.rhs(matrix, 1)
    line = f"{AMG} -ksp_gmres_restart 30 -ksp_rtol 1e-6 {line}"
    ours, theirs = (solver(kind, A, line) for kind in ("gmrescuda", "gmres"))
    for scale in 1, 2:
        for ksp in ours, theirs:
            ksp.setNormType(PETSc.KSP.NormType.PRECONDITIONED)
            ksp.setPCSide(PETSc.PC.Side.LEFT)
            x = solve(ksp, u, how="solveTranspose")
            assert systems.residual(scale * matrix.T, x, u) < 1e-4
        assert abs(ours.its - theirs.its) <= ("float32" in line)
        assert ours.its <= 30
        pc, (x, y) = ours.getPC(), A.createVecs()
        pc.apply(load(x, u), y)
        expected = v @ whole(y)
        pc.applyTranspose(load(x, v), y)
        assert_allclose(whole(y) @ u, expected, rtol=1e-3 if "float32" in line else 1e-10)
        A.scale(2)


@pytest.mark.parametrize(
    ("n", "line"),
    slow_except(
        [(30, PARTS), (130, f"{PARTS} {SPREAD}"), (130, f"{PARTS} {SPREAD} -pc_amgcuda_levels 2")],
        0,
    ),
)
def test_other_smoothers_and_coarse_solvers(n, line, solver, tmp_path):
    matrix = gallery.poisson(n).rows()
    A = mat(matrix, "sellcuda")
    ksp = solver("cgcuda", A, f"{AMG} {line}")
    first = iterations(ksp, matrix)
    assert re.search("2 pbjacobi sweeps.*level [123]: [^\n]*QR", viewed(ksp, tmp_path), re.DOTALL)
    A.scale(4)
    assert iterations(ksp, 4 * matrix) == first <= 13


def test_a_smoother_that_refuses_the_rows_of_one_rank(solver):
    blocks = [sp.eye_array(2)] * 199 + [np.ones((2, 2))]
    A = mat(sp.block_diag(blocks), block_size=2)
    with refused("pbjacobi on level 0 of the multigrid: .* is singular"):
        solver("cg", A, f"{AMG} -pc_amgcuda_smoother pbjacobi").setUp()


def test_what_is_refused(solver):
    with refused("a zero on the diagonal in row 7"):
        solver("cgcuda", mat(np.diag([1] * 7 + [0])), AMG).setUp()
    with refused("needs a matrix's entries, which type python lacks"):
        solver("cg", PETSc.Mat().createPython(4, object()), AMG).setUp()
    with refused("-pc_amgcuda_smoother cannot be 'eisenstat'"):
        solver("cg", mat(np.identity(2)), f"{AMG} -pc_amgcuda_smoother eisenstat")


def test_strong_links_that_cross_the_ranks(solver):
    layers = sp.diags_array(
        [-1.0, [1, 2, 2, 2, 2, 2, 2, 1], -1.0], offsets=[-1, 0, 1], shape=(8, 8)
    )
    matrix = sp.csr_array(sp.kronsum(1e-3 * gallery.poisson(40).rows(), layers))
    A = mat(matrix)
    ksp = solver("cgcuda", A, AMG)
    first = iterations(ksp, matrix)
    A.scale(2)
    assert iterations(ksp, 2 * matrix) == first <= 14


def test_a_fault_on_one_rank_reaches_all(solver):
    matrix, points = systems.cube(2)
    A = mat(matrix, block_size=3)
    ksp, points[-1] = solver("cgcuda", A, AMG), np.nan
    ksp.getPC().setCoordinates(own_points(A, points))
    with refused("the coordinates, hold an infinity or a NaN"):
        ksp.setUp()


@pytest.mark.skipif(PETSc.Sys.getVersion() < (3, 26), reason="3.21 cannot solve after two errors")
@pytest.mark.parametrize("kind", ["cg", "cgcuda"])
def test_a_set_up_that_has_failed_is_tried_again(kind, solver):
    A = mat(np.diag([1, 2, 3, 4]))
    ksp = solver(kind, A, AMG)
    iterations(ksp, np.diag([1.0, 2, 3, 4]))
    A.shift(-4)
    for _ in range(2):
        with refused("a zero on the diagonal in row 3"):
            solve(ksp, np.ones(4))
    A.shift(5)
    assert iterations(ksp, np.diag([2.0, 3, 4, 5])) == 1


@pytest.mark.parametrize("kind", ["aij", "sellcuda"])
@pytest.mark.parametrize("ksp_type", ["cgcuda", "fcg"])
def test_a_frozen_cycle_keeps_the_matrix_of_its_set_up(kind, ksp_type, solver):
    matrix = gallery.poisson(40).rows()
    A = mat(matrix, kind)
    ksp = solver(ksp_type, A, AMG)
    first, scale = iterations(ksp, matrix), 1
    for is_frozen, factor in (True, 1.2), (True, 100), (False, 1), (False, 3), (True, 3):
        ksp.getPC().setReusePreconditioner(is_frozen)
        A.scale(factor)
        scale *= factor
        assert iterations(ksp, scale * matrix) == first


@pytest.mark.parametrize("has_adjoint", [False, True])
def test_a_frozen_cycle_keeps_its_adjoint(has_adjoint, solver):
    matrix = systems.vortex(32, 0.1)
    A, b = mat(matrix, "csrcuda"), systems.rhs(matrix)
    ksp, other = (
        solver("preonly", each, "-pc_type amgcuda") for each in (A, mat(matrix, "csrcuda"))
    )
    expected = solve(other, b, how="solveTranspose")
    solve(ksp, b, how="solveTranspose" if has_adjoint else "solve")
    ksp.getPC().setReusePreconditioner(True)
    A.scale(3)
    times(A, b)
    assert_allclose(solve(ksp, b, how="solveTranspose"), expected, rtol=1e-9)


def test_a_cycle_that_is_frozen_too_late_is_set_up_again(solver):
    matrix = gallery.poisson(40).rows()
    A = mat(matrix, "csrcuda")
    ksp = solver("cgcuda", A, AMG)
    first = iterations(ksp, matrix)
    A.scale(100)
    times(A, systems.rhs(matrix))
    ksp.getPC().setReusePreconditioner(True)
    assert iterations(ksp, 100 * matrix) == first


def test_convection_gets_classical_levels(solver, tmp_path):
    matrix = systems.vortex(48, 1e-5)
    ksp = solver("gmrescuda", mat(matrix), f"{AMG} -pc_amgcuda_rows_per_rank 100")
    assert iterations(ksp, matrix) <= 22
    assert re.search("classical multigrid.*chosen because 100%", viewed(ksp, tmp_path), re.S)


@pytest.mark.parametrize("ksp_type", ["cgcuda", "fcg"])
def test_a_failure_names_what_to_try(ksp_type, solver):
    matrix = sp.csr_array(gallery.poisson(50).rows() - 0.5 * sp.identity(2500))
    ksp = solver(ksp_type, mat(matrix), f"{AMG} -ksp_max_it 100")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        solve(ksp, systems.rhs(matrix))
    assert ksp.getConvergedReason() < 0
    assert ["-pc_type lu" in str(each.message) for each in caught] == [True] * (WORLD.rank == 0)
