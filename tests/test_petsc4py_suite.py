"""petsc4py's own tests and demos, with their matrices multiplied by ours.

Set PETSC4PY_SOURCE to the unpacked source package of the petsc4py that is installed.
"""

import os
import re
from pathlib import Path

import pytest

from support import run_python

SOURCE = Path(os.environ.get("PETSC4PY_SOURCE", "")).resolve()
pytestmark = pytest.mark.skipif("PETSC4PY_SOURCE" not in os.environ, reason="no PETSC4PY_SOURCE")

COUNTING = """
import atexit, runpy, sys, mattypes
atexit.register(lambda: print("our products:", mattypes.stats()["mults"], flush=True))
sys.argv.pop(0)
sys.path.insert(0, ".")
runpy.run_path(sys.argv[0], run_name="__main__")
"""
DEMOS = [
    "poisson2d/poisson2d.py",
    "legacy/kspsolve/test_mat_ksp.py",
    "legacy/kspsolve/test_mat_cg.py",
    "legacy/binary-io/matvecio.py",
    "legacy/bratu3d/bratu3d.py",
    "legacy/ode/heat.py",
    "legacy/petsc-examples/ksp/ex2.py",
    "legacy/petsc-examples/ksp/ex23.py",
]


def run(script, *arguments, type_name, device, ranks=1):
    options = f"-mat_type {type_name} -dm_mat_type {type_name} -mat_seqaij_type seqaij{type_name}"
    options += f" -mattypes_device {device} {os.environ.get('PETSC_OPTIONS', '')}"
    command = "-c", COUNTING, script.name, *arguments
    result = run_python(*command, ranks=ranks, cwd=script.parent, PETSC_OPTIONS=options)
    return int(re.search(r"our products: (\d+)", result.stdout)[1]), result


@pytest.mark.parametrize("name", ["test_mat_aij", "test_ksp", "test_mat_fact"])
def test_its_tests(name, type_name, device):
    runner = SOURCE / "test" / "runtests.py"
    _, result = run(runner, "-i", f"{name}$", type_name=type_name, device=device)
    assert re.search(r"Ran [1-9]\d* tests", result.stderr)


@pytest.mark.parametrize("demo", DEMOS)
def test_its_demos(demo, type_name, device):
    products, _ = run(SOURCE / "demo" / demo, type_name=type_name, device=device)
    assert products
