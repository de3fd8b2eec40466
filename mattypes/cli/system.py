"""Load the linear system for `mattypes solve`. Import this module after PETSc has started."""

import time
from dataclasses import dataclass
from typing import Any

import numpy as np
from petsc4py import PETSc

from .. import gallery
from ..petsc import files
from ..petsc.assembly import from_rows, to_mpi
from . import plots
from .arguments import FILE_FLAGS, file_keywords, refuse_overwriting

# The generator, and the defaults of -n and -dim.
_PROBLEMS = {
    "poisson": (gallery.poisson, 32, 2),
    "convdiff": (gallery.convection_diffusion, 32, 2),
    "elasticity": (gallery.elasticity, 8, 3),
}


@dataclass
class System:
    matrix: PETSc.Mat
    source: str
    rhs: PETSc.Vec | None  # None stands for A times ones
    rhs_source: str
    solution_file: str | None
    plot_file: str | None
    read_seconds: float


def load_system(file: str | None) -> System:
    """Read `file`, or make the built-in problem, as the options say. Collective."""
    options = PETSc.Options()
    if not options.hasName("mat_type"):
        options.setValue("mat_type", "sellcuda")
    for name in ("mat_type", "ksp_type", "pc_type"):
        _option(name)
    rhs_file, solution_file = _option("rhs"), _option("solution")
    if solution_file:
        refuse_overwriting(solution_file, file, rhs_file)
        files.check_writable(solution_file)
    if plot_file := _option("plot"):
        files.on_root(
            to_mpi(None), lambda: plots.check_ready(plot_file, file, rhs_file, solution_file)
        )

    reader_keywords = file_keywords(
        {flag: value for flag in FILE_FLAGS if (value := _option(flag[1:]))}
    )
    scalars = reader_keywords.get("scalars")

    start = time.perf_counter()
    if file is None:
        if "triangle" in reader_keywords:
            raise ValueError("-triangle is for a matrix file, but none was given")
        problem = _built_in_problem()
        matrix, source = _assemble(problem), problem.description
    else:
        for name in ("problem", "n", "dim"):
            if options.hasName(name):
                raise ValueError(f"-{name} is for a built-in problem, but {file} was given too")
        matrix, source = files.read(file, **reader_keywords), file
        if rhs_file is None and files.has_vector(file, scalars=scalars):
            rhs_file = file

    rhs, rhs_source = None, "A times ones"
    if rhs_file:
        rhs, rhs_source = matrix.createVecLeft(), f"the vector in {rhs_file}"
        files.read_vector(rhs_file, rhs, scalars=scalars)
    seconds = time.perf_counter() - start
    return System(matrix, source, rhs, rhs_source, solution_file, plot_file, seconds)


def _built_in_problem() -> gallery.Problem:
    name = _option("problem") or "poisson"
    if name not in _PROBLEMS:
        raise ValueError(f"unknown -problem {name!r}: choose from {', '.join(_PROBLEMS)}")
    make, n, dim = _PROBLEMS[name]
    problem = make(_integer_option("n", n), _integer_option("dim", dim))
    limits = np.iinfo(PETSc.IntType)
    if problem.order > limits.max:
        raise ValueError(
            f"{problem.description} has {problem.order:,} rows, "
            f"too many for this PETSc's {limits.bits}-bit indices"
        )
    return problem


def _assemble(problem: gallery.Problem) -> PETSc.Mat:
    matrix = from_rows(problem.shape, problem.rows, block_size=problem.block_size)
    if problem.coordinates is not None:
        start, stop = (row // problem.block_size for row in matrix.getOwnershipRange())
        points: Any = problem.coordinates(np.arange(start, stop)).astype(PETSc.ScalarType)
        vector = PETSc.Vec().createWithArray(points.ravel(), bsize=points.shape[1])
        matrix.setNearNullSpace(PETSc.NullSpace().createRigidBody(vector))
    return matrix


def _option(name: str) -> str | None:
    options = PETSc.Options()
    if not options.hasName(name):
        return None
    value = options.getString(name, "")
    if not value:
        raise ValueError(f"-{name} needs a value")
    return value


def _integer_option(name: str, default: int) -> int:
    value = _option(name)
    try:
        return default if value is None else int(value)
    except ValueError:
        raise ValueError(f"-{name} needs an integer, not {value!r}") from None
