"""Conjugate gradients that go on with an indefinite matrix, as SciPy's do, and often converge."""

from __future__ import annotations

from ..solvers.core.workspace import Workspace, fused_kernel
from ..solvers.krylov.cg import CgState, ConjugateGradients


class LenientCg(ConjugateGradients):
    """CG stops when p^H A p changes its sign, so this one keeps no earlier value to compare."""

    def iterate(self) -> None:
        self.workspace.run_always(forget_curvature, threads=1)
        super().iterate()


@fused_kernel(CgState)
def forget_curvature(workspace: Workspace) -> None:
    workspace.state.curvature = 0
