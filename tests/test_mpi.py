"""The PETSc tests again, with their matrices split over several ranks."""

import itertools
import re
from pathlib import Path

import pytest

from petsc_support import needs_wide_indices
from support import run_python


@pytest.mark.parametrize(
    ("name", "ranks"),
    [
        *itertools.product(["named", "shell", "solvers", "qr"], [2, 3]),
        *itertools.product(["krylov", "multigrid"], [2, 3, 4]),
        pytest.param("wide_indices", 2, marks=needs_wide_indices),
    ],
)
def test_on_several_ranks(name, ranks, device):
    tests = Path(__file__).with_name(f"test_petsc_{name}.py")
    quiet = "-q", "--color=no", "--tb=short", "-p", "no:cacheprovider"
    chosen = "gpu" if device == "cuda" else "not gpu"
    result = run_python("-m", "pytest", *quiet, "-m", chosen, tests, ranks=ranks, timeout=900)
    assert len(re.findall(r"\d+ passed", result.stdout)) == ranks
