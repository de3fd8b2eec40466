"""The bounds on the size of a hierarchy, which keep its memory and time in step with the matrix."""

from __future__ import annotations

from typing import NamedTuple

from .distributed import DistributedMatrix

_SMALL_MATRIX = 10_000  # A smaller one gets the budget of so many entries.
_PRODUCT_SHARE = 0.625  # Of the whole budget, for A P.
_LEVEL_SHARE = 0.6  # Of what the finer levels have left.
_WORKSPACE_BYTES_PER_ENTRY, _LEAST_WORKSPACE = 8, 1 << 24
_SCRATCH_OVER_VALUES = 2  # About the least that a first set-up needs, besides the matrix.
_SMALL_LEVEL_SHARE = 0.015  # The temporary arrays of a level's set-up add up to six times its size.
_MOST_RESERVED_BYTES = 1 << 25
_HELD_OVER_CSR, _INDEX_BYTES = 4.5, 4  # The matrix itself comes on top.
_ROUNDING_BYTES = 1 << 24  # About what whole pages add to the pool's blocks.


class TooDenseError(Exception):
    """A product would be over its limit. Every rank raises it."""


class Limit(NamedTuple):
    entries: float
    """The most scalar entries of a sparse product, over all the ranks."""
    workspace: int
    """The bytes with which a rank may sort the product's long rows."""


class Budget:
    """The levels may have `max_complexity` times the entries of A, the finest. Collective."""

    def __init__(self, A: DistributedMatrix, vectors: int, max_complexity: float) -> None:
        local = int(A.blocks.values.size)
        # More near null vectors than rigid-body modes enlarge every coarse block.
        enlargement = max(vectors / (2 * A.block_size), 1) ** 2
        total = max(A.space.comm.sum(local), _SMALL_MATRIX)
        self._entries = max_complexity * enlargement * total
        self.small_entries = max(_SMALL_LEVEL_SHARE * total, _SMALL_MATRIX)
        """The most entries of a small level."""
        self._workspace = max(_WORKSPACE_BYTES_PER_ENTRY * local, _LEAST_WORKSPACE)
        size = A.blocks.values.nbytes
        self.reserved_bytes = min(_SCRATCH_OVER_VALUES * size, _MOST_RESERVED_BYTES)
        """The scratch block from which the first set-up cuts its small arrays."""
        self.held_bytes = int(_HELD_OVER_CSR * (size + local * _INDEX_BYTES)) - _ROUNDING_BYTES
        """A set-up that would hold more than this first frees its unused scratch memory."""

    @property
    def for_product(self) -> Limit:
        """For a product that is not a level."""
        return Limit(_PRODUCT_SHARE * self._entries, self._workspace)

    def for_level(self, finer_entries: int) -> Limit:
        return Limit(_LEVEL_SHARE * (self._entries - finer_entries), self._workspace)
