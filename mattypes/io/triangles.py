"""Files that store one triangle. PETSc saves SBAIJ as its upper triangle, and does not record that.

The functions take one rank's local rows, with sorted column indices, and are collective.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np
from scipy import sparse

from .csr_builder import Triplets
from .limits import check_entries

Triangle = Literal["symmetric", "hermitian", "triangular"]

MIRRORS = {"symmetric": np.positive, "skew-symmetric": np.negative, "hermitian": np.conjugate}

_SYMMETRY_TOLERANCE = 1000  # in units of epsilon times the row's largest off-diagonal entry


@dataclass(frozen=True)
class RowDistribution:
    """The first local row, and how to communicate with the other ranks. The default is serial."""

    start: int = 0
    allgather: Callable[[int], list[int]] = lambda local: [local]
    send_to_owners: Callable[[Triplets], Triplets] = lambda local: local
    """Sends each entry to the rank that owns its row, and returns the entries received."""


def check_choice(triangle: str | None) -> None:
    if triangle not in (None, *get_args(Triangle)):
        choices = ", ".join(get_args(Triangle))
        raise ValueError(f"triangle cannot be {triangle!r}; the choices are {choices}")


def mirrored(stored: Triplets, symmetry: str) -> Triplets:
    """Add the other triangle. `symmetry` is "general" or a key of `MIRRORS`."""
    if symmetry == "general":
        return stored
    off = stored.rows != stored.columns
    image = stored.columns[off], stored.rows[off], MIRRORS[symmetry](stored.values[off])
    return Triplets(*map(np.concatenate, zip(stored, image, strict=True)))


def row_extents(rows: sparse.csr_array) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The nonempty rows, and the first and last column of each."""
    nonempty = np.flatnonzero(np.diff(rows.indptr))
    first, last = rows.indptr[nonempty], rows.indptr[nonempty + 1] - 1
    return nonempty, rows.indices[first], rows.indices[last]


def interpret(
    rows: sparse.csr_array, height: int, triangle: Triangle | None, ranks: RowDistribution
) -> sparse.csr_array:
    """Apply `triangle` to the local rows of a matrix that has `height` rows in all.

    If `triangle` is None, a matrix that could have been saved from SBAIJ is refused as ambiguous.
    """
    is_square = height == rows.shape[1]
    if triangle in ("symmetric", "hermitian"):
        if not is_square:
            raise ValueError(f"a {triangle} matrix must be square, not {height} x {rows.shape[1]}")
        return _mirror(rows, triangle, ranks)
    if triangle is None and is_square and _could_be_sbaij(rows, ranks):
        more = ' or "hermitian"' if rows.dtype.kind == "c" else ""
        raise ValueError(
            "the file holds only the upper triangle, which is also how PETSc saves a symmetric "
            f'(SBAIJ) matrix. Pass triangle="symmetric"{more} to mirror it, or '
            'triangle="triangular" to read it as stored (on the command line: -triangle symmetric, '
            "or -triangle triangular)"
        )
    return rows


def _could_be_sbaij(rows: sparse.csr_array, ranks: RowDistribution) -> bool:
    """Whether there are nonzeros above the diagonal blocks, and no entries below those blocks."""
    nonempty, first, last = row_extents(rows)
    row = ranks.start + nonempty
    # SBAIJ stores its diagonal blocks in full, so the lower bandwidth gives the block size.
    block = 1 + max(ranks.allgather(int((row - first).max(initial=0))))
    if rows.shape[1] % block:
        return False

    def on_any_rank(found: bool | np.bool_) -> bool:
        return any(ranks.allgather(int(found)))

    if (
        on_any_rank((first // block < row // block).any())
        or not on_any_rank((last // block > row // block).any())
        or on_any_rank(not _has_only_full_blocks(rows, block))
    ):
        return False
    # Stored zeros do not count, because mirroring them would change no value.
    above = (rows.indices // block > _global_rows(rows, ranks) // block) & (rows.data != 0)
    return on_any_rank(above.any())


def _has_only_full_blocks(rows: sparse.csr_array, block: int) -> bool:
    if (rows.indptr % block).any():
        return False
    firsts, lasts = rows.indices[::block], rows.indices[block - 1 :: block]
    return not (firsts % block).any() and bool((lasts - firsts == block - 1).all())


def _global_rows(rows: sparse.csr_array, ranks: RowDistribution) -> np.ndarray:
    """The global row index of each entry."""
    numbers = np.arange(ranks.start, ranks.start + rows.shape[0], dtype=rows.indices.dtype)
    return np.repeat(numbers, np.diff(rows.indptr))


def _mirror(rows: sparse.csr_array, triangle: str, ranks: RowDistribution) -> sparse.csr_array:
    """Mirror the triangle that has more nonzeros. Nonzeros in the other triangle must agree."""
    row, column, values = _global_rows(rows, ranks), rows.indices, rows.data
    upper_excess = int(np.sign(column - row)[values != 0].sum(dtype=np.int64))
    kept = column > row if sum(ranks.allgather(upper_excess)) >= 0 else column < row
    reflect = np.conjugate if triangle == "hermitian" else np.positive
    image = ranks.send_to_owners(Triplets(column[kept], row[kept], reflect(values[kept])))
    on_diagonal = column == row
    kept |= on_diagonal
    stored = np.where(on_diagonal, values.real, values) if triangle == "hermitian" else values
    local = Triplets(row[kept], column[kept], stored[kept])
    full_row, full_column, full_values = map(np.concatenate, zip(local, image, strict=True))
    check_entries(len(full_values))
    full = sparse.csr_array((full_values, (full_row - ranks.start, full_column)), rows.shape)
    full.sum_duplicates()
    replaced = (~kept | on_diagonal) & (values != 0)
    _check_agreement(
        full, Triplets(row[replaced], column[replaced], values[replaced]), triangle, ranks
    )
    return full


@np.errstate(invalid="ignore")  # inf - inf
def _check_agreement(
    full: sparse.csr_array, replaced: Triplets, triangle: str, ranks: RowDistribution
) -> None:
    """Require the entries that mirroring replaced to equal their replacements, up to rounding."""
    if not len(replaced.values):
        return
    row = replaced.rows - ranks.start
    expected = np.asarray(full[row, replaced.columns]).ravel()
    # The scale leaves out the diagonal: beside a huge penalty term, any error looks like rounding.
    is_off_diagonal = full.indices != _global_rows(full, ranks)
    magnitudes = sparse.csr_array(
        (np.abs(full.data) * is_off_diagonal, full.indices, full.indptr), full.shape
    )
    scale = np.maximum(magnitudes.max(axis=1).toarray().ravel()[row], np.abs(expected))
    tolerance = _SYMMETRY_TOLERANCE * np.finfo(full.dtype).eps * scale
    wrong = np.abs(replaced.values - expected) > tolerance
    if wrong.any():
        at = wrong.argmax()
        raise ValueError(
            f"the matrix is not {triangle}: row {replaced.rows[at]} has {replaced.values[at]} in "
            f"column {replaced.columns[at]}, where {expected[at]} is expected (counting from 0)"
        )
