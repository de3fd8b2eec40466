"""A shrinking disc under u_t = e^2 Laplace(u) + u - u^3, by implicit steps with Newton's method.

    mpiexec -n 2 python allen_cahn.py -ts_monitor

Every Newton step refills the Jacobian. Each block of it on a rank sends its pattern to the device
once, and then only values.
"""

import sys

import numpy as np
import petsc4py
import scipy.sparse

import mattypes

petsc4py.init(sys.argv)

from petsc4py import PETSc  # noqa: E402

N, WIDTH, RADIUS, END = 64, 0.02, 0.3, 20.0

u = PETSc.Vec().createMPI(N * N)
own = slice(*u.getOwnershipRange())
line = scipy.sparse.diags([-1.0, 2.0, -1.0], [-1, 0, 1], (N, N), "lil")
line[0, 0] = line[-1, -1] = 1  # Nothing flows through the walls.
rows = (WIDTH * N) ** 2 * scipy.sparse.kronsum(line, line, "csr")[own]
diffusion = PETSc.Mat().createAIJ(N * N, csr=(rows.indptr, rows.indices, rows.data))


def residual(ts: PETSc.TS, t: float, u: PETSc.Vec, rate: PETSc.Vec, f: PETSc.Vec) -> None:
    diffusion.multAdd(u, rate, f)
    f.array += u.array_r**3 - u.array_r


def jacobian(
    ts: PETSc.TS, t: float, u: PETSc.Vec, rate: PETSc.Vec, shift: float, J: PETSc.Mat, P: PETSc.Mat
) -> None:
    reaction = u.duplicate()
    reaction.setArray(shift + 3 * u.array_r**2 - 1)
    diffusion.copy(P, PETSc.Mat.Structure.SAME_NONZERO_PATTERN)
    P.setDiagonal(reaction, PETSc.InsertMode.ADD_VALUES)


x, y = (np.indices((N, N)).reshape(2, -1)[:, own] + 0.5) / N - 0.5
u.setArray(np.tanh((RADIUS - np.hypot(x, y)) / (np.sqrt(2) * WIDTH)))

J = diffusion.duplicate()
ts = PETSc.TS().create()
ts.setType("beuler")
ts.setIFunction(residual, u.duplicate())
ts.setIJacobian(jacobian, J)
ts.setTimeStep(0.5)
ts.setMaxTime(END)
ts.setExactFinalTime(PETSc.TS.ExactFinalTime.MATCHSTEP)
ksp = ts.getSNES().getKSP()
ksp.setType("cgcuda")
ksp.getPC().setType("jacobi")
ts.setFromOptions()
ts.solve(u)

stats, area = mattypes.stats(), (u.sum().real / N**2 + 1) / 2
PETSc.Sys.Print(f"Newton steps: {ts.getSNESIterations()}")
PETSc.Sys.Print(f"CG steps: {ts.getKSPIterations()}")
PETSc.Sys.Print(f"pattern uploads: {stats['pattern_uploads']}")
PETSc.Sys.Print(f"value uploads: {stats['value_uploads']}")
PETSc.Sys.Print(f"radius: {np.sqrt(area / np.pi):.3f}")
PETSc.Sys.Print(f"radius by curvature flow: {np.sqrt(RADIUS**2 - 2 * WIDTH**2 * END):.3f}")
