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
from .numeric import factorize

_VECTORS_AT_ONCE = 16
_LARGE_MULTIPLE, _MOST_ROUNDS = 1e4, 4
_POSTPONED_IN_A_ROUND = 64  # Each may add a dense column to R.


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
        self.analysis(self.of_adjoint)

    def _oriented(self, of_adjoint: bool) -> tuple[Pattern, np.ndarray | None]:
        """The pattern to factor, and if it is the transposed one, each entry's origin."""
        return (
            (self._pattern, None) if of_adjoint == self._flipped else transpose(np, self._pattern)
        )

    def analysis(self, of_adjoint: bool) -> Analysis:
        if of_adjoint not in self._analyses:
            pattern, origin = self._oriented(of_adjoint)
            order = self._given_order if pattern.shape[0] >= pattern.shape[1] else None
            self._analyses[of_adjoint] = Analysis(pattern, order), origin
        return self._analyses[of_adjoint][0]

    def factorize(self, values: Array, tolerance: float | None) -> None:
        """`values` are on the device, in the order of the pattern."""
        epsilon = float(np.finfo(values.dtype).eps)
        usual = min(20 * sum(self.shape) * epsilon, math.sqrt(epsilon))
        self.tolerance = usual if tolerance is None else tolerance
        self.of_adjoint = self.shape[0] < self.shape[1]
        self._factorize(values, self.analysis(self.of_adjoint))
        if self.rank == min(self.shape):
            return
        if self.of_adjoint:  # Dropping the dependent rows would not minimise the residual.
            self.of_adjoint = False
            self._factorize(values, self.analysis(False))
        for _ in range(_MOST_ROUNDS):
            if (order := self._better_order()) is None:
                break
            self._factorize(values, Analysis(self._oriented(False)[0], order))

    def _better_order(self) -> np.ndarray | None:
        """The independent columns are the first that come, and may be nearly dependent.
        Then it takes large multiples of some to make up the others, and those go last."""
        assert self._factors is not None
        multiples = abs(solves.null_vector(self._factors))
        if not (largest := float(multiples.max())) > _LARGE_MULTIPLE:
            return None
        multiples, order = self._download(multiples), self._factors.analysis.order
        worst = np.argsort(multiples, kind="stable")[-_POSTPONED_IN_A_ROUND:]
        worst = worst[multiples[worst] >= max(largest / 100, _LARGE_MULTIPLE / 10)]
        return np.append(np.delete(order, worst), order[worst])

    def _factorize(self, values: Array, analysis: Analysis) -> None:
        backend = self._backend
        if (origin := self._analyses[self.of_adjoint][1]) is not None:
            values = values[backend.upload(origin, self._counters)]
        if self._factors is None or self._factors.analysis is not analysis:
            self._factors = None
            self._factors = Factors(backend, analysis, values.dtype, self._counters)
        values = values.conj() if self.of_adjoint else values
        self.rank = factorize(self._factors, values, self.tolerance)

    def solve(self, b: Array) -> Array:
        """The vectors are the rows of `b`, and of the result."""
        assert self._factors is not None
        solve = solves.minimum_norm if self.of_adjoint else solves.least_squares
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
