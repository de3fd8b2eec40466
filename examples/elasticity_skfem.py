"""A body that sags under its weight: assembled by scikit-fem, solved by multigrid.

    python elasticity_skfem.py [MESH.npz [REFINEMENTS]]

The file holds `points` (n x 3) and `tets` (m x 4); with none, the body is a beam. It is clamped at
its lowest x.
"""

import sys

import numpy as np
import skfem
from skfem.models.elasticity import lame_parameters, linear_elasticity

import mattypes
from mattypes import solvers

if sys.argv[1:]:
    with np.load(sys.argv[1]) as stored:
        mesh = skfem.MeshTet(stored["points"].T.copy(), stored["tets"].T.copy())
    mesh = mesh.refined(int(sys.argv[2]) if sys.argv[2:] else 0)
else:
    across = np.linspace(0, 1, 7)
    mesh = skfem.MeshTet.init_tensor(np.linspace(0, 8, 49), across, across)

basis = skfem.Basis(mesh, skfem.ElementVector(skfem.ElementTetP1()), intorder=1)
stiffness = linear_elasticity(*lame_parameters(E=2e11, nu=0.3)).assemble(basis)
weight = skfem.LinearForm(lambda v, _: -7.7e4 * v[2]).assemble(basis)

# The clamped unknowns stay in the matrix, so that every node keeps its block of three.
x = mesh.p[0]
clamped = basis.nodal_dofs[:, x < x.min() + np.ptp(x) / 20].ravel()
stiffness, weight = skfem.penalize(stiffness, weight, D=clamped)
weight[clamped] = 0

A = mattypes.create("autocuda", stiffness, block_size=3)
M = solvers.multigrid(A, coordinates=mesh.p.T)
result = solvers.cg(A, weight, preconditioner=M, rtol=1e-8)

print(M.describe())
print(f"reason: {result.reason.name}")
print(f"steps: {result.steps}")
print(f"largest sag: {-result.x[basis.nodal_dofs[2]].min():.4e}")
