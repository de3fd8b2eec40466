"""Successive over-relaxation from x = 0, as PETSc's PCSOR does it on AIJ.

With A = L + D + U, a forward sweep applies (D / omega + L)^-1, a backward sweep (D / omega + U)^-1,
and a symmetric one (2 - omega) (D / omega + U)^-1 (D / omega) (D / omega + L)^-1. Each further
sweep corrects x by the same operator, applied to the residual.
"""

from __future__ import annotations

from typing import Any

from mattypes.backend import Array
from mattypes.core.options import Option
from mattypes.sparse.csr import Pattern
from mattypes.sparse.rearrangement import Rearrangement, gather
from mattypes.sparse.triangular.nodes import MAX_NODE_ROWS, block_nodes, inodes
from mattypes.sparse.triangular.packing import BLOCKS, POINTS, Sweep
from mattypes.sparse.triangular.splitting import Splitting

from ..core.diagonal import Diagonal
from ..core.operator import DeviceOperator
from ..core.preconditioner import Preconditioner
from ..core.preconditioner_method import PreconditionerMethod, Problem
from ..core.space import VectorSpace
from .polynomial import Polynomial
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

_REVERSED = {"symmetric": "symmetric", "forward": "backward", "backward": "forward"}
_COUNTS, _NODE_ROWS = range(1, 2**31), range(1, MAX_NODE_ROWS + 1)


class Sor(PreconditionerMethod):
    """Successive over-relaxation, symmetric by default, on each rank's rows."""

    name = "sor"
    pc_type = "sorcuda"
    options = (
        Option("omega", "-pc_sor_omega", "The relaxation factor, between 0 and 2", float),
        Option("direction", "-pc_sor_direction", "The direction of a sweep", (*_REVERSED,)),
        Option("sweeps", "-pc_sor_its", "Sweeps, with a halo exchange between two", _COUNTS),
        Option("local_sweeps", "-pc_sor_lits", "Local sweeps in each of those", _COUNTS),
        Option("diagonal_shift", "-pc_sor_diagonal_shift", "Added to the diagonal", float),
        Option("inode_limit", "-pc_sor_inode_limit", "The most rows relaxed at once", _NODE_ROWS),
        Option("ordering", "-pc_sor_ordering", "The order of the rows", ORDERINGS),
    )

    def __init__(
        self,
        omega: float = 1.0,
        direction: str = "symmetric",
        sweeps: int = 1,
        local_sweeps: int = 1,
        diagonal_shift: float = 0.0,
        inode_limit: int = 5,
        ordering: Ordering = "natural",
    ) -> None:
        if not 0 < omega < 2:
            raise ValueError(f"omega must lie between 0 and 2, not {omega!r}")
        self._omega, self._direction, self._shift = float(omega), direction, float(diagonal_shift)
        self._sweeps, self._local_sweeps = sweeps, local_sweeps
        self._inode_limit = inode_limit if omega == 1 and not diagonal_shift else 1
        self._ordering = check_ordering(ordering)
        self._splitting: Splitting | None = None

    def setup(self, problem: Problem) -> DeviceOperator:
        space = problem.space
        M: DeviceOperator = self._one_sweep(problem) if space.size else Diagonal(space)
        if self._local_sweeps > 1:
            M = self._repeated(local_operator(problem), M, self._local_sweeps)
        return self._repeated(problem.operator, M, self._sweeps) if self._sweeps > 1 else M

    def _analyse(self, space: VectorSpace, pattern: Pattern) -> Splitting:
        backend = space.backend
        require_diagonal(space, self.name, pattern)
        nodes = inodes(backend, pattern, self._inode_limit)
        self._diagonal = BLOCKS if nodes.height > 1 else POINTS
        if nodes.height == 1:
            nodes = block_nodes(backend, pattern)
        order, self._sources = order_of(space, self._ordering, pattern, lambda: nodes), None
        if order is not None:
            pattern, sources = Rearrangement(pattern).permuted(backend.xp, order)
            nodes, self._sources = nodes.permuted(backend.xp, order), backend.keep(sources)
        self._values = backend.empty((pattern.entries,), space.dtype)
        return Splitting(backend, pattern, nodes, order)

    def _one_sweep(self, problem: Problem) -> Sweeps:
        space, matrix, xp = problem.space, problem.local_matrix(), problem.space.backend.xp
        splitting = self._splitting = self._splitting or self._analyse(space, matrix.pattern)
        self._values[...] = gather(xp, matrix.values, self._sources)
        if self._shift:
            self._values[splitting.diagonal] += self._shift
        name = f"{self._direction} SOR with omega {self._omega:g}"
        sweeps = self._sweeps_of(self._direction), self._sweeps_of(_REVERSED[self._direction])
        is_singular = xp.empty(splitting.nodes.count, bool)
        M = Sweeps(space, name, splitting, self._values, *sweeps, is_singular)
        if is_singular.max():
            raise PivotError(self._singularity(splitting, int(is_singular.argmax())))
        self.entries_in_a_level = M.entries_in_a_level
        return M

    def _sweeps_of(self, direction: str) -> list[Sweep]:
        diagonal, omega = self._diagonal, self._omega
        if direction != "symmetric":
            return [Sweep(direction == "backward", diagonal, omega)]
        forward = Sweep(False, diagonal, omega, scale=2 - omega)
        return [forward, Sweep(True, diagonal, omega, multiplies_by_diagonal=True)]

    def _singularity(self, splitting: Splitting, node: int) -> str:
        first, end = splitting.nodes.starts[node : node + 2].tolist()
        row = splitting.original_row(first)
        if self._diagonal == BLOCKS and end - first > 1:
            return f"sor finds the diagonal block of rows {row} to {row + end - first - 1} singular"
        row += int(abs(self._values[splitting.diagonal[first:end]]).argmin())
        return f"sor finds the diagonal zero in row {row}"

    def _repeated(self, A: DeviceOperator, M: DeviceOperator, sweeps: int) -> DeviceOperator:
        A = Shifted(A, self._shift) if self._shift else A
        repeated = Polynomial(A, M, [(0.0, 1.0)] * sweeps)
        repeated.description = f"{sweeps} sweeps of {M.description}"
        return repeated


class Shifted(DeviceOperator):
    """A + shift I."""

    def __init__(self, A: DeviceOperator, shift: float) -> None:
        self.space, self.description, self.capturable = A.space, A.description, A.capturable
        self._A, self._shift = A, shift

    def apply(self, x: Array, y: Array) -> None:
        self._A.apply(x, y)
        self.space.axpy(y, self._shift, x, y)

    def adjoint(self) -> Shifted:
        return Shifted(self._A.kept_adjoint, self._shift)


def sor(
    A: Any,
    omega: float = 1.0,
    *,
    direction: str = "symmetric",
    sweeps: int = 1,
    diagonal_shift: float = 0.0,
    inode_limit: int = 5,
    ordering: str = "natural",
) -> Preconditioner:
    """Successive over-relaxation from zero. Its defaults and its results are those of PCSOR.

    Parameters
    ----------
    A : Matrix, sparse matrix or dense array
        A square matrix. A zero on its diagonal, or a singular block there, is an error.
    omega : float
        The relaxation factor, between 0 and 2. With 1 this is Gauss-Seidel.
    direction : {"symmetric", "forward", "backward"}
        A symmetric sweep goes forward and then backward, and suits `cg`.
    sweeps : int
        The number of sweeps. Each but the first also costs one SpMV.
    diagonal_shift : float
        It is added to the diagonal of A.
    inode_limit : int
        With omega 1 and no shift, up to this many consecutive rows with the same columns are
        relaxed as one block. With 1 every row is relaxed alone.
    ordering : {"natural", "multicolor"}
        The order of the rows. "multicolor" makes each iteration faster on a GPU, and needs more.

    Returns
    -------
    Preconditioner

    Examples
    --------
    >>> from mattypes import solvers
    >>> A = np.array([[2.0, 1.0], [1.0, 2.0]])
    >>> solvers.sor(A, direction="forward", inode_limit=1) @ [2.0, 2.0]
    array([1. , 0.5])
    """
    options: dict[str, Any] = {"direction": direction, "sweeps": sweeps, "ordering": ordering}
    options |= {"diagonal_shift": diagonal_shift, "inode_limit": inode_limit}
    return Preconditioner(A, Sor, omega=omega, **options)
