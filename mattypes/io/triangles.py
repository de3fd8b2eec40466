"""Notice the half of a symmetric matrix, which is what PETSc saves of SBAIJ, with no mark of it."""

import os
import warnings
from collections.abc import Callable

import numpy as np
from scipy import sparse

from .containers import FilePath


def row_ends(rows: sparse.csr_array) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The rows that have entries, and their first and last columns. The rows must be sorted."""
    filled = np.flatnonzero(np.diff(rows.indptr))
    return filled, rows.indices[rows.indptr[filled]], rows.indices[rows.indptr[filled + 1] - 1]


def is_upper_half(
    rows: sparse.csr_array, start: int = 0, largest: Callable[[int], int] = int
) -> bool:
    """Whether a square matrix has entries above its diagonal blocks, and none below them.

    `rows` are sorted and begin at row `start`. `largest` takes a maximum over those who hold rows.
    """
    filled, first, last = row_ends(rows)
    row = start + filled
    # Diagonal blocks are saved whole, so their lower corners give their size.
    block = 1 + largest(int((row - first).max(initial=0)))
    if rows.shape[1] % block or largest(int((first // block < row // block).any())):
        return False
    return bool(largest(int((last // block > row // block).any())))


def warn_of_upper_half(path: FilePath) -> None:
    warnings.warn(
        f"{os.fspath(path)}: the matrix is upper triangular, and is read as it stands. If it was "
        "saved from SBAIJ, its lower half is missing: convert it to AIJ before saving it",
        stacklevel=1,
    )
