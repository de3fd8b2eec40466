"""What the user has said about the nodes of a matrix, checked whichever method will run."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from mattypes.core.operands import on_gpu
from mattypes.core.state import MatrixState
from mattypes.sparse.blocks import MAX_BLOCK_SIDE

from ..core.arguments import host_columns


class Hints(NamedTuple):
    block_size: int | None
    near_null_space: np.ndarray | None = None
    coordinates: np.ndarray | None = None


def hints_of(state: MatrixState, near_null_space: Any, coordinates: Any) -> Hints:
    """The number of `coordinates` tells the block size, if the matrix has none."""
    rows, (height, width) = state.shape[0], state.block or (0, 0)
    block_size = height if 0 < height == width <= MAX_BLOCK_SIDE else None
    if near_null_space is not None:
        if coordinates is not None:
            raise ValueError("give either near_null_space or coordinates")
        vectors = host_columns("near_null_space", near_null_space, rows, state.dtype)
        if not 0 < vectors.shape[1] <= MAX_BLOCK_SIDE:
            count = vectors.shape[1]
            raise ValueError(f"a near null space has 1 to {MAX_BLOCK_SIDE} vectors, not {count}")
        return Hints(block_size, near_null_space=vectors)
    if coordinates is None:
        return Hints(block_size)
    nodes = len(coordinates) if on_gpu(coordinates) or np.ndim(coordinates) else 0
    points = host_columns("coordinates", coordinates, nodes, np.dtype(float))
    side = 1 if nodes == rows else points.shape[1]
    if nodes * side != rows or side > 3 or block_size not in (None, 1, side):
        raise ValueError(
            f"coordinates of shape {points.shape} do not fit {rows} rows"
            + f" in blocks of {block_size}" * bool(block_size)
            + ": a node has one unknown, or one for each of up to three dimensions"
        )
    return Hints(side, coordinates=points)
