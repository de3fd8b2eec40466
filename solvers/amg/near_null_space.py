"""The near null space of the finest level: the user's vectors, rigid-body modes or constants."""

from __future__ import annotations

import itertools

import numpy as np

from mattypes.backend import Array, numpy_kernel
from mattypes.sparse.blocks import MAX_BLOCK_SIDE

from ..core.preconditioner_method import Problem
from .distributed import DistributedMatrix

_NOISE = 1e-6  # A computed vector that varies by this fraction is still a constant.


def near_null_space_of(problem: Problem, A: DistributedMatrix) -> tuple[Array, bool]:
    """The kept vectors, in the shape (nodes, block size, vectors). Collective.

    The second result says whether they are more than a constant for each unknown of a node.
    """
    space, side, points = A.space, A.block_size, problem.coordinates
    backend, shape = space.backend, (A.rows.count, side)
    if (columns := problem.near_null_space()) is not None:
        _check(A, columns.shape[1], columns)
        vectors = backend.upload(columns.astype(space.dtype, order="C"), space.counters)
        return backend.keep(vectors.reshape(*shape, columns.shape[1])), _has_modes(A, columns)
    count = side
    if points is not None:
        if space.comm.any(len(points) != A.rows.count):
            raise ValueError(f"the coordinates need a point for each {side} of a rank's rows")
        if side not in (1, points.shape[1]):
            raise ValueError(
                f"coordinates in {points.shape[1]} dimensions need a block size of "
                f"{points.shape[1]}, and the matrix has {side}"
            )
        count = side * (side + 1) // 2
        _check(A, count, points)
    given = None
    if count > side:
        given = backend.upload(np.ascontiguousarray(points, float), space.counters)
    vectors = backend.empty((*shape, count), space.dtype)
    write_modes.run(backend, space.dtype, vectors.size, vectors.size, side, count, given, vectors)
    return vectors, count > side


def _check(A: DistributedMatrix, count: int, given: np.ndarray) -> None:
    if not 0 < count <= MAX_BLOCK_SIDE:
        raise ValueError(f"a near null space has 1 to {MAX_BLOCK_SIDE} vectors, not {count}")
    if A.space.comm.any(not np.isfinite(given).all()):
        raise ValueError("the near null space, or the coordinates, hold an infinity or a NaN")


def _has_modes(A: DistributedMatrix, columns: np.ndarray) -> bool:
    by_node = columns.reshape(A.rows.count, A.block_size, columns.shape[1])
    first = np.concatenate(A.space.comm.allgather(by_node[:1]))[:1]
    noise = _NOISE * abs(first).max(initial=0)
    varies = columns.shape[1] != A.block_size or (abs(by_node - first) > noise).any()
    return A.space.comm.any(bool(varies))


@numpy_kernel
def write_modes(size: int, side: int, count: int, points: Array | None, modes: Array) -> None:
    """The translations and, given the nodes' `points`, the rotations."""
    modes[...] = np.eye(side, count)
    if points is not None:
        for k, (a, b) in enumerate(itertools.combinations(range(side), 2), side):
            modes[:, a, k], modes[:, b, k] = -points[:, b], points[:, a]
