"""`mattypes solve FILE` with no solver options, where neither PETSc nor MPI can be imported."""

import json

import numpy as np
import pytest
import scipy.io

from mattypes import io
from mattypes.cli import routing
from support import run_python
from systems import definite, neumann

PROGRAM = """
import sys
sys.modules["petsc4py"] = sys.modules["mpi4py"] = None
import mattypes.cli
sys.exit(mattypes.cli.main(sys.argv[1:]))
"""


@pytest.fixture
def solve(tmp_path):
    def run(matrix, b, line):
        scipy.io.mmwrite(tmp_path / "A.mtx", matrix)
        io.write_vector(tmp_path / "b.mtx", b)
        words = "solve", "A.mtx", "-rhs", "b.mtx", "-mattypes_device", "cpu", *line.split()
        return run_python("-c", PROGRAM, *words, cwd=tmp_path, check=False)

    return run


def test_a_complex_solution_and_the_reason_for_the_method(solve, tmp_path):
    result = solve(np.array([[0.0, 1], [2, 1]]), np.array([3j, 2 + 3j]), "-solution x.mtx")
    assert (result.returncode, result.stderr) == (0, "")
    assert "solver           lu\n" in result.stdout
    assert "chosen as        the matrix is small\n" in result.stdout
    np.testing.assert_allclose(io.read_vector(tmp_path / "x.mtx"), [1, 3j])


@pytest.mark.slow
def test_json_and_a_plot_of_an_iteration(solve, tmp_path):
    pytest.importorskip("matplotlib")
    found = json.loads(solve(definite(50), np.ones(2500), "-json -plot out.png").stdout)
    assert (found["ksp_type"], found["pc_type"], found["failures"]) == ("cg", "jacobi", [])
    assert found["true_residual"] < 1e-8 * found["rhs_norm"] == pytest.approx(50e-8)
    assert len(found["residual_norms"]) == found["steps"] + 1
    assert (tmp_path / "out.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("rows", "line", "status", "message"),
    [
        (9, "-solution x.mtx", 1, "the system has no solution"),
        (8, "", 2, "b.mtx: the vector has 8 entries where 9 are needed"),
        (9, "-solution b.mtx", 2, "would overwrite an input"),
        (9, "-plot", 2, "-plot needs a value"),
    ],
)
def test_a_failure_is_one_line(solve, tmp_path, rows, line, status, message):
    result = solve(neumann(3), np.ones(rows), f"{line} -json")
    assert result.returncode == status
    assert result.stderr == f"mattypes: {json.loads(result.stdout)['error']}\n"
    assert message in result.stderr
    assert not (tmp_path / "x.mtx").exists()


def test_an_option_of_petsc_is_named_where_petsc_is_missing(solve):
    result = solve(np.eye(2), np.ones(2), "-ksp_rtol 1e-3")
    assert result.returncode == 2
    assert "PETSc is needed for the option -ksp_rtol" in result.stderr


def test_what_leaves_the_solve_to_petsc(monkeypatch, tmp_path):
    monkeypatch.setattr("os.environ", {"HOME": str(tmp_path)})
    monkeypatch.setattr(routing, "find_spec", lambda name: True)
    monkeypatch.chdir(tmp_path)
    assert not routing.why_petsc(["-json", "A.mtx", "-triangle", "symmetric"])
    for line in "", "-rhs b.mtx", "A.mtx -ksp_rtol 1e-3", "A.mtx -mat_type aij", "A.mtx -log_view":
        assert routing.why_petsc(line.split())
    for name in "PETSC_OPTIONS", "PMIX_RANK":
        with monkeypatch.context() as patch:
            patch.setenv(name, "1")
            assert routing.why_petsc(["A.mtx"])
    for size in 1, 2:
        with monkeypatch.context() as patch:
            for name, value in ("RANK", 0), ("LOCAL_RANK", 0), ("SIZE", size):
                patch.setenv(f"OMPI_COMM_WORLD_{name}", str(value))
            assert bool(routing.why_petsc(["A.mtx"])) == (size > 1)
    (tmp_path / ".petscrc").write_text("-ksp_type cg")
    assert routing.why_petsc(["A.mtx"])
    monkeypatch.setattr(routing, "find_spec", lambda name: None)
    assert not routing.why_petsc(["A.mtx"])
