"""The suite's measurements run, on a matrix too small for their times to matter."""

import numpy as np
import pytest

from benchmarks import problems

PETSc = pytest.importorskip("petsc4py.PETSc")

from benchmarks.case import Case  # noqa: E402

pytestmark = pytest.mark.skipif(PETSc.ScalarType != np.float64, reason="the suite is in float64")


@pytest.fixture
def case():
    return Case(problems.Problem("", problems.grid(6, 2), block=3).matrix(np))


def test_on_host_vectors(case, device, options):
    options(mattypes_device=device)
    assert case.on_host_vectors("sellcuda") > 0
    assert case.on_host_vectors() > 0
    assert case.aij.getType() == "seqaij"


@pytest.mark.gpu
def test_on_cuda_vectors(gpu, case, options):
    times = case.with_cusparse(gpu.xp, block=3)
    assert {f"cuSPARSE {name}" for name in ("CSR 1", "SELL 32", "BSR by rows")} <= set(times)
    if PETSc.Sys.hasExternalPackage("cuda"):
        options(mattypes_device="cuda")
        assert case.on_gpu(gpu.xp, "sellcuda", set_ups=2).bytes_per_entry > 4
        assert case.on_gpu(gpu.xp, "aijcusparse").layout == ""
