"""Complex columns for a real operator, as twice as many real ones."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from mattypes.backend import Array
from mattypes.core.operands import as_array, on_gpu, shape_and_dtype, stream_scope


def needs_parts(own: np.dtype, given: np.dtype) -> bool:
    return given.kind == "c" and own.kind != "c"


def side_by_side(backend: Any, columns: Array) -> Array:
    """The real parts of the `columns`, and then their imaginary parts, on the same side."""
    xp = backend.xp if on_gpu(columns) else np
    return xp.concatenate([columns.real, columns.imag], axis=1)


def apply_by_parts(backend: Any, own: np.dtype, apply: Callable[[Any], Array], b: Any) -> Array:
    """`apply(b)`. If its `own` type is real and b complex, one call takes both of b's parts."""
    shape, dtype = shape_and_dtype(b)
    if not needs_parts(own, dtype) or len(shape) not in (1, 2):
        return apply(b)
    with stream_scope(backend, b):
        empty = backend.result if on_gpu(b) else np.empty
        columns = as_array(backend, b) if len(shape) == 2 else as_array(backend, b)[:, None]
        parts, count = apply(side_by_side(backend, columns)), columns.shape[1]
        x = empty((len(parts), count), np.promote_types(own, np.complex64))
        x.real[...], x.imag[...] = parts[:, :count], parts[:, count:]
    return x if len(shape) == 2 else x[:, 0]
