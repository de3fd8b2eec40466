"""`mattypes info`: describe the installation, or the matrix in a file."""

import platform
import re
from importlib import metadata
from typing import Any

import mattypes

from . import plots, single_rank
from .arguments import (
    FILE_FLAGS,
    FILE_FLAGS_HELP,
    FORMATS_HELP,
    file_and_options,
    file_keywords,
    files_among,
    option_files,
)
from .output import json_document, print_table

USAGE = f"""\
usage: mattypes info [FILE] [options]

Without FILE, lists the library versions, PETSc's build, the GPU, the matrix types, the solvers
and the bundled option files. With FILE, describes the structure of its matrix, and says which
type autocuda chooses for that matrix and why.

{FORMATS_HELP}

{FILE_FLAGS_HELP}
  -plot <file>: draw the sparsity pattern and row lengths, as .png, .pdf or .svg
  -mattypes_device <auto>: the device for which autocuda chooses
  -json: print one JSON document instead of text"""

_LIBRARIES = (
    "numpy",
    "scipy",
    "numba",
    "pyarrow",
    "pymetis",
    "mpi4py",
    "petsc4py",
    "pycuda",
    "cupy",
    "matplotlib",
)


def main(arguments: list[str]) -> int:
    if single_rank.is_idle_rank(starts_petsc=not files_among(arguments)):
        return 0
    as_json = "-json" in arguments
    with json_document(as_json) as document:
        file, options = file_and_options(
            "info", arguments, "-plot", "-mattypes_device", *FILE_FLAGS
        )
        if file is not None:
            document.update(_describe_file(file, options, quiet=as_json))
        elif "-plot" in options:
            raise ValueError("-plot draws a matrix: write mattypes info FILE -plot PICTURE")
        elif given := file_keywords(options):
            raise ValueError(f"-{min(given)} is for a matrix file, but none was given")
        else:
            document.update(_installation())
            if not as_json:
                _print_installation(document)
    return 0


def _describe_file(path: str, options: dict[str, str], *, quiet: bool) -> dict[str, Any]:
    from ..io import read_matrix
    from .structure import format_structure, structure

    picture, device = options.get("-plot"), options.get("-mattypes_device")
    if picture is not None:
        plots.check_ready(picture, path)
    matrix = read_matrix(path, **file_keywords(options))
    facts = structure(matrix)
    if not quiet:
        print_table([("file", path), *format_structure(facts)])
    if picture is not None:
        from .plots import pattern

        plots.save(pattern.draw(matrix, path), picture)
    with mattypes.create("autocuda", matrix, device=device) as A:
        layout = A.describe()
    if not quiet:
        print_table([("layout", layout)])
    best_type = re.findall(r"chose (\w+)", layout)[0]
    return {"file": path, **facts, "best_type": best_type, "layout": layout}


def _installation() -> dict[str, Any]:
    from ..backend import cache
    from ..core.registry import solvers, types

    return {
        "versions": _versions(),
        **_petsc_build(),
        **_gpu(),
        "kernel_cache": str(cache.folder()),
        "types": {
            name: {
                "help": _first_line(kind.__doc__ or ""),
                "options": {option.flag: option.help for option in kind.options},
            }
            for name, kind in types().items()
        },
        "solvers": [{"kind": s.kind, "name": s.name, "help": s.help} for s in solvers()],
        "option_files": {
            name: _first_line(path.read_text()).lstrip("# ")
            for name, path in option_files().items()
        },
    }


def _print_installation(found: dict[str, Any]) -> None:
    print_table((name, version or "not installed") for name, version in found["versions"].items())
    petsc = f"none: {found['why_no_petsc']}"
    if build := found["petsc"]:
        petsc = "{version}, {scalars} scalars, {index_bits}-bit indices, ".format(**build)
        petsc += "with CUDA" if build["cuda"] else "without CUDA"
    gpu = found["gpu"] or f"none: {found['why_no_gpu']}"
    print_table([("PETSc", petsc), ("GPU", gpu), ("kernel cache", found["kernel_cache"])])
    for name, kind in found["types"].items():
        print(f"\n-mat_type {name}: {kind['help']}")
        print_table(((f"  {flag}", text) for flag, text in kind["options"].items()), width=30)
    print()
    print_table(((f"-{s['kind']}_type {s['name']}", s["help"]) for s in found["solvers"]), width=30)
    print("\n-options_file")
    print_table(((f"  {name}", text) for name, text in found["option_files"].items()), width=30)


def _versions() -> dict[str, str | None]:
    # CuPy's wheels are named after their CUDA, as in cupy-cuda12x.
    installed = {
        (each.name or "").lower().partition("-cuda")[0]: each
        for each in reversed(list(metadata.distributions()))
    }
    return {
        "mattypes": mattypes.__version__,
        "python": platform.python_version(),
        **{name: installed[name].version if name in installed else None for name in _LIBRARIES},
        "nvrtc": _nvrtc_version(),
    }


def _nvrtc_version() -> str | None:
    from ..backend import nvrtc

    try:
        return "{}.{}".format(*nvrtc.version())
    except OSError:
        return None


def _petsc_build() -> dict[str, Any]:
    import numpy as np

    try:
        PETSc = single_rank.start_petsc()
    except (ImportError, RuntimeError) as error:
        return {"petsc": None, "why_no_petsc": str(error)}
    build = {
        "version": ".".join(map(str, PETSc.Sys.getVersion())),
        "scalars": str(np.dtype(PETSc.ScalarType)),
        "index_bits": np.iinfo(PETSc.IntType).bits,
        "cuda": bool(PETSc.Sys.hasExternalPackage("cuda")),
    }
    return {"petsc": build, "why_no_petsc": None}


def _gpu() -> dict[str, str | None]:
    from ..backend import select

    try:
        return {"gpu": select("cuda").description, "why_no_gpu": None}
    except RuntimeError as error:
        return {"gpu": None, "why_no_gpu": str(error)}


def _first_line(text: str) -> str:
    return text.strip().partition("\n")[0]
