"""A PC of one of PETSc's own types, run by one of our methods.

A KSP that is to run on a device *claims* its PC before that is set up. If we have the PC's method,
ours is then set up in place of PETSc's, and the PC's operations lead to ours. The claim is
*released* when ours fails, or when a caller needs what only PETSc's has, such as the factors.
PETSc's own set-up then runs, and serves from there on.
"""

from __future__ import annotations

import contextlib
import functools
import sys
from collections.abc import Callable, Iterator

import numpy as np
from petsc4py import PETSc

from mattypes.petsc import capi, local_blocks, solver_ops, split_scatters, submatrices
from mattypes.petsc.attachments import note, noted
from mattypes.petsc.solver_ops import PC
from mattypes.petsc.teams import Team

from . import block_recipes, blocks, substitutes
from .operators import communicator_of, team_for
from .placement import Placement, block_solvers_of
from .running_method import RunningMethod
from .unsupported import UnsupportedError, agreed

Native = Callable[..., None]

_KEY, _SET_COORDINATES = "mattypes_claim", "PCSetCoordinates_C"
_COMPOSITE_TYPES = "bjacobi", "fieldsplit"
# A GPU takes as long over one level of a triangular solve as the host over this many entries.
_MIN_ENTRIES_IN_A_LEVEL = 200

printed: set[str] = set()
in_use: list[list[int]] = []
"""Empty but inside `watching_use`."""


class Claim:
    """It holds no reference to the PC, which owns it. Every method is collective."""

    def __init__(self, placement: Placement) -> None:
        self.placement = placement
        self.running: RunningMethod | None = None
        self.replaces: str | None = None
        self.refusal: UnsupportedError | None = None
        self.blocks_team: Team | None = None
        """The team of a bjacobi whose blocks the owner solves. PETSc's own set-up runs too, and
        makes the blocks' solvers, but does not set those up."""
        self._natives: dict[str, int] = {}

    def set_up(self, pc: PETSc.PC, *, if_stale: bool = False) -> None:
        """Set ours up, or release the claim."""
        try:
            choice, comm = self._choice(pc), communicator_of(pc)
            running = self.running or self._start(pc, choice)
            is_same = if_stale and not comm.any(running.keywords != choice.keywords)
            if is_same and not running.is_stale(pc):
                return
            running.keywords = choice.keywords
            with agreed(comm):
                self._run_set_up(pc, running)
        except UnsupportedError as error:
            self.release(pc, error)
            return
        if self.running is None:
            self.running, self.replaces = running, choice.replaces
            self._route(pc)
            if choice.replaces:
                notify(pc, f"{choice.method.pc_type} runs in place of {choice.replaces}")

    def _choice(self, pc: PETSc.PC) -> substitutes.Choice:
        if self.blocks_team:
            return block_recipes.choice_for(pc, self.placement, self.blocks_team)
        return substitutes.choice_for(pc, self.placement)

    def follow(self, pc: PETSc.PC) -> RunningMethod | None:
        """Ours, for the matrix and the settings as they are now; or None, with PETSc's set up."""
        if self.running:
            self.set_up(pc, if_stale=True)
        elif self.blocks_team and not self.refusal:
            self.set_up(pc)
        if self.running is None:
            pc.setUp()
        elif in_use and pc.handle not in in_use[-1]:
            in_use[-1].append(pc.handle)
        return self.running

    def release(self, pc: PETSc.PC, reason: UnsupportedError) -> None:
        if self.running:
            for name, native in self._natives.items():
                PC.swap(pc.handle, name, native)
            solver_ops.mark_set_up(pc.handle, self.blocks_team is not None)
            pc.setFailedReason(PETSc.PC.FailedReason.NOERROR)
        self.running, self.refusal = None, reason.detached()

    def _start(self, pc: PETSc.PC, choice: substitutes.Choice) -> RunningMethod:
        running = RunningMethod(choice.method)
        if (points := noted(pc, substitutes.COORDINATES)) is not None:
            running.set_coordinates(points)
        return running

    def _run_set_up(self, pc: PETSc.PC, running: RunningMethod) -> None:
        kind = pc.getType()
        try:
            running.set_up(pc)
        except (ValueError, OverflowError, MemoryError, ImportError) as error:
            reason = f"{running.method_type.pc_type} failed in its set-up"
            notify(pc, f"{reason}, so PETSc runs {kind} itself: {error}")
            raise UnsupportedError(f"{reason}: {error}") from None
        entries = running.entries_in_a_level
        if entries < _MIN_ENTRIES_IN_A_LEVEL and not self.placement.is_forced:
            reason = f"{kind} of this matrix is too sequential to gain"
            flag = "-sub_pc_type ilu" if self.blocks_team else f"-pc_type {kind}"
            raise UnsupportedError(reason, f"try {flag}cuda with the multicolour ordering")

    def _route(self, pc: PETSc.PC) -> None:
        handle = pc.handle
        unused = [*solver_ops.pc_shortcuts(), "setuponblocks"]
        if pc.getType() != "sor":  # PETSc's SOR has no set-up, so its own sweeps always work.
            unused.append("applyrichardson")
        if pc.getType() in ("gamg", "ml"):
            pc.setMGLevels(1)  # With none, PETSc's getters of the levels would crash.
        self._natives = {name: PC.swap(handle, name, 0) for name in unused}
        for name, (signature, hook) in _ROUTES.items():
            if PC.get(handle, name) or name in ("apply", "applytranspose"):
                self._natives[name] = PC.get(handle, name)
                PC.wrap(handle, name, signature, hook)


@contextlib.contextmanager
def watching_use() -> Iterator[list[int]]:
    """Gives the list of the handles of the claimed PCs that the block uses."""
    in_use.append([])
    try:
        yield in_use[-1]
    finally:
        in_use.pop()


def claim_of(pc: PETSc.PC) -> Claim | None:
    found: Claim | None = noted(pc, _KEY)
    return found


def claim(pc: PETSc.PC, placement: Placement) -> Claim:
    if (found := claim_of(pc)) is None:
        note(pc, _KEY, found := Claim(placement))
        _hook_set_up(pc)
        if solver_ops.is_set_up(pc.handle):
            _claim_blocks(pc, found)
    return found


def note_new_type(pc: PETSc.PC) -> None:
    """PETSc has just given `pc` a type, and new operations."""
    if found := claim_of(pc):
        note(pc, _KEY, Claim(found.placement))
        _hook_set_up(pc)
    if pc.getType() in substitutes.MULTIGRID_TYPES:
        native = capi.objects.composed_function(pc.handle, _SET_COORDINATES)
        capi.objects.compose_function(pc.handle, _SET_COORDINATES, _keeping_coordinates(native))


def notify(pc: PETSc.PC, text: str) -> None:
    """Print `text`, unless this process has before."""
    if pc.comm.rank == 0 and text not in printed:
        printed.add(text)
        print(f"mattypes: {text}", file=sys.stderr, flush=True)


def _hook_set_up(pc: PETSc.PC) -> None:
    if pc.getType() in substitutes.TYPES:
        PC.wrap(pc.handle, "setup", "object", _set_up)
    elif pc.getType() in _COMPOSITE_TYPES:
        PC.wrap(pc.handle, "setup", "object", _set_up_composite)


def _claimed(handle: int) -> tuple[PETSc.PC, Claim]:
    pc = capi.pc.from_handle(handle)
    return pc, noted(pc, _KEY)


def _set_up(native: Native, handle: int) -> None:
    pc, found = _claimed(handle)
    if found.running or not (found.refusal or solver_ops.is_set_up(handle)):
        found.set_up(pc)
    if found.running is None:
        native(handle)


def _set_up_composite(native: Native, handle: int) -> None:
    """Claim the inner PCs, which PETSc sets up before the solve."""
    pc, found = _claimed(handle)
    with _cutting_fields_on_device(pc, found.placement):
        native(handle)
    solver_ops.mark_set_up(handle, True)  # PETSc does so next, and shows inner solvers only then.
    _claim_blocks(pc, found)


@contextlib.contextmanager
def _cutting_fields_on_device(pc: PETSc.PC, placement: Placement) -> Iterator[None]:
    """Only those of the operator, which the solve will upload in any case."""
    A, P = pc.getOperators()
    is_cut = pc.getType() == "fieldsplit" and A == P and A.getType().startswith("seqaij")
    if not (is_cut and (blocks := local_blocks.of(A, pc.getOptionsPrefix()))):
        yield
        return
    with (
        split_scatters.deferred(pc) as on_block,
        submatrices.cut_on_device(blocks, at_any_size=placement.is_forced, on_block=on_block),
    ):
        yield


def _set_up_blocks(native: Native, handle: int) -> None:
    pc, found = _claimed(handle)
    if not found.follow(pc):
        native(handle)


def _claim_blocks(pc: PETSc.PC, found: Claim) -> None:
    kind, placement = pc.getType(), found.placement
    if kind not in _COMPOSITE_TYPES:
        return
    team = team_for(pc.getOperators()[1], pc.getOptionsPrefix(), placement.backend)
    if kind == "bjacobi" and team.is_shared:
        found.blocks_team = team
        block_recipes.note_matrices(pc)
        if not found.running:
            PC.wrap(pc.handle, "setuponblocks", "object", _set_up_blocks)
        return
    inner = []
    with contextlib.suppress(UnsupportedError):  # The solve gives the same reason.
        if kind == "bjacobi":
            inner = block_solvers_of(pc, placement)
        else:
            inner = blocks.describe_fieldsplit(pc, team).solvers
    for ksp in inner:
        claim(ksp.getPC(), placement)


def _apply(transposed: bool, native: Native, handle: int, b: int, x: int) -> None:
    pc, found = _claimed(handle)
    vectors = capi.vec.from_handle(b), capi.vec.from_handle(x)
    if running := found.follow(pc):
        running.apply_to(*vectors, transposed)
    else:
        (pc.applyTranspose if transposed else pc.apply)(*vectors)


def _hand_back(what: str, native: Native, handle: int, *arguments: int) -> None:
    pc, found = _claimed(handle)
    found.release(pc, UnsupportedError(f"the script needs {what}"))
    pc.setUp()
    native(handle, *arguments)


def _view(native: Native, handle: int, viewer: int) -> None:
    _, found = _claimed(handle)
    assert found.running is not None
    solver_ops.mark_set_up(handle, False)  # PETSc then shows only its settings.
    try:
        if not found.replaces:
            native(handle, viewer)
    finally:
        solver_ops.mark_set_up(handle, True)
    shown = capi.viewer.from_handle(viewer)
    if shown.getType() == "ascii":
        name, place = found.running.method_type.pc_type, found.placement.backend.description
        shown.printfASCII(f"  mattypes runs it as {name}, on {place}\n")
    found.running.print_view(shown)


_hand_back_halves = functools.partial(_hand_back, "the halves of a symmetric preconditioner")
_ROUTES: dict[str, tuple[str, Callable[..., None]]] = {
    "apply": ("mult", functools.partial(_apply, False)),
    "applytranspose": ("mult", functools.partial(_apply, True)),
    "applysymmetricleft": ("mult", _hand_back_halves),
    "applysymmetricright": ("mult", _hand_back_halves),
    "getfactoredmatrix": ("with_object", functools.partial(_hand_back, "PETSc's own factors")),
    "view": ("with_object", _view),
}


@functools.cache
def _keeping_coordinates(native: int | None) -> int:
    """PCSetCoordinates, with a copy for a substitute."""

    def set_coordinates(handle: int, dimensions: int, count: int, address: int) -> None:
        capi.callbacks.from_c("with_points", native)(handle, dimensions, count, address)
        points = capi.memory.reals_at(address, count * dimensions).reshape(count, dimensions)
        note(capi.pc.from_handle(handle), substitutes.COORDINATES, np.array(points))

    return capi.callbacks.to_c("with_points", set_coordinates)
