"""Which of our Krylov methods runs for a KSP, of one of our types or of PETSc's own."""

from __future__ import annotations

from typing import Any, NamedTuple

from petsc4py import PETSc

from mattypes.petsc import capi, solver_types

from ..core.operator import DeviceOperator
from ..core.space import VectorSpace
from ..core.state import Norm
from ..krylov.method import KrylovMethod, System
from ..krylov.pipecg import PetscPipelinedCg, PipelinedCg
from . import native_methods
from .unsupported import UnsupportedError

# KSPSolve does these things around the method, and an inner solve on the device would not.
_OPTIONS_OF_KSPSOLVE = "ksp_converged_reason", "ksp_converged_rate", "ksp_view", "ksp_guess_type"


class MethodChoice(NamedTuple):
    method: type[KrylovMethod]
    keywords: dict[str, Any]
    named_norm: Norm
    is_left: bool

    @property
    def norm(self) -> Norm:
        return self.method.petsc.norm_aliases.get(self.named_norm, self.named_norm)

    @property
    def b_norm_type(self) -> Norm | None:
        """PETSc's test measures b in the norm that is named, even where that is an alias."""
        return None if self.named_norm == self.norm else self.named_norm

    def system(self, space: VectorSpace, A: DeviceOperator, M: DeviceOperator) -> System:
        return System(space, A, M, self.norm, self.is_left)

    def make_method(self, system: System) -> KrylovMethod:
        constructor: Any = self.method
        return constructor(system, **self.keywords)


def is_named(ksp: PETSc.KSP) -> bool:
    """Whether the KSP has one of the types that our Krylov methods are registered as."""
    is_python = ksp.getType() == "python" or ("ksp", ksp.getType()) in solver_types.taken
    return is_python and hasattr(ksp.getPythonContext(), "method_type")


def choice_for(ksp: PETSc.KSP, *, transposed: bool) -> MethodChoice:
    """For a KSP that has been set up. It sends no message, and may raise UnsupportedError."""
    if is_named(ksp):
        context = ksp.getPythonContext()
        method, keywords = context.method_type, context.keywords
    else:
        method, keywords = native_methods.method_of(ksp, transposed=transposed)
    method = PetscPipelinedCg if method is PipelinedCg else method
    keywords = method.adapt_keywords(keywords, ksp.getTolerances()[3])
    norm, is_left = Norm(ksp.getNormType()), ksp.getPCSide() == PETSc.PC.Side.LEFT
    choice = MethodChoice(method, keywords, norm, is_left)
    if (choice.norm, is_left) not in method.supported_norms(keywords):
        side = "left" if is_left else "right"
        reason = f"{ksp.getType()} has the {norm.name.lower()} norm and its PC on the {side}"
        raise UnsupportedError(reason, "use its default norm and side")
    return choice


def check_inner(ksp: PETSc.KSP) -> None:
    """Raise UnsupportedError if `ksp` does more than an operator on the device can."""
    for feature in extras_of(ksp, allows_guess=False):
        raise UnsupportedError(f"an inner solver has {feature}")


def extras_of(ksp: PETSc.KSP, *, allows_guess: bool) -> list[str]:
    """What KSPSolve does for `ksp` besides running its method."""
    database, handle = PETSc.Options(ksp.getOptionsPrefix()), ksp.handle
    has_guess = ksp.getInitialGuessKnoll() or (ksp.getInitialGuessNonzero() and not allows_guess)
    extras = {f"-{name}": database.hasName(name) for name in _OPTIONS_OF_KSPSOLVE} | {
        "a monitor": capi.ksp.has_monitors(handle),
        "a convergence test of the script's": not capi.ksp.convergence_test(handle)[0],
        "setPreSolve": ksp.getAttr("__presolve__"),
        "setPostSolve": ksp.getAttr("__postsolve__"),
        "a nonzero initial guess": has_guess,
        "-ksp_diagonal_scale": capi.ksp.scales_diagonally(handle),
        "a preconditioner that has failed": ksp.getPC().getFailedReason(),
    }
    return [feature for feature, is_there in extras.items() if is_there]
