"""The fronts on the host, one after another, with LAPACK."""

from __future__ import annotations

from typing import Any

import numpy as np

from .analysis import PANEL, Level
from .factors import Factors


def _dense(array: np.ndarray, start: int, rows: int, columns: int) -> np.ndarray:
    return array[start : start + rows * columns].reshape(columns, rows).T


class Fronts:
    def __init__(self, factors: Factors, workspace: np.ndarray, tolerance: float) -> None:
        from scipy.linalg import get_lapack_funcs

        self._factors, self._workspace, self._tolerance = factors, workspace, tolerance
        self._geqrf, self._trtrs = get_lapack_funcs(("geqrf", "trtrs"), dtype=factors.dtype)

    def _values(self, front: Any) -> np.ndarray:
        return _dense(self._workspace, front["at_values"], front["rows"], front["columns"])

    def pass_up(self, level: Level) -> None:
        """Copy each front's contribution block into its parent."""
        factors = self._factors
        for number in factors.sequence[level.fronts]:
            front = factors.fronts[number]
            first, width = front["at_columns"] + front["pivots"], front["columns"] - front["pivots"]
            block = self._values(front)[factors.ranks[number] :, front["pivots"] :][:width]
            if block.size:
                rows, columns = (
                    factors.row_map[first:][: len(block)],
                    factors.column_map[first:][:width],
                )
                self._values(factors.fronts[front["parent"]])[rows[:, None], columns] = np.triu(
                    block
                )

    def factor(self, level: Level) -> None:
        factors = self._factors
        for number in factors.sequence[level.fronts]:
            front = factors.fronts[number]
            values, row = self._values(front), 0
            pivot_rows = factors.pivot_rows[front["first_pivot"] :][: front["pivots"]]
            pivot_rows[...] = -1
            for first in range(0, front["columns"], PANEL):
                panel = factors.panels[front["first_panel"] + first // PANEL]
                if row < panel["top"] + panel["height"]:
                    row = self._factor_panel(values[:, first:], panel, row, pivot_rows[first:])
            factors.ranks[number] = (pivot_rows >= 0).sum()
            kept = values[: front["pivots"]]
            _dense(factors.r, front["at_r"], *kept.shape)[...] = kept

    def _factor_panel(
        self, values: np.ndarray, panel: Any, row: int, pivot_rows: np.ndarray
    ) -> int:
        """Factor the first columns of `values` from `row` down, and return the next row."""
        width, top, height = min(PANEL, values.shape[1]), panel["top"], panel["height"]
        active = values[row : top + height]
        live = np.flatnonzero((np.arange(width) >= pivot_rows.size) | active[:, :width].any(axis=0))
        while live.size:
            packed, taus, *_ = self._geqrf(active[:, live])
            is_dead = (live[: taus.size] < pivot_rows.size) & (
                abs(packed.diagonal()) <= self._tolerance
            )
            if not is_dead.any():
                break
            live = np.delete(live, is_dead.argmax())
        else:
            return row
        live, count = live[: taus.size], taus.size
        V = np.tril(packed[:, :count], -1) + np.eye(len(packed), count, dtype=packed.dtype)
        overlaps = np.tril(V.conj().T @ V, -1)
        scaled = taus.conj()[:, None]
        weights = self._trtrs(
            scaled * overlaps, scaled * (V.conj().T @ active), lower=1, unitdiag=1
        )[0]
        active -= V @ weights

        factors = self._factors
        _dense(factors.vectors, panel["at_vectors"], height, width)[row - top :, live] = V
        square = _dense(factors.overlaps, panel["at_overlaps"], width, width)
        square[live[:, None], live] = overlaps + np.diag(taus)
        pivots = live[live < pivot_rows.size]
        pivot_rows[pivots] = row + np.arange(pivots.size)
        return row + count
