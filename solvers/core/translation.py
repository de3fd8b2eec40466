"""Generates the CUDA struct of a `State` class: its fields, and its methods.

A method may use this much of Python:

- parameters and a result annotated as `Wide`, `WideArray`, `float`, `int` or `bool`;
- assignment, `if`, `for` over `range(n)`, `return`, and calls of the state's other methods;
- arithmetic, comparisons, `and`, `or`, `not`, `is None`, `a if c else b` and subscripts;
- `.real`, the functions of `_FUNCTIONS`, and numeric constants of its module.

A local variable keeps the type of its first value, and lives in the block that first assigns it.
Anything else is refused, here or by the CUDA compiler.
"""

from __future__ import annotations

import ast
import dataclasses
import functools
import inspect
import math
import numbers
import textwrap
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from .state import HISTORY_LENGTH, Norm, wide_type

_TYPES = {"Wide": "Wide", "float": "double", "int": "int", "bool": "bool", "None": "void"}
_TYPES["WideArray"] = "Wide* __restrict__"
_FUNCTIONS = {
    "abs": "magnitude",
    "max": "fmax",
    "np.conj": "conjugate",
    "np.hypot": "hypot",
    "np.isfinite": "is_finite",
    "np.isrealobj": "is_real",
    "np.sqrt": "sqrt",
}
_OPERATORS = {
    ast.Add: "({} + {})",
    ast.Sub: "({} - {})",
    ast.Mult: "({} * {})",
    ast.Div: "divide({}, {})",
    ast.FloorDiv: "({} / {})",
    ast.Mod: "({} % {})",
    ast.Eq: "({} == {})",
    ast.NotEq: "!({} == {})",
    ast.Is: "({} == {})",
    ast.IsNot: "({} != {})",
    ast.Lt: "({} < {})",
    ast.LtE: "({} <= {})",
    ast.Gt: "({} > {})",
    ast.GtE: "({} >= {})",
}


@functools.cache
def record_type(state_type: type, dtype: np.dtype) -> np.dtype:
    """The layout of the struct, for vectors of `dtype`. A base class's layout is a prefix of it."""
    kinds: dict[str, Any] = {"Wide": wide_type(dtype), "float": "f8", "int": "i4"}
    kinds["History"] = "f8", HISTORY_LENGTH
    layout: Any = {"names": [], "formats": [], "offsets": [], "itemsize": 0}
    for field in dataclasses.fields(state_type):
        kind = np.dtype(kinds[_annotation(field.type)])
        offset = layout["itemsize"] + -layout["itemsize"] % kind.base.itemsize
        layout["itemsize"] = offset + kind.itemsize
        for key, value in ("names", field.name), ("formats", kind), ("offsets", offset):
            layout[key].append(value)
    # As in C, so that every struct in an array of them is aligned.
    layout["itemsize"] += -layout["itemsize"] % max(f.base.itemsize for f in layout["formats"])
    return np.dtype(layout)


@functools.cache
def struct_source(state_type: type) -> str:
    """A header that defines `struct State`, and the members of `Norm`."""
    norms = ", ".join(f"{norm.name} = {norm.value}" for norm in Norm)
    lines = ["#pragma once", '#include "translation.cuh"', f"enum Norm {{ {norms} }};"]
    lines.append("struct State {")
    for field in dataclasses.fields(state_type):
        if (kind := _annotation(field.type)) == "History":
            lines.append(f"double {field.name}[{HISTORY_LENGTH}];")
        else:
            lines.append(f"{_TYPES[kind]} {field.name};")
    for name, function in inspect.getmembers(state_type, inspect.isfunction):
        if not name.startswith("__"):
            lines += _Method(function).lines()
    return "\n".join([*lines, "};", ""])


def _annotation(annotation: Any) -> str:
    if not isinstance(annotation, str):
        raise TypeError("the module of a State needs `from __future__ import annotations`")
    return annotation


class _Method:
    """The translation of one method."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._temporaries = 0

    def lines(self) -> Iterator[str]:
        (node,) = ast.parse(textwrap.dedent(inspect.getsource(self._function))).body
        assert isinstance(node, ast.FunctionDef)
        parameters = node.args.args[1:]
        types = {p.arg: self._type(p.annotation or p) for p in parameters}
        # A Wide parameter takes a real value too, as it does in Python.
        generic = {name: f"Type_{name}" for name, kind in types.items() if kind == "Wide"}
        if generic:
            yield f"template <typename {', typename '.join(generic.values())}>"
        declared = ", ".join(f"{kind} {name}" for name, kind in (types | generic).items())
        yield f"__device__ {self._type(node.returns or node)} {node.name}({declared})"
        yield from self._block(node.body, set(types))

    def _refusal(self, node: ast.AST) -> TypeError:
        text = ast.unparse(node).partition("\n")[0]
        return TypeError(f"{self._function.__qualname__}: cannot translate `{text}` to CUDA")

    def _type(self, node: ast.AST) -> str:
        if ast.unparse(node) not in _TYPES:
            raise self._refusal(node)
        return _TYPES[ast.unparse(node)]

    def _block(self, body: list[ast.stmt], outer_names: set[str]) -> Iterator[str]:
        names = set(outer_names)
        yield "{"
        for statement in body:
            yield from self._statement(statement, names)
        yield "}"

    def _statement(self, node: ast.stmt, names: set[str]) -> Iterator[str]:
        match node:
            case ast.Expr(value=ast.Constant()):  # A docstring.
                pass
            case ast.Expr(value=value):
                yield f"{self._expression(value)};"
            case ast.Return(value=value):
                yield f"return {self._expression(value) if value else ''};"
            case ast.Assign(targets=[ast.Tuple(elts=targets)], value=ast.Tuple(elts=values)):
                first, self._temporaries = self._temporaries, self._temporaries + len(values)
                temporaries = [f"temporary_{k}" for k in range(first, self._temporaries)]
                for temporary, value in zip(temporaries, values, strict=True):
                    yield f"const auto {temporary} = {self._expression(value)};"
                for target, temporary in zip(targets, temporaries, strict=True):
                    yield self._assignment(target, temporary, names)
            case ast.Assign(targets=[target], value=value):
                yield self._assignment(target, self._expression(value), names)
            case ast.AugAssign(target=target, op=op, value=value):
                result = self._expression(ast.BinOp(target, op, value))
                yield self._assignment(target, result, names)
            case ast.If(test=test, body=body, orelse=otherwise):
                yield f"if ({self._expression(test)})"
                yield from self._block(body, names)
                yield "else"
                yield from self._block(otherwise, names)
            case ast.For(ast.Name(k), ast.Call(ast.Name("range"), [end]), body, []):
                yield f"for (int {k} = 0, end_{k} = {self._expression(end)}; {k} < end_{k}; ++{k})"
                yield from self._block(body, names | {k})
            case _:
                raise self._refusal(node)

    def _assignment(self, target: ast.expr, value: str, names: set[str]) -> str:
        if isinstance(target, ast.Name) and target.id not in names:
            names.add(target.id)
            return f"auto {target.id} = {value};"
        return f"assign({self._expression(target)}, {value});"

    def _expression(self, node: ast.expr) -> str:
        translate = self._expression
        match node:
            case ast.Constant(value=value):
                return self._literal(value, node)
            case ast.Name(id=name) if name in self._function.__code__.co_varnames:
                return name
            case ast.Name(id=name) if name in self._function.__globals__:
                return self._literal(self._function.__globals__[name], node)
            case ast.Attribute(value=ast.Name(id="self"), attr=name):
                return f"this->{name}"
            case ast.Attribute(value=value, attr="real"):
                return f"real_part({translate(value)})"
            case ast.Attribute(value=ast.Name(id=owner), attr=name):
                return self._literal(getattr(self._function.__globals__.get(owner), name, ""), node)
            case ast.Subscript(value=array, slice=index):
                return f"{translate(array)}[{translate(index)}]"
            case ast.Call(func=function, args=arguments, keywords=[]):
                name = _FUNCTIONS.get(ast.unparse(function)) or translate(function)
                return f"{name}({', '.join(map(translate, arguments))})"
            case ast.IfExp(test=test, body=first, orelse=second):
                return f"CHOOSE({translate(test)}, {translate(first)}, {translate(second)})"
            case ast.UnaryOp(op=ast.Not() | ast.USub() as op, operand=operand):
                return f"({'!' if isinstance(op, ast.Not) else '-'}{translate(operand)})"
            case ast.BoolOp(op=op, values=values):
                joint = " && " if isinstance(op, ast.And) else " || "
                return f"({joint.join(map(translate, values))})"
            case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
                return _OPERATORS[type(op)].format(translate(left), translate(right))
            case ast.Compare(left, [relation], [right]) if type(relation) in _OPERATORS:
                return _OPERATORS[type(relation)].format(translate(left), translate(right))
        raise self._refusal(node)

    def _literal(self, value: Any, node: ast.expr) -> str:
        if value is None:
            return "nullptr"
        if isinstance(value, bool):
            return str(value).lower()
        if isinstance(value, numbers.Integral):
            return f"({int(value)})"
        if isinstance(value, float) and math.isfinite(value):
            return f"({float(value)!r})"
        raise self._refusal(node)
