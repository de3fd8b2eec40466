"""qrcuda. test_mpi.py runs this on several ranks too."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

PETSc = pytest.importorskip("petsc4py.PETSc")

import systems  # noqa: E402
from petsc_support import SCALAR, WORLD, fill, mat, refused, solve, viewed  # noqa: E402

one_rank = pytest.mark.skipif(WORLD.size > 1, reason="needs one rank")
QR = "-pc_type qrcuda"


@pytest.fixture(autouse=True)
def _on_each_device(device, options):
    options(mattypes_device=device)


@one_rank
@pytest.mark.parametrize("kind", ["aij", "sellcuda", "dense"])
@pytest.mark.parametrize("shape", [(36, 20), (36, 36), (20, 36)], ids=str)
def test_every_shape(kind, shape, solver, tmp_path):
    matrix = systems.nonsymmetric(6, SCALAR)[: shape[0], : shape[1]]
    A, b = mat(matrix).convert(kind), systems.rhs(matrix)
    ksp, expected = solver("preonly", A, QR), np.linalg.lstsq(matrix.toarray(), b)[0]
    assert_allclose(solve(ksp, b), expected, atol=1e-12)
    A.scale(2)
    assert_allclose(solve(ksp, b), expected / 2, atol=1e-12)
    assert f"rank {min(shape)} of {min(shape)}" in viewed(ksp, tmp_path)


@one_rank
def test_a_new_pattern_and_a_tolerance(solver, options, tmp_path):
    A = mat(np.diag([1, 1 + 1e-6]))
    ksp = solver("preonly", A, f"{QR} -pc_qrcuda_tolerance 1e-4")
    assert_allclose(solve(ksp, [2, 0]), [2, 0])
    fill(A, [[0, 1], [1, 0]])
    assert_allclose(np.sort(solve(ksp, [2, 2])), [0, 2], atol=1e-5)
    assert "rank 1 of 2, at a tolerance of 1.0e-04" in viewed(ksp, tmp_path)
    options(pc_qrcuda_tolerance=1e-10)
    ksp.setFromOptions()
    assert_allclose(solve(ksp, [2, 2 + 1e-6]), [1, 1])


@one_rank
@pytest.mark.parametrize("kind", ["gmres", "gmrescuda"])
def test_under_a_krylov_solver_with_a_zero_diagonal(kind, solver):
    matrix = sp.csr_array(systems.nonsymmetric(6, SCALAR)[::-1])
    ksp, b = solver(kind, mat(matrix), QR), systems.rhs(matrix)
    assert systems.residual(matrix, solve(ksp, b), b) < 1e-14
    assert ksp.its == 1


@pytest.mark.parametrize(
    "line",
    [
        "-pc_type bjacobi -sub_pc_type KIND",
        "-pc_type asm -sub_pc_type KIND",
        "-pc_type redundant -redundant_pc_type KIND",
        "-pc_type gamg -mg_coarse_sub_pc_type KIND",
    ],
)
def test_as_a_block_or_coarse_solver(line, solver):
    matrix = systems.definite(12, SCALAR)
    A, b = mat(matrix), systems.rhs(matrix)
    expected, x = (solve(solver("gmres", A, line.replace("KIND", k)), b) for k in ("lu", "qrcuda"))
    assert_allclose(x, expected, atol=1e-10)


@pytest.mark.skipif(WORLD.size == 1, reason="needs several ranks")
def test_a_distributed_matrix_is_refused(solver):
    with refused("spread over .; use -pc_type redundant"):
        solver("preonly", mat(np.identity(4)), QR).setUp()
