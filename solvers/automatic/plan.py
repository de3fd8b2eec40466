"""The methods to try for a matrix, in order."""

from __future__ import annotations

from typing import NamedTuple

from . import costs
from .result import name_of
from .survey import NO_SYMMETRY, Survey, Symmetry

_SMALL_ROWS = 10_000
_LEAST_ROW_SUM = 1e-5  # Below it, Jacobi meets the tolerance and misses a constant in x.
_ILU_SLOWDOWN = 4  # Of BiCGStab with ILU on the host, beside an iteration of CG with Jacobi.
_DOMINANT_SHARE = 0.95
_NEARLY_HERMITIAN = Symmetry(False, False, True)


class Choice(NamedTuple):
    method: str
    preconditioner: str | None
    why: str
    max_steps: int = 0
    relies_on: Symmetry = NO_SYMMETRY
    """New values that lack this symmetry need another choice."""
    probes_alongside: bool = False
    """Whether a second column costs so little that the probe should be one."""
    on_host: bool = False
    """Whether to factor a copy of a GPU's matrix on the host."""

    @property
    def is_weak(self) -> bool:
        """Whether its failure says little about the matrix."""
        return self.preconditioner in ("jacobi", "ilu")

    @property
    def name(self) -> str:
        return name_of(self.method, self.preconditioner)


def plan(survey: Survey) -> list[Choice]:
    """The last is always the QR, which takes any matrix and needs no cuDSS."""
    rows, columns = survey.shape
    if rows != columns:
        goal = "least squares" if rows > columns else "the least norm"
        return [Choice("qr", None, f"the matrix is {rows} x {columns}, which asks for {goal}")]
    qr = Choice("qr", None, "it takes any matrix")
    if costs.is_quickly_factored(survey, _may_be_definite(survey) and not survey.is_shifted):
        # LU serves any later values, and at this size symmetric factors save nothing.
        why = "the matrix is small" if rows <= _SMALL_ROWS else "the matrix has a narrow band"
        is_tried = survey.on_gpu or rows > _SMALL_ROWS or _may_be_definite(survey)
        may_iterate = is_tried and not survey.zero_rows and not costs.is_tiny(survey)
        cheap = _cheap(survey) if may_iterate else []
        if survey.on_gpu and not _may_be_definite(survey):
            cheap = [each._replace(max_steps=costs.BICGSTAB_BEFORE_LU) for each in cheap]
        return [*cheap, Choice("lu", None, why), qr]
    direct, steps = _factorization(survey), costs.krylov_budget(survey)
    is_hermitian = survey.symmetry.is_nearly_hermitian
    if survey.zero_rows or (is_hermitian and not _may_be_definite(survey)):
        return [*_saddle_point(survey, steps), direct, qr]
    blocks = f", with blocks of {survey.block_size}" * (survey.block_size > 1)
    ilu = Choice("gmres", "ilu", "the diagonal has no zero", steps)
    if not is_hermitian:
        why = f"the matrix is not Hermitian, and its diagonal has no zero{blocks}"
        return [*_cheap(survey), Choice("gmres", "multigrid", why, steps), ilu, direct, qr]
    why = f"the matrix is Hermitian, and its diagonal has one sign{blocks}"
    cg = Choice("cg", "multigrid", why, steps, _NEARLY_HERMITIAN, costs.is_bound_by_entries(survey))
    why = "it copes with a mildly indefinite matrix"
    gmres = Choice("gmres", "multigrid", why, steps)
    # ILU seldom helps where multigrid has failed, but it needs less memory than the factors.
    return [*_cheap(survey), cg, gmres, direct, ilu, qr]


def shortcut_on_host(survey: Survey) -> list[Choice]:
    """What may go before the `plan`, for a single solve whose device the user has left open."""
    if not (survey.on_gpu and costs.is_quicker_on_host(survey)):
        return []
    return [Choice("lu", None, "the matrix is small", on_host=True)]


def _may_be_definite(survey: Survey) -> bool:
    has_one_sign = survey.shape[0] in (survey.positive_rows, survey.negative_rows)
    return survey.symmetry.is_nearly_hermitian and has_one_sign


def _cheap(survey: Survey) -> list[Choice]:
    """Jacobi or ILU, if it may well finish before multigrid would."""
    steps = costs.jacobi_budget(survey)
    if survey.row_sum < _LEAST_ROW_SUM and not survey.sums_to_zero:
        return []
    if survey.dominant_rows >= _DOMINANT_SHARE * survey.shape[0]:
        why = "the diagonal dominates"
    elif survey.hub_rows:
        why = f"the matrix has hubs: {survey.hub_rows} of its rows are very long"
    elif costs.jacobi_estimate(survey) <= steps:
        why = "at this size the iterations may take less time than a set-up"
        if not (survey.on_gpu or _may_be_definite(survey)):
            return [Choice("bicgstab", "ilu", why, steps // _ILU_SLOWDOWN)]
    else:
        return []
    if _may_be_definite(survey):
        return [Choice("cg", "jacobi", why, steps, _NEARLY_HERMITIAN)]
    return [Choice("bicgstab", "jacobi", why, steps // 2)]  # An iteration has two SpMVs.


def _saddle_point(survey: Survey, steps: int) -> list[Choice]:
    """The rows whose diagonal lacks the usual sign are constraints, if they are the fewer."""
    rows = survey.shape[0]
    constraints = rows - max(survey.positive_rows, survey.negative_rows)
    if 2 * constraints > rows:
        return []
    why = f"the diagonal is that of a saddle point, with {constraints} constraints"
    if survey.symmetry.is_nearly_hermitian:
        return [Choice("minres", "fieldsplit", why, steps, _NEARLY_HERMITIAN)]
    return [Choice("gmres", "fieldsplit", why, steps)]


def _factorization(survey: Survey) -> Choice:
    zeros = f", with {survey.zero_rows} zeros on its diagonal" * bool(survey.zero_rows)
    if survey.symmetry.is_hermitian:
        why, symmetry = f"the matrix is Hermitian{zeros}", Symmetry(False, True, False)
    elif survey.symmetry.is_symmetric:
        why, symmetry = f"the matrix is complex symmetric{zeros}", Symmetry(True, False, False)
    else:
        return Choice("lu", None, f"the matrix is not symmetric{zeros}")
    return Choice("cholesky", None, why, relies_on=symmetry)
