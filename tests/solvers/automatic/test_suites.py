"""The field suite and the public matrices."""

import warnings

import numpy as np
import pytest

from benchmarks import automatic
from benchmarks.field import problems
from mattypes import io, solvers
from support import data_file, data_files
from systems import residual, rhs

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
    assert result.preconditioner or name == "helmholtz" or len(b) <= 10_000, result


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


def test_the_benchmark_prints_a_ratio(device, capsys):
    automatic.main(["poisson-small", "--scale", "0.02", "--device", device])
    assert "and the largest" in capsys.readouterr().out
