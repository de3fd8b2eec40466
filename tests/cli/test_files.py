"""The commands read every format, and take -triangle and -scalars for an ambiguous file."""

import json

import numpy as np
import pytest
import scipy.io
from scipy import sparse
from tiers import slow_except

from mattypes import io
from support import run_python

pytest.importorskip("petsc4py")


@pytest.fixture
def command(tmp_path):
    """Runs a command beside files with the upper triangle of [[4, 1], [1, 3]], and b = (5, 3)."""
    parts = ([1211216, 2, 2, 3, 2, 1, 0, 1, 1], [4, 1, 3], [1211214, 2], [5, 3])
    for name, scalar in ("half", ">f8"), ("single", ">c8"):
        arrays = map(np.array, parts, (">i4", scalar) * 2)
        (tmp_path / name).write_bytes(b"".join(array.tobytes() for array in arrays))

    def run(line, ranks=1):
        words = "-m", "mattypes", *line.split(), "-json"
        return json.loads(run_python(*words, ranks=ranks, cwd=tmp_path, check=False).stdout)

    return run


@pytest.mark.parametrize("name", slow_except(["solve", "info", "bench"], 1))
def test_an_upper_triangle_is_refused_with_the_option_to_give(command, name):
    assert "-triangle symmetric, or -triangle triangular" in command(f"{name} half")["error"]


@pytest.mark.parametrize(
    ("triangle", "ranks", "x"),
    slow_except([("symmetric", 2, [12 / 11, 7 / 11]), ("TRIANGULAR", 1, [1, 1])], 0),
)
def test_solve(command, tmp_path, triangle, ranks, x):
    assert command(f"solve half -triangle {triangle} -solution x.mtx", ranks)["converged"]
    np.testing.assert_allclose(io.read_vector(tmp_path / "x.mtx"), x)


@pytest.mark.parametrize("line", slow_except(["info", "bench -mat_type csrcuda"], 0))
def test_info_and_bench(command, line):
    assert command(f"{line} half -triangle symmetric")["entries"] == 4


@pytest.mark.slow
def test_scalars(command):
    assert "-scalars complex64" in command("info single")["error"]
    assert command("info single -scalars complex64 -triangle hermitian")["scalars"] == "complex128"
    summary = command("solve single -scalars float64 -triangle triangular")
    assert summary["rhs_norm"] == pytest.approx(np.hypot(2048, 32))


@pytest.mark.parametrize("name", slow_except(["solve", "info"], 1))
def test_a_triangle_needs_a_file(command, name):
    assert "is for a matrix file" in command(f"{name} -triangle symmetric")["error"]


@pytest.fixture
def collection(tmp_path):
    """[[4, 1], [1, 3]] with b = (5, 3) in the collections' formats, and (4, 1) as vector files."""
    problem = {"A": sparse.csc_array([[4.0, 1.0], [1.0, 3.0]]), "b": [[5.0], [3.0]]}
    scipy.io.savemat(tmp_path / "a.mat", {"Problem": problem}, do_compression=True)
    header = "title\n4 1 1 1 1\nRSA 2 2 3 0\n(3I1) (3I1) (3F2.0) (2F2.0)\nF 1\n"
    (tmp_path / "a.rsa").write_text(header + "134\n122\n4.1.3.\n5.3.\n")
    np.save(tmp_path / "b.npy", [4, 1])
    np.savetxt(tmp_path / "b.txt", [4, 1])


@pytest.mark.usefixtures("collection")
@pytest.mark.parametrize(
    ("files", "ranks", "x"),
    slow_except(
        [
            ("a.mat", 1, [12 / 11, 7 / 11]),
            ("a.rsa", 2, [12 / 11, 7 / 11]),
            ("a.mat -rhs b.txt", 2, [1, 0]),
            ("a.rsa -rhs b.npy", 1, [1, 0]),
        ],
        0,
    ),
)
def test_solve_from_the_collections(command, tmp_path, files, ranks, x):
    assert command(f"solve {files} -solution x.npy", ranks)["converged"]
    np.testing.assert_allclose(np.load(tmp_path / "x.npy"), x, atol=1e-6)


@pytest.mark.slow
@pytest.mark.usefixtures("collection")
@pytest.mark.parametrize("name", ["a.mat", "a.rsa"])
def test_info_from_the_collections(command, name):
    assert command(f"info {name}")["entries"] == 4
