"""What a first multigrid solve compiles, which decides how long it takes with empty caches."""

import json

import pytest

from support import run_python

PROGRAM = """
import json, sys
from simulated_gpu import compilations
import mattypes.cli
try:
    sys.exit(mattypes.cli.main())
finally:
    found = [compilations.OPERATIONS, compilations.REDUCTIONS, "numba" in sys.modules]
    print("COMPILED", json.dumps(found), "COMPILED")  # PETSc may print after it.
"""
MOST_OPERATIONS = 90


def test_a_first_amgcuda_solve_compiles_little(simulate):
    pytest.importorskip("petsc4py")
    problem = "-problem", "poisson", "-dim", 3, "-n", 24
    result = simulate("-c", PROGRAM, "solve", *problem, "-options_file", "cgcuda-amgcuda")
    operations, reductions, uses_numba = json.loads(result.stdout.split("COMPILED")[1])
    assert not reductions, "use max() for any(), min() for all(), and sum integers as int64"
    assert 0 < len(operations) <= MOST_OPERATIONS, json.dumps(operations, indent=0)
    assert not uses_numba


AHEAD = """
import os, threading
from mattypes.backend import cache, nvrtc
from mattypes.solvers.amg.pmis import add_counts
from mattypes.solvers.amg.first_solve import FIRST_SOLVE_KERNELS

compiled, compile_one = [], nvrtc._compile
nvrtc._compile = lambda program, *rest: compiled.append(program) or compile_one(program, *rest)
programs = [kernel.program(float) for kernel in FIRST_SOLVE_KERNELS]
nvrtc.expect(programs, "sm_90")
for program in add_counts.program(float), *programs[::-2]:
    assert nvrtc.build(program, "sm_90").startswith(b"\\x7fELF")
for thread in threading.enumerate()[1:]:
    thread.join()
print(len(programs), len(compiled), len(os.listdir(cache.folder())))
"""


def test_expected_kernels_are_compiled_ahead_and_only_once(nvrtc, tmp_path):
    for is_cold in True, False:
        output = run_python("-c", AHEAD, MATTYPES_CACHE_DIR=tmp_path).stdout
        expected, compiled, cached = map(int, output.split())
        assert (compiled, cached) == (is_cold * (expected + 1), expected + 1)
