"""`mattypes info`: what is installed, found and registered, or what a matrix file holds."""

import platform
from collections.abc import Iterable, Iterator
from importlib import metadata

import mattypes
from mattypes.cli.arguments import option_files

USAGE = """\
usage: mattypes info [FILE]

Without FILE: the versions, PETSc's build, the GPU, the matrix types and the ready option files.
With FILE: the structure of its matrix, and the type that autocuda picks for it, and why."""

_LIBRARIES = ("numpy", "scipy", "numba", "pymetis", "mpi4py", "petsc4py", "pycuda", "cupy")


def main(arguments: list[str]) -> int:
    if len(arguments) > 1 or any(word.startswith("-") for word in arguments):
        raise ValueError(f"info takes one matrix file or nothing, not {' '.join(arguments)}")
    if arguments:
        _describe_file(arguments[0])
    else:
        _describe_installation()
    return 0


def _describe_file(path: str) -> None:
    from mattypes.cli.structure import structure
    from mattypes.io import read_matrix

    matrix = read_matrix(path)
    _print_table([("file", path), *structure(matrix)])
    with mattypes.create("autocuda", matrix) as A:
        _print_table([("layout", A.describe())])


def _describe_installation() -> None:
    from mattypes.backend import cache
    from mattypes.registry import solvers, types

    _print_table([("mattypes", mattypes.__version__), ("python", platform.python_version())])
    _print_table(_library_versions())
    _print_table([("PETSc", _petsc_build()), ("GPU", _gpu()), ("kernel cache", cache.folder())])
    for name, kind in types().items():
        title = (kind.__doc__ or "").strip().partition("\n")[0]
        print(f"\n-mat_type {name}: {title}")
        _print_table(((f"  {option.flag}", option.help) for option in kind.options), width=30)
    print()
    _print_table(((f"-{s.kind}_type {s.name}", s.help) for s in solvers()), width=30)
    print("\n-options_file")
    for name, path in option_files().items():
        title = path.read_text().partition("\n")[0].lstrip("# ")
        _print_table([(f"  {name}", title)], width=30)


def _library_versions() -> Iterator[tuple[str, str]]:
    # CuPy's wheels are named after their CUDA, as in cupy-cuda12x.
    installed = {
        (each.name or "").lower().partition("-cuda")[0]: each
        for each in reversed(list(metadata.distributions()))
    }
    for name in _LIBRARIES:
        yield name, installed[name].version if name in installed else "not installed"


def _petsc_build() -> str:
    import numpy as np

    try:
        from petsc4py import PETSc
    except (ImportError, RuntimeError) as error:
        return f"none: {error}"
    version = ".".join(map(str, PETSc.Sys.getVersion()))
    cuda = "with" if PETSc.Sys.hasExternalPackage("cuda") else "without"
    scalar, bits = np.dtype(PETSc.ScalarType), np.iinfo(PETSc.IntType).bits
    return f"{version}, {scalar} scalars, {bits}-bit indices, {cuda} CUDA"


def _gpu() -> str:
    from mattypes.backend import select

    try:
        return select("cuda").description
    except RuntimeError as error:
        return f"none: {error}"


def _print_table(rows: Iterable[tuple[str, object]], width: int = 15) -> None:
    for label, value in rows:
        print(f"{label:<{width - 1}} {value}", flush=True)
