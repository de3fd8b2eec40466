"""The factorisation that suits a matrix's shape and rank, and what is read from it."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from mattypes.backend import Array
from mattypes.counters import Counters
from mattypes.ops.csr import Pattern
from mattypes.ops.segments import owners, ramps
from mattypes.ops.transpose import transpose

from . import solves
from .analysis import Analysis
from .factors import Factors
from .numeric import divided, factorize, measure
from .rank import Doubt, usual_tolerance

_VECTORS_AT_ONCE = 16
_MOST_ROUNDS = 6
_UNEVEN = 100  # The longest row over the shortest.


class LeastSquares:
    """For matrices of one `pattern`, which is on the host. All is inside `backend.set_up()`.

    With `flipped`, the matrix is the transpose of the pattern's. A given `order` is that of the
    columns of a tall or square matrix, and of the rows of a wide one.
    """

    def __init__(
        self,
        backend: Any,
        counters: Counters,
        pattern: Pattern,
        *,
        flipped: bool = False,
        order: np.ndarray | None = None,
    ) -> None:
        self._backend, self._counters = backend, counters
        self._pattern, self._flipped, self._given_order = pattern, flipped, order
        self.shape = pattern.shape[::-1] if flipped else pattern.shape
        self._analyses: dict[bool, tuple[Analysis, np.ndarray | None]] = {}
        self._factors: Factors | None = None
        self.of_adjoint = self.shape[0] < self.shape[1]
        """Whether the factors are those of A^H."""
        self.rank = 0
        self._row_norms: Array | None = None

    def _oriented(self, of_adjoint: bool) -> tuple[Pattern, np.ndarray | None]:
        """The pattern to factor, and if it is the transposed one, each entry's origin."""
        return (
            (self._pattern, None) if of_adjoint == self._flipped else transpose(np, self._pattern)
        )

    def _analysis(self, of_adjoint: bool) -> Analysis:
        if of_adjoint not in self._analyses:
            pattern, origin = self._oriented(of_adjoint)
            order = self._given_order if pattern.shape[0] >= pattern.shape[1] else None
            self._analyses[of_adjoint] = Analysis(pattern, order, self._check_room), origin
        return self._analyses[of_adjoint][0]

    def _check_room(self, analysis: Analysis) -> None:
        needed, free = analysis.bytes_needed(self._dtype.itemsize), self._backend.free_bytes()
        if needed > free:
            cause = ", as the matrix is rank-deficient," * (analysis.shape[0] < analysis.shape[1])
            raise MemoryError(
                f"the QR factorisation{cause} needs at least {needed / 2**30:.2f} GiB, with "
                f"{analysis.r_entries:,} entries in R, and {free / 2**30:.2f} GiB are free on "
                f"{self._backend.description}"
            )

    def factorize(self, values: Array, tolerance: float | None) -> None:
        """`values` are on the device, in the order of the pattern."""
        rows, columns = self.shape
        self._dtype, self._row_norms = values.dtype, None
        self.tolerance = (
            usual_tolerance(self.shape, values.dtype) if tolerance is None else tolerance
        )
        self._settle(values, of_adjoint=rows < columns)
        if self.rank < rows < columns:
            # Dropping the dependent rows would not minimise the residual.
            self._settle(values, of_adjoint=False, most=self.rank)
        elif self.rank < rows == columns and (norms := self._uneven_rows(values)) is not None:
            self._row_norms = norms
            self._settle(values, of_adjoint=False)
            if self.rank < rows:  # Weights on the rows change a solution that is not exact.
                self._row_norms = None
                self._settle(values, of_adjoint=False)

    def _settle(self, values: Array, *, of_adjoint: bool, most: int | None = None) -> None:
        """Factor, and again with doubtful columns last while that helps. The rank is to be at
        `most` that."""
        backend, self.of_adjoint = self._backend, of_adjoint
        analysis = self._analysis(of_adjoint)
        if self._row_norms is not None:
            values = divided(values, self._row_norms[self._rows_of_entries()])
        if (origin := self._analyses[of_adjoint][1]) is not None:
            values = values[backend.upload(origin, self._counters)]
        values, before = values.conj() if of_adjoint else values, (-1, math.inf)
        for left in reversed(range(_MOST_ROUNDS)):
            if self._factors is None or self._factors.analysis is not analysis:
                self._factors = None
                self._check_room(analysis)
                self._factors = Factors(backend, analysis, values.dtype, self._counters)
            self.rank = factorize(self._factors, values, self.tolerance)
            doubt = Doubt(self._factors, self.tolerance)
            score, is_too_high = doubt.score, most is not None and self.rank > most
            is_stuck = self.rank == before[0] and before[1] / 10 <= score < math.inf
            if not left or ((score < 1 or is_stuck) and not is_too_high):
                break
            order, before = doubt.better_order(), (self.rank, score)
            del doubt
            analysis = Analysis(self._oriented(of_adjoint)[0], order, self._check_room)
        if math.isinf(score):
            raise OverflowError("the inverse of R overflows: use a larger tolerance, or float64")

    def _rows_of_entries(self) -> Array:
        pattern = self._pattern
        rows = pattern.columns if self._flipped else owners(np, pattern.offsets)
        return self._backend.upload(rows, self._counters)

    def _uneven_rows(self, values: Array) -> Array | None:
        """The rows' lengths, if they differ so much that the short ones may have been lost."""
        backend, (pattern, origin) = self._backend, self._oriented(False)
        entries = np.arange(pattern.entries, dtype=np.int32) if origin is None else origin
        norms = backend.empty((self.shape[0],), float)
        lists = backend.upload_all((pattern.offsets, entries), self._counters)
        measure(backend, tuple(lists), values, norms)
        return norms if float(norms.max()) > _UNEVEN * float(norms.min()) else None

    def row_weights(self) -> np.ndarray | None:
        return None if self._row_norms is None else 1 / self._download(self._row_norms)

    @property
    def flops(self) -> float:
        assert self._factors is not None
        return self._factors.analysis.flops

    def solve(self, b: Array) -> Array:
        """The vectors are the rows of `b`, and of the result."""
        assert self._factors is not None
        solve = solves.minimum_norm if self.of_adjoint else solves.least_squares
        if self._row_norms is not None:
            b = divided(b, self._row_norms)
        x = self._backend.xp.empty((len(b), self.shape[1]), b.dtype)
        for first in range(0, len(b), _VECTORS_AT_ONCE):
            group = slice(first, first + _VECTORS_AT_ONCE)
            x[group] = solve(self._factors, b[group])
        return x

    def _download(self, array: Array) -> np.ndarray:
        return self._backend.download(array, self._counters)

    def order(self) -> np.ndarray:
        """The columns of what was factored, with the dependent ones last."""
        assert self._factors is not None
        is_dead = self._download(self._factors.pivot_rows) < 0
        return self._factors.analysis.order[np.argsort(is_dead, kind="stable")]

    def triangle(self) -> Any:
        """R, as a SciPy matrix with a row for each independent column, in `order`."""
        import scipy.sparse

        factors = self._factors
        assert factors is not None
        analysis, pivot_rows = factors.analysis, self._download(factors.pivot_rows)
        live = np.flatnonzero(pivot_rows >= 0)
        front = analysis.fronts.repeat(analysis.fronts["pivots"])[live]
        pivot = live - front["first_pivot"]
        offsets = np.append(0, np.cumsum(front["columns"] - pivot))
        rows, within = owners(np, offsets), ramps(np, offsets, pivot.astype(np.int32))
        heights = np.minimum(front["rows"], front["pivots"])
        places = (front["at_r"] + pivot_rows[live])[rows] + within * heights[rows]
        columns = analysis.order[analysis.columns[front["at_columns"][rows] + within]]
        values = self._download(factors.r)[places] * self._download(factors.norms)[columns]
        arrays = values.astype(factors.dtype), np.argsort(self.order())[columns], offsets
        R = scipy.sparse.csr_array(arrays, shape=(live.size, analysis.shape[1]))
        R.eliminate_zeros()
        R.sort_indices()
        return R

    def report(self) -> list[str]:
        factors = self._factors
        assert factors is not None
        analysis = factors.analysis
        fronts, subject = analysis.fronts, "A^H" if self.of_adjoint else "A"
        tall, wide = (fronts[name].max(initial=0) for name in ("rows", "columns"))
        mebibytes = analysis.bytes_needed(factors.dtype.itemsize) / 2**20
        return [
            f"multifrontal QR of {subject} on {self._backend.description}",
            f"rank {self.rank} of {min(self.shape)}, at a tolerance of {self.tolerance:.1e}",
            f"{fronts.size} fronts in {len(analysis.levels)} levels, up to {tall} x {wide}",
            f"{analysis.r_entries} entries in R, {analysis.flops:.2e} flops, {mebibytes:.1f} MiB",
        ]
