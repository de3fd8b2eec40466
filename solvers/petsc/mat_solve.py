"""KSPMatSolve on one rank's GPU, with the columns in a `Batch`.

An ordinary solve of the first column decides where the solver runs, and builds its operators. A
column that fails in the batch gets an ordinary solve too, which reports or repeats it.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator

from petsc4py import PETSc

from mattypes.backend import Operand
from mattypes.petsc import capi, log, solver_ops, vectors
from mattypes.petsc.solver_ops import KSP

from ..core import counting
from ..krylov import loop
from ..krylov.batch import Batch, batch_width, even_width
from ..krylov.driver import Driver
from ..krylov.iterate import Iterate
from ..krylov.stopping import NO_OBSERVER, Outcome
from . import methods
from .device_solve import DeviceSolve, LastSolve, publish

Find = Callable[[PETSc.KSP], DeviceSolve]
_NOT_CONVERGED = 91  # PETSC_ERR_NOT_CONVERGED


def install(ksp: PETSc.KSP, device: str, find: Find) -> None:
    """Unless the KSP's type has a method of its own for several columns."""
    if device == "cuda" and ksp.comm.size == 1 and not KSP.get(ksp.handle, "matsolve"):
        KSP.swap(ksp.handle, "matsolve", _operation(find))


@functools.cache
def _operation(find: Find) -> int:
    def solve(handle: int, B: int, X: int) -> None:
        ksp = capi.ksp.from_handle(handle)
        try:
            _solve(ksp, find(ksp), capi.mat.from_handle(B), capi.mat.from_handle(X))
        except PETSc.Error as error:
            raise error.__cause__ or capi.library.ReportedError(error.ierr) from None

    return capi.callbacks.to_c("mult", solve)


def _solve(ksp: PETSc.KSP, device: DeviceSolve, B: PETSc.Mat, X: PETSc.Mat) -> None:
    solve = ksp.solveTranspose if solver_ops.solves_transposed(ksp) else ksp.solve
    count, solved = B.getSize()[1], dict[int, Outcome]()
    device.last = None
    for k in range(count):
        if k == 1 and device.last and ksp.reason > 0 and _is_plain(ksp):
            solved = _solve_in_batches(ksp, device, device.last, B, X)
        with _column(B, k, "r") as b, _column(X, k, "rw") as x:
            if k in solved:
                publish(ksp, solved[k], x)
            else:
                solve(b, x)
        # Inside KSPMatSolve, PETSc takes a solve for an inner one, which may stop at its limit.
        is_fatal = ksp.getErrorIfNotConverged() and not capi.ksp.nest_level(ksp.handle)
        if ksp.reason < 0 and is_fatal:
            raise capi.library.ReportedError(_NOT_CONVERGED)


def _is_plain(ksp: PETSc.KSP) -> bool:
    A = ksp.getOperators()[0]
    projects_b = A.getTransposeNullSpace() or A.getNullSpace()
    return not (projects_b or methods.extras_of(ksp, allows_guess=True))


def _solve_in_batches(
    ksp: PETSc.KSP, device: DeviceSolve, last: LastSolve, B: PETSc.Mat, X: PETSc.Mat
) -> dict[int, Outcome]:
    """The outcomes of those columns after the first that have converged with no warning."""
    system, choice, stop = last
    space, solved = system.space, dict[int, Outcome]()
    has_guess = ksp.getInitialGuessNonzero()

    @contextlib.contextmanager
    def array(matrix: PETSc.Mat, k: int, mode: str) -> Iterator[Operand]:
        with (
            _column(matrix, k, mode[0].lower()) as vector,
            vectors.borrowed_array(space.backend, vector.handle, mode, space.size) as operand,
        ):
            yield operand

    def steps(driver: Driver, k: int) -> loop.Steps[None]:
        guess = array(X, k, "Read") if has_guess else contextlib.nullcontext()
        with array(B, k, "Read") as b, guess as x0:
            iterate = Iterate(driver, b, x0)
        outcome = yield from loop.steps_of(iterate, stop, NO_OBSERVER)
        if outcome.reason > 0 and not outcome.notice:
            with array(X, k, "Write") as x:
                iterate.write_solution(x)
            solved[k] = outcome
            space.counters.add("solves")

    left = range(1, B.getSize()[1])
    with space.backend.active():
        while len(left) > 1:
            if not (device.batch and len(device.batch.drivers) == even_width(len(left))):
                device.batch = None
                width = batch_width(system, len(left), choice.keywords.get("restart", 0))
                if width == 1:
                    break
                device.batch = Batch(system, width, functools.partial(Driver, choice.make_method))
            drivers = device.batch.drivers
            device.batch.take_all(list(map(steps, drivers, left)))
            left = left[len(drivers) :]
    log.flops(counting.take_flops(), True)
    return solved


@contextlib.contextmanager
def _column(matrix: PETSc.Mat, k: int, mode: str) -> Iterator[PETSc.Vec]:
    vector = matrix.getDenseColumnVec(k, mode)
    try:
        yield vector
    finally:
        matrix.restoreDenseColumnVec(k, mode)
        vector.destroy()
