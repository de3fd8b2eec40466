"""PETSc's preconditioners as maps: on the device where we can do what they do."""

from __future__ import annotations

import re
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from petsc4py import PETSc

from mattypes.petsc import capi

from ..krylov.basis import Projected
from ..maps import BlockDiagonal, Diagonal, Map
from ..smoothers import chebyshev
from ..space import Space
from .operators import ThroughPetsc, operator_map


def version_of(pc: PETSc.PC) -> tuple[Any, ...]:
    """All that a map of `pc` depends on. It changes whenever the map must."""
    matrices = [(matrix.id, capi.state(matrix.handle)) for matrix in pc.getOperators()]
    version = pc.id, pc.getType(), capi.reuses_preconditioner(pc.handle), *matrices
    if pc.getType() == "ksp":
        inner = pc.getKSP()
        settings = inner.getType(), inner.getTolerances(), inner.getNormType()
        return *version, *settings, *version_of(inner.getPC())
    return version


def preconditioner_map(space: Space, pc: PETSc.PC, transposed: bool, *, project: bool) -> Map:
    """With `project`, the operator's null space is removed from each result. Collective."""
    A, P = pc.getOperators()
    apply = pc.applyTranspose if transposed else pc.apply
    null_space = A.getTransposeNullSpace() if transposed else A.getNullSpace()
    M = _on_device(space, pc, transposed)
    if not (project and null_space):
        return M or ThroughPetsc(space, P, apply, pc.getType())
    if M and not null_space.getFunction():
        vectors = [vector.array_r for vector in null_space.getVecs()]
        if null_space.hasConstant():
            vectors.append(np.full(space.size, max(A.getSize()[0], 1) ** -0.5, space.dtype))
        return Projected(M, vectors) if vectors else M

    def apply_and_project(x: PETSc.Vec, y: PETSc.Vec) -> None:
        apply(x, y)
        null_space.remove(y)

    return ThroughPetsc(space, P, apply_and_project, f"{pc.getType()} and a null space")


def _on_device(space: Space, pc: PETSc.PC, transposed: bool) -> Map | None:
    kind = pc.getType()
    if kind == "none":
        return Diagonal(space)
    if kind == "jacobi":
        return Diagonal(space, _probe(space, pc, 1, transposed))
    if kind == "pbjacobi":
        side = pc.getOperators()[1].getBlockSize()
        blocks = _probe(space, pc, side, transposed)
        return BlockDiagonal(space, blocks, side) if side > 1 else Diagonal(space, blocks)
    if kind == "ksp" and not transposed:
        return _chebyshev(space, pc.getKSP())
    return None


def _probe(space: Space, pc: PETSc.PC, side: int, transposed: bool) -> Any:
    """The columns of the blocks that `pc` multiplies by. Asking it serves for all its variants."""
    unit, result = pc.getOperators()[1].createVecs()
    columns = np.empty((side, space.size), space.dtype)
    for k in range(side):
        unit.setArray(np.tile(np.identity(side, space.dtype)[k], space.size // side))
        (pc.applyTranspose if transposed else pc.apply)(unit, result)
        columns[k] = result.array_r
    unit.destroy()
    result.destroy()
    return space.place(columns)


def _chebyshev(space: Space, ksp: PETSc.KSP) -> Map | None:
    """A Chebyshev solver that takes a fixed number of steps from zero is a polynomial."""
    sweeps = ksp.getTolerances()[3]
    is_fixed = ksp.getNormType() == PETSc.KSP.NormType.NONE and not ksp.getInitialGuessNonzero()
    if ksp.getType() != "chebyshev" or not is_fixed or not sweeps or capi.has_monitors(ksp.handle):
        return None
    # PETSc has no call for the bounds that it has been given, or has estimated.
    pattern = r"polynomial of (first|fourth) kind\s+eigenvalue targets used: min (\S+), max (\S+)"
    if not (found := re.search(pattern, _viewed(ksp))):
        return None
    lowest, highest = float(found[2]), float(found[3])
    weights = chebyshev.fourth_kind(sweeps, highest)
    if found[1] == "first":
        weights = chebyshev.first_kind(sweeps, lowest, highest)
    A = operator_map(space, ksp.getOperators()[0], ksp.getOptionsPrefix(), transposed=False)
    M = preconditioner_map(space, ksp.getPC(), transposed=False, project=True)
    return chebyshev.Polynomial(A, M, weights)


def _viewed(ksp: PETSc.KSP) -> str:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "view")
        viewer = PETSc.Viewer().createASCII(str(path), comm=ksp.comm)
        ksp.view(viewer)
        viewer.destroy()
        text = path.read_text() if ksp.comm.rank == 0 else None
    return str(ksp.comm.tompi4py().bcast(text))
