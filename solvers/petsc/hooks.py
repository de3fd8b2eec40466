"""The hooks through which PETSc's own KSP and PC types come to run on the device.

Every KSP and PC gets hooks when it gets its type. At its set-up, a KSP that is to run on a device
claims its PC. Before each solve, a claimed PC puts our solve in the KSP's operations; PETSc's own
types overwrite that entry at times, so it cannot be put there once. Other solves have no Python
frame around them.
"""

from __future__ import annotations

import functools

from petsc4py import PETSc

from mattypes.petsc import aij, capi, pc_recovery, solver_ops
from mattypes.petsc.attachments import note, noted
from mattypes.petsc.solve_log import LOG, Solver
from mattypes.petsc.solver_ops import KSP, PC
from mattypes.petsc.teams import Team, uninterrupted

from . import claims, mat_solve, methods, native_methods, repetition
from .claims import Native
from .device_solve import DeviceSolve
from .notices import warn
from .operators import communicator_of, connect_owners
from .placement import placement_of
from .takeover import KEY, Takeover
from .unsupported import UnsupportedError, agreed
from .vectors import multiply_on_owners

_PYTHON_ERROR = 101  # The code of a PETSc.Error whose cause is a callback's exception.


def install() -> None:
    Team.connect, aij.Context.multiply_on_owners = connect_owners, multiply_on_owners
    KSP.after_construction(_hook_ksp)
    PC.slots()  # The probe needs a PC without hooks.
    PC.after_construction(_hook_pc)


def _hook_ksp(handle: int, type_name: str) -> None:
    note(capi.ksp.from_handle(handle), KEY, None)
    if type_name != "python":
        KSP.wrap(handle, "setup", "object", _set_up)


def _hook_pc(handle: int, type_name: str) -> None:
    pc = capi.pc.from_handle(handle)
    if LOG.is_enabled or type_name in pc_recovery.TYPES or claims.claim_of(pc):
        hook_solves(pc)
    if LOG.is_enabled and type_name not in ("python", "shell"):
        PC.wrap(handle, "setup", "object", _timed_set_up)
    claims.note_new_type(pc)


def hook_solves(pc: PETSc.PC) -> None:
    """Have each solve with `pc` call us before and after it, until the PC's type changes."""
    PC.wrap(pc.handle, "presolve", "mult_add", _before_solve)
    PC.wrap(pc.handle, "postsolve", "mult_add", _after_solve)


def _timed_set_up(native: Native, handle: int) -> None:
    with LOG.timing_set_up():
        native(handle)


def _set_up(native: Native, handle: int) -> None:
    ksp = capi.ksp.from_handle(handle)
    pc, kind = ksp.getPC(), ksp.getType()
    note(ksp, KEY, takeover := noted(ksp, KEY) or Takeover())
    takeover.refusal = None
    try:
        if not (claims.claim_of(pc) or repetition.repeating):
            placement = placement_of(ksp)
            # A substitute gains even under a method that PETSc runs.
            if not (placement.accelerates or kind in ("preonly", "chebyshev")):
                with agreed(communicator_of(ksp)):
                    native_methods.method_of(ksp)
            claims.claim(pc, placement)
    except UnsupportedError as error:
        takeover.refusal = error.detached()
    if claim := claims.claim_of(pc):
        hook_solves(pc)
        mat_solve.install(ksp, claim.placement.backend.name, _device_solve_of)
    if claim and kind in ("gmres", "fgmres", "pgmres", "bcgs", "minres", "pipecg"):
        takeover.native_set_up = native
        KSP.wrap(handle, "solve", "object", _solve)
    else:
        native(handle)


def _device_solve_of(ksp: PETSc.KSP) -> DeviceSolve:
    solve: DeviceSolve = noted(ksp, KEY).solve
    return solve


def _before_solve(native: Native, handle: int, ksp_handle: int, b: int, x: int) -> None:
    pc_recovery.before_solve(handle, ksp_handle)
    if LOG.is_enabled and not capi.ksp.nest_level(ksp_handle):
        LOG.begin(ksp_handle)
    pc = capi.pc.from_handle(handle)
    if claim := claims.claim_of(pc):
        ksp = capi.ksp.from_handle(ksp_handle)
        if noted(ksp, KEY):
            KSP.wrap(ksp_handle, "solve", "object", _solve)
        if claim.running and claim.running.method_type.may_fail and (running := claim.follow(pc)):
            running.begin_solve(ksp)
    native(handle, ksp_handle, b, x)


def _after_solve(native: Native, handle: int, ksp_handle: int, b: int, x: int) -> None:
    native(handle, ksp_handle, b, x)
    pc_recovery.after_solve(handle)
    claim = claims.claim_of(capi.pc.from_handle(handle))
    if claim and claim.running:
        claim.running.end_solve()
    if solve := LOG.running.pop(ksp_handle, None):
        ksp = capi.ksp.from_handle(ksp_handle)
        has_parts = LOG.device_parts > solve.device_parts
        LOG.end(solve, _describe(ksp, solve.device, has_parts))


def _describe(ksp: PETSc.KSP, device: str | None, has_device_parts: bool) -> Solver:
    pc, takeover = ksp.getPC(), noted(ksp, KEY)
    claim, method = claims.claim_of(pc), f"{ksp.getType()} + {pc.getType()}"
    if claim and claim.running and claim.replaces:
        method += f" (as {claim.running.method_type.pc_type})"
    refusal = takeover.refusal if takeover else None
    if methods.is_named(ksp):
        refusal = ksp.getPythonContext().refusal
    elif device is None and refusal is None:
        refusal = UnsupportedError(f"-ksp_type {ksp.getType()} does not run on the device")
    texts = (refusal.reason, refusal.remedy) if refusal else ("", "")
    rows = ksp.getOperators()[0].getSize()[0]
    return Solver(ksp.getOptionsPrefix() or "", method, rows, device, has_device_parts, *texts)


def _solve(native: Native, handle: int) -> None:
    ksp = capi.ksp.from_handle(handle)
    takeover, claim = noted(ksp, KEY), claims.claim_of(ksp.getPC())
    try:
        if claim is None or repetition.repeating:
            takeover.solve_in_petsc(ksp, native)
        else:
            attempt = functools.partial(takeover.attempt, ksp, claim, native)
            as_asked = functools.partial(takeover.repeat_in_petsc, ksp, native)
            solve = functools.partial(repetition.solve_or_repeat, ksp, attempt, as_asked)
            warn(ksp, uninterrupted(solve, is_collective=ksp.comm.size > 1), stacklevel=3)
    except capi.library.ReportedError:
        raise
    except BaseException as error:
        is_wrapped = isinstance(error, PETSc.Error) and error.ierr == _PYTHON_ERROR
        ksp.setConvergedReason(PETSc.KSP.ConvergedReason.DIVERGED_BREAKDOWN)
        LOG.running.pop(handle, None)
        cause = error.__cause__ if is_wrapped else None
        solver_ops.raise_after_solve(ksp.getPC().handle, cause or error)
