"""A user's function of a block of columns, as a Hermitian operator."""

from __future__ import annotations

from typing import Any

import numpy as np

from mattypes.api import select_backend
from mattypes.backend import Array
from mattypes.core.operands import as_array

from ..core.function_operator import Function, FunctionOperator
from ..core.linear_operator import LinearOperator
from ..core.operator import DeviceOperator
from ..core.space import VectorSpace


class BlockFunction(LinearOperator):
    """`function` gets NumPy's arrays if `on_host`, and otherwise CuPy's."""

    converts_vectors = True

    def __init__(self, rows: int, function: Function, dtype: np.dtype, *, on_host: bool) -> None:
        self.shape, self.dtype, self._on_host = (rows, rows), dtype, on_host
        self._function = function
        self.backend = None if on_host else select_backend("cuda")

    def on(self, space: VectorSpace) -> DeviceOperator:
        flat = FunctionOperator(space, space, (self._flat, None), on_host=self._on_host)
        return _OnBlocks(space, flat)

    def _flat(self, entries: Array) -> Array:
        """The function of a block that is stored by rows."""
        block = entries.reshape(self.shape[0], -1)
        result: Any = self._function(block)
        result = np.asarray(result) if self._on_host else as_array(self.backend, result)
        if result.shape != block.shape:
            raise ValueError(f"a function gave shape {result.shape} for a block of {block.shape}")
        return result.ravel()


class _OnBlocks(DeviceOperator):
    def __init__(self, space: VectorSpace, flat: DeviceOperator) -> None:
        self.space, self.description, self._flat = space, flat.description, flat

    def apply(self, x: Array, y: Array) -> None:
        self._flat.apply(x, y)

    def widened(self, width: int) -> DeviceOperator:
        return self._flat

    def adjoint(self) -> DeviceOperator:
        return self
