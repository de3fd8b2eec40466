"""The rules of docs/architecture.md that the code can be held to."""

import ast
import functools
import graphlib
import importlib.util
import re
from pathlib import Path

import pytest

import mattypes
from support import package_files

PACKAGE = Path(mattypes.__file__).parent
MODULES = {
    ".".join(("mattypes", *file.with_suffix("").parts)).removesuffix(".__init__"): file
    for file in package_files("*.py")
}
# Each part may import those of the lines above its own.
LAYERS = [
    "backend io gallery",
    "sparse",
    "core",
    "formats petsc",
    "api",
    "solvers.core",
    "solvers.krylov solvers.blocks",
    "solvers.preconditioners",
    "solvers.amg solvers.direct solvers.least_squares solvers.petsc",
    "solvers.eigen solvers.automatic",
    "solvers.registration",
    "solvers",
    "__init__",
    "linalg torch",
    "cli",
    "__main__",
]
LEVEL = {part: level for level, parts in enumerate(LAYERS) for part in parts.split()}
# Those of petsc4py, PyCUDA and PyTorch that have no public equivalent, and of the standard library.
FOREIGN_PRIVATE_MEMBERS = {"_initialize", "_launch_kernel", "_C", "_indices", "_values"}
FOREIGN_PRIVATE_MEMBERS |= {
    "_make_wrapper_subclass",
    "_is_zerotensor",
    "_asdict",
    "_exit",
    "_replace",
    "_thread",
}


@functools.cache
def nodes(module):
    return list(ast.walk(ast.parse((PACKAGE / MODULES[module]).read_text())))


def imported_names(module):
    """Also those that are imported inside functions, or only for type checks."""
    package = ".".join(("mattypes", *MODULES[module].parts[:-1]))
    for node in nodes(module):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            source = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{source}.{alias.name}" for alias in node.names)


def imported_modules(module):
    ours = [name for name in imported_names(module) if name.partition(".")[0] == "mattypes"]
    return {name if name in MODULES else name.rpartition(".")[0] for name in ours}


def part_of(module):
    names = module.split(".")[1:]
    return next((p for p in (".".join(names[:2]), *names[:1]) if p in LEVEL), "__init__")


def test_no_imports_form_a_circle():
    graph = {module: imported_modules(module) for module in MODULES}
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) == len(MODULES)


@pytest.mark.parametrize("module", MODULES)
def test_imports_follow_the_layers(module):
    own = part_of(module)
    for other in imported_modules(module):
        assert part_of(other) == own or LEVEL[part_of(other)] < LEVEL[own], other
    for name in imported_names(module):
        top = name.partition(".")[0]
        assert top not in ("pycuda", "cupy", "cupyx", "numba", "cuda") or own == "backend", name
        assert top != "nvmath" or own == "backend", name
        assert top != "petsc4py" or own in ("petsc", "solvers.petsc", "cli"), name
        assert top != "mpi4py" or not own.startswith("solvers"), name
        assert top != "ctypes" or own in ("backend", "io") or ".capi." in module, name


def test_no_matrix_type_imports_another():
    types = {
        f"mattypes.formats.{name}" for name in ("sellcuda", "bsr", "pkt", "csrcuda", "autocuda")
    }
    for module in MODULES:
        if (own := ".".join(module.split(".")[:3])) in types:
            folders = {".".join(other.split(".")[:3]) for other in imported_modules(module)}
            assert folders & types <= {own}, module


@pytest.mark.parametrize("module", MODULES)
def test_no_private_member_of_another_module_is_used(module):
    used = {name.rpartition(".")[2] for name in imported_names(module)}
    defined = set(FOREIGN_PRIVATE_MEMBERS)
    for node in nodes(module):
        if isinstance(node, ast.Attribute):
            is_defined = isinstance(node.ctx, ast.Store) and ast.unparse(node.value) == "self"
            (defined if is_defined else used).add(node.attr)
        elif isinstance(node, ast.FunctionDef | ast.ClassDef):
            defined.add(node.name)
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            defined.add(node.id)
    assert not {name for name in used - defined if re.match("_[^_]", name)}


def test_the_mask_has_one_owner():
    writers = [name for name, file in MODULES.items() if "._mask" in (PACKAGE / file).read_text()]
    assert writers == ["mattypes.core.offload"]
