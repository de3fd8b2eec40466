"""SpGEMM on a GPU for short rows of C = A B: one thread merges the sorted rows of B.

It needs no table and no sort. A row is short if A's has at most 8 entries, which select at most
128 of B.
"""

from __future__ import annotations

from ...backend import Array, Backend, Kernel
from ..block_csr import BlockCsr
from ..csr import Pattern
from .operands import SCALAR_MACROS, indices_of

_WAYS, _MOST_PRODUCTS = 8, 128  # As in merging.cu.
count_merged = Kernel(__file__, "count_merged")
merge_columns = Kernel(__file__, "merge_columns")
merge_values = Kernel(__file__, "merge_values")


def pays(backend: Backend, A: Pattern, B: Pattern) -> bool:
    """Whether the mean row is short."""
    ways, b_length = A.entries / max(A.shape[0], 1), B.entries / max(B.shape[0], 1)
    return backend.name == "cuda" and ways <= _WAYS and ways * b_length <= _MOST_PRODUCTS


def count_columns(
    backend: Backend, A: Pattern, B: Pattern, group_sizes: Array, lengths: Array
) -> None:
    """Write the length of each short row, and a mark as its group size; for others -1 and 0."""
    arguments = A.shape[0], indices_of(A), indices_of(B), group_sizes, lengths
    count_merged.run(backend, None, A.shape[0], *arguments, **SCALAR_MACROS)


def write_columns(backend: Backend, A: Pattern, B: Pattern, group_sizes: Array, C: Pattern) -> None:
    arguments = A.shape[0], indices_of(A), indices_of(B), group_sizes, C.offsets, C.columns
    merge_columns.run(backend, None, A.shape[0], *arguments, **SCALAR_MACROS)


def write_values(backend: Backend, A: BlockCsr, B: BlockCsr, C: BlockCsr) -> None:
    """For scalar entries, if every row is short."""
    count = A.pattern.shape[0]
    operands = indices_of(A.pattern), A.values, indices_of(B.pattern), B.values
    arguments = count, *operands, C.pattern.offsets, C.values
    merge_values.run(backend, C.values.dtype, count, *arguments, **SCALAR_MACROS)
