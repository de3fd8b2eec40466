"""SciPy's own tests of the functions that `mattypes.linalg` has too, run on ours.

Set SCIPY_TESTS to the folder into which a wheel of the installed SciPy is unpacked. The known
differences are listed in ours_in_scipy.py.
"""

import os
import re
import shutil
from pathlib import Path

import pytest
from lu_support import require_cudss

from support import run_python

SOURCE = Path(os.environ.get("SCIPY_TESTS", "")).resolve() / "scipy"
pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif("SCIPY_TESTS" not in os.environ, reason="no SCIPY_TESTS"),
]
ON_THE_HOST = "from mattypes import backend; backend._has_gpu = lambda: False\n"
PYTEST = "import sys, pytest; sys.exit(pytest.main(sys.argv[1:]))"


@pytest.mark.parametrize("name", ["iterative", "minres", "lsqr", "lsmr", "linsolve", "lobpcg"])
def test_its_tests(name, device, tmp_path):
    if name == "linsolve":
        require_cudss(device)
    # Where they lie, the tests would import the wheel's SciPy in place of the installed one.
    for folder in "_isolve", "_dsolve", "_eigen/lobpcg":
        tests = SOURCE / "sparse" / "linalg" / folder / "tests"
        shutil.copytree(tests, tmp_path / "suite", dirs_exist_ok=True)
    shutil.copy(SOURCE / "conftest.py", tmp_path)
    shutil.copy(Path(__file__).with_name("ours_in_scipy.py"), tmp_path)
    program = ON_THE_HOST * (device == "cpu") + PYTEST
    arguments = "-q", "-p", "ours_in_scipy", f"suite/test_{name}.py"
    report = run_python("-c", program, *arguments, cwd=tmp_path, timeout=900).stdout
    print(report.splitlines()[-1])
    assert re.search(r"\b[1-9]\d* passed", report)
