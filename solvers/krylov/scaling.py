"""Row weights and powers of two, which make a solve independent of how its system is scaled."""

from __future__ import annotations

import math

import numpy as np

from mattypes.backend import Array

from ..core.diagonal import Diagonal
from ..core.operator import DeviceOperator
from .method import KrylovMethod

_RUIZ_ITERATIONS = 10
_SIMILAR_ROWS = 16  # Rows whose 1-norms are within this factor of each other need no weights.
_PINNED = 1e-3  # A pinned row's other entries sum to at most this fraction of its diagonal.


def row_weights(A: DeviceOperator) -> Array | None:
    """The inverse of each row's 1-norm.

    None if the entries are unknown, or if the rows are similar in size and far from overflow.
    """
    space, backend = A.space, A.space.backend
    if not space.size:
        return None
    xp, limits = backend.xp, np.finfo(space.dtype)
    with backend.set_up():
        if (norms := A.row_norms()) is None:
            return None
        largest = float(norms.max())
        least = max(float(xp.where(norms > 0, norms, largest).min()), float(limits.tiny))
        safe = 2.0 ** (limits.maxexp // 4)
        if not 0 < largest < math.inf or max(largest / _SIMILAR_ROWS, 1 / safe) <= least <= safe:
            return None
        weights = space.vector()
        weights[...] = 1 / xp.maximum(norms, least)
    return weights


def pinned_rows(A: DeviceOperator) -> Array | None:
    """The inverse diagonal in the pinned rows, and 0 in the free rows.

    A pinned row fixes its unknown, as a penalty row or an identity row does. The result is None if
    the entries are unknown.
    """
    space, xp = A.space, A.space.backend.xp
    with space.backend.set_up():
        if (norms := A.row_norms()) is None:
            return None
        diagonal, pinned = A.diagonal(), space.vector()
        is_pinned = norms < (1 + _PINNED) * abs(diagonal)
        pinned[...] = is_pinned / xp.where(is_pinned, diagonal, 1)
    return pinned


def softest_row_norm(A: DeviceOperator) -> float | None:
    """The 1-norm of the softest free row that far stiffer ones rest on; None if there is none.

    A row that is small only through a scaling of rows or columns is not soft. Scaling shows nearby,
    in entries far larger than the diagonal of their column. A constraint, with its zero diagonal,
    is not soft either.
    """
    backend, pinned = A.space.backend, A.cached(pinned_rows)
    xp = backend.xp
    with backend.set_up(), np.errstate(all="ignore"):
        norms: Array = A.row_norms()
        diagonal = abs(A.diagonal())
        is_free = (pinned == 0) & (diagonal > 0)
        softest = stiffest = float(xp.where(is_free, norms, 0).max())
        if not (is_free & (norms < stiffest / _SIMILAR_ROWS)).any():
            return None
        multiply = A.magnitudes()
        by_columns = multiply(xp.where(is_free, 1 / diagonal, 0))
        is_near_scaled = multiply(is_free & ~(by_columns * (diagonal / norms) <= _SIMILAR_ROWS)) > 0
        is_unscaled = is_free & (multiply(is_near_scaled) == 0)
        neighbours = multiply(xp.where(is_free, norms / stiffest, 0)) / norms * stiffest
        # Step down from row to softer row, so that a separate block in other units is not reached.
        level = math.inf
        while softest < level / 2:
            level = softest
            is_reached = is_unscaled & (neighbours > level / _SIMILAR_ROWS**2)
            softest = float(xp.where(is_reached, norms, level).min())
        is_at_jump = is_free & ~is_near_scaled & (neighbours / _SIMILAR_ROWS > norms)
        softest = min(softest, float(xp.where(is_at_jump, norms, softest).min()))
        return softest if softest < stiffest / _SIMILAR_ROWS else None


def equilibration(A: DeviceOperator, weights: Array, method: type[KrylovMethod]) -> Diagonal:
    """The preconditioner for rows of different sizes, where the user has given none.

    A Hermitian matrix needs its rows and columns scaled alike, which its row norms would not do.
    Jacobi does that for a definite one. The diagonal of an indefinite one says nothing of its
    scale, so that gets Ruiz's symmetric equilibration in the 1-norm.
    """
    if not method.hermitian:
        return Diagonal(A.space, weights)
    entries, xp = A.space.vector(), A.space.backend.xp
    with A.space.backend.set_up(), np.errstate(all="ignore"):
        if method.definite:
            found = 1 / abs(A.diagonal())
        else:
            scales, multiply = xp.sqrt(weights.real), A.magnitudes()
            for _ in range(_RUIZ_ITERATIONS):
                norms = scales * multiply(scales)
                scales = scales / xp.sqrt(xp.where(norms > 0, norms, 1))
            found = scales * scales
        entries[...] = xp.where(xp.isfinite(found) & (found > 0), found, weights)
    return Diagonal(A.space, entries)


def normalizing_power_of_two(size: float, dtype: np.dtype) -> float:
    """The power of two that brings `size` near 1, as far as `dtype` holds it and its inverse."""
    limit = np.finfo(dtype).maxexp - 2
    return 2.0 ** min(max(-math.frexp(size)[1], -limit), limit)
