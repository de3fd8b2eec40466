"""Each way of installing gives a whole package, which runs with the checkout out of reach."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support import ROOT, package_files, run_python


def pip(command, *arguments):
    offline = ["--no-deps", "--no-build-isolation", "--no-index", "--no-cache-dir"]
    run_python("-m", "pip", command, *offline, *arguments, PYTHONPATH="")


def as_wheel(source):
    """By way of an sdist, as a release is built: what the sdist lacks, the wheel does too."""
    build = "from setuptools.build_meta import build_sdist; build_sdist('dist')"
    run_python("-c", build, cwd=source, PYTHONPATH="")
    pip("wheel", "--wheel-dir", source / "dist", *source.glob("dist/*.tar.gz"))
    return next(source.glob("dist/*.whl"))


def as_git_url(source):
    if not shutil.which("git"):
        pytest.skip("needs git")
    # A git hook's variables would aim these commands at the real repository.
    settings = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for arguments in (["init"], ["add", "."], [*identity, "commit", "--message=Test"]):
        subprocess.run(["git", *arguments], cwd=source, env=settings, check=True)
    return f"git+{source.as_uri()}"


@pytest.fixture(scope="module", params=[as_wheel, pytest.param(as_git_url, marks=pytest.mark.slow)])
def site(request, tmp_path_factory):
    """A folder into which a copy of the checkout was installed. The copy is gone again."""
    source, target = tmp_path_factory.mktemp("source"), tmp_path_factory.mktemp("site")
    for name in ("mattypes", "options", "solvers"):
        litter = shutil.ignore_patterns("__pycache__")
        shutil.copytree(ROOT / name, source / name, symlinks=True, ignore=litter)
    for name in ("README.md", "pyproject.toml", "setup.cfg"):
        shutil.copy(ROOT / name, source)
    pip("install", "--no-compile", "--target", target, request.param(source))
    shutil.rmtree(source)
    return target


def run_installed(site, *arguments):
    """Run Python on `site` and the dependencies. -S shuts out an editable install's finder."""
    others = [entry for entry in sys.path if entry and not Path(entry, "mattypes").is_dir()]
    path = os.pathsep.join([str(site), *others])
    return run_python("-S", *arguments, cwd=site.parent, PYTHONPATH=path).stdout


def option_files(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_modules_and_kernels_are_all_there(site):
    folder = site / "mattypes"
    for pattern in "*.py", "*.cu", "*.cuh":
        installed = sorted(path.relative_to(folder) for path in folder.rglob(pattern))
        assert installed == package_files(pattern) != []


def test_option_files_lie_in_the_package_installed_or_not(site):
    expected = option_files(ROOT / "options")
    assert option_files(site / "mattypes" / "option_files") == expected
    assert option_files(ROOT / "mattypes" / "option_files") == expected


def test_a_stand_alone_product(site):
    program = """
import numpy as np
import mattypes
A = mattypes.create("sellcuda", np.array([[2.0, 1.0], [0.0, 3.0]]), device="cpu")
print(mattypes.__file__)
print((A @ np.array([1.0, 2.0])).tolist())
"""
    location, product = run_installed(site, "-c", program).splitlines()
    assert Path(location).is_relative_to(site)
    assert product == "[4.0, 6.0]"


def test_the_command_solves_a_file_without_petsc_or_mpi(site):
    program = """
import sys
sys.modules["petsc4py"] = sys.modules["mpi4py"] = None
import numpy, scipy.io, mattypes.cli
scipy.io.mmwrite("A.mtx", numpy.array([[0.0, 1.0], [2.0, 3.0]]))
sys.exit(mattypes.cli.main(["solve", "A.mtx", "-mattypes_device", "cpu"]))
"""
    assert "chosen as        the matrix is small" in run_installed(site, "-c", program)


def test_the_command_solves_with_a_shipped_option_file(site):
    pytest.importorskip("petsc4py")
    arguments = ["-problem", "poisson", "-mat_type", "sellcuda", "-options_file", "cg-jacobi"]
    output = run_installed(site, site / "bin" / "mattypes", "solve", *arguments, "-ksp_view")
    assert "CONVERGED" in output
    assert "type: jacobi" in output
    assert "type: seqaijsellcuda" in output
