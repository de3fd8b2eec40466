"""A posteriori tests of a factorisation, which do not depend on how the matrix is scaled.

A small pivot may come from a linear dependence, a bad scaling or a large condition number. These
tests tell the three apart by asking what rounding each entry of the matrix could change.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from mattypes.backend import Array

from ...core.pseudorandom import HASH_LIMIT, hashed_indices
from .refinement import Factorization, max_norms
from .scaled_matrix import ScaledMatrix, scale_down

# How far the entries of a singular matrix may be off, in epsilons: all one way, and at random.
_SYSTEMATIC_ERROR, _RANDOM_ERROR = 0.5, 20
_FACTORIZATION_ERROR = 50  # In epsilons too.
_NEGLIGIBLE = 1e-6


def entry_uncertainty(xp: Any, values: Array) -> float:
    """The entries' relative error. If all fit in half the mantissa, they count as exact."""
    precision = np.finfo(values.dtype)
    for part in (values.real, values.imag) if values.dtype.kind == "c" else (values,):
        bits = xp.frexp(part)[0] * 2.0 ** (precision.nmant // 2)
        if (bits != xp.rint(bits)).any():
            return float(precision.eps)
    return float(precision.eps) * _NEGLIGIBLE


def is_null_vector_normwise(factorization: Factorization, z: Array) -> bool:
    """Whether the norm of A z is within the factorisation's rounding error.

    This needs no solve, but is valid only for balanced rows.
    """
    xp = factorization.factors.backend.xp
    residual, sizes = factorization.matrix.residual(z, _zero_rhs(factorization))
    bound = _FACTORIZATION_ERROR * factorization.epsilon * xp.linalg.norm(sizes)
    return bool(xp.linalg.norm(residual) <= bound)


def null_space_samples(factorization: Factorization, z: Array) -> Iterator[Array]:
    """The random null vector z, and one far from it if the null space has room.

    By chance, z may be close to the one true null vector among several that are only nearly so.
    """
    yield z
    factors, xp = factorization.factors, factorization.factors.backend.xp
    dependent = factors.order[xp.flatnonzero(factors.pivot_rows < 0)]
    if dependent.size > 1:
        other = xp.zeros_like(z)
        other[0, dependent] = z[0, dependent] * (1 - xp.arange(dependent.size) % 2 * 2)
        residual = factorization.matrix.residual(other, _zero_rhs(factorization))[0]
        yield other + factorization.least_squares(residual)


def is_null_vector_componentwise(
    factorization: Factorization, z: Array, uncertainty: float
) -> bool:
    """Whether z, once refined, is a null vector of a matrix within the entries' `uncertainty`.

    The test is the componentwise backward error of Oettli and Prager.
    """
    matrix = factorization.matrix
    for _ in range(3):
        # Rounding errors in place of zeros would fail the test in their rows.
        support = abs(z) > factorization.epsilon * max_norms(z)
        residual, sizes = matrix.residual(z * support, _zero_rhs(factorization))
        correction = factorization.least_squares(residual)
        residual = matrix.residual(correction * support, residual)[0]
        if (abs(residual) <= _SYSTEMATIC_ERROR * uncertainty * sizes).all():
            return True
        z = z * support + correction
    return False


def columns_are_independent(factorization: Factorization, uncertainty: float) -> bool:
    """Whether refinement converges, and no change within `uncertainty` lowers the rank.

    Inverse iteration gives the singular vectors u and v of the smallest singular value, which is
    u^H A v. A perturbation E of the matrix moves that value by u^H E v.
    """
    f, matrix, xp = factorization, factorization.matrix, factorization.factors.backend.xp
    rows, columns = f.factors.analysis.shape
    u = f.minimum_norm(_random_vector(xp, columns, matrix))
    u /= max_norms(u)
    v, correction, _ = (f.refined_solution if rows == f.rank else f.refined_least_squares)(u)
    sizes, errors = (matrix.residual(each, _zero_rhs(f))[1] for each in (v, correction))
    terms = abs(u) * sizes
    sensitivity = _SYSTEMATIC_ERROR * terms.sum() + _RANDOM_ERROR * xp.linalg.norm(terms)
    has_converged = (errors <= _NEGLIGIBLE * sizes).all()
    return bool(has_converged & (xp.linalg.norm(u) ** 2 > uncertainty * sensitivity))


def refinement_error(factorization: Factorization, weights: Array, *, of_adjoint: bool) -> float:
    """The relative error that refinement reports for a random right-hand side. It may be NaN.

    `weights` holds the binary exponents of the weights of the unscaled rows.
    """
    matrix, xp = factorization.matrix, factorization.factors.backend.xp
    rows, columns = factorization.factors.analysis.shape
    if of_adjoint:
        c = _random_vector(xp, columns, matrix)
        return float(factorization.refined_minimum_norm(c).error[0])
    b = matrix.apply_row_scaling(scale_down(xp, _random_vector(xp, rows, matrix), -weights))
    return float(factorization.refined_least_squares(b).error[0])


def forward_error(factorization: Factorization, column_exponents: Array) -> float:
    """The relative error of a solve whose solution is known.

    Rounding can make the factors much stiffer than the matrix. The corrections are then as small
    as if refinement had converged, and only this test shows the error. `column_exponents` is the
    column scaling of the matrix with equilibrated rows, in which the error is measured.
    """
    matrix, factors = factorization.matrix, factorization.factors
    xp, exponents = factors.backend.xp, matrix.column_exponents - column_exponents
    known = _random_vector(xp, column_exponents.size, matrix)
    known[:, factors.order] *= factors.pivot_rows >= 0
    b = -matrix.residual(scale_down(xp, known, -exponents), _zero_rhs(factorization))[0]
    x = scale_down(xp, factorization.refined_least_squares(b).solution, exponents)
    error = float(max_norms(x - known)[0])
    return error if math.isfinite(error) else math.inf


def _random_vector(xp: Any, size: int, matrix: ScaledMatrix) -> Array:
    return (hashed_indices(xp, size, 1)[None] / HASH_LIMIT * 2 - 1).astype(matrix.values.dtype)


def _zero_rhs(factorization: Factorization) -> Array:
    shape = 1, factorization.factors.analysis.shape[0]
    return factorization.factors.backend.xp.zeros(shape, factorization.matrix.values.dtype)
