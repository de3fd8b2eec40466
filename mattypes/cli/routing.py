"""Whether `mattypes solve` chooses its own solver, or leaves the solve to PETSc."""

import os
from importlib.util import find_spec
from pathlib import Path

from ..backend import launcher
from .arguments import FILE_FLAGS, files_among, pair_up

STAND_ALONE_FLAGS = ("-rhs", "-solution", "-plot", "-mattypes_device", *FILE_FLAGS)
_PETSC_VARIABLES = ("PETSC_OPTIONS", "PETSC_OPTIONS_YAML")


def why_petsc(arguments: list[str]) -> str | None:
    """What asks for PETSc, or None if nothing does."""
    for flag, _ in pair_up(arguments):
        if flag not in (None, "-json", *STAND_ALONE_FLAGS):
            return f"the option {flag}"
    if not files_among(arguments):
        return "a solve with no FILE"
    if launcher.has_mpi_peers():
        return "a solve on several ranks"
    # Options that are set for every program on a machine are no reason to fail without PETSc.
    standing = _standing_options()
    return standing if standing and find_spec("petsc4py") else None


def _standing_options() -> str | None:
    files = Path("~/.petscrc").expanduser(), Path(".petscrc"), Path("petscrc")
    found = [*filter(os.environ.get, _PETSC_VARIABLES), *map(str, filter(Path.is_file, files))]
    return found[0] if found else None
