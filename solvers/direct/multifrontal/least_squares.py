"""Factors A or A^H, whichever suits the shape and the rank, and solves with the factors."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from mattypes.backend import Array
from mattypes.backend.counters import Counters
from mattypes.sparse.csr import Pattern
from mattypes.sparse.segments import segment_ids, segmented_arange
from mattypes.sparse.transpose import transpose

from ...core import progress
from .analysis import Analysis
from .factorizer import Factorizer
from .factors import Factors
from .rank import default_tolerance
from .refinement import Factorization, Refined, max_norms
from .scaled_matrix import exponents_of, scale_down

_VECTORS_AT_ONCE = 16


class Solution(NamedTuple):
    x: Array
    error: float
    """The relative error after refinement, if it is too large to trust x; else 0."""


class ResidualNorms(NamedTuple):
    """Each field has two norms: with the equations equilibrated, and with them as given.

    The first keeps a heavy equation from hiding the residuals of the others.
    """

    residual: np.ndarray
    b: np.ndarray
    rounding: np.ndarray
    """The residual that rounding x and b would leave."""

    @classmethod
    def of(cls, backend: Any, counters: Counters, both: Array, epsilon: float) -> ResidualNorms:
        """`both` holds |b - A x|, |b| and |b| + |A| |x| in each of the two scalings."""
        xp = backend.xp
        units = xp.maximum(both.max(axis=(1, 2)), np.finfo(float).tiny)[:, None]
        norms = units * xp.sqrt(((both / units[..., None]) ** 2).sum(axis=2))
        residual, b, sizes = backend.download(norms, counters).T
        return cls(residual, b, epsilon * sizes)


class LeastSquaresSolver:
    """The sparse QR of matrices with one `pattern`, which is on the host.

    With `transposed`, the matrix A is the transpose of the pattern's. `order` is a fill-reducing
    order of the columns of a tall or square A, or of the rows of a wide A. The default is METIS's.
    """

    description = "a sparse QR factorisation"

    def __init__(
        self,
        backend: Any,
        counters: Counters,
        pattern: Pattern,
        *,
        transposed: bool = False,
        order: np.ndarray | None = None,
    ) -> None:
        self._backend, self._counters = backend, counters
        self._pattern, self._transposed, self._given_order = pattern, transposed, order
        self.shape = pattern.shape[::-1] if transposed else pattern.shape
        self._factorizers: dict[bool, tuple[Factorizer, np.ndarray | None]] = {}
        """By `of_adjoint`, each with the permutation of the values that it needs, if any."""
        self._result: Factorization | None = None
        self.of_adjoint = self.shape[0] < self.shape[1]
        """Whether the factors are those of A^H."""
        self.rank = 0

    def factorize(self, values: Array, tolerance: float | None) -> None:
        """Factor the matrix with these `values`, which are on the device in the pattern's order."""
        rows, columns = self.shape
        self._dtype = values.dtype
        self.tolerance = (
            default_tolerance(self.shape, values.dtype) if tolerance is None else tolerance
        )
        # A poor scaling may overflow, and is then rejected.
        with progress.task("QR factorisation"), np.errstate(all="ignore"):
            self._factor(values, tolerance, of_adjoint=rows < columns)
            if self.rank < rows < columns:
                # The factors of A^H drop the dependent rows, which does not minimise the residual.
                self._factor(values, tolerance, of_adjoint=False, max_rank=self.rank)

    def _factor(
        self,
        values: Array,
        tolerance: float | None,
        *,
        of_adjoint: bool,
        max_rank: int | None = None,
    ) -> None:
        backend, self._result, self.of_adjoint = self._backend, None, of_adjoint
        if (not of_adjoint) in self._factorizers:
            self._factorizers[not of_adjoint][0].release()
        if of_adjoint not in self._factorizers:
            is_as_stored = of_adjoint == self._transposed
            pattern, permutation = (
                (self._pattern, None) if is_as_stored else transpose(np, self._pattern)
            )
            order = self._given_order if pattern.shape[0] >= pattern.shape[1] else None
            check = functools.partial(_check_memory, backend)
            factorizer = Factorizer(backend, self._counters, pattern, order, check, values.dtype)
            self._factorizers[of_adjoint] = factorizer, permutation
        factorizer, permutation = self._factorizers[of_adjoint]
        if permutation is not None:
            values = values[backend.upload(permutation, self._counters)]
        values = values.conj() if of_adjoint else values
        self._result = factorizer.factorize(
            values, tolerance, of_adjoint=of_adjoint, max_rank=max_rank
        )
        self.rank = self._result.rank

    @property
    def _factorization(self) -> Factorization:
        assert self._result is not None
        return self._result

    @property
    def _factors(self) -> Factors:
        return self._factorization.factors

    @property
    def analysis(self) -> Analysis:
        """The symbolic analysis of the current factors."""
        return self._factors.analysis

    def solve(self, b: Array, *, adjoint: bool = False) -> Solution:
        """x = S b, or S^H b with `adjoint`, for each vector of the block `b`.

        S is the pseudo-inverse of the independent columns of A, with a row of zeros for each
        dependent column. For a wide A of full rank, S is the pseudo-inverse of A.
        """
        x = self._backend.xp.zeros((len(b), self.shape[0 if adjoint else 1]), b.dtype)
        error = 0.0
        for first in range(0, len(b) if self.rank else 0, _VECTORS_AT_ONCE):
            group = slice(first, first + _VECTORS_AT_ONCE)
            with np.errstate(all="ignore"):  # An infinity or a NaN in b spreads to its x.
                x[group], group_error = self._solve(b[group], adjoint != self.of_adjoint)
            error = max(error, group_error)
        return Solution(x, error)

    def _solve(self, b: Array, minimum_norm: bool) -> Solution:
        """Solve with the matrix M that was factored, which is A or A^H.

        The least-squares solve with M and the minimum-norm solve with M^H are adjoints of each
        other. They use the same scalings in opposite order, and the same kind of refinement.
        """
        f, xp, (rows, columns) = self._factorization, self._backend.xp, self.shape
        is_balanced = not f.factors.has_row_pivoting
        plain: Callable[[Array], Array]
        square: Callable[[Array], Refined]
        augmented: Callable[[Array], Refined]
        if minimum_norm:
            b = f.matrix.apply_column_scaling(self._without_dependent_columns(b))
            plain, unscale = f.minimum_norm, f.matrix.apply_row_scaling
            square, augmented = f.refined_adjoint_solution, f.refined_minimum_norm
        else:
            b = f.matrix.apply_row_scaling(b)
            plain, unscale = f.least_squares, f.matrix.apply_column_scaling
            square, augmented = f.refined_solution, f.refined_least_squares
        if is_balanced and rows != columns:
            return Solution(unscale(plain(b)), 0.0)
        refined = square if rows == columns and (is_balanced or self.rank == rows) else augmented
        x, _, errors = refined(b)
        # If b is orthogonal to the columns, x is zero and its relative error means nothing.
        is_inaccurate = (errors > f.epsilon**0.25) & (max_norms(x) > f.epsilon * max_norms(b))
        error = 0.0 if is_balanced else float(xp.where(is_inaccurate, errors, 0).max())
        return Solution(unscale(x), max(error, f.error))

    def _without_dependent_columns(self, c: Array) -> Array:
        """The solve ignores these elements of c, so their size must not set the scale of c."""
        factors, xp = self._factors, self._backend.xp
        if self.rank == c.shape[1]:
            return c
        is_independent = xp.empty(c.shape[1], bool)
        is_independent[factors.order] = factors.pivot_rows >= 0
        return xp.where(is_independent, c, 0)

    def residual_norms(self, b: Array, x: Array, *, adjoint: bool = False) -> ResidualNorms:
        """Measure b - A x, or b - A^H x, for a square A. `b` and `x` are blocks of one vector."""
        matrix, xp = self._factorization.matrix, self._backend.xp
        pattern, equations = matrix.pattern, matrix.pattern.rows
        b_exponents, x_exponents = matrix.row_exponents, matrix.column_exponents
        if b_exponents is None:
            b_exponents = xp.zeros(self.shape[0], np.int32)
        if adjoint:
            equations, b_exponents, x_exponents = pattern.columns, x_exponents, b_exponents
        with np.errstate(all="ignore"):
            b, x = scale_down(xp, b, b_exponents), scale_down(xp, x, -x_exponents)
            residual, sizes = matrix.adjoint_residual(x, b) if adjoint else matrix.residual(x, b)
            values = scale_down(xp, matrix.values, -x_exponents[equations.indices])
            weights = pattern.norms(equations, values)
            # An empty equation gets the weight of the heaviest.
            exponents = exponents_of(xp, xp.where(weights > 0, weights, weights.max()))
            vectors = abs(xp.concatenate([residual, b, sizes]))
            both = xp.stack([scale_down(xp, vectors, e) for e in (exponents, -b_exponents)])
            epsilon = self._factorization.epsilon
            return ResidualNorms.of(self._backend, self._counters, both, epsilon)

    def _download(self, array: Array) -> np.ndarray:
        return self._backend.download(array, self._counters)

    def row_weights(self) -> np.ndarray | None:
        """The diagonal of the row scaling of the matrix that was factored, if it has one."""
        exponents = self._factorization.matrix.row_exponents
        return None if exponents is None else np.ldexp(1.0, -self._download(exponents))

    def order(self) -> np.ndarray:
        """The column order of the matrix that was factored, with the dependent columns last."""
        is_dependent = self._download(self._factors.pivot_rows) < 0
        return self.analysis.order[np.argsort(is_dependent, kind="stable")]

    def r_factor(self) -> Any:
        """R, as a SciPy matrix with `rank` rows, and its columns in `order`."""
        import scipy.sparse

        factors, analysis = self._factors, self.analysis
        pivot_rows = self._download(factors.pivot_rows)
        independent = np.flatnonzero(pivot_rows >= 0)
        front = analysis.fronts.repeat(analysis.fronts["pivots"])[independent]
        pivot = independent - front["first_pivot"]
        offsets = np.append(0, np.cumsum(front["columns"] - pivot))
        rows = segment_ids(np, offsets)
        local_columns = segmented_arange(np, offsets, pivot.astype(np.int32))
        heights = np.minimum(front["rows"], front["pivots"])
        row_starts = front["r_offset"] + pivot_rows[independent]
        positions = row_starts[rows] + local_columns * heights[rows]
        columns = analysis.order[analysis.columns[front["column_offset"][rows] + local_columns]]
        values = self._download(factors.r)[positions] * self._download(factors.norms)[columns]
        exponents = self._download(self._factorization.matrix.column_exponents)
        values = scale_down(np, values, -exponents[columns])
        arrays = values.astype(self._dtype), np.argsort(self.order())[columns], offsets
        R = scipy.sparse.csr_array(arrays, shape=(independent.size, analysis.shape[1]))
        R.eliminate_zeros()
        R.sort_indices()
        return R

    def describe(self) -> list[str]:
        """Lines of text with the rank, the fronts, the flops and the memory."""
        factors, analysis = self._factors, self.analysis
        fronts, subject = analysis.fronts, "A^H" if self.of_adjoint else "A"
        height, width = (fronts[name].max(initial=0) for name in ("rows", "columns"))
        mebibytes = analysis.bytes_needed(factors.dtype.itemsize) / 2**20
        return [
            f"multifrontal QR of {subject} on {self._backend.description}"
            + (", with row pivoting" if factors.has_row_pivoting else ""),
            f"rank {self.rank} of {min(self.shape)}, at a tolerance of {self.tolerance:.1e}",
            f"{fronts.size} fronts in {len(analysis.levels)} levels, up to {height} x {width}",
            f"{analysis.r_entries} entries in R, {analysis.flops:.2e} flops, {mebibytes:.1f} MiB",
        ]


def _check_memory(backend: Any, analysis: Analysis, dtype: np.dtype) -> None:
    needed, free = analysis.bytes_needed(dtype.itemsize), backend.free_bytes()
    if needed > free:
        rows, columns = analysis.shape
        cause = ", as the matrix is rank-deficient," if rows < columns else ""
        raise MemoryError(
            f"the QR factorisation{cause} needs at least {needed / 2**30:.2f} GiB, with "
            f"{analysis.r_entries:,} entries in R, and {free / 2**30:.2f} GiB are free on "
            f"{backend.description}"
        )
