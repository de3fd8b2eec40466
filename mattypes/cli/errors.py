"""Exceptions as the messages that a user of the command line sees."""

import re
import sys
import traceback

ERROR_STATUS = 2

_EXPECTED = (ValueError, OSError, RuntimeError, ImportError, MemoryError, OverflowError)


def explain(error: BaseException) -> str:
    """One line for what a user can cause; the traceback for a fault of the program."""
    error = cause_behind(error) or error
    if not isinstance(error, _EXPECTED):
        return "".join(traceback.format_exception(error)).rstrip()
    if _is_from_petsc(error):
        text = _petsc_message(error)
    elif isinstance(error, OSError) and error.filename and error.strerror:
        text = f"{error.filename}: {error.strerror}"
    else:
        text = str(error) or type(error).__name__
    return f"mattypes: {text}"


def cause_behind(error: BaseException) -> BaseException | None:
    """The exception in one of our callbacks that PETSc passed on as `error`, if any."""
    if not _is_from_petsc(error):
        return None
    from mattypes.petsc import cause_of

    return cause_of(error)


def _is_from_petsc(error: BaseException) -> bool:
    return isinstance(error, getattr(sys.modules.get("petsc4py.PETSc"), "Error", ()))


def _petsc_message(error: BaseException) -> str:
    """The last entry of PETSc's report that is not a frame of its C stack."""
    entries = [" ".join(entry.split()) for entry in re.split(r"\n\[ *\d+\]", str(error))]
    messages = [entry for entry in entries if entry and not re.match(r"\w+\(\) at \S+:\d", entry)]
    return f"PETSc: {messages[-1]}"
