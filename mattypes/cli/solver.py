"""Run the KSP of `mattypes solve`. Import this module after PETSc has started."""

import time

from petsc4py import PETSc

import mattypes

from ..core import registry
from ..petsc import devices, files
from ..solvers.petsc.watching import solve_with_progress
from . import plots
from .summary import Summary
from .system import System

_DEFAULT_QR = "qrcuda"
_PETSC_LEAST_SQUARES = {"ksp": {"lsqr", "cgls"}, "pc": {"qr"}}
_NORMS = ("none", "preconditioned", "unpreconditioned", "natural")  # In the order of KSPNormType.
_LONGEST_HISTORY = 10**7


def solve(system: System) -> Summary:
    """Solve as the options say, and write the solution and the plot if asked. Collective."""
    A = system.matrix
    start = _clock()
    x, product = A.createVecs()
    x.set(1)
    A.mult(x, product)  # This also counts the upload and kernel compilation as set-up.
    x.set(0)
    b = product.copy() if system.rhs is None else system.rhs
    ksp = _solver_for(A)
    rtol, atol, _, max_iterations = ksp.getTolerances()
    # Unlike a monitor, the history does not synchronise a GPU solver with the host each iteration.
    # Some methods record two norms per iteration.
    ksp.setConvergenceHistory(min(2 * max_iterations + 2, _LONGEST_HISTORY))
    ksp.setUp()
    ksp.getPC().setUpOnBlocks()
    set_up = _clock()
    solve_with_progress(ksp, b, x)
    solved = _clock()

    A.mult(x, product)
    product.aypx(-1, b)
    rows, columns = A.getSize()
    pc, residual, rhs_norm = ksp.getPC(), product.norm(), b.norm()
    # PETSc's solvers do not check the true residual. In least squares, x = 0 may be optimal.
    beats_zero = residual < rhs_norm or residual <= atol or rows != columns
    summary = Summary(
        matrix=system.source,
        rows=rows,
        columns=columns,
        entries=int(A.getInfo(PETSc.Mat.InfoType.GLOBAL_SUM)["nz_used"]),
        type=A.getType(),
        ranks=A.getComm().getSize(),
        device=_devices(A),
        rhs=system.rhs_source,
        ksp_type=ksp.getType(),
        pc_type=pc.getType(),
        rtol=rtol,
        atol=atol,
        converged=ksp.getConvergedReason() > 0 and beats_zero,
        reason=_name_in(PETSc.KSP.ConvergedReason, ksp.getConvergedReason()),
        pc_failure=_pc_failure(pc),
        steps=ksp.getIterationNumber(),
        true_residual=residual,
        rhs_norm=rhs_norm,
        matrix_rank=int(pc.getPythonContext().rank) if pc.getType() == _DEFAULT_QR else None,
        seconds={"read": system.read_seconds, "set_up": set_up - start, "solve": solved - set_up},
        norm_type=_NORMS[ksp.getNormType()],
        residual_norms=_history(ksp),
    )
    if system.solution_file:
        files.write_vector(system.solution_file, x)
    if plot_file := system.plot_file:
        files.on_root(A.getComm().tompi4py(), lambda: _plot(summary, plot_file))
    return summary


def _history(ksp: PETSc.KSP) -> list[float]:
    """The residual norms. A solver that computes none may still record zeros."""
    has_norms = ksp.getNormType() != PETSc.KSP.NormType.NONE
    return ksp.getConvergenceHistory().tolist() if has_norms else []


def _plot(summary: Summary, path: str) -> None:
    from .plots import convergence

    plots.save(convergence.draw(summary), path)


def _least_squares_types(kind: str) -> set[str]:
    """The KSP or PC types that take a rectangular matrix: PETSc's, and the registered ones."""
    registered = (solver for solver in registry.solvers() if solver.kind == kind)
    return _PETSC_LEAST_SQUARES[kind] | {
        solver.name for solver in registered if solver.least_squares
    }


def _solver_for(A: PETSc.Mat) -> PETSc.KSP:
    rows, columns = A.getSize()
    direct = _least_squares_types("pc")
    ksp = PETSc.KSP().create(A.getComm())
    ksp.setOperators(A)
    if rows != columns:
        # PETSc's defaults need a square matrix.
        options = PETSc.Options()
        method = "preonly" if options.getString("pc_type", _DEFAULT_QR) in direct else "lsqr"
        ksp.setType(method)
        ksp.getPC().setType(
            _DEFAULT_QR if options.getString("ksp_type", method) == "preonly" else "none"
        )
    ksp.setFromOptions()
    if rows == columns:
        return ksp
    method, preconditioner = ksp.getType(), ksp.getPC().getType()
    if method == "preonly" and preconditioner in direct:
        if A.getComm().size > 1 and preconditioner == "qr":
            raise ValueError(
                f"the matrix is {rows} x {columns}, and PETSc's qr factors it on one rank only; "
                f"use -pc_type {_DEFAULT_QR}, or -ksp_type lsqr"
            )
        return ksp
    if method not in _least_squares_types("ksp"):
        raise ValueError(
            f"the matrix is {rows} x {columns}, but -ksp_type {method} needs a square one; "
            "for least squares leave it out, or use -ksp_type lsqr"
        )
    if preconditioner != "none":
        # These solvers precondition the normal equations.
        ksp.setOperators(A, A.hermitianTranspose(PETSc.Mat()).matMult(A))
    return ksp


def _pc_failure(pc: PETSc.PC) -> str | None:
    failure = max(PETSc.COMM_WORLD.tompi4py().allgather(pc.getFailedReason()), key=abs)
    return _name_in(PETSc.PC.FailedReason, failure) if failure else None


def _name_in(constants: type, value: object) -> str:
    names = (name for name, each in vars(constants).items() if name.isupper() and each == value)
    return next(names, str(value))


def _devices(A: PETSc.Mat) -> str:
    try:
        device = mattypes.stats(A)["device"]
    except TypeError:
        return f"PETSc's own, with {A.createVecLeft().getType()} vectors"
    if device == "cuda":
        card = devices.select(devices.requested()).description
        device = f"cuda ({card})"
    return ", ".join(dict.fromkeys(map(str, A.getComm().tompi4py().allgather(device))))


def _clock() -> float:
    PETSc.COMM_WORLD.barrier()
    return time.perf_counter()
