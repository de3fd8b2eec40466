"""The operators `+`, `-`, `*` and `/` of `Matrix`, and the operands that each takes."""

from __future__ import annotations

from typing import Any, TypeVar

import numpy as np

from . import arithmetic, locking, sources
from .state import MatrixState

M = TypeVar("M", bound="MatrixOperators")


class MatrixOperators:
    """The base class of `Matrix`. Only `*=` and `/=` change the matrix itself, as in SciPy."""

    def __init__(self, state: MatrixState) -> None:
        self._state = state

    def __add__(self: M, other: Any) -> M:
        return self._sum(other, subtract=False, reflected=False)

    def __radd__(self: M, other: Any) -> M:
        return self._sum(other, subtract=False, reflected=True)

    def __sub__(self: M, other: Any) -> M:
        return self._sum(other, subtract=True, reflected=False)

    def __rsub__(self: M, other: Any) -> M:
        return self._sum(other, subtract=True, reflected=True)

    def __neg__(self: M) -> M:
        return type(self)(arithmetic.negative(self._state))

    def __pos__(self: M) -> M:
        return type(self)(arithmetic.cast(self._state, self._state.dtype, "a copy"))

    def __mul__(self: M, other: Any) -> M:
        if (factor := _factor(other, "*")) is None:
            return NotImplemented
        return type(self)(arithmetic.multiple(self._state, factor))

    __rmul__ = __mul__

    def __truediv__(self: M, other: Any) -> M:
        if (divisor := _factor(other, "/")) is None:
            return NotImplemented
        return type(self)(arithmetic.quotient(self._state, divisor))

    def __imul__(self: M, other: Any) -> M:
        if (factor := _factor(other, "*")) is None:
            return NotImplemented
        with locking.hold(edited=self._state.lock):
            self._state.scale(factor)
        return self

    def __itruediv__(self: M, other: Any) -> M:
        if (divisor := _factor(other, "/")) is None:
            return NotImplemented
        return self.__imul__(arithmetic.reciprocal(divisor))

    def _sum(self: M, other: Any, *, subtract: bool, reflected: bool) -> M:
        if isinstance(other, MatrixOperators):
            other = other._state
        elif not sources.is_sparse(other):
            if _as_number(other) == 0:  # Python's `sum` starts from 0.
                return -self if subtract and reflected else +self
            if _as_number(other) is None and not _is_array(other):
                return NotImplemented
            raise TypeError(
                f"a sum or difference of a sparse matrix and {type(other).__name__} is dense; "
                "use toarray(), or make both terms sparse"
            )
        terms = (other, self._state) if reflected else (self._state, other)
        return type(self)(arithmetic.add(*terms, subtract=subtract))


def _as_number(given: Any) -> Any:
    """A Python or NumPy scalar for a number, or for a 0-D array of NumPy or CuPy. Else None."""
    dtype = getattr(given, "dtype", None)
    if isinstance(dtype, np.dtype) and dtype.kind in "biufc" and getattr(given, "ndim", 1) == 0:
        return dtype.type(given.item())
    return given if isinstance(given, int | float | complex) else None


def _is_array(given: Any) -> bool:
    """A linear operator has a shape too, but may know how to combine itself with a matrix."""
    has_entries = hasattr(given, "shape") and not hasattr(given, "matvec")
    return has_entries or isinstance(given, list | tuple | MatrixOperators)


def _factor(given: Any, symbol: str) -> Any:
    """The number `given`, or None for an object whose own operator should be tried."""
    number = _as_number(given)
    if number is None and _is_array(given):
        raise TypeError(
            f"{symbol} takes a matrix and a number, not {type(given).__name__}; "
            "the matrix product is @"
        )
    return number
