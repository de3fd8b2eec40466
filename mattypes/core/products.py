"""SpGEMM and P^T A P of stand-alone matrices, and the plans that update their values."""

from __future__ import annotations

import dataclasses
import numbers
from typing import Any

from ..sparse import blocks
from ..sparse.block_csr import BlockCsr, CsrToBsrPlan, TransposePlan
from ..sparse.csr import Csr, keep_pattern
from ..sparse.dense_blocks import scalar_pattern
from ..sparse.spgemm import PtapPlan, SpgemmPlan
from . import locking, sources
from .state import MatrixState


class _Factor:
    """One factor of a product, as BSR on its device. Use it inside `backend.set_up()`."""

    def __init__(self, matrix: MatrixState, csr: Csr, block: tuple[int, int]) -> None:
        backend, transposed = matrix.backend, matrix.transposed
        self._matrix, self._pattern_version = matrix, matrix.offload("a product").pattern_version
        self.blocking = CsrToBsrPlan(backend, csr.pattern, block[::-1] if transposed else block)
        self._transpose = TransposePlan(backend, self.blocking.pattern) if transposed else None
        self.pattern = (self._transpose or self.blocking).pattern

    def to_bsr(self, csr: Csr | None = None) -> BlockCsr:
        """With the values of `csr`, or else with the matrix's present values."""
        offload = self._matrix.offload("a plan's update")
        if offload.pattern_version != self._pattern_version:
            raise RuntimeError("a factor has gained or lost entries since the plan was made")
        values = csr.values if csr else offload.read_device_values(keep_positions=True)
        stored = self.blocking.apply(values)
        return self._transpose.apply(stored.values) if self._transpose else stored


class MatrixProduct:
    """The plan of a sparse product. `update` repeats the numeric phase alone."""

    def __init__(
        self, A: MatrixState, B: MatrixState, workspace: int | None, *, triple: bool
    ) -> None:
        self._locks = A.lock, B.lock
        self._backend = backend = A.backend
        left, right = (M.block or (1, 1) for M in (A, B))
        result_block = (right[1] if triple else left[0]), right[1]
        in_blocks = left[1] == right[0] and max(*left, *right) <= blocks.MAX_BLOCK_SIDE
        in_blocks = in_blocks and not (triple and left[0] != left[1])
        with backend.set_up():
            csr = {M: M.offload("a product").read_device_csr() for M in {A, B}}

            def factors(left: tuple[int, int], right: tuple[int, int]) -> list[_Factor]:
                first = _Factor(A, csr[A], left)
                return [first, first if B is A else _Factor(B, csr[B], right)]

            # Blocks that are not full would add entries to the product's pattern.
            self._factors = factors(left, right) if in_blocks else []
            if not (in_blocks and all(factor.blocking.is_full for factor in self._factors)):
                self._factors, in_blocks = factors((1, 1), (1, 1)), False
            make_plan: Any = PtapPlan if triple else SpgemmPlan
            self._plan = make_plan(backend, *(f.pattern for f in self._factors), workspace)
            pattern, self._strip_positions = self._plan.pattern, None
            if in_blocks and result_block != (1, 1):
                strips = blocks.BlockStrips(backend.xp, pattern, result_block)
                pattern = keep_pattern(backend, scalar_pattern(backend, pattern, result_block))
                self._strip_positions = backend.keep(strips.positions())
            self._csr = Csr(pattern, backend.empty((pattern.entries,), A.dtype))
            self._multiply(csr[A], csr[B])
        block = None if result_block == (1, 1) else result_block
        self._result = sources.from_device_csr(dataclasses.replace(A.spec, block=block), self._csr)
        self._pattern_version = self._result.offload("a product").pattern_version

    def _multiply(self, left: Csr | None = None, right: Csr | None = None) -> None:
        first, second = self._factors
        A = first.to_bsr(left)
        B, out = A if second is first else second.to_bsr(right), self._csr.values
        if self._strip_positions is None:
            self._plan.multiply(A, B, out.reshape(out.size, 1, 1))
        else:
            strips = self._plan.multiply(A, B).values.reshape(-1, B.block[1])
            strips.take(self._strip_positions, 0, out.reshape(-1, B.block[1]))

    def update(self) -> None:
        """Recompute the product's values from the present values of its factors.

        Raises
        ------
        RuntimeError
            If the pattern of a factor, or of the product, has changed since the plan was made.

        Examples
        --------
        >>> import mattypes
        >>> A = mattypes.create("csrcuda", [[3.0]])
        >>> C, plan = mattypes.matmul(A, A)
        >>> A.scale(2)
        >>> plan.update()
        >>> C.diagonal()
        array([36.])
        """
        with locking.hold(*self._locks, edited=self._result.lock):
            offload = self._result.offload("a plan's update")
            if offload.pattern_version != self._pattern_version:
                raise RuntimeError("the product has gained or lost entries since the plan was made")
            with self._backend.set_up():
                self._multiply()
            offload.write_device_csr(self._csr)
            self._result.mark_changed()


def multiply(
    A: Any, B: Any, *, workspace: int | None, triple: bool
) -> tuple[MatrixState, MatrixProduct]:
    """A B, or B^T A B with `triple`, and its plan.

    One factor is a `MatrixState`. The other may be any sparse matrix or a dense array.
    """
    ours = A if isinstance(A, MatrixState) else B
    if not isinstance(ours, MatrixState):
        raise TypeError("one factor of a product must be a Matrix: see mattypes.create")
    A, B = (
        M if isinstance(M, MatrixState) else sources.stored_like(ours, M, ours.dtype)
        for M in (A, B)
    )
    if A.shape[1] != B.shape[0]:
        raise ValueError("cannot multiply {} x {} by {} x {}".format(*A.shape, *B.shape))
    if A.dtype != B.dtype or A.backend is not B.backend:
        raise TypeError(f"the factors need one scalar type and one device: {A!r}, {B!r}")
    if workspace is not None and not (
        isinstance(workspace, numbers.Integral) and int(workspace) > 0
    ):
        raise ValueError(f"workspace is a positive whole number of bytes, not {workspace!r}")
    if triple and A.shape[0] != A.shape[1]:
        raise ValueError("in P^T A P, A must be square, and it is {} x {}".format(*A.shape))
    with locking.hold(A.lock, B.lock):
        plan = MatrixProduct(A, B, workspace, triple=triple)
    return plan._result, plan
