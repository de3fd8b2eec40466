"""`mattypes bench`. No test here depends on how long anything takes."""

import importlib.util
import json
import re
from contextlib import contextmanager

import numpy as np
import pytest
import scipy.io
from scipy import sparse

from mattypes.cli.bench.on_arrays import block_side
from mattypes.cli.bench.timing import WrongResultError
from mattypes.cli.bench.workload import Trial, Workload
from mattypes.core import registry
from support import run_python

WITHOUT_PETSC = "sys.modules['petsc4py'] = None"
FAULTY_TYPES = """
import mattypes
csr = mattypes.core.registry.lookup("csrcuda")

@mattypes.register
class Picky(csr):
    name = "picky"
    def __init__(self, source):
        raise ValueError("picky takes only square matrices")

@mattypes.register
class Idle(csr):
    name = "idle"
    def host_product(self, backend, values):
        return lambda *operands: None
"""


def in_blocks(dtype=float):
    """120 x 90, of 3 x 3 blocks, with some rows empty."""
    random = np.random.default_rng(0)
    matrix = sparse.csr_array(np.kron(random.random((40, 30)) < 0.08, np.ones((3, 3), dtype)))
    matrix.data *= random.standard_normal(matrix.data.view(float).size).view(dtype)
    return matrix


@pytest.fixture
def bench(tmp_path):
    def run(line, dtype=float, before="", **settings):
        scipy.io.mmwrite(tmp_path / "A.mtx", in_blocks(dtype))
        program = f"import sys\n{before}\nfrom mattypes.cli import main\nsys.exit(main())"
        return run_python("-c", program, "bench", "A.mtx", *line.split(), cwd=tmp_path, **settings)

    return run


def rows_on(vectors, result):
    rows = json.loads(result.stdout, parse_constant=pytest.fail)["results"]
    return {row["name"]: row for row in rows if row["vectors"] == vectors}


def check_figures(rows):
    timed = [row for row in rows.values() if row["why_not"] is None]
    best = min(row["product_seconds"] for row in timed if row["peer"])
    for row in timed:
        assert row["ratio"] == best / row["product_seconds"]
        assert row["set_up_seconds"] > 0


def petsc_facts():
    """PETSc's scalar type, or None if there is no PETSc, and whether PETSc has CUDA."""
    if importlib.util.find_spec("petsc4py") is None:
        return None, False
    from petsc4py import PETSc

    return np.dtype(PETSc.ScalarType).name, PETSc.Sys.hasExternalPackage("cuda")


def test_every_type_and_host_baseline_is_timed_once_under_mpiexec(bench):
    pytest.importorskip("petsc4py")
    result = bench("-json -mattypes_device cpu", petsc_facts()[0], ranks=2)
    rows = rows_on("host", result)
    assert set(rows) == {"SciPy", "aij", *registry.types()}
    assert [row["why_not"] for row in rows.values()] == [None] * len(rows)
    assert {row["through"] for name, row in rows.items() if name != "SciPy"} == {"petsc4py"}
    check_figures(rows)
    reasons = {name: row["why_not"] for name, row in rows_on("gpu", result).items()}
    baselines = "aijcusparse", "seqsellcuda", "cuSPARSE"
    assert reasons == dict.fromkeys(baselines, "-mattypes_device is cpu")


@pytest.mark.slow
def test_petsc_is_skipped_for_another_scalar_type(bench):
    pytest.importorskip("petsc4py")
    other = float if petsc_facts()[0] == "complex128" else complex
    rows = rows_on("host", bench("-json -mat_type csrcuda -mattypes_device cpu", other))
    assert "this PETSc's scalars are" in rows["aij"]["why_not"]
    assert (rows["csrcuda"]["through"], rows["csrcuda"]["why_not"]) == ("NumPy", None)


def test_the_tables_say_why_a_row_has_no_time(bench):
    before = WITHOUT_PETSC + FAULTY_TYPES
    result = bench(
        "-mat_type picky,idle,csrcuda", before=before, check=False, CUDA_VISIBLE_DEVICES=""
    )
    assert result.returncode == 1, result.stderr
    lines = {line.split()[0]: line for line in result.stdout.splitlines() if line}
    assert "not timed: petsc4py cannot be used" in lines["aij"]
    assert "not timed: cannot use the GPU, as" in lines["cuSPARSE"]
    assert "not timed: picky takes only square matrices" in lines["picky"]
    assert "not timed: idle differs from SciPy in 120 of 120 entries" in lines["idle"]
    assert lines["SciPy"].split()[-2] == "1.00"
    assert lines["csrcuda"].split()[1] == "NumPy"


@pytest.mark.slow
def test_timing_none_of_our_types_is_an_error(bench):
    result = bench("-mat_type picky -mattypes_device cpu", before=FAULTY_TYPES, check=False)
    assert result.returncode == 2
    assert "none of the types could be timed: picky takes only square" in result.stderr


@pytest.mark.gpu
def test_a_small_matrix_is_not_left_to_aij(gpu, bench):
    spy = "import mattypes.backend.counters as c\n"
    spy += "c.Counters.add_product = lambda _, on: print('on', on)"
    assert set(re.findall("^on (.*)", bench("-mat_type csrcuda", before=spy).stdout, re.M)) == {
        "cuda"
    }


def test_an_error_in_a_small_row_is_not_hidden_by_a_large_one():
    work = Workload(sparse.csr_array(np.diag([1e20, 1.0])))

    @contextmanager
    def nearly_right():
        yield Trial(lambda: lambda: None, lambda: work.matrix @ work.x * [1, 1 + 1e-12])

    with pytest.raises(WrongResultError, match="in 1 of 2 entries"):
        work.measure("it", nearly_right, lambda: None)


@pytest.mark.parametrize(
    ("value", "message"), [(0, "no entries"), (np.nan, "NaN"), (np.inf, "NaN")]
)
def test_a_matrix_whose_spmv_cannot_be_checked_is_refused(value, message):
    with pytest.raises(ValueError, match=message):
        Workload(sparse.csr_array([[value]]))


def test_blocks_are_found_for_cusparse():
    assert block_side(in_blocks()) == 3
    assert block_side(sparse.eye_array(12, format="csr")) == 1


@pytest.mark.slow
@pytest.mark.gpu
@pytest.mark.parametrize(
    ("dtype", "before"), [("float64", ""), ("float64", WITHOUT_PETSC), ("complex128", "")]
)
def test_on_a_gpu_all_that_is_installed_is_timed(gpu, bench, dtype, before):
    result = bench("-json -mattypes_device cuda", dtype, before)
    assert json.loads(result.stdout)["device"] == gpu.description
    scalars, has_cuda = (None, False) if before else petsc_facts()
    ours, direct = set(registry.types()), {"CSR 1", "CSR 2", "BSR by rows", "BSR by columns"}
    direct |= {"SELL 32", "SELL 256"}
    expected = {"host": {*ours, "SciPy"}, "gpu": ours | {f"cuSPARSE {name}" for name in direct}}
    if scalars == dtype:
        expected["host"] |= {"aij"}
        expected["gpu"] |= {"aijcusparse", "seqsellcuda"} if has_cuda else set()
    for vectors, names in expected.items():
        rows = rows_on(vectors, result)
        assert {name: rows[name]["why_not"] for name in names} == dict.fromkeys(names)
        check_figures(rows)
    through = "petsc4py" if has_cuda and scalars == dtype else "CuPy"
    assert rows_on("gpu", result)["sellcuda"]["through"] == through
