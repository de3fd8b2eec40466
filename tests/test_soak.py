"""A long simulation holds no more memory at its end than near its start."""

import json
from pathlib import Path

import pytest

from support import run_python

pytest.importorskip("petsc4py")


@pytest.mark.parametrize(
    "count", [1000, pytest.param(10_000, marks=[pytest.mark.slow, pytest.mark.alone])]
)
def test_many_reassemblies_and_solves(count, device):
    program = Path(__file__).with_name("programs") / "soak.py"
    lines = run_python(program, count, device, timeout=900).stdout.splitlines()
    print(*lines, sep="\n")
    _, early, *_, last = map(json.loads, lines)
    assert last["products"] > early["products"] + 0.8 * count
    assert last["host"] < early["host"] + 2**21
    assert last["objects"] < early["objects"] + 200
    assert last.get("device", 0) <= early.get("device", 0) + 2**16
    # This sees graphs and PETSc's vectors too, but other processes on the GPU would move it, and
    # the quick tier runs several.
    if count == 10_000:
        assert last.get("card", 0) <= early.get("card", 0) + 2**23
