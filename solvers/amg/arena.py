"""`Arena`: lets a set-up with new values reuse the arrays of the last set-up."""

from __future__ import annotations

import contextlib
import weakref
from collections.abc import Iterator
from typing import Any

from mattypes.backend import Array


class Arena:
    """An allocator that returns the same arrays to each set-up that makes the same requests.

    Allocating and freeing on a GPU would take a fifth of the time of such a set-up.
    """

    def __init__(self, backend: Any) -> None:
        self._backend, self._next, self._is_open = backend, 0, False
        self._arrays: list[Array] = []
        self._constants: weakref.WeakValueDictionary[int, Array] = weakref.WeakValueDictionary()

    def __iter__(self) -> Iterator[Array]:
        return iter(self._arrays)

    @contextlib.contextmanager
    def reusing(self) -> Iterator[None]:
        """The scope of one set-up, which overwrites the operators of the last one.

        Outside this scope every array is new, and the arena does not hold it.
        """
        self._next, self._is_open = 0, True
        try:
            yield
        finally:
            self._is_open = False

    @contextlib.contextmanager
    def attempt(self) -> Iterator[None]:
        """Inside `reusing`: a scope whose arrays are let go if it ends with an error."""
        first = self._next
        try:
            yield
        except BaseException:
            self._next = first
            self.release_rest()
            raise

    def release_rest(self) -> None:
        """Inside `reusing`: let go of the arrays that this set-up has not asked for yet."""
        del self._arrays[self._next :]

    def __call__(self, shape: tuple[int, ...], dtype: Any) -> Array:
        if not self._is_open:
            return self._backend.empty(shape, dtype)
        found = self._arrays[self._next : self._next + 1]
        if not found or (found[0].shape, found[0].dtype) != (shape, dtype):
            self._arrays[self._next :] = [self._backend.empty(shape, dtype)]
        self._next += 1
        return self._arrays[self._next - 1]

    def mark_constant(self, array: Array) -> None:
        """This kept array is the same in every set-up, so operators need no copy of it."""
        self._constants[id(array)] = array

    def holds(self, array: Array) -> bool:
        return id(array) in self._constants or any(array is held for held in self)
