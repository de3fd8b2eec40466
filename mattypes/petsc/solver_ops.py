"""The tables of operations of a KSP and of a PC, and hooks in them.

A hook is made for the native function that it replaces, so it needs no record of its object.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Container
from typing import Any

from petsc4py import PETSc

from . import capi, hidden_settings, scratch, structs
from .capi.memory import POINTER_SIZE, bytes_at, pointer_at, swap_pointer

Hook = Callable[..., Any]

_KSP_SLOTS = {"buildsolution": 0, "buildresidual": 1, "solve": 2, "matsolve": 3, "setup": 4}
_FIRST_PC_SLOTS = {"setup": 0, "apply": 1, "applyrichardson": 3}
# Releases differ in how many slots come before these. The last two are fields after the table.
_LAST_PC_SLOTS = (
    "setfromoptions presolve postsolve getfactoredmatrix applysymmetricleft applysymmetricright "
    "setuponblocks destroy view reset load dm setupcalled"
)


class Table:
    """The operations of one class of PETSc's objects."""

    def __init__(self, class_name: str, slots: Callable[[], dict[str, int]]) -> None:
        self._class_name, self.slots = class_name, functools.cache(slots)

    def address(self, handle: int, name: str) -> int:
        return handle + structs.ops_table_offset() + self.slots()[name] * POINTER_SIZE

    def get(self, handle: int, name: str) -> int:
        return pointer_at(self.address(handle, name))

    def swap(self, handle: int, name: str, function: int) -> int:
        """Set an operation, and return the one that was there."""
        return swap_pointer(self.address(handle, name), function)

    def wrap(self, handle: int, name: str, signature: str, hook: Hook) -> bool:
        """Make the operation call `hook(native, *arguments)`. Returns False if it did already."""
        native = self.get(handle, name)
        if is_new := _HOOKS.get(native) is not hook:
            self.swap(handle, name, _wrapper(signature, hook, native))
        return is_new

    def after_construction(self, hook: Hook, only: Container[str] | None = None) -> None:
        """Call `hook(handle, name)` whenever an object is given one of the types that exist now."""
        for name in capi.registration.type_names(self._class_name):
            if only is not None and name not in only:
                continue
            constructor = capi.registration.constructor(self._class_name, name)
            construct = functools.partial(_construct, constructor, hook, name)
            capi.registration.register(
                self._class_name, name, capi.callbacks.to_c("object", construct)
            )


_HOOKS: dict[int, Hook] = {}
"""The hook that each wrapper calls, by the wrapper's address."""


@functools.cache
def _wrapper(signature: str, hook: Hook, native: int) -> int:
    call = capi.callbacks.from_c(signature, native)
    address = capi.callbacks.to_c(signature, functools.partial(hook, call), passes_interrupt=True)
    _HOOKS[address] = hook
    return address


def _construct(constructor: int | None, hook: Hook, name: str, handle: int) -> None:
    capi.callbacks.from_c("object", constructor)(handle)
    hook(handle, name)


def _pc_slots() -> dict[str, int]:
    """See where a PCSHELL puts two functions, and confirm the rest by a set-up."""
    with scratch.hidden():
        shell, matrix = PETSc.PC().create(PETSc.COMM_SELF), scratch.matrix("seqaij")
        shell.setType("shell")
        table = shell.handle + structs.ops_table_offset()

        def slot_of(operation: str) -> int:
            before = bytes_at(table, 16 * POINTER_SIZE).copy()
            capi.pc.set_shell_operation(shell.handle, operation)
            return int((before != bytes_at(table, before.size)).argmax()) // POINTER_SIZE

        first = _FIRST_PC_SLOTS | {"applytranspose": slot_of("ApplyTranspose")}
        last = dict(zip(_LAST_PC_SLOTS.split(), itertools.count(slot_of("PreSolve") - 1)))
        flag = bytes_at(table + last["setupcalled"] * POINTER_SIZE, 1)
        shell.setOperators(matrix)
        flags = [int(flag[0]), shell.setUp() or int(flag[0])]
        shell.destroy()
    if flags != [0, 1] or not first["applytranspose"]:
        raise RuntimeError("mattypes does not know this PETSc: it cannot find a PC's operations")
    others = set(range(last["setfromoptions"])) - set(first.values())
    return first | {f"shortcut {slot}": slot for slot in others} | last


KSP, PC = Table("KSP", lambda: _KSP_SLOTS), Table("PC", _pc_slots)


def pc_shortcuts() -> list[str]:
    """The optional operations, such as `matapply`, that PETSc can replace by calls of `apply`."""
    return [name for name in PC.slots() if name.startswith("shortcut")]


def is_set_up(pc: int) -> bool:
    return bool(bytes_at(PC.address(pc, "setupcalled"), 1)[0])


def mark_set_up(pc: int, is_so: bool) -> None:
    """A PC that is not marked takes its next set-up for its first."""
    bytes_at(PC.address(pc, "setupcalled"), 1)[0] = is_so


_ITERATIONS = hidden_settings.HiddenSetting(
    PETSc.KSP, None, PETSc.IntType, PETSc.KSP.setIterationNumber, (1, 2)
)


def solves_transposed(ksp: PETSc.KSP) -> bool:
    """During a solve. The flag follows the count of this solve's iterations, and that of all."""
    return bool(bytes_at(_ITERATIONS.address(ksp) + 2 * capi.library.INDEX.itemsize, 1)[0])


@functools.cache
def default_build_residual() -> int:
    """KSPBuildResidualDefault, which not every release exports."""
    with scratch.hidden():
        ksp = PETSc.KSP().create(PETSc.COMM_SELF)
        ksp.setType("bcgs")
        return KSP.get(ksp.handle, "buildresidual")


def raise_after_solve(pc: int, error: BaseException) -> None:
    """Make the running KSPSolve raise `error`, once its solver has returned.

    No exception can pass through a ctypes callback, but one can through petsc4py's. So the PC
    poses as a Python PC for the one call of its post-solve operation, which comes next.
    """

    class Raising:
        def postSolve(self, *arguments: Any) -> None:
            swap_pointer(data_address, data)
            PC.swap(pc, "postsolve", post_solve)
            raise error

    with scratch.hidden():
        python = PETSc.PC().create(PETSc.COMM_SELF)
        python.setType("python")
        python.setPythonContext(Raising())
    capi.objects.compose_object(pc, b"mattypes_raising", python.handle)
    data_address = hidden_settings.data_address(capi.pc.from_handle(pc))
    data = swap_pointer(data_address, hidden_settings.data_of(python))
    post_solve = PC.swap(pc, "postsolve", _python_post_solve[0])


_python_post_solve: list[int] = []


def install() -> None:
    """Call this before any hook is in the Python PC's operations."""
    with scratch.hidden():
        python = PETSc.PC().create(PETSc.COMM_SELF)
        python.setType("python")
        _python_post_solve.append(PC.get(python.handle, "postsolve"))
