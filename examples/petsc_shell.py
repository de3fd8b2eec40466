"""A stand-alone matrix as the operator of a PETSc solver: python petsc_shell.py

The shell multiplies and gives its diagonal. ILU or GAMG need the entries: use -mat_type for them.
"""

import scipy.sparse
from petsc4py import PETSc

import mattypes

# Convection and diffusion on a square, upwinded.
line = scipy.sparse.diags([-4.0, 5.0, -1.0], [-1, 0, 1], (30, 30))

with mattypes.create("sellcuda", scipy.sparse.kronsum(line, line), dtype=PETSc.ScalarType) as A:
    shell = A.to_petsc()
    x, b = shell.createVecs()
    ones = x.duplicate()
    ones.set(1)
    shell.mult(ones, b)

    ksp = PETSc.KSP().create(shell.getComm())
    ksp.setOperators(shell)
    ksp.setType("gmres")
    ksp.getPC().setType("jacobi")
    ksp.setTolerances(rtol=1e-10)
    ksp.solve(b, x)
    print(f"type: {shell.getType()}")
    print(f"error: {(x - ones).norm(PETSc.NormType.INFINITY):.1e}")
