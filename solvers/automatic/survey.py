"""What the choice of a method needs to know of a matrix, from one pass over it on its device."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from mattypes.backend import Array, numba_kernel
from mattypes.core.state import MatrixState
from mattypes.sparse.csr import Csr, Pattern
from mattypes.sparse.dense_blocks import block_pattern

_NOT_FINITE, _NOT_SYMMETRIC, _NOT_HERMITIAN, _FAR_FROM_HERMITIAN = range(4)
_POSITIVE, _NEGATIVE, _ZERO, _DOMINANT, _HUB, _ROW_SUM, _SPAN, _TOTAL = range(8)
_TALLYING_THREADS = 1 << 14
_ROUNDING = 64  # Times epsilon: what an assembly leaves between an entry and its mirror image.
_ZERO_SUM = 2  # Times epsilon: the most that rounding leaves of a sum of zero, in the mean.
_DOMINANCE = 0.02  # Jacobi then leaves a condition number of about 100.
_HUB_LENGTH = 50  # Times the mean length of a row.
_BLOCK_SIZES = 6, 3, 2  # The unknowns of a node in shells, solids and planes.
_LEAST_BLOCKS_IN_A_ROW = 4


class Symmetry(NamedTuple):
    """Each is tested on every entry."""

    is_symmetric: bool
    is_hermitian: bool
    is_nearly_hermitian: bool
    """Up to rounding, which is enough for CG and MINRES, but not for factors of one triangle."""

    def implies(self, other: Symmetry) -> bool:
        return all(own or not others for own, others in zip(self, other, strict=True))


NO_SYMMETRY = Symmetry(False, False, False)


class Survey(NamedTuple):
    """A rectangular matrix has only the first three."""

    shape: tuple[int, int]
    entries: int
    on_gpu: bool
    symmetry: Symmetry = NO_SYMMETRY
    positive_rows: int = 0
    negative_rows: int = 0
    """By the real part of the diagonal."""
    zero_rows: int = 0
    """Those with a zero on the diagonal."""
    dominant_rows: int = 0
    """Those that keep a part of their diagonal in A times ones, so that multigrid gains little."""
    hub_rows: int = 0
    """Those that are far longer than the mean."""
    row_sum: float = 1.0
    """The mean size of a row's sum over its diagonal. Its inverse bounds the condition below."""
    block_size: int = 1
    sums_to_zero: bool = False
    """Whether `row_sum` is only rounding, so that the matrix is singular."""
    bandwidth: float = math.inf
    """Half the mean distance between the first and the last column of a row."""
    is_shifted: bool = False
    """Whether the entries' sum and the diagonal differ in sign, as in Helmholtz's equation."""
    diagonal_ratio: float = 1.0
    """The largest size on the diagonal over the least, if none is zero."""
    diagonal: Array | None = None
    """It is in scratch memory, so it must soon be dropped."""


def survey(state: MatrixState, block_size: int | None) -> Survey:
    """Without a `block_size`, dense blocks are looked for. The caller holds the matrix's lock."""
    with state.backend.set_up(), np.errstate(all="ignore"):
        return _survey(state, block_size)


def _survey(state: MatrixState, block_size: int | None) -> Survey:
    backend, xp, offload = state.backend, state.backend.xp, state.offload("a solve")
    sizes = state.shape, offload.entries, backend.name == "cuda"
    if state.shape[0] != state.shape[1]:
        _require_finite(bool(xp.isfinite(offload.read_device_values()).all()))
        return Survey(*sizes)
    matrix = offload.read_device_csr()  # A transpose has the same symmetry and diagonal.
    diagonal, symmetry = _diagonal_and_symmetry(state, matrix)
    block_size = block_size or _dense_block_size(backend, matrix.pattern)
    rows, indices = state.shape[0], (matrix.pattern.offsets, matrix.pattern.columns)
    del matrix
    sums, tallies = xp.zeros(rows, state.dtype), xp.zeros(8, np.float64)
    if offload.entries:
        backend.apply(offload.read_device().product, 1.0, xp.ones_like(sums), 0.0, sums, sums)
    numbers = rows, _DOMINANCE, _HUB_LENGTH * offload.entries / max(rows, 1)
    threads = min(rows, _TALLYING_THREADS)
    tally_rows.run(backend, state.dtype, threads, *numbers, *indices, diagonal, sums, tallies)
    *counts, row_sums, spans, total = tallies.tolist()
    positive, negative, zero, dominant, hubs = map(int, counts)
    row_sum = row_sums / rows if rows else 1.0
    sums_to_zero = row_sum <= _ZERO_SUM * float(np.finfo(state.dtype).eps)
    magnitudes = abs(diagonal) if rows and not zero else None
    return Survey(
        *sizes,
        symmetry,
        positive,
        negative,
        zero,
        dominant,
        hubs,
        row_sum,
        block_size,
        sums_to_zero,
        bandwidth=max(spans / 2 / max(rows, 1), 1),
        is_shifted=total * (positive - negative) < 0 and not sums_to_zero,
        diagonal_ratio=1.0 if magnitudes is None else float(magnitudes.max() / magnitudes.min()),
        diagonal=diagonal,
    )


def symmetry_of(state: MatrixState) -> Symmetry:
    """The test that new values of a square matrix need, under a method that relies on symmetry."""
    with state.backend.set_up():
        read = state.offload("a solve").read_device_csr
        return _diagonal_and_symmetry(state, read(keep_positions=True))[1]


def _diagonal_and_symmetry(state: MatrixState, matrix: Csr) -> tuple[Array, Symmetry]:
    backend, pattern, rows = state.backend, matrix.pattern, state.shape[0]
    diagonal, flags = backend.xp.zeros(rows, state.dtype), backend.xp.zeros(4, np.int32)
    numbers = pattern.entries, rows, _ROUNDING * float(np.finfo(state.dtype).eps)
    arrays = pattern.offsets, pattern.columns, matrix.values, diagonal, flags
    compare_mirrors.run(backend, state.dtype, pattern.entries, *numbers, *arrays)
    is_finite, *symmetries = (not flag for flag in flags.tolist())
    _require_finite(is_finite)
    return diagonal, Symmetry(*symmetries)


def _require_finite(is_finite: bool) -> None:
    if not is_finite:
        raise ValueError("the matrix holds an infinity or a NaN")


def _dense_block_size(backend: Any, pattern: Pattern) -> int:
    rows = pattern.shape[0]
    for side in _BLOCK_SIZES:
        may_fit = rows % side == 0 and pattern.entries >= _LEAST_BLOCKS_IN_A_ROW * side * rows
        if may_fit and block_pattern(backend, pattern, (side, side)):
            return side
    return 1


@numba_kernel
def compare_mirrors(
    entries: int,
    rows: int,
    rounding: float,
    offsets: Array,
    columns: Array,
    values: Array,
    diagonal: Array,
    flags: Array,
) -> None:
    """Copy the diagonal, and compare each a_ij with a_ji, which is zero if it is not stored.

    A difference is rounding if it is small beside a_ij, or beside both a_ii and a_jj.
    """
    for i in range(rows):
        for entry in range(offsets[i], offsets[i + 1]):
            if columns[entry] == i:
                diagonal[i] = values[entry]
    for i in range(rows):
        for entry in range(offsets[i], offsets[i + 1]):
            j, a_ij = columns[entry], values[entry]
            first, end = offsets[j], offsets[j + 1]
            while first < end:
                middle = first + (end - first) // 2
                first, end = (middle + 1, end) if columns[middle] < i else (first, middle)
            is_stored = first < offsets[j + 1] and columns[first] == i
            a_ji = values[first] if is_stored else 0 * a_ij
            difference = abs(a_ij - np.conj(a_ji))
            size = max(abs(a_ij), min(abs(diagonal[i]), abs(diagonal[j])))
            flags[_NOT_FINITE] |= not np.isfinite(a_ij)
            flags[_NOT_SYMMETRIC] |= a_ij != a_ji
            flags[_NOT_HERMITIAN] |= difference != 0
            flags[_FAR_FROM_HERMITIAN] |= difference > rounding * size


@numba_kernel
def tally_rows(
    rows: int,
    dominance: float,
    hub_length: float,
    offsets: Array,
    columns: Array,
    diagonal: Array,
    sums: Array,
    tallies: Array,
) -> None:
    """Count the rows of each kind, and add up their spans, their `sums`, and those over a_ii."""
    for i in range(rows):
        a_ii = diagonal[i]
        tallies[_TOTAL] += sums[i].real
        tallies[_POSITIVE] += a_ii.real > 0
        tallies[_NEGATIVE] += a_ii.real < 0
        first, end = offsets[i], offsets[i + 1]
        tallies[_HUB] += end - first > hub_length
        if end > first:
            tallies[_SPAN] += columns[end - 1] - columns[first]
        if a_ii == 0:
            tallies[_ZERO] += 1
            tallies[_ROW_SUM] += 1
        else:
            ratio = sums[i] / a_ii
            tallies[_DOMINANT] += ratio.real > dominance
            tallies[_ROW_SUM] += abs(ratio)
