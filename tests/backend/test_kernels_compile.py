"""Every kernel is declared, and compiles in every scalar type. This needs NVRTC and no GPU."""

import re
from pathlib import Path

import pytest

import mattypes
from mattypes.backend import declarations
from mattypes.formats.block_values import block_macros
from support import declared_kernels, package_files

PACKAGE = Path(mattypes.__file__).parent
FILES = [str(path) for path in package_files("*.cu")]
PLAIN, BLOCKS = block_macros(height=32), block_macros((3, 3), height=32, holes=True)
STRIPS = [
    {"A_ROWS": 1, "A_COLUMNS": 1, "B_COLUMNS": 1},
    {"A_ROWS": 6, "A_COLUMNS": 3, "B_COLUMNS": 6},
]
SPMM = {"PACKS": 2, "Y_PACK": 1, "IN_FLIGHT": 2, "WANTED_BLOCKS": 6}
BY_ROWS = SPMM | {
    "LANES": 8,
    "PACK": 1,
    "WHOLE_PASSES": True,
    "HAS_ADDENDS": True,
    "SCALES_X": True,
    "SUMS": True,
    "SHORT_STRIDES": False,
}
BY_COLUMNS = SPMM | {
    "LANES": 1,
    "PACK": 1,
    "WHOLE_PASSES": False,
    "HAS_ADDENDS": False,
    "SCALES_X": False,
    "SUMS": False,
    "SHORT_STRIDES": True,
}
PACKETS = {"THREADS": 256, "RESIDENT_BLOCKS": 2, "IN_FLIGHT": 2, "ROUNDS": 2, "CELLS": 1024}
MACROS = {
    "formats/pkt/symmetric/kernels.cu": [
        PLAIN | PACKETS | {"OWN_ORDER": False, "DOT": False},
        block_macros((3, 3), height=32) | PACKETS | {"OWN_ORDER": True, "DOT": True},
    ],
    "formats/pkt/symmetric/fused.cu": [PLAIN | PACKETS | {"OWN_ORDER": False, "SINGLE": True}],
    "solvers/krylov/cg.cu": [{}, {"COLUMN_COUNT": 5}],
    "formats/sliced/kernels.cu": [
        PLAIN | {"SLICE_THREADS": 32, "MIRRORED": True, "LOOKS_AHEAD": True, "DOT": False},
        PLAIN | {"SLICE_THREADS": 32, "MIRRORED": False, "LOOKS_AHEAD": False, "DOT": False},
        BLOCKS | {"SLICE_THREADS": 64, "MIRRORED": True, "LOOKS_AHEAD": False, "DOT": True},
        block_macros((2, 5), height=4)
        | {"SLICE_THREADS": 8, "MIRRORED": False, "LOOKS_AHEAD": False, "DOT": True},
    ],
    "formats/sliced/fused.cu": [
        PLAIN | {"SLICE_THREADS": 32, "MIRRORED": True, "SINGLE": False},
        BLOCKS | {"SLICE_THREADS": 64, "MIRRORED": False, "SINGLE": True},
    ],
    "formats/sliced/spmm.cu": [
        PLAIN | BY_ROWS | {"MIRRORED": True, "SINGLE": False, "CREW": 256, "ROWS": 2, "CHUNK": 8},
        BLOCKS | BY_COLUMNS | {"MIRRORED": False, "SINGLE": True, "CREW": 0, "ROWS": 1},
    ],
    "sparse/spmm.cu": [
        BY_ROWS | {"HEIGHT": 1, "WIDTH": 1, "SINGLE": False, "VALUE_PACK": 1, "SHUFFLED": True},
        BY_COLUMNS | {"HEIGHT": 3, "WIDTH": 6, "SINGLE": True, "VALUE_PACK": 1, "SHUFFLED": False},
    ],
    "formats/csrcuda/kernels.cu": [{"ITEMS_PER_THREAD": 8, "HUBS": hubs} for hubs in (0, 1)],
    "sparse/spgemm/hashing.cu": STRIPS,
    "sparse/spgemm/merging.cu": STRIPS[:1],
    "sparse/spgemm/expansion.cu": STRIPS[:1],
    "sparse/spgemm/expand_sort.cu": STRIPS,
    "sparse/triangular/packing.cu": [{"HEIGHT": 1, "LANES": 1}, {"HEIGHT": 3, "LANES": 8}],
    "sparse/triangular/substitution.cu": [
        {"HEIGHT": 1, "LANES": 1, "THREADS": 512},
        {"HEIGHT": 6, "LANES": 32, "THREADS": 256},
    ],
    "solvers/amg/spmv.cu": [{"HEIGHT": 1, "WIDTH": 1}, {"HEIGHT": 3, "WIDTH": 6}],
    "solvers/amg/prolongator_filter.cu": [{"VECTORS": 6}, {"VECTORS": 12}],
    "formats/long_rows/kernels.cu": [PLAIN, BLOCKS],
    "formats/pkt/kernels.cu": [
        {
            "THREADS": 512,
            "SHARED_SIZE": 2048,
            "ALL_SHARED": bits == 13,
            "BITS": bits,
            "IN_FLIGHT": 12,
        }
        for bits in (13, 16)
    ],
}


def kernels_of(file):
    kernels = [kernel for kernel in declared_kernels() if kernel.source.path == PACKAGE / file]
    assert kernels, f"no Kernel is declared for {file}"
    return kernels


@pytest.mark.parametrize("file", FILES)
def test_each_kernel_of_the_file_is_declared(file):
    kernels = kernels_of(file)
    defined = {name for kernel in kernels for name in declarations.kernel_names(kernel.source)}
    assert {kernel.name for kernel in kernels} == defined


def test_each_declared_kernel_has_its_file():
    files = {str(kernel.source.path.relative_to(PACKAGE)) for kernel in declared_kernels()}
    assert files == set(FILES)


def test_a_branch_that_may_be_discarded_has_braces():
    # Otherwise CUDA 13.0 can drop, with a discarded loop, the unrolled loop that follows it.
    bare = re.compile(r"if constexpr [^;{\n]*\n|[^#]else\s+(?:#pragma|for |while )")
    sources = {str(path): (PACKAGE / path).read_text() for path in package_files("*.cu*")}
    assert {file: found for file, text in sources.items() if (found := bare.findall(text))} == {}


def assert_compiles(nvrtc, file, dtype, macros, architecture):
    for kernel in kernels_of(file):
        cubin = nvrtc.build(kernel.program(dtype, **macros), architecture)
        assert cubin.startswith(b"\x7fELF")
        assert f".text.{kernel.name}\0".encode() in cubin  # The name is not mangled.
        assert kernel.signature(dtype).parameters


@pytest.mark.parametrize("file", FILES)
def test_compiles(file, dtype, nvrtc):
    for macros in MACROS.get(file, [{}]):
        assert_compiles(nvrtc, file, dtype, macros, "sm_90")


@pytest.mark.slow
@pytest.mark.parametrize("file", FILES)
def test_compiles_for_the_oldest_and_the_newest_gpu(file, dtype, nvrtc):
    for capability in min(nvrtc.capabilities()), max(nvrtc.capabilities()):
        macros = MACROS.get(file, [{}])[0]
        assert_compiles(nvrtc, file, dtype, macros, "sm_{}{}".format(*capability))
