"""A rough model of the solvers' times, which says how many iterations a method is worth.

An attempt may take about as long as the method after it would. So a wrong guess costs a small
factor, and no clock is read: the same matrix always gets the same method.
"""

from __future__ import annotations

from typing import NamedTuple

from .survey import Survey


class _Cost(NamedTuple):
    """In seconds."""

    fixed: float
    per_entry: float
    per_row: float

    def of(self, survey: Survey) -> float:
        return self.fixed + self.per_entry * survey.entries + self.per_row * survey.shape[0]


class _Device(NamedTuple):
    jacobi_iteration: _Cost
    multigrid_solve: _Cost
    """With its set-up."""


# The first is fitted to the H100's times in docs/benchmarks.md, and the second to one core's.
_GPU = _Device(_Cost(12e-6, 3.5e-12, 25e-12), _Cost(25e-3, 0.9e-9, 0.0))
_HOST = _Device(_Cost(40e-6, 1.2e-9, 5e-9), _Cost(15e-3, 300e-9, 0.0))
_JACOBI_SHARE = 0.6
_HUB_SLOWDOWN = 4  # Hubs fill the coarse levels in.
_ROWS_FOR_AN_ITERATION, _LEAST_STEPS, _MOST_STEPS = 100, 200, 2000


def jacobi_budget(survey: Survey, has_hubs: bool) -> int:
    """The iterations of CG with Jacobi that take a good half of multigrid's time."""
    device = _GPU if survey.on_gpu else _HOST
    seconds = device.multigrid_solve.of(survey) * (_HUB_SLOWDOWN if has_hubs else 1)
    return int(_JACOBI_SHARE * seconds / device.jacobi_iteration.of(survey))


def jacobi_estimate(survey: Survey) -> float:
    """The iterations that a usual mesh of three dimensions needs. A plane one needs more."""
    nodes_on_an_edge = (survey.shape[0] / survey.block_size) ** (1 / 3)
    return float((6 if survey.block_size == 1 else 15) * nodes_on_an_edge)


def krylov_budget(survey: Survey) -> int:
    """The iterations with multigrid or ILU that take about as long as a factorisation."""
    return min(max(survey.shape[0] // _ROWS_FOR_AN_ITERATION, _LEAST_STEPS), _MOST_STEPS)
