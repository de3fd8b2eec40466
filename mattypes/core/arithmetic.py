"""Sums, multiples and other new matrices, computed where their operands' values are current."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..backend import Array
from ..sparse import addition
from ..sparse.conversion import promote_scalar_type
from ..sparse.csr import Csr, keep_pattern, scalar_type
from ..sparse.transpose import transposed_csr
from . import locking, sources
from .offload import Mask
from .spec import StorageSpec
from .state import MatrixState


def add(A: Any, B: Any, *, subtract: bool) -> MatrixState:
    """A + B or A - B. One is a `MatrixState`, and the other may be any sparse matrix."""
    operation = "a difference" if subtract else "a sum"
    ours = [M for M in (A, B) if isinstance(M, MatrixState)]
    if tuple(A.shape) != tuple(B.shape):
        first, second = (" x ".join(map(str, M.shape)) for M in (A, B))
        raise ValueError(f"{operation} needs matrices of one shape, not {first} and {second}")
    if ours[0].backend is not ours[-1].backend:
        raise TypeError(f"{operation} needs matrices on one device: {A!r}, {B!r}")

    def converted(source: Any) -> MatrixState:
        dtype = _promote(ours[0].dtype, sources.dtype_of(source))
        return sources.stored_like(ours[0], source, dtype)

    terms = [M if isinstance(M, MatrixState) else converted(M) for M in (A, B)]
    spec = dataclasses.replace(ours[0].spec, block=ours[0].block or ours[-1].block)
    return _compute(
        spec, terms, operation, lambda xp, a, b: addition.add(xp, a, b, subtract=subtract)
    )


def multiple(A: MatrixState, factor: Any) -> MatrixState:
    return _times(A, factor, _promote(A.dtype, factor), "a multiple")


def quotient(A: MatrixState, divisor: Any) -> MatrixState:
    """SciPy multiplies by the reciprocal, and in double precision even for float32."""
    factor = reciprocal(divisor)
    return _times(A, factor, _promote(np.promote_types(A.dtype, "d"), factor), "a quotient")


def reciprocal(divisor: Any) -> Any:
    if divisor == 0:
        raise ZeroDivisionError("a matrix cannot be divided by zero")
    return 1 / divisor


def negative(A: MatrixState) -> MatrixState:
    return _map_values(A, "a negation", lambda xp, values: xp.negative(values))


def conjugate(A: MatrixState, operation: str) -> MatrixState:
    if A.dtype.kind != "c":
        return cast(A, A.dtype, operation)
    return _map_values(A, operation, lambda xp, values: xp.conjugate(values))


def cast(A: MatrixState, dtype: np.dtype, operation: str) -> MatrixState:
    """NumPy and CuPy both warn if the cast drops imaginary parts."""
    return _map_values(A, operation, lambda _, values: values.astype(dtype))


def _promote(dtype: np.dtype, other: Any) -> np.dtype:
    return scalar_type(promote_scalar_type(np.result_type(dtype, other)))


def _times(A: MatrixState, factor: Any, dtype: np.dtype, operation: str) -> MatrixState:
    scalar = dtype.type(factor)
    return _map_values(A, operation, lambda _, values: values.astype(dtype, copy=False) * scalar)


def _map_values(
    A: MatrixState, operation: str, function: Callable[[Any, Array], Array]
) -> MatrixState:
    """The pattern of A with `function(xp, values)`, which must be a new array."""
    return _compute(A.spec, [A], operation, lambda xp, a: Csr(a.pattern, function(xp, a.values)))


def _compute(
    spec: StorageSpec, operands: Sequence[MatrixState], operation: str, function: Callable[..., Csr]
) -> MatrixState:
    """`function(xp, *matrices)`, on the device if any operand is current there."""
    backend = spec.backend
    with locking.hold(*(A.lock for A in operands)):
        offloads = [A.offload(operation) for A in operands]

        def evaluate(xp: Any, stored: list[Csr]) -> Csr:
            pairs = zip(operands, stored, strict=True)
            return function(xp, *(transposed_csr(xp, M) if A.transposed else M for A, M in pairs))

        def on_device() -> Csr:
            result = evaluate(backend.xp, [offload.read_device_csr() for offload in offloads])
            return Csr(keep_pattern(backend, result.pattern), backend.keep(result.values))

        if all(offload.mask is Mask.CPU for offload in offloads):
            return MatrixState.from_csr(spec, evaluate(np, [each.read_host() for each in offloads]))
        with backend.set_up():
            return sources.from_device_csr(spec, on_device())
