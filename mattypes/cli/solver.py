"""The solve of `mattypes solve`, and its summary. Import it after PETSc has started."""

import time

from petsc4py import PETSc

import mattypes
from mattypes.cli.system import System
from mattypes.petsc import devices, files

_QR = ("qrcuda", "qr")
_LEAST_SQUARES_SOLVERS = ("lsqr", "cgls")


def solve(system: System) -> bool:
    """Solve as the options say, print the summary, and return whether it converged. Collective."""
    A = system.matrix
    start = _clock()
    x, product = A.createVecs()
    x.set(1)
    A.mult(x, product)  # also keeps the upload and the kernels' compilation out of the solve
    x.set(0)
    b = product.copy() if system.rhs is None else system.rhs
    ksp = _solver_for(A)
    ksp.setUp()
    ksp.getPC().setUpOnBlocks()
    set_up = _clock()
    ksp.solve(b, x)
    solved = _clock()

    A.mult(x, product)
    product.aypx(-1, b)
    residual, scale = product.norm(), b.norm()
    rows, columns = A.getSize()
    entries = int(A.getInfo(PETSc.Mat.InfoType.GLOBAL_SUM)["nz_used"])
    ranks = A.getComm().getSize()
    summary = {
        "matrix": f"{system.source}: {rows:,} x {columns:,}, {entries:,} entries",
        "type": f"{A.getType()} on {ranks} rank{'s' * (ranks > 1)}",
        "right-hand side": system.rhs_source,
        "solver": f"{ksp.getType()} with preconditioner {ksp.getPC().getType()}",
        "reason": _reason(ksp),
        "steps": ksp.getIterationNumber(),
        "true residual": f"{residual:.3e}" + (f" ({residual / scale:.3e} of |b|)" if scale else ""),
        "times": f"read {system.read_seconds:.3f} s, set-up {set_up - start:.3f} s, "
        f"solve {solved - set_up:.3f} s",
        "device": _devices(A),
    }
    if ksp.getPC().getType() == "qrcuda":
        summary["rank"] = f"{ksp.getPC().getPythonContext().rank:,} of {min(rows, columns):,}"
    if system.solution_file:
        files.write_vector(system.solution_file, x)
    PETSc.Sys.Print("\n".join(f"{label:<17}{value}" for label, value in summary.items()))
    return ksp.getConvergedReason() > 0


def _solver_for(A: PETSc.Mat) -> PETSc.KSP:
    rows, columns = A.getSize()
    ksp = PETSc.KSP().create(A.getComm())
    ksp.setOperators(A)
    if rows != columns:
        # PETSc's defaults need a square matrix.
        options = PETSc.Options()
        method = "preonly" if options.getString("pc_type", "qrcuda") in _QR else "lsqr"
        ksp.setType(method)
        ksp.getPC().setType(
            "qrcuda" if options.getString("ksp_type", method) == "preonly" else "none"
        )
    ksp.setFromOptions()
    if rows == columns:
        return ksp
    method, preconditioner = ksp.getType(), ksp.getPC().getType()
    if method == "preonly" and preconditioner in _QR:
        if A.getComm().size > 1:
            raise ValueError(
                f"the matrix is {rows} x {columns}, and {preconditioner} factors it on one rank "
                "only; run on one, or use -ksp_type lsqr"
            )
        return ksp
    if method not in _LEAST_SQUARES_SOLVERS:
        raise ValueError(
            f"the matrix is {rows} x {columns}, but -ksp_type {method} needs a square one; "
            "for least squares leave it out, or use -ksp_type lsqr"
        )
    if preconditioner != "none":
        # These solvers precondition the normal equations.
        ksp.setOperators(A, A.hermitianTranspose(PETSc.Mat()).matMult(A))
    return ksp


def _reason(ksp: PETSc.KSP) -> str:
    reason = _name_in(PETSc.KSP.ConvergedReason, ksp.getConvergedReason())
    failure = max(PETSc.COMM_WORLD.tompi4py().allgather(ksp.getPC().getFailedReason()), key=abs)
    return f"{reason} ({_name_in(PETSc.PC.FailedReason, failure)})" if failure else reason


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
