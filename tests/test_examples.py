"""The examples give the numbers that they should."""

import importlib.util
import math

import pytest
from tiers import slow_except

from support import ROOT, data_file, run_python

EXAMPLES = ROOT / "examples"
COUNTED = ROOT / "tests" / "programs" / "counted.py"


def printed(*arguments, ranks=1):
    lines = run_python(*arguments, ranks=ranks).stdout.splitlines()
    return dict(line.split(": ", 1) for line in lines if ": " in line)


def needs(module):
    """Skips without importing `module`, which would load its libraries into this process."""
    if importlib.util.find_spec(module) is None:
        pytest.skip(f"{module} is not installed")


def grid_eigenvalue(side, *waves):
    return sum(2 - 2 * math.cos(k * math.pi / (side + 1)) for k in waves)


def run_with_petsc(name, *options, ranks):
    pytest.importorskip("petsc4py")
    return printed("-m", "mattypes", "run", EXAMPLES / name, *options, ranks=ranks)


@pytest.mark.parametrize(
    ("ranks", "kind"), slow_except([(1, "seqaijsellcuda"), (2, "mpiaijsellcuda")], 1)
)
def test_plain_petsc4py(ranks, kind):
    assert "mattypes" not in (EXAMPLES / "plain_petsc4py.py").read_text()
    result = run_with_petsc("plain_petsc4py.py", "-mat_type", "sellcuda", ranks=ranks)
    # The right-hand side holds only the 100 symmetric eigenvectors.
    assert (result["type"], result["steps"]) == (kind, "100")
    assert float(result["error"]) < 1e-12


@pytest.mark.slow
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


@pytest.mark.slow
def test_poisson_dmda():
    ours, theirs = (
        run_with_petsc("poisson_dmda.py", "-ksp_type", kind, "-pc_type", "jacobi", ranks=2)
        for kind in ("cgcuda", "cg")
    )
    assert (ours["solver"], ours["steps"]) == ("cgcuda", theirs["steps"])
    assert float(ours["error"]) < 1e-11


@pytest.mark.slow
def test_allen_cahn_sends_its_pattern_once():
    pytest.importorskip("petsc4py")
    ours, theirs = (printed(EXAMPLES / "allen_cahn.py", *o) for o in ([], ["-ksp_type", "cg"]))
    assert (ours["pattern uploads"], ours["value uploads"]) == ("1", theirs["Newton steps"])
    assert int(ours["CG steps"]) == pytest.approx(int(theirs["CG steps"]), abs=2)
    assert float(ours["radius"]) == pytest.approx(
        float(ours["radius by curvature flow"]), abs=0.005
    )


@pytest.mark.slow
def test_elasticity_with_scikit_fem():
    pytest.importorskip("skfem")
    result = printed(EXAMPLES / "elasticity_skfem.py", data_file("meshes/wheelset.npz"))
    assert (result["reason"], int(result["steps"]) < 50) == ("CONVERGED_RTOL", True)
    assert float(result["largest sag"]) == pytest.approx(2.2837e-3, rel=1e-4)  # as a direct solve


@pytest.mark.slow
def test_the_beam_of_scikit_fem():
    needs("skfem")
    result = printed(EXAMPLES / "elasticity_skfem.py")
    assert (result["reason"], int(result["steps"]) < 30) == ("CONVERGED_RTOL", True)
    assert float(result["largest sag"]) == pytest.approx(1.7915e-3, rel=1e-4)  # as a direct solve


@pytest.mark.slow
def test_scipy_eigsh():
    result = printed(EXAMPLES / "scipy_eigsh.py")
    assert float(result["highest"]) == pytest.approx(grid_eigenvalue(40, 40, 40), abs=1e-11)
    assert float(result["residual"]) < 1e-12
    assert int(result["products"]) > 100
    lowest = [grid_eigenvalue(40, 1, 1), grid_eigenvalue(40, 1, 2)]
    assert list(map(float, result["lowest"].split())) == pytest.approx(lowest, abs=1e-11)


@pytest.mark.slow
@pytest.mark.gpu
@pytest.mark.parametrize("library", ["cupy", "torch"])
def test_gpu_arrays(gpu, library):
    needs(library)
    result = printed(EXAMPLES / "gpu_arrays.py", library)
    assert (result["products"], result["bytes across the bus"]) == ("1000", "0")
    share = (1 - 0.2 * grid_eigenvalue(500, 1, 1)) ** 1000
    assert float(result["share of the heat left"]) == pytest.approx(share, abs=1e-10)


def run_dolfinx(options, ranks):
    needs("dolfinx")
    script = EXAMPLES / "elasticity_dolfinx.py"
    assert "import mattypes" not in script.read_text()
    result = printed("-m", "mattypes", "run", COUNTED, script, *options.split(), ranks=ranks)
    assert float(result["error"]) < 1e-8
    return result


@pytest.mark.slow
@pytest.mark.parametrize(("ranks", "base"), [(1, "seqaij"), (2, "mpiaij")])
def test_dolfinx(ranks, base, device):
    theirs = run_dolfinx("", ranks)
    assert (theirs["type"], theirs["fewest products of a rank"]) == (base, "0")
    for ksp, pc in ("cg", "jacobi"), ("cgcuda", "jacobi"), ("cgcuda", "amgcuda"):
        options = f"-mat_type sellcuda -cube_ksp_type {ksp} -cube_pc_type {pc}"
        ours = run_dolfinx(f"{options} -mattypes_device {device}", ranks)
        assert (ours["type"], ours["solver"]) == (f"{base}sellcuda", f"{ksp} with {pc}")
        assert ours["device"] == device
        steps = int(ours["steps"])
        assert int(ours["fewest products of a rank"]) >= steps > 0
        if pc == "jacobi":
            assert steps == pytest.approx(int(theirs["steps"]), rel=0.02)
        else:
            assert steps < 25


@pytest.mark.slow
def test_topology_optimisation(tmp_path):
    needs("torch")
    picture = tmp_path / "result.png"
    result = printed(
        EXAMPLES / "topology_optimisation.py", "--side", "6", "--steps", "12", "--picture", picture
    )
    compliances = [float(line.split()[1].rstrip(",")) for line in result.values()]
    assert compliances == sorted(compliances, reverse=True)
    assert compliances[::11] == pytest.approx([1925.75, 566.2], rel=1e-3)
    assert all(line.endswith("volume 0.1500") for line in result.values())
    assert picture.read_bytes().startswith(b"\x89PNG")
