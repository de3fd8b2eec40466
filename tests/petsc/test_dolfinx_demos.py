"""DOLFINx's own demos, unmodified, under -mattypes_accelerate.

Set DOLFINX_DEMOS to the folder python/demo in the source of the DOLFINx that is installed.
"""

import os
import re
from pathlib import Path

import pytest
from numpy.testing import assert_allclose

from support import run_python

FOLDER = Path(os.environ.get("DOLFINX_DEMOS", "")).resolve()
pytestmark = [
    pytest.mark.skipif("DOLFINX_DEMOS" not in os.environ, reason="no DOLFINX_DEMOS"),
    pytest.mark.slow,
]
# What each demo prints of its answer. Stokes's (D) leaves the pressure's constant open.
ANSWERS = {
    "poisson": None,
    "elasticity": r"Solution vector norm: (\S+)",
    "stokes": r"(?:\([ABC]\) Norm of pressure|Norm of velocity).*: (\S+)",
    "mixed-poisson": None,
    "navier-stokes": r"e_[up] = (\S+)",
    "cahn-hilliard": r"converged_reason=\d+ num_iterations=(\d+)",
}


@pytest.mark.parametrize("name", ANSWERS)
def test_a_demo(name, device, tmp_path):
    script, settings = FOLDER / f"demo_{name}.py", {"cwd": tmp_path, "timeout": 900}
    options = "-mattypes_accelerate", "-mattypes_device", device
    ours = run_python("-m", "mattypes", "run", script, *options, **settings)
    _, _, *table = ours.stderr[ours.stderr.index("the solves of this run") :].splitlines()
    # Mixed Poisson gives one field to hypre's AMS, which we lack.
    solvers = [line for line in table if not re.search(r"hypre's ams|_sigma_0_: ", line)]
    assert solvers
    assert all(re.search("the GPU|the host, in mattypes", line) for line in solvers), table
    assert "is repeated" not in ours.stderr
    if pattern := ANSWERS[name]:
        outputs = ours.stdout, run_python(script, **settings).stdout
        found, expected = (list(map(float, re.findall(pattern, output))) for output in outputs)
        assert expected
        assert_allclose(found, expected, rtol=1e-5)
