"""Runs an SpMM on columns that may be on the host."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..backend import Array, FusedProduct
from ..backend.counters import Counters
from ..backend.update import Update

_COLUMNS_AT_ONCE = 32  # So a wide matrix of the host need not fit on the GPU.


def multiply_columns(
    backend: Any, product: FusedProduct, X: Array, Y: Array, counters: Counters
) -> None:
    """Y = A X, for arrays on the same side."""
    if backend.name != "cuda" or not isinstance(X, np.ndarray):
        with backend.active():
            product(X, Update(Y, 1.0))
        return
    by_columns = X.flags.f_contiguous
    with backend.set_up():
        for first in range(0, X.shape[1], _COLUMNS_AT_ONCE):
            x, y = (array[:, first : first + _COLUMNS_AT_ONCE] for array in (X, Y))
            x, y = (x.T, y.T) if by_columns else (x, y)
            source, result = backend.upload(x, counters), backend.xp.empty(y.shape, y.dtype)
            operand, target = (source.T, result.T) if by_columns else (source, result)
            product(operand, Update(target, 1.0))
            if y.flags.c_contiguous:
                backend.copy_out(result.ravel(), y.ravel(), counters)
            else:
                y[...] = backend.download(result, counters)
