"""A block diagonal preconditioner for a saddle point [K B^H; B -C], whose fields it finds itself.

It is one multigrid cycle for diag(K, S), where S is the diagonal of C + B diag(K)^-1 B^H. That
matrix is definite if K is, as MINRES needs (Silvester and Wathen, 1994).
"""

from __future__ import annotations

import numpy as np

from mattypes.backend import Array
from mattypes.core.layout import make_product
from mattypes.core.offload import Offload
from mattypes.core.spec import StorageSpec
from mattypes.sparse.coo_assembly import CooAssemblyPlan
from mattypes.sparse.csr import Csr
from mattypes.sparse.diagonal import diagonal_blocks
from mattypes.sparse.segments import segment_ids

from ..amg.method import Multigrid
from ..core.operator import DeviceOperator
from ..core.preconditioner_method import PreconditionerMethod, Problem


class SaddlePoint(PreconditionerMethod):
    """Multigrid for the rows whose diagonal has the usual sign, and a diagonal for the others."""

    name = "fieldsplit"

    def __init__(self) -> None:
        self._multigrid = Multigrid()
        self._blocks: Offload | None = None

    def setup(self, problem: Problem) -> DeviceOperator:
        matrix = problem.local_matrix()
        diagonal = diagonal_blocks(problem.space.backend.xp, matrix, 1).ravel().real
        if self._blocks is None:
            self._blocks = self._split(problem, matrix, diagonal)
        else:
            values = self._values(problem, matrix, diagonal)
            self._blocks.write_device_values(lambda: self._assembly.sum_values(values))
        del matrix, diagonal
        return self._multigrid.setup(Problem(problem.space, [self._blocks]))

    def _split(self, problem: Problem, matrix: Csr, diagonal: Array) -> Offload:
        """Find the fields, which later values keep, and assemble diag(K, S)."""
        backend, xp, pattern = problem.space.backend, problem.space.backend.xp, matrix.pattern
        self._sign = 1 if int((diagonal > 0).sum()) >= int((diagonal < 0).sum()) else -1
        is_primal, rows = self._sign * diagonal > 0, segment_ids(xp, pattern.offsets)
        entries = xp.flatnonzero(is_primal[rows] & is_primal[pattern.columns]).astype(np.int32)
        constraints = xp.flatnonzero(~is_primal).astype(np.int32)
        self._entries, self._constraints = backend.keep(entries), backend.keep(constraints)
        i, j = (xp.concatenate([each[entries], constraints]) for each in (rows, pattern.columns))
        values = self._values(problem, matrix, diagonal)
        self._assembly = CooAssemblyPlan(backend, pattern.shape, (1, 1))
        assembled = self._assembly.assemble(i, j, values, drop_zeros=False, dtype=values.dtype)
        spec = StorageSpec.parse("sellcuda", {}, backend, pattern.shape, None)
        blocks = Offload(spec, problem.space.counters)
        blocks.write_device(lambda: assembled)
        return blocks

    def _values(self, problem: Problem, matrix: Csr, diagonal: Array) -> Array:
        """The entries of K with a positive diagonal, and then those of S."""
        space, copy = problem.space, problem.offloads[0].read_device(problem.transposed)
        backend, xp, sizes = space.backend, space.backend.xp, abs(diagonal)
        weights = (1 / xp.where(sizes > 0, sizes, np.inf)).astype(space.dtype)
        weights[self._constraints] = 0
        squares = (copy.values * copy.values.conj()).astype(space.dtype, copy=False)
        schur = sizes.astype(space.dtype)
        backend.apply(make_product(copy.layout, backend, squares), 1.0, weights, 1.0, schur, schur)
        return xp.concatenate([self._sign * matrix.values[self._entries], schur[self._constraints]])
