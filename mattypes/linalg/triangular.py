"""Substitution on the device: with one triangle, and with the permuted factors of SuperLU."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.sparse

from ..backend import Array
from ..core.options import Option
from ..solvers import DeviceOperator, Diagonal, Preconditioner, PreconditionerMethod, Problem
from ..solvers.core import vector_kernels
from ..solvers.core.conversion import as_matrix
from ..solvers.core.operator import Composition
from ..solvers.core.space import VectorSpace
from ..solvers.preconditioners.sweeps import Sweeps
from ..sparse import addition
from ..sparse.csr import Csr, Pattern
from ..sparse.segments import segment_ids
from ..sparse.triangular.nodes import diagonal_entries, equal_nodes
from ..sparse.triangular.packing import POINTS, UNIT, Sweep
from ..sparse.triangular.splitting import Splitting


class TriangularSolve(PreconditionerMethod):
    """The inverse of a triangular matrix."""

    name = "triangular"
    options = (
        Option("lower", "-pc_triangular_lower", "The matrix is lower triangular", bool),
        Option("unit_diagonal", "-pc_triangular_unit", "Take the diagonal for ones", bool),
    )

    def __init__(self, lower: bool = True, unit_diagonal: bool = False) -> None:
        self._lower, self._diagonal = lower, UNIT if unit_diagonal else POINTS

    def setup(self, problem: Problem) -> DeviceOperator:
        space, lower, diagonal = problem.space, self._lower, self._diagonal
        matrix, xp = _csr_of(problem), space.backend.xp
        rows, columns = segment_ids(xp, matrix.pattern.offsets), matrix.pattern.columns
        is_outside = (columns > rows if lower else columns < rows) & (matrix.values != 0)
        if (outside := xp.flatnonzero(is_outside)).size:
            row, column = (int(indices[int(outside[0])]) for indices in (rows, columns))
            side = "lower" if lower else "upper"
            raise np.linalg.LinAlgError(
                f"A is not {side} triangular: it has an entry in row {row} and column {column}"
            )
        return _substitution(space, matrix, [Sweep(not lower, diagonal)])


class _StoredLu(PreconditionerMethod):
    """The inverse of L U, where the matrix holds U and the part of L below its unit diagonal."""

    name = "stored_lu"

    def setup(self, problem: Problem) -> DeviceOperator:
        sweeps = [Sweep(False, UNIT), Sweep(True, POINTS)]
        return _substitution(problem.space, _csr_of(problem), sweeps)


def _csr_of(problem: Problem) -> Csr:
    """Unlike `local_matrix`, this builds no layout, unless the matrix is a transposed view."""
    return problem.local_matrix() if problem.transposed else problem.offloads[0].read_device_csr()


def _substitution(space: VectorSpace, matrix: Csr, sweeps: list[Sweep]) -> DeviceOperator:
    if not space.size:
        return Diagonal(space)
    backend, xp = space.backend, space.backend.xp
    if int(diagonal_entries(backend, matrix.pattern).min()) < 0:
        matrix = _with_diagonal(xp, matrix)
    splitting = Splitting(backend, matrix.pattern, equal_nodes(xp, space.size))
    if any(sweep.diagonal == POINTS for sweep in sweeps):
        zeros = xp.flatnonzero(matrix.values[splitting.diagonal] == 0)
        if zeros.size:
            raise np.linalg.LinAlgError(f"A is singular: row {int(zeros[0])} has a zero diagonal")
    adjoint_sweeps = [Sweep(not each.is_upper, each.diagonal) for each in reversed(sweeps)]
    values = backend.keep(matrix.values)
    return Sweeps(space, "substitution", splitting, values, sweeps, adjoint_sweeps)


def _with_diagonal(xp: Any, matrix: Csr) -> Csr:
    """The matrix with a zero stored in each empty place of its diagonal."""
    shape = matrix.pattern.shape
    steps, zeros = xp.arange(shape[0] + 1, dtype=np.int32), xp.zeros(shape[0], matrix.values.dtype)
    return addition.add(xp, matrix, Csr(Pattern(shape, steps, steps[:-1]), zeros), subtract=False)


class PermutedFactors(Preconditioner):
    """The inverse Pc U^-1 L^-1 Pr that SciPy's `factors` stand for, on a device."""

    def __init__(self, factors: Any, dtype: np.dtype, device: str | None) -> None:
        both = scipy.sparse.tril(factors.L, -1, "csc") + factors.U
        super().__init__(as_matrix(both, device, dtype), _StoredLu)
        space = self.space_on(self.backend)
        with self.in_use(), self.backend.set_up():
            before = _Permutation.of(space, factors.perm_r).adjoint()
            after = _Permutation.of(space, factors.perm_c)
            self._whole = Composition(after, Composition(super().on(space), before))

    def on(self, space: VectorSpace) -> DeviceOperator:
        return self._whole


class _Permutation(DeviceOperator):
    """y = x[order]"""

    capturable, description = True, "permuted triangular factors"

    def __init__(self, space: VectorSpace, order: Array, inverse: Array) -> None:
        self.space, self._order, self._inverse = space, order, inverse

    @classmethod
    def of(cls, space: VectorSpace, order: np.ndarray) -> _Permutation:
        both = order, np.argsort(order)
        return cls(space, *(space.upload(each.astype(np.int32)) for each in both))

    def apply(self, x: Array, y: Array) -> None:
        self.space.run(vector_kernels.gather, y, x, self._order)

    def adjoint(self) -> _Permutation:
        return _Permutation(self.space, self._inverse, self._order)
