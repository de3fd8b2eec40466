"""What the tests of multigrid measure."""

import re

import numpy as np

from mattypes import solvers
from systems import residual, rhs


def iterations(A, M, method=solvers.cg, rtol=1e-8, **settings):
    matrix = A.to_scipy()
    b = matrix @ rhs(matrix)
    result = method(A, b, preconditioner=M, rtol=rtol, max_steps=300, **settings)
    assert result.converged, result
    assert residual(matrix, result.x, b) < 2 * rtol
    return result.steps


def level_rows(M):
    return [int(rows) for rows in re.findall(r"level \d+: (\d+) rows", M.describe())]


def complexity(M):
    return float(re.search(r"operator complexity ([\d.]+)", M.describe())[1])


def rigid_body_modes(points):
    """Of a body in three dimensions, as columns."""
    translations = [np.tile(axis, len(points)) for axis in np.identity(3)]
    rotations = [np.cross(axis, points).ravel() for axis in ([0, 0, 1], [0, -1, 0], [1, 0, 0])]
    return np.column_stack(translations + rotations)
