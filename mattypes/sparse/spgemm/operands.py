"""How the SpGEMM kernels take their operands. operands.cuh is the CUDA side."""

from __future__ import annotations

from typing import NamedTuple

from ...backend import Array
from ..csr import Pattern


class CsrIndices(NamedTuple):
    """A pattern's arrays, as one kernel argument."""

    offsets: Array
    columns: Array


def indices_of(pattern: Pattern) -> CsrIndices:
    return CsrIndices(pattern.offsets, pattern.columns)


def block_macros(a_block: tuple[int, int], b_block: tuple[int, int]) -> dict[str, int]:
    """Return the macros that specialise the kernels for these block sizes of A and B."""
    return {"A_ROWS": a_block[0], "A_COLUMNS": a_block[1], "B_COLUMNS": b_block[1]}


SCALAR_MACROS = block_macros((1, 1), (1, 1))
