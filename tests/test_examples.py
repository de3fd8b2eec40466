"""The examples give the numbers that they should."""

import pytest

from support import ROOT, data_file, run_python

EXAMPLES = ROOT / "examples"


def printed(*arguments, ranks=1):
    lines = run_python(*arguments, ranks=ranks).stdout.splitlines()
    return dict(line.split(": ", 1) for line in lines if ": " in line)


def run_with_petsc(name, *options, ranks):
    pytest.importorskip("petsc4py")
    return printed("-m", "mattypes", "run", EXAMPLES / name, *options, ranks=ranks)


@pytest.mark.parametrize(("ranks", "kind"), [(1, "seqaijsellcuda"), (2, "mpiaijsellcuda")])
def test_plain_petsc4py(ranks, kind):
    assert "mattypes" not in (EXAMPLES / "plain_petsc4py.py").read_text()
    result = run_with_petsc("plain_petsc4py.py", "-mat_type", "sellcuda", ranks=ranks)
    # The right-hand side holds only the 100 symmetric eigenvectors.
    assert (result["type"], result["steps"]) == (kind, "100")
    assert float(result["error"]) < 1e-12


def test_bratu_dmda():
    result = run_with_petsc("bratu_dmda.py", "-dm_mat_type", "sellcuda", ranks=2)
    assert (result["type"], result["Newton steps"]) == ("mpiaijsellcuda", "4")
    assert float(result["peak"]) == pytest.approx(0.7971, abs=5e-4)  # the continuous problem's


def test_scipy_solver():
    result = printed(EXAMPLES / "scipy_solver.py")
    assert float(result["error"]) < 1e-4
    assert float(result["error after the shift"]) < 1e-4
    assert 50 < int(result["products"]) < 100


def test_petsc_shell():
    pytest.importorskip("petsc4py")
    result = printed(EXAMPLES / "petsc_shell.py")
    assert result["type"] == "python"
    assert float(result["error"]) < 1e-8


def test_poisson_dmda():
    ours, theirs = (
        run_with_petsc("poisson_dmda.py", "-ksp_type", kind, "-pc_type", "jacobi", ranks=2)
        for kind in ("cgcuda", "cg")
    )
    assert (ours["solver"], ours["steps"]) == ("cgcuda", theirs["steps"])
    assert float(ours["error"]) < 1e-11


def test_allen_cahn_sends_its_pattern_once():
    pytest.importorskip("petsc4py")
    ours, theirs = (printed(EXAMPLES / "allen_cahn.py", *o) for o in ([], ["-ksp_type", "cg"]))
    assert (ours["pattern uploads"], ours["value uploads"]) == ("1", theirs["Newton steps"])
    assert int(ours["CG steps"]) == pytest.approx(int(theirs["CG steps"]), abs=2)
    assert float(ours["radius"]) == pytest.approx(
        float(ours["radius by curvature flow"]), abs=0.005
    )


def test_elasticity_with_scikit_fem():
    pytest.importorskip("skfem")
    result = printed(EXAMPLES / "elasticity_skfem.py", data_file("meshes/wheelset.npz"))
    assert (result["reason"], int(result["steps"]) < 50) == ("CONVERGED_RTOL", True)
    assert float(result["largest sag"]) == pytest.approx(2.2837e-3, rel=1e-4)  # as a direct solve
