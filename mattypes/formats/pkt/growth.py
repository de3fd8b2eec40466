"""A graph partition on the device: parts grow from seeds, and then settle like bubbles in a foam.

In each sweep, a vertex on a border may join a neighbouring part. It does so if that shortens the
border, with a bias from the heavier part to the lighter and some noise, so that flat borders move
too. On tetrahedral meshes this cuts about 5% more edges than METIS.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ...backend import Array, Backend, numba_kernel
from ...sparse.sampling import spread_indices

_SWEEPS, _COOLING_SWEEPS, _NOISE = 32, 6, 0.5
_THIN_DEGREE, _THIN_SWEEPS = 10, 96  # With fewer neighbours, as in 2-D, a part is wider.
# Times the cube root of a part's vertices. At twice this, the weights swing from sweep to sweep.
_PRESSURE = 0.14
_LEAST_SHARE = 1 / 8  # Of the mean weight. A lighter part is an island, and not worth a packet.


class Graph(NamedTuple):
    size: int
    offsets: Array
    neighbours: Array
    weights: Array


def grow(backend: Backend, graph: Graph, parts: int) -> Array:
    """Return each vertex's part, from 1 to `parts`, or 0 for the islands and the far ends."""
    xp, edges = backend.xp, graph.neighbours.size
    picked = xp.sort(spread_indices(xp, parts, edges, xp.int32))
    seeds = xp.searchsorted(graph.offsets, picked, side="right") - 1
    old, new = xp.zeros(graph.size, xp.int32), xp.empty(graph.size, xp.int32)
    xp.maximum.at(old, seeds, xp.arange(1, parts + 1, dtype=xp.int32))
    totals = xp.zeros(parts + 1, xp.int32)
    totals[old[seeds]] = graph.weights[seeds]
    mean = float(graph.weights.sum()) / parts
    pressure = _PRESSURE * (graph.size / parts) ** (1 / 3) / mean
    sweeps = _THIN_SWEEPS if edges < _THIN_DEGREE * graph.size else _SWEEPS
    for sweep in range(sweeps):
        noise = _NOISE * min((sweeps - 1 - sweep) / _COOLING_SWEEPS, 1.0)
        arrays = old, new, totals.copy(), totals
        move_borders.run(backend, None, graph.size, graph, sweep, pressure, noise, *arrays)
        old, new = new, old
    return xp.where(totals[old] < _LEAST_SHARE * mean, 0, old)


@numba_kernel
def move_borders(
    graph: Graph,
    sweep: int,
    pressure: float,
    noise: float,
    old: Array,
    new: Array,
    old_totals: Array,
    new_totals: Array,
) -> None:
    """One sweep from the parts `old` to `new`. The totals are the weights of the parts."""
    size, offsets, neighbours, weights = graph
    for vertex in range(size):
        new[vertex] = own = old[vertex]
        first, count = offsets[vertex], offsets[vertex + 1] - offsets[vertex]
        bits = (np.int64(vertex) * 0x9E3779B1 + sweep * 0x85EBCA77) & 0xFFFFFFFF
        bits = (bits ^ bits >> 15) * 0x2C1B3C6D & 0xFFFFFFFF
        bits = (bits ^ bits >> 12) * 0x297A2D39 & 0xFFFFFFFF
        bits ^= bits >> 15
        if not count or (own and not bits & 7):  # If all moved at once, pairs would swap forever.
            continue
        other, k = 0, (bits >> 3) % count
        for _ in range(count):
            part = old[neighbours[first + k]]
            if part and part != own:
                other = part
                break
            k = k + 1 if k + 1 < count else 0
        if other and own:
            gain = 0
            for neighbour in neighbours[first : first + count]:
                if neighbour != vertex:
                    gain += int(old[neighbour] == other) - int(old[neighbour] == own)
            bias = pressure * (old_totals[own] - old_totals[other])
            if gain / count + bias + noise * ((bits >> 16) / 65536 - 0.5) <= 0:
                continue
            new_totals[own] -= weights[vertex]
        if other:
            new[vertex] = other
            new_totals[other] += weights[vertex]
