"""The upload benchmark runs, on a matrix too small for its times to matter."""

import numpy as np
import pytest

from benchmarks import problems

PETSc = pytest.importorskip("petsc4py.PETSc")

from benchmarks import upload  # noqa: E402


@pytest.mark.skipif(PETSc.ScalarType != np.float64, reason="the suite is in float64")
def test_every_copy_and_path_gets_a_row(gpu, options, capsys):
    options(mattypes_device="cuda")
    upload.report(problems.TINY)
    table = capsys.readouterr().out
    assert (table.count("copy "), table.count("`mult`")) == (4, 4)
