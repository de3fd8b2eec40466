"""The options of our KSP types, and those of PETSc's own that they refuse."""

from __future__ import annotations

from typing import Any

from petsc4py import PETSc

from mattypes.options import Option
from mattypes.petsc import settings

RESTART = Option("restart", "-ksp_gmres_restart", "Steps in a cycle", range(1, 2**15))
_GMRES = (
    RESTART,
    Option("breakdown_tolerance", "-ksp_gmres_breakdown_tolerance", "As for gmres", float),
    Option("flexible", "-ksp_gmres_flexible", "Let the preconditioner change, as fgmres", bool),
    *(
        Option(
            "refinement", flag, "Run Gram-Schmidt once or twice", ("refine_never", "refine_always")
        )
        for flag in ("-ksp_gmres_cgs_refinement_type", "-ksp_orthogonalization_cgs_refinement_type")
    ),
)

_OFF = ("0", "false", "no", "off")
# Each with the values that ask for nothing more than we do.
_FOR_ALL = {"ksp_check_norm_iteration": ("-1",), "ksp_lag_norm": _OFF}
_REFUSED: dict[str, dict[str, tuple[str, ...]]] = {
    "cgcuda": {
        "ksp_cg_type": ("hermitian", "symmetric")[
            : 1 if PETSc.ScalarType(0).dtype.kind == "c" else 2
        ],
        "ksp_cg_single_reduction": _OFF,
        "ksp_cg_radius": ("0",),
    },
    "gmrescuda": {
        "ksp_gmres_modifiedgramschmidt": _OFF,
        "ksp_orthogonalization": ("cgs",),
        "ksp_gmres_haptol": (),
        "ksp_gmres_krylov_monitor": _OFF,
        "ksp_fgmres_modifypcksp": _OFF,
    },
}


def refuse_unsupported(ksp: PETSc.KSP) -> None:
    prefix, name = ksp.getOptionsPrefix() or "", ksp.getType()
    database = PETSc.Options(prefix)
    for flag, harmless in (_FOR_ALL | _REFUSED.get(name, {})).items():
        if (
            database.hasName(flag)
            and (value := database.getString(flag, "")).lower() not in harmless
        ):
            given = f"-{prefix}{flag} {value}".strip()
            raise ValueError(f"{name} does not support {given}; PETSc's own {name[:-4]} does")


def of_gmres(ksp: PETSc.KSP) -> dict[str, Any]:
    """The keywords of the method that the options set."""
    prefix = ksp.getOptionsPrefix()
    settings.list_options(ksp, "Options of the solver gmrescuda", _GMRES)
    given = settings.given(_GMRES, prefix)
    chosen = {name: value for name, value in given.items() if value is not None}
    if "refinement" in chosen:
        chosen["reorthogonalize"] = chosen.pop("refinement") == "refine_always"
    PETSc.Options(prefix).hasName("ksp_gmres_preallocate")  # We always do, so it counts as used.
    return chosen
