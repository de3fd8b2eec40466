"""The extremes over a level's nodes, which stay on the device until the host needs them."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from mattypes.backend import THREADS_PER_BLOCK, Array, numpy_kernel

from ..core.space import VectorSpace

_NODES_FOR_ONE_BLOCK, _MOST_BLOCKS = 8192, 1024


class Extremes(NamedTuple):
    gershgorin_bound: float
    """On the eigenvalues of D^-1 A."""
    largest_scale: float
    least_scale: float


def extremes_on_device(space: VectorSpace, node_bounds: Array, scale: Array) -> Array:
    """The three fields of `Extremes`, over all the ranks. Collective."""
    if not space.comm.is_parallel:
        return _local(space, node_bounds, scale)
    return space.backend.upload(np.array(extremes(space, node_bounds, scale)), space.counters)


def extremes(space: VectorSpace, node_bounds: Array, scale: Array) -> Extremes:
    """Collective."""
    own = space.backend.download(_local(space, node_bounds, scale), space.counters).tolist()
    bounds, highs, lows = zip(*space.comm.allgather(own), strict=True)
    return Extremes(max(bounds), max(highs), min(lows))


def _local(space: VectorSpace, bounds: Array, scale: Array) -> Array:
    backend, arrays = space.backend, (bounds, scale, scale)
    if space.on_gpu and bounds.size > _NODES_FOR_ONE_BLOCK:
        blocks = min(bounds.size // THREADS_PER_BLOCK, _MOST_BLOCKS)
        out = backend.xp.empty((3, blocks))
        find_extremes.run(backend, None, blocks * THREADS_PER_BLOCK, bounds.size, *arrays, out)
        arrays = out[0], out[1], out[2]
    out = backend.xp.empty(3)
    find_extremes.run(backend, None, 1, arrays[0].size, *arrays, out)
    return out


@numpy_kernel
def find_extremes(count: int, bounds: Array, highs: Array, lows: Array, out: Array) -> None:
    out[...] = bounds.max(initial=0), highs.max(initial=0), lows.min(initial=np.inf)
