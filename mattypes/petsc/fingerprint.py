"""Detect the edits of a sequential AIJ matrix that its PETSc state counter does not record.

PETSc cannot count writes to arrays that the user owns, so those arrays are compared in full with a
copy. If PETSc owns the arrays, only a sample of the values is compared. The sample catches a PETSc
call that rewrites the values without increasing the state.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence

import numpy as np

from ..backend import threads
from ..sparse.sampling import spread_indices
from . import capi, structs

_SAMPLE_SIZE = 256  # Each sampled value costs a cache miss.


class EditWatch:
    """Tells whether a sequential AIJ matrix has changed. It holds no reference to that matrix."""

    def __init__(self) -> None:
        self._seen: object = None
        self._recorded: Fingerprint | None = None

    @property
    def has_user_arrays(self) -> bool:
        return self._recorded is not None and self._recorded.is_full_copy

    def finds_change(self, handle: int, parent_state: int, *, sample: bool) -> bool:
        """Whether it has changed since the last call, or since `record`.

        The state of the block and of its MPIAIJ parent is always compared, as are arrays that the
        user owns. A sample of PETSc's own values is compared only with `sample`, because that is
        too slow for every SpMV.
        """
        now, recorded = (handle, capi.objects.state(handle), parent_state), self._recorded
        if now != self._seen or (
            recorded and (sample or recorded.is_full_copy) and not recorded.matches(handle)
        ):
            self._seen, self._recorded = now, None
            return True
        return False

    def record(self, handle: int, indices: Sequence[np.ndarray] = ()) -> None:
        """Note the present content. `indices` are copies of its offsets and columns, if made."""
        self._recorded = Fingerprint(handle, indices)


class Fingerprint:
    """A copy of the arrays, or of a sample of the values, as they were at an upload."""

    def __init__(self, handle: int, indices: Sequence[np.ndarray] = ()) -> None:
        self.is_full_copy = not structs.owns_values(handle)
        """Whether the arrays are the user's, and may change between any two calls."""
        values, *own_indices = self._parts(handle)
        self._copies = [threads.copy(values), *(indices or map(threads.copy, own_indices))]

    def matches(self, handle: int) -> bool:
        return all(map(threads.same_bits, self._parts(handle), self._copies))

    def _parts(self, handle: int) -> list[np.ndarray]:
        _, offsets, columns, values = capi.mat.csr_arrays(handle)
        if self.is_full_copy:
            return [values, offsets, columns]
        return [values if values.size <= _SAMPLE_SIZE else values[_sample(values.size)]]


@functools.lru_cache(64)
def _sample(size: int) -> np.ndarray:
    return np.sort(spread_indices(np, _SAMPLE_SIZE, size, np.intp))
