"""Python functions as C function pointers for PETSc, and PETSc's pointers as Python functions."""

from __future__ import annotations

import _thread
import ctypes
import signal
from collections.abc import Callable, Iterable
from ctypes import c_char_p, c_int, c_void_p
from typing import Any

from ...backend.signals import without_check_at_entry
from .errors import ERROR_IN_LIBRARY, report
from .library import Handle, HandleOut, Int, Real, ReportedError, check

SIGNATURES: dict[str, tuple[Any, ...]] = {
    "any": (c_void_p,) * 5,  # For probes: no operation has more that matter.
    "object": (Handle,),
    "mult": (Handle,) * 3,
    "mult_add": (Handle,) * 4,
    "with_object": (Handle, c_void_p),
    "with_number": (Handle, c_int),
    "with_real": (Handle, Real),
    "with_points": (Handle, Int, Int, c_void_p),
    "with_result": (Handle, HandleOut),
    "with_object_and_result": (Handle, Handle, HandleOut),
    "duplicate": (Handle, c_int, HandleOut),
    "submatrix": (Handle, Handle, Handle, c_int, HandleOut),
    "convert": (Handle, c_char_p, c_int, HandleOut),
}
"""The argument types of each kind of callback. Every callback returns a PetscErrorCode."""


def to_c(signature: str, function: Callable[..., None], *, passes_interrupt: bool = False) -> int:
    """The address of a C function that calls `function`, and reports its exceptions to PETSc.

    With `passes_interrupt`, a Ctrl-C from before the call is left pending, for the script.
    """

    def guarded(*arguments: Any) -> int:
        pending: Iterable[None] = ()
        try:
            try:
                if passes_interrupt:
                    _raise_pending_signals()
            except KeyboardInterrupt:
                pending = map(_thread.interrupt_main, [signal.SIGINT])
            function(*arguments)
        except ReportedError as error:
            return int(error.ierr)
        except BaseException as error:
            try:
                return report(error)
            except BaseException:
                return ERROR_IN_LIBRARY  # An exception that escaped would leave the code undefined.
        _ = [*pending]  # Python would look for signals after a call, but does not after this.
        return 0

    # ctypes would drop an exception from there, and give PETSc an undefined error code.
    guarded.__code__ = without_check_at_entry(guarded.__code__)
    pointer = ctypes.CFUNCTYPE(c_int, *SIGNATURES[signature])(guarded)
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(pointer))  # PETSc keeps the address until exit.
    return ctypes.cast(pointer, c_void_p).value or 0


def _raise_pending_signals() -> None:
    """Python does so as a function starts."""


def from_c(signature: str, address: int | None) -> Callable[..., None]:
    """The C function at `address`, with its error code checked. A null pointer does nothing."""
    if not address:
        return lambda *arguments: None
    function = ctypes.PYFUNCTYPE(c_int, *SIGNATURES[signature])(address)
    return lambda *arguments: check(function(*arguments))
