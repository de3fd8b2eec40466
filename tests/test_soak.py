"""A long simulation holds no more memory at its end than near its start."""

import json
from pathlib import Path

import pytest

from support import run_python

pytest.importorskip("petsc4py")


def test_ten_thousand_reassemblies_and_solves(device):
    program = Path(__file__).with_name("programs") / "soak.py"
    lines = run_python(program, 10_000, device, timeout=900).stdout.splitlines()
    print(*lines, sep="\n")
    _, early, *_, last = map(json.loads, lines)
    assert last["products"] > early["products"] + 8000
    assert last["host"] < early["host"] + 2**21
    assert last["objects"] < early["objects"] + 200
    assert last.get("device", 0) <= early.get("device", 0) + 2**16
    # This sees graphs and PETSc's vectors too, but needs a card on which nothing else starts.
    assert last.get("card", 0) <= early.get("card", 0) + 2**23
