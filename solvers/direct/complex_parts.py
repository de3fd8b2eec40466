"""A complex right-hand side for a real factorisation, as twice as many real ones."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from mattypes.backend import Array
from mattypes.core.operands import as_array, on_gpu, shape_and_dtype, stream_scope

from ..core.linear_operator import LinearOperator


def solve_by_parts(F: LinearOperator, solve: Callable[[Any], Array], b: Any) -> Array:
    """`solve(b)`. If F is real and b complex, one call solves for both of b's parts."""
    shape, dtype = shape_and_dtype(b)
    if dtype.kind != "c" or F.dtype.kind == "c" or len(shape) not in (1, 2):
        return solve(b)
    backend = F.backend
    with stream_scope(backend, b):
        xp, empty = (backend.xp, backend.result) if on_gpu(b) else (np, np.empty)
        columns = as_array(backend, b) if len(shape) == 2 else as_array(backend, b)[:, None]
        parts, count = solve(xp.concatenate([columns.real, columns.imag], axis=1)), columns.shape[1]
        x = empty((len(parts), count), np.promote_types(F.dtype, np.complex64))
        x.real[...], x.imag[...] = parts[:, :count], parts[:, count:]
    return x if len(shape) == 2 else x[:, 0]
