"""`Arena`: the arrays of a hierarchy that depend on the values, and so last one set-up."""

from __future__ import annotations

import weakref
from collections.abc import Iterator
from typing import Any

from mattypes.backend import Array


class Arena:
    """An allocator whose arrays share no allocation with those that new values keep."""

    def __init__(self, backend: Any) -> None:
        self._backend = backend
        self._arrays: weakref.WeakValueDictionary[int, Array] = weakref.WeakValueDictionary()

    def __iter__(self) -> Iterator[Array]:
        """The arrays that are still in use."""
        return iter(list(self._arrays.values()))

    def __call__(self, shape: tuple[int, ...], dtype: Any) -> Array:
        array = self._backend.empty_apart(shape, dtype)
        self._arrays[id(array)] = array
        return array

    def mark_constant(self, array: Array) -> None:
        """This kept array is the same in every set-up, so operators need no copy of it."""
        self._arrays[id(array)] = array

    def holds(self, array: Array) -> bool:
        return id(array) in self._arrays
