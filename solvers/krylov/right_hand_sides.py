"""A b of several columns, or a complex b of a real system, as the vectors of single solves."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from mattypes.backend import Array, Operand
from mattypes.core.operands import as_array, shape_and_dtype, stream_scope
from mattypes.sparse.triplets import check_castable

from .result import Ending, Result, of_columns, of_complex


class Vectors(NamedTuple):
    """Those of one solve."""

    b: Operand
    guess: Operand | None
    x: Operand


def is_complex_for(dtype: np.dtype, b: Any, x0: Any) -> bool:
    return dtype.kind != "c" and any(shape_and_dtype(each)[1].kind == "c" for each in (b, x0))


def has_columns(b: Any) -> bool:
    shape = shape_and_dtype(b)[0]
    return len(shape) == 2 and shape[1] != 1


def solve_columns(
    solve: Callable[[Sequence[Vectors]], Sequence[Ending]],
    backend: Any,
    size: int,
    dtype: np.dtype,
    b: Any,
    x0: Any,
) -> tuple[Result, str | None]:
    """`solve` gets each column, or the real and then the imaginary part of each."""
    is_split = is_complex_for(dtype, b, x0)
    with stream_scope(backend, b, x0):
        b = as_array(backend, b)
        if b.ndim not in (1, 2) or len(b) != size:
            raise ValueError(f"b has shape {b.shape}, and ({size},) or ({size}, k) is needed")
        count = b.shape[1] if b.ndim == 2 else 1
        rows, guesses = _as_rows(backend, b.reshape(size, count), dtype, is_split, "b"), None
        if x0 is not None:
            x0 = as_array(backend, x0)
            if x0.shape not in [b.shape, *[(size,), (size, 1)] * (count == 1)]:
                raise ValueError(f"x0 has shape {x0.shape}, and b has {b.shape}")
            guesses = _as_rows(backend, x0.reshape(size, count), dtype, is_split, "x0")
        empty = np.empty if isinstance(b, np.ndarray) else backend.result
        x = empty(rows.shape, dtype)
        operands = [
            [None] * len(x) if a is None else _operands(backend, a) for a in (rows, guesses, x)
        ]
        endings = solve([Vectors(*each) for each in zip(*operands, strict=True)])
        if is_split:
            parts, x = x, empty((count, size), np.result_type(dtype, np.complex64))
            x.real, x.imag = parts[0::2], parts[1::2]
            endings = list(map(of_complex, endings[0::2], endings[1::2]))
    if count != 1:
        return of_columns(endings, x.T)
    return dataclasses.replace(endings[0].result, x=x.reshape(b.shape)), endings[0].notice


def _as_rows(backend: Any, block: Array, dtype: np.dtype, is_split: bool, name: str) -> Array:
    parts = (block.real, block.imag) if is_split else (block,)
    check_castable(parts[0].dtype, dtype, name)
    if not is_split and block.dtype == dtype and block.flags.f_contiguous:
        return block.T
    xp = np if isinstance(block, np.ndarray) else backend.xp
    rows = xp.empty((len(parts) * block.shape[1], len(block)), dtype)
    for k, part in enumerate(parts):
        rows[k :: len(parts)] = part.T
    return rows


def _operands(backend: Any, rows: Array) -> list[Any]:
    return [row if isinstance(row, np.ndarray) else backend.address(row) for row in rows]
