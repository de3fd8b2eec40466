"""Keeps Ctrl-C out of Python functions whose compiled callers would drop the exception."""

from __future__ import annotations

import _thread
import dis
import functools
import signal
from collections.abc import Callable, Iterable
from types import CodeType
from typing import Any, TypeVar

T = TypeVar("T")


def postponing_interrupt(function: Callable[..., T]) -> Callable[..., T]:
    """After a Ctrl-C, call `function` again, and leave the interrupt pending."""

    def guarded(*arguments: Any) -> T:
        pending: Iterable[None] = ()
        try:
            return function(*arguments)
        except KeyboardInterrupt:
            pending = map(_thread.interrupt_main, [signal.SIGINT])
            return function(*arguments)
        finally:
            _ = [*pending]  # Python would look for signals after a call, but does not after this.

    guarded.__code__ = without_check_at_entry(guarded.__code__)
    return guarded


@functools.cache
def without_check_at_entry(code: CodeType) -> CodeType:
    """Python raises a pending Ctrl-C as a function starts, before the function's `try`.

    It skips that check at a RESUME instruction that is marked as following a `yield from`.
    """
    instructions = bytearray(code.co_code)
    for instruction in dis.get_instructions(code):
        if instruction.opname == "RESUME":
            instructions[instruction.offset + 1] = 2
    return code.replace(co_code=bytes(instructions))
