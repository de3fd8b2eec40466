"""Algebraic multigrid as a preconditioner: `-pc_type amgcuda` and `solvers.multigrid`."""

from __future__ import annotations

from typing import Any

from mattypes.backend import Array

from ..core import progress
from ..core.operator import DeviceOperator
from ..core.preconditioner import Preconditioner
from ..core.preconditioner_method import PreconditionerMethod, Problem
from .choice import Choice, advise, choose, explain
from .diagonal import checked_extremes, summarize_rows
from .distributed import DistributedMatrix
from .finest import FinestMatrix
from .first_solve import FIRST_SOLVE_KERNELS
from .hierarchy import Hierarchy
from .near_null_space import near_null_space_of
from .parts import Parts
from .precision import choose_precision, describe_precision
from .schemes import parts_of
from .settings import OPTIONS, Settings
from .survey import Surveyor


class Multigrid(PreconditionerMethod):
    """Algebraic multigrid: smoothed aggregation or classical, as suits the matrix."""

    name, pc_type, options = "multigrid", "amgcuda", OPTIONS
    multiplies_by_matrix = True
    _vectors: Array
    _has_modes: bool
    _surveyor: Surveyor

    def __init__(self, **options: Any) -> None:
        self._settings = Settings(**options)
        self._finest: FinestMatrix | None = None
        self._hierarchy: Hierarchy | None = None
        self._choice: Choice | None = None
        self._view: list[str] = []

    def parts(self, choice: Choice) -> Parts:
        """The parts that the `choice` names. A subclass may replace any of them."""
        return parts_of(choice, self._settings, self._vectors.shape[2])

    def setup(self, problem: Problem) -> DeviceOperator:
        with progress.task("multigrid set-up"):
            return self._set_up(problem)

    def _set_up(self, problem: Problem) -> DeviceOperator:
        space, settings = problem.space, self._settings
        A = self._finest.read(problem) if self._finest else self._read_first(problem)
        summary = summarize_rows(A)
        precision = choose_precision(settings.float32, space.dtype, checked_extremes(A, summary))
        survey = self._surveyor.survey(A, summary)
        choice = choose(settings, survey, A.block_size, self._has_modes)
        # One that fails in its set-up is not kept.
        hierarchy, self._hierarchy = self._hierarchy, None
        if hierarchy is None or choice != self._choice or not settings.reuse:
            self._parts, self._choice = self.parts(choice), choice
            if choice.coarsening == "classical" and not space.comm.is_parallel:
                # The vectors are constants, so one node's memory serves for all.
                first = space.backend.keep(self._vectors[:1].copy())
                self._vectors = space.backend.xp.broadcast_to(first, self._vectors.shape)
            hierarchy = Hierarchy(A, self._vectors, settings, self._parts, choice.is_symmetric)
        finest = hierarchy.finest_level(A, summary, problem, precision)
        advice = advise(choice, A.block_size, self._has_modes)
        del A, summary  # The level frees their arrays as soon as it can.
        cycle, self._hierarchy = hierarchy.setup(finest), hierarchy
        cycle.advice = advice
        stored = describe_precision(precision, settings.float32, space.dtype)
        kept = "coarse nodes" if choice.coarsening == "classical" else "aggregates"
        sweeps = f"{settings.sweeps} {choice.smoother} sweeps"
        self._view = [
            f"{self._parts.schemes[0].name} on {space.backend.description}, {stored}",
            f"{settings.cycle.upper()}-cycle with {sweeps} each way",
            f"threshold {choice.threshold}, {kept} {hierarchy.report.reuse()}",
            explain(choice, settings, survey, self._has_modes),
            *hierarchy.report.lines(),
        ]
        return cycle

    def _read_first(self, problem: Problem) -> DistributedMatrix:
        problem.space.backend.expect_kernels(FIRST_SOLVE_KERNELS, problem.space.dtype)
        finest = FinestMatrix()
        A = finest.read(problem)
        self._vectors, self._has_modes = near_null_space_of(problem, A)
        self._surveyor = Surveyor(A)
        if self._has_modes and (
            self._settings.asks_for_classical or self._settings.coarsening == "classical"
        ):
            raise ValueError(
                "the classical coarsening interpolates only constants, and the near null space has "
                "other vectors; drop it, or choose the coarsening aggregation"
            )
        self._finest = finest
        return A

    def view(self) -> list[str]:
        return self._view


def multigrid(
    A: Any,
    *,
    near_null_space: Any = None,
    coordinates: Any = None,
    coarsening: str | None = None,
    threshold: float | None = None,
    smoother: str | None = None,
    sweeps: int = Settings.sweeps,
    cycle: str = Settings.cycle,
    restriction: str | None = None,
    max_weights: int | None = None,
    aggressive_levels: int | None = None,
    max_complexity: float = Settings.max_complexity,
    coarse_solver: str = Settings.coarse_solver,
    coarse_rows: int = Settings.coarse_rows,
    levels: int = Settings.levels,
    float32: bool | None = None,
    reuse: bool = Settings.reuse,
) -> Preconditioner:
    """Algebraic multigrid, for diffusion, elasticity and convection.

    An option that is None is chosen from the matrix, and `describe()` says why.

    Parameters
    ----------
    A : Matrix, sparse matrix or dense array
        A square matrix with no zero on its diagonal. Its `block_size`, up to 12, is the number of
        unknowns of a node.
    near_null_space : array, optional
        Up to 12 columns that A maps to nearly zero. The default is a constant for each unknown of
        a node.
    coordinates : array, optional
        A row for each node. The near null space is then the rigid-body modes.
    coarsening : {"aggregation", "classical", "plain"}, optional
        Smoothed aggregation; PMIS with extended+i interpolation; or unsmoothed aggregation.
    threshold : float, optional
        A connection is weak below this fraction of the strongest in its row. A higher threshold
        gives smaller aggregates and denser levels.
    smoother : str, optional
        "chebyshev" for Chebyshev's iteration over Jacobi; "l1jacobi"; "multicolor_gs" for
        symmetric Gauss-Seidel; "multicolor_ilu"; or the name of a registered preconditioner.
    sweeps : int
        The number of smoother sweeps before the coarse-grid correction, and again after it.
    cycle : {"v", "w"}
        A W-cycle visits twice each coarse level that is much smaller than the one before it.
    restriction : {"adjoint", "ideal"}, optional
        The prolongator's adjoint, or for classical levels an approximate ideal restriction.
    max_weights : int, optional
        The most coarse nodes that a node of a classical level interpolates.
    aggressive_levels : int, optional
        On so many classical levels, from the finest on, the coarse nodes are twice as far apart.
    max_complexity : float
        The bound on the entries of all the levels, over those of A.
    coarse_solver : str
        "dense" for a dense inverse, or the name of a registered preconditioner, such as "qr".
    coarse_rows : int
        A level of at most this many rows is the coarsest. "dense" takes up to 2048.
    levels : int
        The largest number of levels.
    float32 : bool, optional
        Whether to store the levels' matrices in float32. The matrix must be real.
    reuse : bool
        Whether new values in the same pattern keep the coarsening, as far as it still fits them.

    Returns
    -------
    Preconditioner
        One cycle. Its `describe()` lists the levels, and its `H` is the adjoint cycle.

    Examples
    --------
    >>> from mattypes import gallery, solvers
    >>> A = mattypes.create("csrcuda", gallery.poisson(40).rows())
    >>> M = solvers.multigrid(A, coarse_rows=50)
    >>> print(M.describe())
    smoothed aggregation on ..., in float32, with float64 vectors
    V-cycle with 2 chebyshev sweeps each way
    ...
    level 2: ... a dense inverse
    >>> solvers.cg(A, np.ones(1600), preconditioner=M, rtol=1e-8).converged
    True
    """
    return Preconditioner(
        A,
        Multigrid,
        near_null_space=near_null_space,
        coordinates=coordinates,
        coarsening=coarsening,
        threshold=threshold,
        smoother=smoother,
        sweeps=sweeps,
        cycle=cycle,
        restriction=restriction,
        max_weights=max_weights,
        aggressive_levels=aggressive_levels,
        max_complexity=max_complexity,
        coarse_solver=coarse_solver,
        coarse_rows=coarse_rows,
        levels=levels,
        float32=float32,
        reuse=reuse,
    )
