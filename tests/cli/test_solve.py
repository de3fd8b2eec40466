"""`mattypes solve`, as a user starts it."""

import json
import re

import numpy as np
import pytest
import scipy.io
from tiers import slow_except

from mattypes import io
from mattypes.cli.arguments import option_files
from mattypes.gallery import convection_diffusion
from support import data_file, run_python

pytest.importorskip("petsc4py")


def solve(*arguments, **settings):
    words = [part for a in arguments for part in (a.split() if isinstance(a, str) else [a])]
    return run_python("-m", "mattypes", "solve", *words, **settings)


def field(result, label):
    (value,) = re.findall(rf"^{label}  +(.*)$", result.stdout, re.MULTILINE)
    return value


def relative_residual(result):
    return float(re.search(r"\((\S+) of \|b\|\)", field(result, "true residual"))[1])


def error_message(result):
    assert result.returncode == 2, result.stderr
    assert "Traceback" not in result.stderr
    assert "PETSC ERROR" not in result.stderr
    assert "Option left" not in result.stdout
    lines = [line for line in result.stderr.splitlines() if line.startswith("mattypes: ")]
    (message,) = lines
    return message


@pytest.mark.slow
def test_cg_with_gamg_takes_as_many_iterations_as_on_aij():
    job = data_file("matrices/bcsstk16.mtx.gz"), "-ksp_type cg -pc_type gamg -ksp_monitor"
    ours, aij = (solve(*job, "-mat_type", kind, ranks=2) for kind in ("sellcuda", "aij"))
    assert field(ours, "type") == "mpiaijsellcuda on 2 ranks"
    assert field(aij, "type") == "mpiaij on 2 ranks"
    assert field(ours, "reason") == "CONVERGED_RTOL"
    assert field(ours, "steps") == field(aij, "steps")
    assert ours.stdout.count("KSP Residual norm") == int(field(ours, "steps")) + 1
    assert relative_residual(ours) == pytest.approx(relative_residual(aij), rel=0.01)
    assert re.fullmatch(r"read \S+ s, set-up \S+ s, solve \S+ s", field(ours, "times"))
    assert field(ours, "device").startswith(("cpu", "cuda"))
    assert "Option left" not in ours.stdout
    assert "\033" not in ours.stdout


def test_the_default_is_poisson_on_sellcuda_with_help_and_misspelt_options_shown():
    result = solve("-mattypes_device cpu -ksp_tpye cg -help")
    assert field(result, "matrix").startswith("Poisson on 32 x 32 points: 1,024 x 1,024")
    assert field(result, "type") == "seqaijsellcuda on 1 rank"
    assert field(result, "right-hand side") == "A times ones"
    assert field(result, "device") == "cpu"
    for text in "-problem <poisson>", "-mat_sell_slice_height", "Option left: name:-ksp_tpye":
        assert text in result.stdout


OPTION_FILE_CASES = {
    "cg-jacobi": ("-problem poisson -n 8 -dim 3", 1, 25),
    # Without the rigid-body modes this takes about twice as many steps.
    "cg-gamg": ("-problem elasticity -n 10", 2, 18),
    "cgcuda-amgcuda": ("-problem elasticity -n 10", 2, 15),
    "cgcuda-jacobi": ("-problem poisson", 2, 65),
    "cgcuda-chebyshev": ("-problem poisson", 2, 22),
    "bcgscuda-jacobi": ("-problem convdiff -n 20", 1, 40),
    "gmrescuda-pbjacobi": ("-problem elasticity -n 3", 2, 50),
    "preonly-qrcuda": ("matrices/cavity14.mtx.gz", 1, 1),
    "gmres-ilu": ("-problem convdiff -n 20", 2, 20),
    "lsqr-jacobi": ("matrices/well1850.mtx.gz", 2, 500),
}


@pytest.mark.parametrize(
    "name", slow_except(option_files(), [*option_files()].index("cgcuda-jacobi"))
)
def test_each_option_file_solves_its_kind_of_problem(name):
    system, ranks, max_iterations = OPTION_FILE_CASES[name]
    system = system if system.startswith("-") else data_file(system)
    result = solve(system, "-options_file", name, ranks=ranks)
    assert field(result, "solver").startswith(name.split("-")[0])
    assert int(field(result, "steps")) <= max_iterations
    assert relative_residual(result) < 1e-7
    assert "Option left" not in result.stdout


def test_right_hand_side_and_solution_files_on_three_ranks(tmp_path):
    matrix = convection_diffusion(5).rows()
    x = np.random.default_rng(0).random((25, 1))
    scipy.io.mmwrite(tmp_path / "A.mtx", matrix)
    scipy.io.mmwrite(tmp_path / "b.mtx", matrix @ x)
    solve("-rhs b.mtx -solution x.mtx -ksp_rtol 1e-12 -ksp_monitor A.mtx", ranks=3, cwd=tmp_path)
    np.testing.assert_allclose(scipy.io.mmread(tmp_path / "x.mtx"), x, atol=1e-9)


@pytest.mark.slow
def test_the_right_hand_side_in_the_matrix_file_is_used():
    path = data_file("petsc-binary/tiny_system")
    result = solve(path)
    assert field(result, "right-hand side") == f"the vector in {path}"
    assert relative_residual(result) < 1e-12


def test_no_convergence_is_status_one_with_the_reason():
    result = solve("-ksp_max_it 2", ranks=2, check=False)
    assert result.returncode == 1
    assert (field(result, "reason"), field(result, "steps")) == ("DIVERGED_MAX_IT", "2")


@pytest.mark.parametrize(
    ("line", "ranks", "message"),
    slow_except(
        [
            ("missing.mtx", 3, "missing.mtx"),
            ("-mat_type selcuda", 2, "unknown Mat type 'selcuda'; is it sellcuda"),
            ("-mat_sell_kernel fast", 2, "fast"),
            ("-problem heat", 1, "choose from poisson, convdiff, elasticity"),
            ("-n 1e3", 1, "-n needs an integer"),
            ("-rhs", 1, "-rhs needs a value"),
            ("A.mtx -n 4", 1, "-n is for a built-in problem"),
            ("A.mtx -solution ./A.mtx", 1, "would overwrite an input"),
            (
                "missing.mtx -plot absent/out.png",
                2,
                "name a file in a folder that you can write to",
            ),
        ],
        1,
        5,
    ),
)
def test_an_error_is_one_line(line, ranks, message, tmp_path):
    result = solve(line, ranks=ranks, check=False, cwd=tmp_path, timeout=60)
    assert message in error_message(result)
    assert "MPI_ABORT" not in result.stderr


@pytest.mark.slow
def test_a_rectangular_matrix_is_refused_by_a_square_solver():
    result = solve(
        data_file("matrices/ash219.mtx.gz"), "-mat_type aij -ksp_type gmres", check=False
    )
    assert "219 x 85, but -ksp_type gmres needs a square one" in error_message(result)


@pytest.mark.slow
def test_demanding_a_missing_gpu_says_what_is_missing():
    result = solve("-mattypes_device cuda", ranks=2, check=False, CUDA_VISIBLE_DEVICES="")
    assert re.search("PyCUDA|CuPy|driver|GPU", error_message(result), re.IGNORECASE)


@pytest.mark.parametrize(
    ("name", "ranks"), slow_except([("well1850", 1), ("lp_e226", 1), ("well1850", 2)], 0)
)
def test_a_rectangular_file_gets_qr(name, ranks):
    result = solve(data_file(f"matrices/{name}.mtx.gz"), "-mat_type sellcuda", ranks=ranks)
    assert field(result, "solver") == "preonly with preconditioner qrcuda"
    assert field(result, "rank") in ("712 of 712", "223 of 223")
    assert relative_residual(result) < 1e-14


@pytest.mark.slow
def test_a_rectangular_file_with_another_preconditioner_gets_lsqr():
    result = solve(data_file("matrices/ash219.mtx.gz"), "-pc_type jacobi")
    assert field(result, "solver") == "lsqr with preconditioner jacobi"


OUTSIDE_SOLVER = """
import sys, numpy, mattypes, mattypes.cli

class Pseudoinverse:
    def apply(self, pc, b, x):
        x.array = numpy.linalg.pinv(pc.getOperators()[0][:, :]) @ b.array_r

mattypes.register(mattypes.SolverType("pc", "pinv", Pseudoinverse, "Dense", least_squares=True))
sys.exit(mattypes.cli.main(sys.argv[1:]))
"""


@pytest.mark.slow
def test_an_outside_solver_is_listed_suggested_and_given_a_rectangular_matrix(tmp_path):
    def command(line):
        return run_python("-c", OUTSIDE_SOLVER, *line.split(), cwd=tmp_path, check=False)

    scipy.io.mmwrite(tmp_path / "A.mtx", np.array([[1.0, 0], [1, 2], [0, 3]]))
    listed = document(command("info -json"))["solvers"]
    assert {"kind": "pc", "name": "pinv", "help": "Dense"} in listed
    assert "is it pinv?" in command("solve A.mtx -pc_type pinw").stderr
    result = command("solve A.mtx -pc_type pinv")
    assert field(result, "solver") == "preonly with preconditioner pinv"
    assert relative_residual(result) < 1e-6


def document(result):
    return json.loads(result.stdout, parse_constant=pytest.fail)


@pytest.mark.slow
def test_json_is_alone_on_stdout_beside_a_picture_of_a_device_solver(tmp_path):
    pytest.importorskip("matplotlib")
    line = "-options_file cgcuda-jacobi -ksp_monitor -log_view -misspelt -json -plot out.png"
    result = solve(line, ranks=2, cwd=tmp_path)
    found = document(result)
    assert (found["converged"], found["ranks"], found["ksp_type"]) == (True, 2, "cgcuda")
    monitored = [float(norm) for norm in re.findall(r"KSP Residual norm (\S+)", result.stderr)]
    assert len(monitored) == found["steps"] + 1
    assert found["residual_norms"] == pytest.approx(monitored)
    assert re.findall(r"Option left: name:(\S+)", result.stderr) == ["-misspelt"]
    assert (tmp_path / "out.png").read_bytes().startswith(b"\x89PNG")


def test_json_of_an_overflow_has_nulls_and_status_one():
    # cuBLAS's norm overflows only with the vector, so no finite norm may count as divergence.
    result = solve("-ksp_type richardson -pc_type none -ksp_divtol 1e308 -json", check=False)
    found = document(result)
    assert (result.returncode, found["reason"]) == (1, "DIVERGED_NANORINF")
    assert found["true_residual"] is found["residual_norms"][-1] is None


@pytest.mark.slow
def test_json_of_an_error_comes_once():
    result = solve("missing.mtx -json", ranks=2, check=False)
    assert error_message(result) == f"mattypes: {document(result)['error']}"


@pytest.mark.slow
def test_petscs_own_false_convergence_is_a_failure():
    path = data_file("matrices/adder_dcop_05.mtx.gz")
    result = solve(path, "-ksp_type gmres -pc_type jacobi", check=False)
    assert (result.returncode, relative_residual(result) > 1) == (1, True)
    assert field(result, "reason") == "CONVERGED_RTOL, but x = 0 is as good"


@pytest.mark.slow
def test_the_commands_take_an_options_name_in_any_case(tmp_path):
    io.write_vector(tmp_path / "b.mtx", np.full(4, 2.0))
    line = "solve -N 2 -RHS b.mtx -Options_File cg-jacobi -JSON"
    summary = json.loads(run_python("-m", "mattypes", *line.split(), cwd=tmp_path).stdout)
    assert (summary["rows"], summary["rhs_norm"], summary["ksp_type"]) == (4, 4, "cg")


def test_a_matrix_is_not_taken_for_a_monitors_output_in_any_case(tmp_path):
    (tmp_path / "system").write_text("kept")
    result = run_python(
        "-m", "mattypes", "solve", "-KSP_MONITOR", "system", cwd=tmp_path, check=False
    )
    assert (result.returncode, (tmp_path / "system").read_text()) == (2, "kept")
