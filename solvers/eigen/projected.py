"""The small dense problems of an iteration, which LAPACK solves on the host.

The orthonormalisation is SVQB, of Stathopoulos and Wu (2002). The search directions are chosen
within the projected problem, as by Hetmaniuk and Lehoucq (2006) and Duersch et al. (2018).
"""

from __future__ import annotations

import sys
from typing import NamedTuple

import numpy as np

from ..core.blas_threads import threads_for

NOT_DEFINITE = "mass is not positive definite"
_CLEARLY_NEGATIVE = -0.1
_SMALL_ANGLE = 1e-8  # Its square is below rounding.


class Orthonormalization(NamedTuple):
    coefficients: np.ndarray
    """[Q W] times these is the new W."""
    independence: np.ndarray
    """For each new column, the squared norm that the projection left of it, from about 1."""


def orthonormalization(gram: np.ndarray, dtype: np.dtype) -> Orthonormalization:
    """Make W orthonormal, and orthogonal to an orthonormal Q. `gram` is [Q W]^H B W.

    Columns near underflow are dropped. A new column's error is the epsilon of `dtype` over its
    independence.
    """
    known = len(gram) - gram.shape[1]
    squares = gram[known:].diagonal().real
    if (squares < 0).any():
        raise ValueError(NOT_DEFINITE)
    eps, tiny = float(np.finfo(dtype).eps), float(np.finfo(dtype).tiny)
    is_kept = squares > max((tiny / eps) ** 2, sys.float_info.min / eps)
    with threads_for(len(gram), "numpy"):
        scaling = np.eye(len(squares))[:, is_kept] / np.sqrt(squares[is_kept])
        overlap = gram[:known] @ scaling
        remainder = scaling.T @ gram[known:] @ scaling - overlap.conj().T @ overlap
        independence, rotation = np.linalg.eigh(_hermitian_part(remainder))
        if (independence < _CLEARLY_NEGATIVE).any():
            raise ValueError(NOT_DEFINITE)
        rotation = rotation / np.sqrt(np.maximum(independence, eps))
        return Orthonormalization(np.vstack([-overlap, scaling]) @ rotation, independence)


def rayleigh_ritz(
    gram_A: np.ndarray, gram_B: np.ndarray, fixed: int, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """The lowest `count` Ritz values of a basis [Y X ...], and the coefficients of the next [X P].

    Y has `fixed` columns, and X has `count`. [X P] is orthonormal, is orthogonal to Y, and spans
    the old X too. The basis must be well conditioned.
    """
    with threads_for(len(gram_A), "numpy"):
        try:
            factor = np.linalg.cholesky(_hermitian_part(gram_B))
        except np.linalg.LinAlgError:
            raise ValueError(f"{NOT_DEFINITE}, or is singular to rounding") from None
        # This is triangular, so its first columns still span X.
        orthonormal = np.triu(np.linalg.inv(factor.conj().T))[:, fixed:]
        projected = _hermitian_part(orthonormal.conj().T @ gram_A @ orthonormal)
        values, vectors = _refined_eigenpairs(projected)
        lowest, others = vectors[:, :count], vectors[:, count:]
        directions = others @ np.linalg.qr(others[:count].conj().T)[0]
        return values[:count], orthonormal @ np.hstack([lowest, directions])


def _refined_eigenpairs(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """LAPACK's errors are in proportion to the largest value. A first-order step removes them."""
    vectors = _eigenvectors(matrix)
    rotated = _hermitian_part(vectors.conj().T @ matrix @ vectors)
    values = rotated.diagonal().real
    gaps = values - values[:, None]
    is_small = abs(rotated) < _SMALL_ANGLE * abs(gaps)
    angles = np.divide(rotated, gaps, out=np.zeros_like(rotated), where=is_small)
    order = np.argsort(values, kind="stable")
    return values[order], (vectors + vectors @ angles)[:, order]


def _eigenvectors(matrix: np.ndarray) -> np.ndarray:
    """Penalty rows would swamp the others, so they are solved apart if the coupling is weak."""
    sizes = abs(matrix.diagonal())
    ascending = np.sort(sizes)
    if (above_gaps := ascending[1:][_SMALL_ANGLE * ascending[1:] > ascending[:-1]]).size:
        is_large = sizes >= above_gaps[-1]
        large, small = np.ix_(is_large, is_large), np.ix_(~is_large, ~is_large)
        vectors = np.zeros_like(matrix)
        values, vectors[large] = np.linalg.eigh(matrix[large])
        if abs(matrix[~is_large]).max() < _SMALL_ANGLE * abs(values).min():
            vectors[small] = _eigenvectors(matrix[small])
            return vectors
    return np.linalg.eigh(matrix)[1]


def _hermitian_part(matrix: np.ndarray) -> np.ndarray:
    return (matrix + matrix.conj().T) / 2
