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
    """With its set-up. A factorisation that takes its place costs about as much."""


# The first is fitted to the H100's times in docs/benchmarks.md, and the second to one core's.
_GPU = _Device(_Cost(12e-6, 3.5e-12, 25e-12), _Cost(20e-3, 0.9e-9, 0.0))
_HOST = _Device(_Cost(30e-6, 0.9e-9, 3e-9), _Cost(3e-3, 500e-9, 0.0))
_JACOBI_SHARE = 0.6
BICGSTAB_BEFORE_LU = 200
"""On a GPU, so many iterations and their set-up take half as long as a small LU."""
_STENCIL_LENGTH = 7
_STEPS_FOR_A_BAND = 3
_SMALL_ROWS, _SMALL_DEFINITE_ROWS = 10_000, 3000
# Operations of a banded LU, for each entry, at which SuperLU takes as long as multigrid.
_HERMITIAN_BAND_WORK, _GENERAL_BAND_WORK = 4000, 40_000
_HOST_BAND_WORK = 1.5e8
_MANY_ENTRIES, _LONG_ROW = 20_000_000, 50
_EVEN_DIAGONAL, _UNEVEN_SLOWDOWN = 16, 2.5  # Graded meshes and varied materials take longer.
_HUB_SLOWDOWN = 4  # Hubs fill the coarse levels in.
_ROWS_FOR_AN_ITERATION, _LEAST_STEPS, _MOST_STEPS = 100, 200, 2000


def jacobi_budget(survey: Survey) -> int:
    """The iterations of CG with Jacobi that take a good half of multigrid's time."""
    device = _GPU if survey.on_gpu else _HOST
    seconds = device.multigrid_solve.of(survey) * (_HUB_SLOWDOWN if survey.hub_rows else 1)
    return int(_JACOBI_SHARE * seconds / device.jacobi_iteration.of(survey))


def jacobi_estimate(survey: Survey) -> float:
    """The iterations that a usual mesh of three dimensions needs, or more for a narrow band."""
    rows = survey.shape[0]
    is_stencil = survey.entries <= _STENCIL_LENGTH * rows
    for_a_node = 15 if survey.block_size > 1 else 4 if is_stencil else 6
    nodes_on_an_edge: float = (rows / survey.block_size) ** (1 / 3)
    # An iteration carries a value no further than the bandwidth.
    steps = max(for_a_node * nodes_on_an_edge, _STEPS_FOR_A_BAND * rows / survey.bandwidth)
    # A host's budget is already short, and its multigrid is slow to set up.
    is_uneven = survey.on_gpu and survey.diagonal_ratio > _EVEN_DIAGONAL
    return steps * (_UNEVEN_SLOWDOWN if is_uneven else 1)


def is_quicker_on_host(survey: Survey) -> bool:
    """Whether SuperLU takes less time than cuDSS's analysis alone, even if the band fills in."""
    rows, columns = survey.shape
    is_small = 0 < rows == columns <= _SMALL_DEFINITE_ROWS
    return is_small and rows * survey.bandwidth**2 <= _HOST_BAND_WORK


def is_bound_by_entries(survey: Survey) -> bool:
    """Whether an iteration's time is that of reading matrices, and not vectors or launches."""
    return survey.on_gpu and survey.entries >= max(_MANY_ENTRIES, _LONG_ROW * survey.shape[0])


def is_tiny(survey: Survey) -> bool:
    """Whether an iteration could save too little to give up the accuracy of a factorisation."""
    return survey.shape[0] <= (1000 if survey.on_gpu else 2048)


def is_quickly_factored(survey: Survey, may_be_definite: bool) -> bool:
    """Whether LU takes no longer than multigrid. On a GPU its time is that of the analysis."""
    rows = survey.shape[0]
    if rows <= (_SMALL_DEFINITE_ROWS if may_be_definite else _SMALL_ROWS):
        return True
    most = _HERMITIAN_BAND_WORK if may_be_definite else _GENERAL_BAND_WORK
    return not survey.on_gpu and rows * survey.bandwidth**2 <= most * survey.entries


def krylov_budget(survey: Survey) -> int:
    """The iterations with multigrid or ILU that take about as long as a factorisation."""
    return min(max(survey.shape[0] // _ROWS_FOR_AN_ITERATION, _LEAST_STEPS), _MOST_STEPS)
