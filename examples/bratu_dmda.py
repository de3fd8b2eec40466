"""Newton's method on a DMDA for the Bratu problem, -Laplace(u) = 6 exp(u) on the unit square.

    mpiexec -n 2 mattypes run bratu_dmda.py -dm_mat_type sellcuda

Each Newton step refills the Jacobian, so only its values travel to the device again.
"""

from itertools import product

import numpy as np
from petsc4py import PETSc

N = 31  # inner points along an edge
SOURCE = 6 / (N + 1) ** 2

# The ghost points beyond the boundary stay zero, which is the boundary condition.
grid = PETSc.DMDA().create(
    sizes=(N, N), boundary_type=("ghosted", "ghosted"), stencil_width=1, setup=False
)
grid.setFromOptions()
grid.setUp()
local = grid.createLocalVec()
(x0, x1), (y0, y1) = grid.getRanges()


def with_ghosts(u: PETSc.Vec) -> np.ndarray:
    grid.globalToLocal(u, local)
    return local.getArray(readonly=True).reshape(y1 - y0 + 2, x1 - x0 + 2).copy()


def residual(snes: PETSc.SNES, u: PETSc.Vec, f: PETSc.Vec) -> None:
    v = with_ghosts(u)
    centre, around = v[1:-1, 1:-1], v[:-2, 1:-1] + v[2:, 1:-1] + v[1:-1, :-2] + v[1:-1, 2:]
    f.setArray(4 * centre - around - SOURCE * np.exp(centre))


def jacobian(snes: PETSc.SNES, u: PETSc.Vec, J: PETSc.Mat, P: PETSc.Mat) -> None:
    diagonal = 4 - SOURCE * np.exp(with_ghosts(u)[1:-1, 1:-1])
    row, column = PETSc.Mat.Stencil(), PETSc.Mat.Stencil()
    for j, i in product(range(y0, y1), range(x0, x1)):
        row.index = i, j
        P.setValueStencil(row, row, diagonal[j - y0, i - x0])
        for neighbour in (i - 1, j), (i + 1, j), (i, j - 1), (i, j + 1):
            if all(0 <= k < N for k in neighbour):
                column.index = neighbour
                P.setValueStencil(row, column, -1)
    P.assemble()


J, u = grid.createMat(), grid.createGlobalVec()
snes = PETSc.SNES().create()
snes.setFunction(residual, grid.createGlobalVec())
snes.setJacobian(jacobian, J)
snes.setFromOptions()
snes.solve(None, u)

PETSc.Sys.Print(f"type: {J.getType()}")
PETSc.Sys.Print(f"Newton steps: {snes.getIterationNumber()}")
PETSc.Sys.Print(f"peak: {u.norm(PETSc.NormType.INFINITY):.4f}")
