"""Complex columns for a real operator, as twice as many real ones."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from mattypes.backend import Array
from mattypes.core.operands import as_array, on_gpu, shape_and_dtype, stream_scope


def apply_by_parts(backend: Any, own: np.dtype, apply: Callable[[Any], Array], b: Any) -> Array:
    """`apply(b)`. If its `own` type is real and b complex, one call takes both of b's parts."""
    shape, dtype = shape_and_dtype(b)
    if dtype.kind != "c" or own.kind == "c" or len(shape) not in (1, 2):
        return apply(b)
    with stream_scope(backend, b):
        xp, empty = (backend.xp, backend.result) if on_gpu(b) else (np, np.empty)
        columns = as_array(backend, b) if len(shape) == 2 else as_array(backend, b)[:, None]
        parts, count = apply(xp.concatenate([columns.real, columns.imag], axis=1)), columns.shape[1]
        x = empty((len(parts), count), np.promote_types(own, np.complex64))
        x.real[...], x.imag[...] = parts[:, :count], parts[:, count:]
    return x if len(shape) == 2 else x[:, 0]
