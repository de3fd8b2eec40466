"""With no GPU, each launch's arguments are checked against its kernel's signature."""

import ast
import importlib
import inspect
import re

import pytest

from mattypes.backend import Kernel
from support import modules_with

LEADING = 3  # A launch's first arguments are the back end, the scalar type and the grid.


def test_the_gpu_tier_passes_on_a_simulated_gpu_and_launches_every_kernel(simulate):
    pytest.importorskip("petsc4py")
    options = "-q", "--color=no", "--tb=short", "-p", "no:cacheprovider", "--unlaunched"
    command = "-m", "pytest", *options, "--simulate-gpu", "-m", "quick_gpu and gpu"
    output = simulate(*command, "-n", "2", timeout=900).stdout
    assert re.search(r"= 0 of [1-9]\d* kernels were never launched", output), output


@pytest.mark.parametrize(
    ("launch", "message"),
    [
        ("with gpu.active(): launch(np.zeros(1))", "x points to host memory"),
        ("with gpu.active(): launch(gpu.address(gpu.zeros(1, float)))", "to freed memory"),
        ("with gpu.active(): launch(gpu.zeros(1, int))", "must be an array of float64"),
        ("launch(gpu.zeros(1, float))", "needs a context"),
    ],
)
def test_the_simulated_gpu_refuses_a_wrong_launch(launch, message, simulate, tmp_path):
    (tmp_path / "fill.cu").write_text('extern "C" __global__ void fill(double* x) { *x = 1; }')
    program = f"""
import sys
import numpy as np
from mattypes import backend
gpu, fill = backend.select("cuda"), backend.Kernel(sys.argv[1], "fill")
launch = lambda x: fill.launch(gpu, None, (1, 1), x)
{launch}
"""
    assert message in simulate("-c", program, tmp_path / "fill.cu", check=False).stderr


def named_object(node, names):
    """What a name or a dotted name stands for in a module, or None."""
    if isinstance(node, ast.Attribute):
        return getattr(named_object(node.value, names), node.attr, None)
    return names.get(node.id) if isinstance(node, ast.Name) else None


def launches_in_the_source():
    """The place, the kernel, the method and the arguments of each launch that names its kernel."""
    for name in modules_with(".run(", ".launch(", ".bind("):
        module = importlib.import_module(name)
        for node in ast.walk(ast.parse(inspect.getsource(module))):
            if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
                kernel, method = named_object(node.func.value, vars(module)), node.func.attr
                if isinstance(kernel, Kernel) and method in ("run", "launch", "bind"):
                    yield f"{name}:{node.lineno}", kernel, method, node.args


def test_each_launch_in_the_source_has_a_possible_number_of_arguments():
    """This also covers the launches on branches that the GPU tier does not take."""
    pytest.importorskip("petsc4py.PETSc")  # The bridge is imported only once PETSc runs.
    launches = list(launches_in_the_source())
    assert launches
    for place, kernel, method, arguments in launches:
        plain = [argument for argument in arguments if not isinstance(argument, ast.Starred)]
        expected = LEADING + len(kernel.signature(float).parameters)
        if method == "bind" or plain != arguments:
            assert len(plain) <= expected, place
        else:
            assert len(plain) == expected, place
