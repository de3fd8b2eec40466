"""The field suite and the public matrices."""

import warnings

import numpy as np
import pytest
import scipy.io

from benchmarks import automatic
from benchmarks.field import problems
from mattypes import io, solvers
from support import data_file, data_files
from systems import nonsymmetric, residual, rhs

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("name", problems.NAMES)
def test_the_field_suite(device, name):
    if name in problems.NEED_MESH:
        data_file("meshes")
    scale = 0.004 if name in ("poisson-3d", "poisson-2d", "tet-p1", "tet-p2") else 0.025
    system = problems.make(name, scale, device)
    b = system.matrix @ rhs(system.matrix)
    result = solvers.solve(system.matrix, b, coordinates=system.points, device=device)
    assert residual(system.matrix, result.x, b) < 1.1e-8
    assert result.preconditioner or name == "helmholtz" or not result.failures[1:], result


@pytest.mark.parametrize("path", data_files("matrices/*.mtx.gz"))
def test_the_public_matrices(device, path):
    matrix = io.read_matrix(path)
    if path.name.startswith(("ca-CondMat", "Franz6")):
        pytest.skip("its QR takes the host too long")
    x = np.random.default_rng(0).standard_normal(matrix.shape[1])
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", solvers.ConvergenceWarning)
        result = solvers.solve(matrix, matrix @ x, device=device)
    assert residual(matrix, result.x, matrix @ x) < 1.1e-8
    if not caught and matrix.shape[0] >= matrix.shape[1]:
        assert np.linalg.norm(result.x - x) < 1e-3 * np.linalg.norm(x)


def test_the_benchmark_prints_a_row_for_each_problem_and_file(device, capsys, tmp_path):
    scipy.io.mmwrite(square := tmp_path / "square.mtx", nonsymmetric(4, complex))
    scipy.io.mmwrite(wide := tmp_path / "wide.mtx", np.ones((1, 2)))
    automatic.main(["poisson-small", str(wide), str(square), "--scale", "0.02", "--device", device])
    output = capsys.readouterr().out
    assert (output.count("| solve "), output.count("FAILED")) == (3, 1)
    assert "and the largest" in output
