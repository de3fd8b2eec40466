"""The numeric factorisation, level by level from the leaves of the assembly tree."""

from __future__ import annotations

from mattypes.backend import Array, numba_kernel

from ...core import progress
from . import cuda, host
from .factors import Factors


def factorize(
    factors: Factors, values: Array, tolerance: float, is_dependent: Array | None = None
) -> int:
    """Fill `factors` from the matrix's `values`, and return the rank.

    Each column must be zero, or have a norm near 1. With row pivoting, `is_dependent` may mark the
    columns that are already known to be dependent, in elimination order.
    """
    backend, analysis = factors.backend, factors.analysis
    xp = backend.xp
    if tolerance:
        count = factors.norms.size
        compute_norms.run(
            backend, values.dtype, count, count, *factors.by_columns, values, factors.norms
        )
        factors.norms += factors.norms == 0
    else:  # Only the tolerance needs norms of exactly 1, and dividing rounds the entries.
        factors.norms.fill(1)
    factors.pivot_rows[...] = 0 if is_dependent is None else xp.where(is_dependent, -1, 0)
    scaled = divide_by_norms(values[factors.entries], factors.norms[factors.entry_columns])
    factors.vectors.fill(0)
    factors.gram.fill(0)
    factors.swaps.fill(0)
    workspace = xp.empty(analysis.workspace_size, values.dtype)
    fronts = (cuda.Fronts if backend.name == "cuda" else host.Fronts)(factors, workspace, tolerance)
    with progress.task("fronts") as task:
        for children, level in zip([None, *analysis.levels], analysis.levels, strict=False):
            task.name = f"{level.fronts.start} of {len(analysis.fronts)} fronts done"
            workspace[level.values].fill(0)
            workspace[factors.entry_positions[level.entries]] = scaled[level.entries]
            if children:
                fronts.assemble_into_parents(children)
            fronts.factor(level)
        return int(factors.ranks.sum())


def divide_by_norms(array: Array, norms: Array) -> Array:
    """Divide real and imaginary parts separately: complex division by a denormal overflows."""
    result = (array.real / norms).astype(array.dtype, copy=False)
    if array.dtype.kind == "c":
        result.imag = array.imag / norms
    return result


@numba_kernel
def compute_norms(count: int, offsets: Array, entries: Array, values: Array, norms: Array) -> None:
    """The 2-norm of each of `count` rows or columns, scaled so that no square overflows."""
    for line in range(count):
        line_entries, largest, squares = entries[offsets[line] : offsets[line + 1]], 0.0, 0.0
        for entry in line_entries:
            largest = max(largest, abs(values[entry]))
        for entry in line_entries:
            squares += (abs(values[entry]) / (largest or 1.0)) ** 2
        norms[line] = largest * squares**0.5
