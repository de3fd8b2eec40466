"""The iteration of LOBPCG (Knyazev, 2001), with soft locking and guard vectors.

R = A X - B X Λ
W = M R, for the columns that have not converged, made orthonormal to [X P]
Λ, X, P = the lowest Ritz pairs in the span of [X P W], and the steps that led to them
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from ..core import progress
from . import missed_modes
from .basis import Basis, Shape
from .stopping import ALLOWANCE, Norms, StopTest

_WIDTH_UNIT, _MOST_WIDTHS = 4, 3
_REFRESH_PERIOD, _REFRESH_PERIOD_NEAR_ROUNDING, _NEAR_ROUNDING = 50, 5, 100
_MOST_IDLE_STEPS, _SEARCH_STEPS = 3, 1000
_PROGRESS = 0.8  # A residual is still falling if it shrinks by this factor between two refreshes.


class Outcome(NamedTuple):
    history: list[Norms]
    """From the start on. The last norms are from new products with A and B."""
    is_stuck: bool
    """Whether it ended for want of new directions."""
    may_lack_modes: bool = False
    """Whether the search for a missed mode has ended with no answer."""


def basis_shape(rows: int, wanted: int, fixed: int) -> Shape:
    """X has guard vectors, so that a cluster around the last wanted value does not slow it."""
    block = _round_up(wanted + max(3, wanted // 4), _WIDTH_UNIT)
    if rows - fixed < 4 * block:  # X spans everything, and the first projection is exact.
        return Shape(fixed, rows - fixed, rows)
    return Shape(fixed, block, fixed + 3 * block)


def iterate(basis: Basis, test: StopTest, max_steps: int, *, has_guess: bool) -> Outcome:
    """Improve a started `basis` until new products confirm its convergence, or it must stop."""
    with progress.task("lobpcg") as task:
        outcome = _iterate(basis, test, max_steps, task, [])
        if not missed_modes.may_have_missed(basis, test, has_guess):
            return outcome
        for _ in range(test.wanted + 1):
            if not test.worst(norms := outcome.history[-1], ALLOWANCE) <= 1:
                return outcome
            finding = missed_modes.search(basis, test, norms, max(max_steps, _SEARCH_STEPS))
            if finding.direction is None:
                return outcome._replace(may_lack_modes=not finding.is_conclusive)
            if len(outcome.history) > max_steps:
                break
            basis.take_in(finding.direction)
            outcome = _iterate(basis, test, max_steps, task, outcome.history)
        return outcome._replace(may_lack_modes=True)


def _iterate(
    basis: Basis, test: StopTest, max_steps: int, task: progress.Task, history: list[Norms]
) -> Outcome:
    age, idle, last_fresh = 0, 0, math.inf
    while True:
        norms = basis.residuals()
        must_stop = len(history) == max_steps or idle == _MOST_IDLE_STEPS
        if must_stop or idle or test.worst(norms) <= 1 or _is_stale(test, norms, age):
            basis.refresh()
            norms, age = basis.residuals(), 0
            worst = test.worst(norms)
            is_at_rounding = worst > _PROGRESS * last_fresh and test.worst(norms, ALLOWANCE) <= 1
            if must_stop or worst <= 1 or is_at_rounding:
                return Outcome([*history, norms], idle == _MOST_IDLE_STEPS)
            last_fresh = worst
            basis.refresh(steps=True)
            basis.residuals()  # The products have overwritten them.
        excess = test.excess(norms)
        task.name = f"lobpcg, {(excess[: test.wanted] <= 1).sum()} of {test.wanted} converged"
        task.position = len(history), norms.residual[: test.wanted].max(), 0.0
        history.append(norms)
        idle = 0 if basis.expand(_active_columns(excess)) else idle + 1
        basis.rayleigh_ritz()
        age += 1


def _is_stale(test: StopTest, norms: Norms, age: int) -> bool:
    """Whether the errors that `age` updates have left in the images may hold up convergence."""
    if age < _REFRESH_PERIOD_NEAR_ROUNDING:
        return False
    is_near = (test.excess(norms) > 1) & (norms.residual < _NEAR_ROUNDING * test.rounding(norms))
    return age >= _REFRESH_PERIOD or bool(is_near[: test.wanted].any())


def _active_columns(excess: np.ndarray) -> np.ndarray:
    """Those that have not converged, and enough of the next worst to make one of a few widths.

    Operators keep a workspace for each width.
    """
    unit = _round_up(-(-len(excess) // _MOST_WIDTHS), _WIDTH_UNIT)
    width = _round_up(int((excess > 1).sum()), unit)
    return np.sort(np.argsort(-excess, kind="stable")[:width])


def _round_up(count: int, unit: int) -> int:
    return -(-count // unit) * unit
