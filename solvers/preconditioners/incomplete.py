"""ILU(k) and ICC(k), with PETSc's levels of fill, pivot tests and shifts.

Both eliminate row by row, as PETSc does on AIJ. Full blocks change only how the factors are stored
and solved. ICC is ILU of the upper triangle and its mirror image, so that U = D L^H.
"""

from __future__ import annotations

import functools
from typing import Any, ClassVar

import numpy as np

from mattypes.backend import Array
from mattypes.core.options import Option
from mattypes.sparse.csr import Pattern
from mattypes.sparse.rearrangement import Rearrangement, gather
from mattypes.sparse.triangular import elimination
from mattypes.sparse.triangular.fill import with_fill
from mattypes.sparse.triangular.nodes import block_nodes
from mattypes.sparse.triangular.packing import POINTS, UNIT, Sweep
from mattypes.sparse.triangular.splitting import Splitting

from ..core import progress
from ..core.diagonal import Diagonal
from ..core.operator import DeviceOperator
from ..core.preconditioner import Preconditioner
from ..core.preconditioner_method import PreconditionerMethod, Problem
from ..core.space import VectorSpace
from . import shifts
from .sweeps import (
    ORDERINGS,
    Ordering,
    PivotError,
    Sweeps,
    check_ordering,
    local_operator,
    order_of,
    require_diagonal,
)

_TINY = 100 * float(np.finfo(np.float64).eps)
_PIVOT_TESTS = {
    "none": elimination.ABSOLUTE,
    "nonzero": elimination.RELATIVE,
    "positive_definite": elimination.POSITIVE,
    "inblocks": elimination.REPLACED,
}
_SWEEPS = Sweep(False, UNIT), Sweep(True, POINTS)
_ADJOINT_SWEEPS = Sweep(False, POINTS), Sweep(True, UNIT)


class IncompleteLu(PreconditionerMethod):
    """Incomplete LU factorisation, ILU(k), of each rank's diagonal block."""

    name = "ilu"
    pc_type = "ilucuda"
    options: ClassVar[tuple[Option, ...]] = (
        Option("levels", "-pc_factor_levels", "Levels of fill", range(2**31)),
        Option("ordering", "-pc_factor_mat_ordering_type", "The order of the rows", ORDERINGS),
        Option("shift_type", "-pc_factor_shift_type", "What a zero pivot causes", (*_PIVOT_TESTS,)),
        Option("shift_amount", "-pc_factor_shift_amount", "The first shift", float),
        Option("zero_pivot", "-pc_factor_zeropivot", "The largest pivot that is zero", float),
    )
    _is_symmetric = False

    def __init__(
        self,
        levels: int = 0,
        ordering: Ordering = "natural",
        shift_type: str = "none",
        shift_amount: float = _TINY,
        zero_pivot: float = _TINY,
    ) -> None:
        self._levels, self._ordering = levels, check_ordering(ordering)
        self._shift_type, self._shift_amount = shift_type, float(shift_amount)
        self._zero_pivot = float(zero_pivot)
        self._splitting: Splitting | None = None
        self.shift = 0.0
        """What the last set-up has added to the diagonal."""

    def setup(self, problem: Problem) -> DeviceOperator:
        with progress.task(f"{self.name.upper()}({self._levels}) factorisation"):
            return self._factorize(problem) if problem.space.size else Diagonal(problem.space)

    def _is_hermitian(self, values: Array, diagonal: Array) -> bool:
        return False

    def _analyse(self, space: VectorSpace, pattern: Pattern) -> Splitting:
        backend, xp = space.backend, space.backend.xp
        require_diagonal(space, self.name, pattern)
        nodes = functools.partial(block_nodes, backend, pattern)
        order, factor = order_of(space, self._ordering, pattern, nodes), Rearrangement(pattern)
        if order is not None:
            factor = factor.permuted(xp, order)
        if self._is_symmetric:
            factor = factor.upper_mirrored(xp)
        if self._levels:
            filled = with_fill(backend, factor.pattern, self._levels, space.counters)
            factor = factor.then(xp, *filled)
        self._sources = None if factor.sources is None else backend.keep(factor.sources)
        self._factors = backend.empty((factor.pattern.entries,), space.dtype)
        return Splitting(backend, factor.pattern, block_nodes(backend, factor.pattern), order)

    def _factorize(self, problem: Problem) -> Sweeps:
        space, matrix = problem.space, problem.local_matrix()
        splitting = self._splitting = self._splitting or self._analyse(space, matrix.pattern)
        values = gather(space.backend.xp, matrix.values, self._sources)
        is_hermitian = self._is_hermitian(values, splitting.diagonal)

        def attempt(shift: float) -> int | None:
            test = _PIVOT_TESTS[self._shift_type], self._zero_pivot, shift, self._shift_amount
            pivoting = elimination.Pivoting(*test, self._is_symmetric, is_hermitian)
            return elimination.factorize(splitting, values, pivoting, self._factors)

        shift, row = self._try_shifts(problem, attempt)
        self.shift = shift
        name = f"{self.name.upper()}({self._levels})" + f" of A + {shift:.3g} I" * bool(shift)
        if row is not None:
            pivot = self._factors[splitting.diagonal[row]].item()
            raise PivotError(
                f"{name} has a zero pivot in row {splitting.original_row(row)}: it is {pivot:.3g}, "
                f"with zero_pivot {self._zero_pivot:.3g} and shift_type {self._shift_type}"
            )
        adjoint_sweeps = None if is_hermitian else _ADJOINT_SWEEPS
        M = Sweeps(space, name, splitting, self._factors, _SWEEPS, adjoint_sweeps)
        self.entries_in_a_level = M.entries_in_a_level
        return M

    def _try_shifts(self, problem: Problem, attempt: shifts.Attempt) -> tuple[float, int | None]:
        def dominant_shift() -> float:
            A = local_operator(problem)
            diagonal = A.diagonal()
            lack = float((A.row_norms() - abs(diagonal) - diagonal.real).max())
            return 1.1 * max(self._zero_pivot, lack)

        if self._shift_type == "nonzero":
            return shifts.double_until_nonzero(attempt, self._shift_amount)
        if self._shift_type == "positive_definite":
            refines = not self._is_symmetric
            return shifts.bisect_until_positive(attempt, dominant_shift, refines=refines)
        return 0.0, attempt(0.0)


class IncompleteCholesky(IncompleteLu):
    """Incomplete Cholesky factorisation, ICC(k), of each rank's diagonal block."""

    name = "icc"
    pc_type = "icccuda"
    options = (
        *IncompleteLu.options,
        Option("hermitian", "-pc_factor_hermitian", "Whether L is U's conjugate transpose", bool),
    )
    _is_symmetric = True

    def __init__(
        self,
        levels: int = 0,
        ordering: Ordering = "natural",
        shift_type: str = "positive_definite",
        shift_amount: float = _TINY,
        zero_pivot: float = _TINY,
        hermitian: bool | None = None,
    ) -> None:
        super().__init__(levels, ordering, shift_type, shift_amount, zero_pivot)
        self._hermitian = hermitian

    def _is_hermitian(self, values: Array, diagonal: Array) -> bool:
        if values.dtype.kind != "c":
            return True
        if self._hermitian is not None:
            return self._hermitian
        entries = values[diagonal]
        return bool((abs(entries.imag) <= _TINY * abs(entries.real)).min())


def ilu(
    A: Any,
    levels: int = 0,
    *,
    ordering: str = "natural",
    shift_type: str = "none",
    shift_amount: float = _TINY,
    zero_pivot: float = _TINY,
) -> Preconditioner:
    """The incomplete LU factorisation ILU(k). Its defaults and its factors are those of PCILU.

    Parameters
    ----------
    A : Matrix, sparse matrix or dense array
        A square matrix with an entry in each place of its diagonal.
    levels : int
        The levels of fill. With 0 the factors have the pattern of A.
    ordering : {"natural", "multicolor"}
        The order of the rows. "multicolor" makes each iteration faster on a GPU, and needs more.
    shift_type : {"none", "nonzero", "positive_definite", "inblocks"}
        With "none" a zero pivot raises ValueError. The next two shift the whole diagonal until no
        pivot is zero, or until all are positive. "inblocks" shifts only the zero pivots.
    shift_amount : float
        The shift of "inblocks", and the first of "nonzero".
    zero_pivot : float
        The largest pivot that counts as zero. "nonzero" and "positive_definite" multiply it by the
        1-norm of the rest of the pivot's row.

    Returns
    -------
    Preconditioner

    Examples
    --------
    >>> from mattypes import solvers
    >>> solvers.ilu(np.array([[2.0, 1.0], [4.0, 6.0]])) @ [3.0, 10.0]
    array([1., 1.])
    """
    pivots = {"shift_type": shift_type, "shift_amount": shift_amount, "zero_pivot": zero_pivot}
    return Preconditioner(A, IncompleteLu, levels=levels, ordering=ordering, **pivots)


def icc(
    A: Any,
    levels: int = 0,
    *,
    ordering: str = "natural",
    shift_type: str = "positive_definite",
    shift_amount: float = _TINY,
    zero_pivot: float = _TINY,
    hermitian: bool | None = None,
) -> Preconditioner:
    """The incomplete Cholesky factorisation ICC(k). Its defaults and factors are those of PCICC.

    Parameters
    ----------
    A : Matrix, sparse matrix or dense array
        A symmetric or Hermitian matrix. Only the upper triangle is factorised.
    levels, ordering, shift_type, shift_amount, zero_pivot
        As for `ilu`. By default the diagonal is shifted until every pivot is positive.
    hermitian : bool, optional
        Whether a complex A is Hermitian, and not symmetric. By default it is if its diagonal is
        real.

    Returns
    -------
    Preconditioner

    Examples
    --------
    >>> from mattypes import solvers
    >>> A = np.array([[4.0, 2.0], [2.0, 5.0]])
    >>> solvers.cg(A, [6.0, 7.0], preconditioner=solvers.icc(A)).steps
    1
    """
    pivots = {"shift_type": shift_type, "shift_amount": shift_amount, "zero_pivot": zero_pivot}
    options = {"levels": levels, "ordering": ordering, "hermitian": hermitian, **pivots}
    return Preconditioner(A, IncompleteCholesky, **options)
