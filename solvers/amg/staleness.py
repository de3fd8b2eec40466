"""Whether the coarsening of a level still fits new values."""

from __future__ import annotations

import numpy as np

from mattypes.backend import Array, numba_kernel

from .level import Level
from .strength import Strength

_FULL_WEIGHT = 255
# The factor by which a strong connection's weight may move. It is wide, so that weights near the
# threshold do no harm by crossing it. A prolongator that is not computed again tolerates less.
_FACTOR, _FACTOR_IF_KEPT = 3.0, 1.3
# Likewise for a node's Gershgorin bound, which measures its diagonal dominance, and for its scale.
_BOUND_FACTOR, _SCALE_FACTOR = 1.01, 1.5
_CHANGES_PER_NODE = 0.002  # A few changes cost only a few iterations.


class Snapshot:
    """The weights that a level was coarsened for, in a byte each.

    `keeps_weights` says that its prolongator is kept too, which depends on the diagonal dominance.
    `is_scaled` says that its restriction is, which depends on the rows' scales.
    """

    def __init__(
        self, level: Level, strength: Strength, keeps_weights: bool, is_scaled: bool
    ) -> None:
        backend, size = level.space.backend, strength.weights.size
        self._weights = backend.empty((size,), np.uint8)
        record_weights.run(backend, None, size, size, strength.weights, self._weights)
        self._factor = _FACTOR_IF_KEPT if keeps_weights else _FACTOR
        self._bounds = _recorded(level, level.summary.node_bounds) if keeps_weights else None
        self._scales = _recorded(level, _relative_scales(level)) if is_scaled else None

    def is_stale(self, level: Level, strength: Strength) -> bool:
        """Collective."""
        changes = level.space.backend.xp.zeros(1, np.int32)
        self.count_changes(level, strength, changes)
        return has_too_many_changes(level, int(changes[0]))

    def count_changes(self, level: Level, strength: Strength, changes: Array) -> None:
        """Add this rank's count to `changes[0]`. On a coarse level this only launches kernels."""
        backend, size, count = level.space.backend, self._weights.size, level.matrix.rows.count
        arguments = size, strength.threshold, self._factor, strength.weights, self._weights, changes
        count_changed_weights.run(backend, None, size, *arguments)
        if self._bounds is not None:
            bounds = level.summary.node_bounds, self._bounds
            count_changed_nodes.run(backend, None, count, count, _BOUND_FACTOR, *bounds, changes)
        if self._scales is not None:
            scales = _relative_scales(level), self._scales
            count_changed_nodes.run(backend, None, count, count, _SCALE_FACTOR, *scales, changes)


def has_too_many_changes(level: Level, changes: int) -> bool:
    """Collective."""
    return level.space.comm.sum(int(changes)) > _CHANGES_PER_NODE * level.matrix.rows.total


def _recorded(level: Level, positive: Array) -> Array:
    """A kept copy of the logarithms, which float32 holds for any scale."""
    backend, count = level.space.backend, positive.size
    logarithms = backend.empty((count,), np.float32)
    record_logarithms.run(backend, None, count, count, positive, logarithms)
    return logarithms


def _relative_scales(level: Level) -> Array:
    return level.summary.scale / level.space.max(level.summary.scale)


@numba_kernel
def record_weights(size: int, weights: Array, recorded: Array) -> None:
    for entry in range(size):
        recorded[entry] = int(weights[entry] * _FULL_WEIGHT + 0.5)


@numba_kernel
def record_logarithms(count: int, positive: Array, recorded: Array) -> None:
    for node in range(count):
        recorded[node] = np.log(positive[node])


@numba_kernel
def count_changed_weights(
    size: int, threshold: float, factor: float, weights: Array, recorded: Array, changes: Array
) -> None:
    """Count the connections that are or were strong, and have moved by more than `factor`."""
    for entry in range(size):
        new, old = int(weights[entry] * _FULL_WEIGHT + 0.5), int(recorded[entry])
        larger, smaller = max(new, old), min(new, old)
        changes[0] += larger >= threshold * _FULL_WEIGHT and larger > factor * (smaller + 1)


@numba_kernel
def count_changed_nodes(count: int, factor: float, new: Array, old: Array, changes: Array) -> None:
    """`old` has logarithms."""
    for node in range(count):
        changes[0] += abs(np.log(new[node]) - old[node]) > np.log(factor)
