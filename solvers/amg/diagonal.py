"""Each row's diagonal entry and off-diagonal sum, for the smoothers and the strength measure."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from mattypes.backend import Array, numba_kernel, numpy_kernel
from mattypes.sparse.row_group import RowGroups, row_groups

from .distributed import DistributedMatrix
from .extremes import Extremes, extremes

ROUNDING = 100
"""What the Galerkin products may leave of an exact zero, in units of the scalar type's epsilon."""
ISOLATED = 1e-3
"""A row whose other entries sum to less than this fraction of its diagonal entry is taken for a
Dirichlet row, and is left to the smoother."""


class RowSummary(NamedTuple):
    diagonal: Array
    """On a coarse level, an entry that is zero up to rounding is replaced by the node's `scale`."""
    off_diagonal_sums: Array
    """The sum of the magnitudes of each row's other entries."""
    scale: Array
    """For each node, the largest diagonal entry of the finest level's nodes that it stands for."""
    node_bounds: Array
    """For each node, Gershgorin's bound on the eigenvalues of D^-1 A."""
    is_connected: Array
    """Which nodes have a row that is not a Dirichlet row."""
    factors: Array
    """For each node, 1 over the square root of its largest diagonal entry, with the sign of its
    first one; or 0 unless it `is_connected`."""


def summarize_rows(A: DistributedMatrix, scale: Array | None = None) -> RowSummary:
    """Without a `scale`, A is the finest level."""
    space, blocks, block_size = A.space, A.blocks, A.block_size
    xp, size = space.backend.xp, A.rows.count * block_size
    diagonal, sums = xp.empty(size, space.dtype), xp.empty(size)
    groups = row_groups(space.backend, blocks.pattern, block_size)
    matrix = blocks.pattern.offsets, blocks.pattern.columns, blocks.values
    arguments = groups, block_size, A.columns.local.start, *matrix, diagonal, sums
    sum_rows.run(space.backend, space.dtype, groups.threads, *arguments)
    count, is_finest = A.rows.count, scale is None
    scale = xp.empty(count) if is_finest else scale
    summary = RowSummary(
        diagonal, sums, scale, xp.empty(count), xp.empty(count, bool), xp.empty(count)
    )
    noise = ROUNDING * float(np.finfo(space.dtype).eps)
    numbers = count, block_size, is_finest, noise, ISOLATED
    summarize_nodes.run(space.backend, space.dtype, count, *numbers, *summary)
    return summary


def max_per_node(of_rows: Array, block_size: int) -> Array:
    return of_rows if block_size == 1 else of_rows.reshape(-1, block_size).max(axis=1)


def checked_extremes(A: DistributedMatrix, summary: RowSummary) -> Extremes:
    """Raises on every rank if any has a zero on its diagonal, an infinity or a NaN."""
    found = extremes(A.space, summary.node_bounds, summary.scale)
    if not math.isfinite(found.gershgorin_bound):
        for fault in filter(None, A.space.comm.allgather(_first_fault(A, summary))):
            raise ValueError(f"multigrid cannot take a matrix with {fault}")
    return found


def _first_fault(A: DistributedMatrix, summary: RowSummary) -> str | None:
    xp, magnitudes, sums = A.space.backend.xp, abs(summary.diagonal), summary.off_diagonal_sums
    with np.errstate(over="ignore"):
        faulty = xp.flatnonzero((magnitudes == 0) | ~xp.isfinite(magnitudes + sums))
    if not faulty.size:
        return None
    row = int(faulty[0])
    fault = "a zero on the diagonal" if magnitudes[row] == 0 else "an infinity or a NaN"
    return f"{fault} in row {A.rows.first * A.block_size + row}"


@numba_kernel
def sum_rows(
    groups: RowGroups,
    block_size: int,
    first_node: int,
    offsets: Array,
    columns: Array,
    values: Array,
    diagonal: Array,
    off_diagonal_sums: Array,
) -> None:
    for row in range(groups.rows):
        node, r = row // block_size, row % block_size
        diagonal[row] = off_diagonal_sums[row] = 0
        for entry in range(offsets[node], offsets[node + 1]):
            for c in range(block_size):
                if c == r and columns[entry] == first_node + node:
                    diagonal[row] = values[entry, r, c]
                else:
                    off_diagonal_sums[row] += abs(values[entry, r, c])


@numba_kernel
def summarize_nodes(
    count: int,
    block_size: int,
    is_finest: bool,
    noise: float,
    isolated: float,
    diagonal: Array,
    off_diagonal_sums: Array,
    scale: Array,
    node_bounds: Array,
    is_connected: Array,
    factors: Array,
) -> None:
    """Write the last three, and on the finest level `scale`. A faulty row's bound is infinite.

    A coarse unknown has a zero diagonal entry if it stands for a vector of the null space, or for a
    near null vector that its aggregate is too small to represent. It gets the node's `scale`.
    """
    for node in range(count):
        largest = ratio = 0.0
        for row in range(node * block_size, (node + 1) * block_size):
            if not is_finest and abs(diagonal[row]) <= noise * scale[node]:
                diagonal[row] = scale[node]
            size, others = float(abs(diagonal[row])), off_diagonal_sums[row]
            is_sound = size > 0 and np.isfinite(size + others)
            largest, ratio = max(largest, size), max(ratio, others / size if is_sound else np.inf)
        if is_finest:
            scale[node] = largest
        node_bounds[node], is_connected[node], factors[node] = 1 + ratio, ratio > isolated, 0
        if ratio > isolated and largest > 0:
            factors[node] = np.copysign(1 / np.sqrt(largest), diagonal[node * block_size].real)


@numpy_kernel
def invert(diagonal: Array, sums: Array | None, divisor: Array | None, out: Array) -> None:
    """out = 1 / (`divisor[0]` `diagonal`). `sums` enlarge the entries."""
    factors = 1.0 if sums is None else 1 + sums / abs(diagonal)
    np.divide(1.0, diagonal * (factors if divisor is None else factors * divisor[0]), out=out)
