"""Python objects that live as long as a PETSc object does."""

from __future__ import annotations

from typing import Any

from petsc4py import PETSc

from . import capi

CONTEXT_KEY = b"mattypes_shell"
"""The key of the context of a matrix of a named type."""
_ATTACHED: dict[int | None, Any] = {}
_NOTES = b"mattypes_notes"


class _Owner:
    """The context of a MATPYTHON matrix whose only job is to keep an attachment alive.

    PETSc can destroy such a matrix after Python has shut down, when a ctypes callback would crash.
    """

    def __init__(self, attachment: Any) -> None:
        self._attachment = attachment

    def create(self, shell: PETSc.Mat) -> None:
        _ATTACHED[shell.handle] = self._attachment

    def destroy(self, shell: PETSc.Mat, attached: dict[Any, Any] = _ATTACHED) -> None:
        del attached[shell.handle]


def attach(handle: int, key: bytes, attachment: Any) -> None:
    """Keep `attachment` under `key` until the PETSc object is destroyed."""
    shell = PETSc.Mat().create(PETSc.COMM_SELF)
    shell.setType("python")
    shell.setPythonContext(_Owner(attachment))
    capi.objects.compose_object(handle, key, shell.handle)
    shell.destroy()


def attached(handle: int, key: bytes) -> Any:
    """The object that `attach` has stored under `key`, or None."""
    return _ATTACHED.get(capi.objects.composed_object(handle, key))


def note(owner: PETSc.Object, name: str, value: Any) -> None:
    """As petsc4py's `setAttr`, whose values are lost if Python collects any wrapper of `owner`."""
    if (notes := attached(owner.handle, _NOTES)) is None and value is not None:
        attach(owner.handle, _NOTES, notes := {})
    if notes is not None:
        notes[name] = value


def noted(owner: PETSc.Object, name: str) -> Any:
    """The last value that `note` has stored under `name`, or None."""
    notes = attached(owner.handle, _NOTES)
    return notes.get(name) if notes else None
