"""Builds a small C function for the host, with llvmlite. Importing Numba would take a second."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any, TypeAlias

from llvmlite import binding, ir

from .context import keep_until_exit

Value: TypeAlias = Any
"""A value in the function, or a Python int for a constant. An address is a `WORD`."""
WORD, INT, DOUBLE = ir.IntType(64), ir.IntType(32), ir.DoubleType()


class Function:
    """A function of `count` words that returns an int. Each method appends instructions to it."""

    def __init__(self, name: str, count: int) -> None:
        function = ir.Function(ir.Module(), ir.FunctionType(INT, [WORD] * count), name)
        self.arguments, self._code = function.args, ir.IRBuilder(function.append_basic_block())

    def variable(self) -> Value:
        """The address of a new word on the stack, which is zero."""
        with self._code.goto_entry_block():
            pointer = self._code.alloca(WORD)
            self._code.store(WORD(0), pointer)
            return self._code.ptrtoint(pointer, WORD)

    def _pointer(self, address: Value, offset: int, kind: Any) -> Value:
        return self._code.inttoptr(self._code.add(_value(address), WORD(offset)), kind.as_pointer())

    def load(self, address: Value, offset: int = 0, kind: Any = WORD) -> Value:
        return self._code.load(self._pointer(address, offset, kind))

    def store(self, address: Value, value: Value) -> None:
        self._code.store(value, self._pointer(address, 0, value.type))

    def increase(self, address: Value, amount: Value) -> None:
        amount = _value(amount)
        add = self._code.fadd if amount.type == DOUBLE else self._code.add
        self.store(address, add(self.load(address, 0, amount.type), amount))

    def call(self, address: int, *arguments: Value) -> Value:
        """Call the C function at `address`, which returns an int."""
        values = [*map(_value, arguments)]
        kind = ir.FunctionType(INT, [value.type for value in values])
        return self._code.call(self._pointer(address, 0, kind), values)

    def when(self, left: Value, comparison: str, right: Value) -> Any:
        """A scope for instructions that run only if the comparison, such as "!=", holds."""
        holds = self._code.icmp_unsigned(comparison, left, _value(right, left.type))
        return self._code.if_then(holds)

    @contextlib.contextmanager
    def each(self, address: Value, offset: int, size: int) -> Iterator[Value]:
        """A loop over the items of `size` bytes in the `Span` at `address + offset`."""
        code, position, end = self._code, self.variable(), self.load(address, offset + 8)
        self.store(position, self.load(address, offset))
        code.branch(start := code.append_basic_block())
        code.position_at_end(start)
        with self.when(item := self.load(position), "!=", end):
            yield item
            self.increase(position, size)
            code.branch(start)

    def jump(self, label: Any) -> None:
        self._code.branch(label)

    def label(self) -> Any:
        return self._code.append_basic_block()

    def continue_at(self, label: Any) -> None:
        """Append to `label`. The instructions so far must have ended in a jump or a return."""
        self._code.position_at_end(label)

    def give(self, result: Value) -> None:
        self._code.ret(_value(result, INT))

    def compile(self) -> int:
        """The address of the machine code, which lasts until exit."""
        binding.check_jit_execution()
        binding.initialize_native_target()
        binding.initialize_native_asmprinter()
        module = binding.parse_assembly(str(self._code.module))
        module.verify()
        machine = binding.Target.from_default_triple().create_target_machine(opt=0, jit=True)
        keep_until_exit(engine := binding.create_mcjit_compiler(module, machine))
        return int(engine.get_function_address(self._code.function.name))


def _value(value: Value, kind: Any = WORD) -> Value:
    return kind(value) if isinstance(value, int) else value
