"""Factors a matrix as often as it takes to be sure of its rank, and keeps the best factors."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from mattypes.backend import Array
from mattypes.backend.counters import Counters
from mattypes.sparse.csr import Csr, Pattern

from ...core import progress
from . import certificates
from .analysis import Analysis
from .equilibration import Equilibration, narrow_weight_gaps
from .factors import Factors
from .numeric import factorize
from .rank import ConditionEstimate, default_tolerance
from .refinement import Factorization
from .scaled_matrix import DevicePattern, ScaledMatrix

_MAX_ORDERINGS = 6
_MAX_REFINEMENT_ERROR, _MAX_FORWARD_ERROR = 1e-11, 1e-3  # Relative, of trial solves.


class _Settings(NamedTuple):
    """The settings of one numeric factorisation."""

    dtype: np.dtype
    tolerance: float
    row_pivoting: bool = True


class _RankEstimate(NamedTuple):
    """The rank that one factorisation found, and what is needed to repeat that factorisation."""

    row_exponents: Array | None
    settings: _Settings
    analysis: Analysis
    is_dependent: Array
    null_vector: Array
    rank: int
    inverse_norm: float
    score: float
    """`ConditionEstimate.score`. The rank is reliable if this is below 1."""

    @property
    def merit(self) -> tuple[bool, int, float]:
        """A poor scaling hides independent columns but adds none, so a higher rank is better."""
        return self.score < 1, self.rank, -self.inverse_norm


class Factorizer:
    """Factors matrices of one `pattern`, which is on the host.

    It holds one set of factors at a time. Each factorisation overwrites or replaces the last.
    `check_memory` raises an error if factors with that analysis and scalar type would not fit.
    """

    def __init__(
        self,
        backend: Any,
        counters: Counters,
        pattern: Pattern,
        order: np.ndarray | None,
        check_memory: Callable[[Analysis, np.dtype], None],
        dtype: np.dtype,
    ) -> None:
        self._backend, self._counters, self._pattern = backend, counters, pattern
        self._check_memory, self._dtype = check_memory, dtype
        self._epsilon, self._double = float(np.finfo(dtype).eps), np.result_type(dtype, float)
        self._analysis = self._analyse(order)
        self._device_pattern = DevicePattern(backend, counters, pattern, self._analysis)
        self._factorization: Factorization | None = None
        self._estimate: _RankEstimate | None = None
        """The estimate that came from `_factorization`."""

    def release(self) -> None:
        """Free the factors, and keep the analysis."""
        self._factorization = self._estimate = None

    def factorize(
        self,
        values: Array,
        tolerance: float | None,
        *,
        of_adjoint: bool,
        max_rank: int | None = None,
    ) -> Factorization:
        """Find the rank, and return factors to solve with.

        `of_adjoint` says that the matrix is the adjoint of the user's. If such a matrix is
        rank-deficient, the caller factors the user's instead, so only the result's rank is valid.
        """
        rows, columns = shape = self._pattern.shape
        equilibration = Equilibration(self._device_pattern, values)
        settings = _Settings(
            self._dtype,
            default_tolerance(shape, self._dtype) if tolerance is None else tolerance,
            row_pivoting=not equilibration.is_balanced,
        )
        full_rank = min(shape) if max_rank is None else max_rank
        best: _RankEstimate | None = None
        for row_exponents in equilibration.row_scalings():
            estimate = self._estimate_rank(values, row_exponents, settings, max_rank)
            best = estimate if best is None or estimate.merit > best.merit else best
            if is_conclusive := self._is_conclusive(estimate, full_rank, values):
                best = estimate
                break
        assert best is not None
        if not is_conclusive and tolerance is None and best.rank < min(shape):
            best = self._retry_with_lower_tolerance(values, best, max_rank)
        if math.isinf(best.score):
            raise OverflowError("the inverse of R overflows: use a larger tolerance, or float64")
        if of_adjoint and best.rank < columns:
            return dataclasses.replace(self._current, rank=best.rank)
        if best.row_exponents is not None and not best.rank == rows == columns:
            self._factor_with_weights(values, best, equilibration, of_adjoint=of_adjoint)
        elif best is not self._estimate:
            self._factor(self._scaled(values, best.row_exponents), best.analysis, best.settings)
        self._estimate = None
        return self._current

    @property
    def _current(self) -> Factorization:
        assert self._factorization is not None
        return self._factorization

    def _analyse(self, order: np.ndarray | None) -> Analysis:
        with progress.task("ordering and analysis"):
            return Analysis(
                self._pattern, order, lambda made: self._check_memory(made, self._dtype)
            )

    def _scaled(self, values: Array, row_exponents: Array | None) -> ScaledMatrix:
        return ScaledMatrix(self._device_pattern, values, row_exponents)

    def _factor(
        self,
        matrix: ScaledMatrix,
        analysis: Analysis,
        settings: _Settings,
        is_dependent: Array | None = None,
    ) -> None:
        """One numeric factorisation, in the memory of the last one if that has the same layout."""
        dtype, tolerance, row_pivoting = settings
        factors = self._factorization.factors if self._factorization else None
        self._factorization, wanted = None, (analysis, dtype, row_pivoting)
        if not factors or (factors.analysis, factors.dtype, factors.has_row_pivoting) != wanted:
            del factors
            self._check_memory(analysis, dtype)
            factors = Factors(
                self._backend, analysis, dtype, self._counters, has_row_pivoting=row_pivoting
            )
        rank = factorize(factors, matrix.values.astype(dtype, copy=False), tolerance, is_dependent)
        self._factorization = Factorization(matrix, factors, rank, self._epsilon)

    def _estimate_rank(
        self, values: Array, row_exponents: Array | None, settings: _Settings, max_rank: int | None
    ) -> _RankEstimate:
        """Factor. While it helps, move nearly dependent columns to the end and factor again.

        With a tolerance of 0 no ordering would drop a column, so one factorisation is enough.
        """
        matrix, analysis = self._scaled(values, row_exponents), self._analysis
        last_rank, last_score = -1, math.inf
        for retries in reversed(range(_MAX_ORDERINGS if settings.tolerance else 1)):
            self._factor(matrix, analysis, settings)
            condition = ConditionEstimate(self._current.factors, settings.tolerance)
            rank, score = self._current.rank, condition.score
            is_too_high = max_rank is not None and rank > max_rank
            has_stalled = rank == last_rank and last_score / 10 <= score < math.inf
            is_dependent = self._current.factors.pivot_rows < 0
            outcome = is_dependent, condition.null_vector(), rank, condition.inverse_norm, score
            if not retries or ((score < 1 or has_stalled) and not is_too_high):
                break
            order, last_rank, last_score = condition.better_order(), rank, score
            del condition  # It holds the factors, whose memory the next ones need.
            self.release()
            analysis = self._analyse(order)
        self._estimate = _RankEstimate(row_exponents, settings, analysis, *outcome)
        return self._estimate

    def _is_conclusive(self, estimate: _RankEstimate, full_rank: int, values: Array) -> bool:
        """Whether no other scaling could give a higher rank or better solves than the last."""
        factorization, (rows, columns) = self._current, self._pattern.shape
        if estimate.rank >= full_rank:
            return estimate.inverse_norm < self._epsilon**-0.5
        if not estimate.rank or estimate.score >= 1:
            return not estimate.rank
        z = estimate.null_vector.astype(self._double)
        if rows != columns and not factorization.factors.has_row_pivoting:
            return certificates.is_null_vector_normwise(factorization, z)
        uncertainty = certificates.entry_uncertainty(self._backend.xp, values)
        return all(
            certificates.is_null_vector_componentwise(factorization, each, uncertainty)
            for each in certificates.null_space_samples(factorization, z)
        )

    def _retry_with_lower_tolerance(
        self, values: Array, estimate: _RankEstimate, max_rank: int | None
    ) -> _RankEstimate:
        """The default tolerance also drops columns of a matrix that is only ill-conditioned.

        So try to keep all columns, as LU would, and then all that are above the rounding error.
        The higher rank is accepted if the columns that were kept pass a test of independence.
        """
        rows, columns = self._pattern.shape
        uncertainty = certificates.entry_uncertainty(self._backend.xp, values)
        if rows != columns and uncertainty >= self._epsilon:
            return estimate  # A regression's columns are often collinear up to cancellation error.
        structural_rank = self._structural_rank(values)
        limit = structural_rank if max_rank is None else max_rank
        tolerances = [0.0] if structural_rank == columns else []
        if estimate.rank < min(structural_rank, columns - 1):
            tolerances.append(2 * math.sqrt(columns) * self._epsilon)
        for tolerance in tolerances:
            settings = _Settings(self._double, tolerance)
            retry = self._estimate_rank(values, estimate.row_exponents, settings, max_rank)
            is_higher = estimate.rank < retry.rank <= limit
            if is_higher and certificates.columns_are_independent(self._current, uncertainty):
                self._estimate = retry._replace(score=0.0)
                return self._estimate
        return estimate

    def _structural_rank(self, values: Array) -> int:
        from scipy.sparse.csgraph import structural_rank

        is_nonzero = self._backend.download(values != 0, self._counters)
        graph = Csr(self._pattern, is_nonzero).to_scipy().copy()
        graph.eliminate_zeros()
        return int(structural_rank(graph))

    def _factor_with_weights(
        self,
        values: Array,
        estimate: _RankEstimate,
        equilibration: Equilibration,
        *,
        of_adjoint: bool,
    ) -> None:
        """Factor the matrix with its rows as given, and the columns that were found independent.

        Row scaling would change the solution, unless the matrix is square and nonsingular.
        """
        backend, counters, weights = self._backend, self._counters, estimate.row_exponents
        arguments = estimate.analysis, _Settings(self._double, 0.0), estimate.is_dependent
        column_exponents = self._scaled(values, weights).column_exponents
        self._factor(self._scaled(values, None), *arguments)
        # If heavy rows depend on each other, their rounding errors may swamp the light rows.
        error = certificates.forward_error(self._current, column_exponents)
        narrowed = narrow_weight_gaps(
            backend.download(weights, counters),
            backend.download(equilibration.row_norms > 0, counters),
        )
        if narrowed is not None:
            remaining = certificates.refinement_error(self._current, weights, of_adjoint=of_adjoint)
            converges = remaining < max(_MAX_REFINEMENT_ERROR, self._epsilon)
            if self._current.rank < estimate.rank or not (converges and error < _MAX_FORWARD_ERROR):
                self._factor(self._scaled(values, backend.upload(narrowed, counters)), *arguments)
                error = certificates.forward_error(self._current, column_exponents)
        if self._current.rank < estimate.rank:
            error = max(error, 1.0)
        if error >= _MAX_FORWARD_ERROR:
            self._factorization = dataclasses.replace(self._current, error=error)
