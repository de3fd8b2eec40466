"""-Laplace(u) = f on the unit cube, on a DMDA, with the whole solve on the device.

    mpiexec -n 2 mattypes run poisson_dmda.py -ksp_type cgcuda -pc_type jacobi -n 64

The matrix may stay plain AIJ: the solver keeps an autocuda copy of it.
"""

import numpy as np
from petsc4py import PETSc

n = PETSc.Options().getInt("n", 24)  # inner points along an edge
h = 1 / (n + 1)

grid = PETSc.DMDA().create(sizes=(n, n, n), stencil_width=1, stencil_type="star", setup=False)
grid.setFromOptions()
grid.setUp()

# The rank's points, with x fastest, and their numbers among its points and ghosts.
k, j, i = (axis.ravel() for axis in np.mgrid[[slice(*span) for span in grid.getRanges()[::-1]]])
corner, extent = grid.getGhostCorners()
strides = 1, extent[0], extent[0] * extent[1]
own = sum(
    (axis - first) * step for axis, first, step in zip((i, j, k), corner, strides, strict=True)
)

# PETSc skips negative columns, which stand for the boundary here.
neighbours = [
    np.where((axis + side >= 0) & (axis + side < n), own + side * step, -1)
    for axis, step in zip((i, j, k), strides, strict=True)
    for side in (-1, 1)
]
columns = np.column_stack([own, *neighbours]).astype(PETSc.IntType)
A = grid.createMat()
A.setValuesLocalRCV(columns[:, :1].copy(), columns, np.tile([6.0] + [-1.0] * 6, (own.size, 1)))
A.assemble()

# Second differences are exact for this u.
x, y, z = (h * (axis + 1) * (1 - h * (axis + 1)) for axis in (i, j, k))
u, f, exact = (grid.createGlobalVec() for _ in range(3))
exact.setArray(x * y * z)
f.setArray(2 * h**2 * (y * z + x * z + x * y))

ksp = PETSc.KSP().create()
ksp.setOperators(A)
ksp.setTolerances(rtol=1e-10)
ksp.setFromOptions()
ksp.solve(f, u)

PETSc.Sys.Print(f"solver: {ksp.getType()}")
PETSc.Sys.Print(f"steps: {ksp.getIterationNumber()}")
PETSc.Sys.Print(f"error: {(u - exact).norm(PETSc.NormType.INFINITY):.1e}")
