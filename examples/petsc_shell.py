"""A stand-alone matrix as the operator of a PETSc solver: python petsc_shell.py

The shell multiplies and gives its diagonal. ILU or GAMG need the entries: use -mat_type for them.
"""

from petsc4py import PETSc

import mattypes
from mattypes.gallery import convection_diffusion

with mattypes.create("sellcuda", convection_diffusion(30).rows(), dtype=PETSc.ScalarType) as A:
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
