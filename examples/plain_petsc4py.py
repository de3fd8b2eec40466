"""An ordinary petsc4py program: -u'' = 2 on (0, 1), zero at both ends, so u = x (1 - x).

It takes its matrix type and solver from PETSc's options, and its size from -n.
"""

import numpy as np
from petsc4py import PETSc

n = PETSc.Options().getInt("n", 200)
h = 1 / (n + 1)

A = PETSc.Mat().create()
A.setSizes((n, n))
A.setFromOptions()
A.setPreallocationNNZ((3, 2))
start, stop = A.getOwnershipRange()
for row in range(start, stop):
    for column, weight in (row - 1, -1), (row, 2), (row + 1, -1):
        if 0 <= column < n:
            A[row, column] = weight / h**2
A.assemble()

u, f = A.createVecs()
f.set(2)
ksp = PETSc.KSP().create()
ksp.setOperators(A)
ksp.setType("cg")
ksp.getPC().setType("jacobi")
ksp.setTolerances(rtol=1e-10)
ksp.setFromOptions()
ksp.solve(f, u)

exact = u.duplicate()
x = h * np.arange(start + 1, stop + 1)
exact.setArray(x * (1 - x))
PETSc.Sys.Print(f"type: {A.getType()}")
PETSc.Sys.Print(f"steps: {ksp.getIterationNumber()}")
PETSc.Sys.Print(f"error: {(u - exact).norm(PETSc.NormType.INFINITY):.1e}")
