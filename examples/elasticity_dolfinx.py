"""An ordinary DOLFINx program: linear elasticity in a cube, with a known quadratic solution.

    mpiexec -n 2 mattypes run elasticity_dolfinx.py -mat_type sellcuda \\
        -cube_ksp_type cgcuda -cube_pc_type amgcuda

The solver's options take the problem's prefix, and the matrix's type does not. -n sets the size.
"""

import numpy as np
import ufl
from dolfinx import fem, mesh
from dolfinx.fem.petsc import LinearProblem
from mpi4py import MPI
from petsc4py import PETSc

n = PETSc.Options().getInt("n", 6)
cube = mesh.create_unit_cube(MPI.COMM_WORLD, n, n, n)
space = fem.functionspace(cube, ("Lagrange", 2, (3,)))


def stress(u: ufl.core.expr.Expr) -> ufl.core.expr.Expr:
    return 2 * ufl.sym(ufl.grad(u)) + ufl.div(u) * ufl.Identity(3)


# The elements hold this displacement exactly, so all of the error is the solver's.
x = ufl.SpatialCoordinate(cube)
exact = ufl.as_vector([x[0] * x[1], x[0] * x[2], x[0] ** 2])
u, v = ufl.TrialFunction(space), ufl.TestFunction(space)
stiffness = ufl.inner(stress(u), ufl.grad(v)) * ufl.dx
load = -ufl.inner(ufl.div(stress(exact)), v) * ufl.dx
load += ufl.inner(stress(exact) * ufl.FacetNormal(cube), v) * ufl.ds
wall = fem.locate_dofs_geometrical(space, lambda points: np.isclose(points[0], 0))
clamp = fem.dirichletbc(np.zeros(3, PETSc.ScalarType), wall, space)

# What `petsc_options` names beats the command line, so the default types are set apart from it.
problem = LinearProblem(stiffness, load, bcs=[clamp], petsc_options_prefix="cube_")
ksp = problem.solver
ksp.setType("cg")
ksp.getPC().setType("jacobi")
ksp.setTolerances(rtol=1e-10)
ksp.setErrorIfNotConverged(True)
ksp.setFromOptions()

nodes = space.tabulate_dof_coordinates()[: space.dofmap.index_map.size_local]
coordinates = problem.A.createVecRight()
coordinates.setArray(nodes.ravel())
problem.A.setNearNullSpace(PETSc.NullSpace().createRigidBody(coordinates))

difference = problem.solve() - exact
squared_error = fem.assemble_scalar(fem.form(ufl.inner(difference, difference) * ufl.dx))
PETSc.Sys.Print(f"type: {problem.A.getType()}")
PETSc.Sys.Print(f"solver: {ksp.getType()} with {ksp.getPC().getType()}")
PETSc.Sys.Print(f"steps: {ksp.getIterationNumber()}")
PETSc.Sys.Print(f"error: {abs(cube.comm.allreduce(squared_error)) ** 0.5:.1e}")
