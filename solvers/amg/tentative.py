"""The tentative prolongator: on each aggregate, an orthonormal basis of the near null space."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from mattypes.backend import Array, numba_kernel, numpy_kernel
from mattypes.sparse.block_csr import BlockCsr
from mattypes.sparse.csr import keep_pattern
from mattypes.sparse.row_group import group_size_for
from mattypes.sparse.scan import scan

from .aggregates import Aggregates
from .distributed import DistributedMatrix, compress_columns


def tentative_prolongator(
    aggregates: Aggregates, near_null_space: Array
) -> tuple[DistributedMatrix, Array]:
    """Return T, and the coarse near null space, which T maps to `near_null_space`. Collective.

    Both near null spaces have the shape (nodes, block size, vectors). The results outlast the
    set-up. An aggregate's owner orthonormalises it, and returns the rows of the other ranks.
    """
    space, (offsets, members, overlap) = aggregates.space, aggregates.members
    backend, coarse_nodes = space.backend, aggregates.coarse_nodes
    count, dtype = coarse_nodes.count, near_null_space.dtype
    Q = overlap.extend(near_null_space).copy()
    nodes, block_size, vectors = Q.shape
    R = backend.empty((count, vectors, vectors), dtype)
    R.fill(0)
    group_size = group_size_for(nodes * block_size / max(count, 1))
    tolerance = float(np.finfo(dtype).eps) ** (2 / 3)
    arguments = count, group_size, block_size, vectors, tolerance, offsets, members, Q, R
    orthonormalize.run(backend, dtype, count * group_size, *arguments)
    if space.comm.is_parallel:
        Q, returned = Q[overlap.local], overlap.to_owners(Q)
        Q[overlap.routes.shared] = returned
    of_node, size = aggregates.of_node, aggregates.nodes.count
    offsets, total, _ = scan(backend, of_node >= 0, backend.empty((size + 1,), np.int32))
    indices, values = backend.empty((total,), np.int32), backend.empty((total, *Q.shape[1:]), dtype)
    side = block_size * vectors
    copy_members.run(backend, dtype, size * side, size, side, offsets, of_node, Q, indices, values)
    pattern, columns = compress_columns(space, offsets, indices, coarse_nodes)
    blocks = BlockCsr(keep_pattern(backend, replace(pattern, longest_row=1)), values)
    return DistributedMatrix(space, blocks, aggregates.nodes, columns), R


@numpy_kernel
def copy_members(
    count: int, side: int, offsets: Array, of_node: Array, Q: Array, columns: Array, values: Array
) -> None:
    """Leave out the nodes that have no aggregate. A node has `side` values."""
    is_member = of_node >= 0
    columns[...], values[...] = of_node[is_member], Q[is_member]


@numba_kernel
def orthonormalize(
    count: int,
    group_size: int,
    block_size: int,
    vectors: int,
    tolerance: float,
    offsets: Array,
    members: Array,
    Q: Array,
    R: Array,
) -> None:
    """The QR factorisation of each aggregate's rows of Q, in place, by Gram-Schmidt done twice.

    A column that depends on the earlier ones, up to the `tolerance`, becomes zero.
    """
    for aggregate in range(count):
        nodes = members[offsets[aggregate] : offsets[aggregate + 1]]
        for k in range(vectors):
            removed = 0.0
            for turn in range(2 * k + 1):
                j, dot = k if turn == 2 * k else turn % k, 0.0
                for node in nodes:
                    for r in range(block_size):
                        dot += np.conj(Q[node, r, j]) * (1.0 * Q[node, r, k])
                if j == k:
                    length = np.sqrt(abs(dot))
                    R[aggregate, k, k] = length if length > tolerance * np.sqrt(removed) else 0
                else:
                    R[aggregate, j, k] += dot
                    removed += abs(dot) ** 2
                for node in nodes:
                    for r in range(block_size):
                        if j < k:
                            Q[node, r, k] -= dot * Q[node, r, j]
                        else:
                            norm = R[aggregate, k, k]
                            Q[node, r, k] *= 1 / norm if norm != 0 else 0
