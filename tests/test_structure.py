"""The rules of docs/architecture.md that the code can be held to."""

import ast
import importlib.util
from pathlib import Path

import pytest

import mattypes
from support import package_files

PACKAGE = Path(mattypes.__file__).parent
FILES = package_files("*.py")
# Each part may import those of the lines above its own.
LAYERS = [
    {"counters", "locking", "options", "io", "gallery"},
    {"backend"},
    {"ops"},
    {"layout", "vectors", "long_rows"},
    {"sliced"},
    {"device_copy", "registry"},
    {"offload"},
    {"matrix"},
    {"formats", "assembly", "products"},
    {"petsc"},
    {"api"},
    {"solvers"},
    {"__init__"},
    {"cli"},
    {"__main__"},
]
LEVEL = {part: level for level, parts in enumerate(LAYERS) for part in parts}
UPWARDS = {("matrix", "petsc"), ("matrix", "products")}  # Matrix.to_petsc, and A @ B


def imports(file):
    package = ".".join(("mattypes", *file.parts[:-1]))
    for node in ast.walk(ast.parse((PACKAGE / file).read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("file", FILES, ids=str)
def test_imports_run_one_way(file):
    own = file.parts[0].removesuffix(".py")
    for name in imports(file):
        top, *rest = name.split(".")
        if top == "mattypes":
            part = rest[0] if rest and rest[0] in LEVEL else "__init__"
            assert part == own or LEVEL[part] < LEVEL[own] or (own, part) in UPWARDS, name
            assert not part == own == "formats" or rest[1] == file.parts[1], name
        assert top not in ("pycuda", "cupy", "cupyx", "numba") or own == "backend", name
        assert top != "petsc4py" or own in ("petsc", "cli") or "petsc" in file.parts, name
        assert top != "ctypes" or str(file) in (
            "petsc/capi.py",
            "backend/context.py",
            "backend/cuda.py",
            "backend/driver.py",
            "backend/cusparse.py",
            "backend/graphs.py",
            "backend/libcuda.py",
            "backend/streams.py",
            "io/matrix_market/parsing.py",  # libc's strcspn
        ), name


def test_the_mask_has_one_owner():
    writers = [str(file) for file in FILES if "._mask" in (PACKAGE / file).read_text()]
    assert writers == ["offload.py"]
