"""The machine code of a MatMult that replays a table of launches on CUDA vectors."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence
from ctypes import addressof, c_double, c_int64, sizeof
from typing import Any

from ...backend import libcuda
from ...backend.counters import PROCESS, Counters
from ...backend.launch_table import Header, Row
from ...backend.streams import LEGACY
from . import library, objects

_RECORD_KEY = b"MatTypesLaunches_C"


class Record(ctypes.Structure):
    """What the code knows of a matrix. It applies while the matrix has `handle` and `state`."""

    _fields_ = (
        ("handle", c_int64),
        ("state", c_int64),
        ("table", c_int64),
        ("counters", c_int64),
        ("flops", c_double),
    )

    def fill(self, handle: int, table: Header, counters: Counters, flops: int) -> None:
        self.table, self.counters, self.flops = addressof(table), addressof(counters), flops
        self.handle, self.state = handle, objects.state(handle)

    def publish(self, attachment: int) -> None:
        """Let the code find this record from `attachment`, a PETSc object that keeps it alive.

        On the matrix itself the address would pass to its duplicates, which may outlive the record.
        """
        objects.compose_function(attachment, _RECORD_KEY.decode(), addressof(self))


def find(name: str) -> Any:
    """The address of a function of the driver or of PETSc."""
    return (libcuda if name.startswith("cu") else library).address_of(name)


def build(python_mult: int, attachment_key: bytes, flop_totals: Sequence[Any]) -> int:
    """Compile MatMult(A, x, y), which leaves what it cannot launch to the function `python_mult`.

    `attachment_key` names the object that has A's record, and must last until exit.
    """
    from ...backend.machine_code import DOUBLE, INT, Function

    code = Function("mattypes_mult", 3)
    (A, x, y), in_python = code.arguments, code.label()

    def call(name: str, *arguments: Any) -> None:
        with code.when(error := code.call(find(name), *arguments), "!=", 0):
            code.give(error)

    def output_of(name: str, *arguments: Any) -> Any:
        call(name, *arguments, result := code.variable())
        return code.load(result)

    def field(name: str, *kind: Any) -> Any:
        return code.load(record, getattr(Record, name).offset, *kind)

    def require(left: Any, comparison: str, right: Any) -> None:
        with code.when(left, {"==": "!=", "!=": "=="}[comparison], right):
            code.jump(in_python)

    texts = map(ctypes.c_char_p, (attachment_key, _RECORD_KEY))
    key, name = (ctypes.c_void_p.from_buffer(text).value for text in texts)
    require(attachment := output_of("PetscObjectQuery", A, key), "!=", 0)
    require(record := output_of("PetscObjectQueryFunction_Private", attachment, name), "!=", 0)
    require(field("handle"), "==", A)
    require(field("state"), "==", output_of("PetscObjectStateGet", A))
    table, context = field("table"), code.variable()
    code.call(find("cuCtxGetCurrent"), context)
    require(code.load(context), "==", code.load(table, Header.context.offset))

    x_array, y_array, x_memory, y_memory, has_launched = (code.variable() for _ in range(5))
    call("VecGetArrayReadAndMemType", x, x_array, x_memory)
    call("VecGetArrayWriteAndMemType", y, y_array, y_memory)
    with code.when(code.load(x_memory), "!=", 0), code.when(code.load(y_memory), "!=", 0):
        for slots, array in (Header.x_slots, x_array), (Header.y_slots, y_array):
            with code.each(table, slots.offset, 8) as slot:
                code.store(code.load(slot), code.load(array))
        code.increase(has_launched, 1)
        with code.each(table, Header.rows.offset, sizeof(Row)) as row:
            blocks, threads = (code.load(row, f.offset, INT) for f in (Row.blocks, Row.threads))
            shape = blocks, INT(1), INT(1), threads, INT(1), INT(1), INT(0)
            function, extra = (code.load(row, f.offset) for f in (Row.function, Row.extra))
            error = code.call(find("cuLaunchKernel"), function, *shape, LEGACY, 0, extra)
            with code.when(error, "!=", 0):  # Python tries again, and reports the cause.
                code.store(has_launched, INT(0))
    call("VecRestoreArrayReadAndMemType", x, x_array)
    call("VecRestoreArrayWriteAndMemType", y, y_array)
    require(code.load(has_launched), "!=", 0)

    for counters in field("counters"), addressof(PROCESS):
        code.increase(counters, 1)  # `mults` is the first field.
    for total in flop_totals:
        code.increase(addressof(total), field("flops", DOUBLE))
    code.give(0)
    code.continue_at(in_python)
    code.give(code.call(python_mult, A, x, y))
    return code.compile()
