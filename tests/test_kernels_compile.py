"""Every CUDA file compiles, in every scalar type. This needs nvcc and no GPU."""

import os
from pathlib import Path

import pytest

import mattypes
from mattypes.backend import nvcc

PACKAGE = Path(mattypes.__file__).parent
SOURCES = sorted(str(path.relative_to(PACKAGE)) for path in PACKAGE.rglob("*.cu"))
SHAPES = {
    "formats/sellcuda/kernels.cu": [
        {"HEIGHT": 32, "THREADS_PER_ROW": 1},
        {"HEIGHT": 4, "THREADS_PER_ROW": 2},
        {"HEIGHT": 32, "THREADS_PER_ROW": 32},
    ]
}


@pytest.mark.parametrize("source", SOURCES)
def test_compiles(source, dtype):
    if nvcc.find() is None and os.environ.get("MATTYPES_REQUIRE_NVCC") != "1":
        pytest.skip("no nvcc")
    builds = [("sm_90", shape) for shape in SHAPES.get(source, [{}])]
    for architecture, shape in [*builds, ("sm_75", builds[0][1])]:
        assert nvcc.build(PACKAGE / source, architecture, dtype, shape).startswith(b"\x7fELF")
