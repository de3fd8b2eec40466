"""`ByRows`: the iterations of a batch on blocks that are stored by rows, as an SpMM reads best.

One method iterates for all columns, each with its own state. The vectors come from the columns'
own methods before a run of iterations, and go back after it.
"""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Sequence

from mattypes.backend import Array
from mattypes.backend.columns import SummingUpdate, Terms, copy_block
from mattypes.backend.update import Update
from mattypes.sparse.csr import INDEX_LIMIT, INDEX_MARGIN

from ..core import counting
from ..core.diagonal import Diagonal
from ..core.operator import DeviceOperator
from ..core.workspace import ColumnsWorkspace
from .driver import Driver
from .loop import MOST_AT_ONCE, batch_size
from .method import KrylovMethod, System

BlockOf = Callable[[Sequence[Array]], Array]


class ByRows:
    """`method` has the widened system of the `columns`. `block_of` joins like vectors of theirs."""

    def __init__(
        self,
        method: KrylovMethod,
        columns: Sequence[KrylovMethod],
        workspace: ColumnsWorkspace,
        block_of: BlockOf,
    ) -> None:
        self._backend, self._method = method.space.backend, method
        method.workspace = self._workspace = workspace

        def paired(vectors_of: Callable[[KrylovMethod], Sequence[Array]]) -> list[list[Array]]:
            like = zip(*map(vectors_of, (method, *columns)), strict=True)
            return [[block_of(each), own.reshape(-1, len(columns))] for own, *each in like]

        self._b, self._x = paired(lambda each: (each.b, each.x))
        self._for_update = paired(lambda each: each.carried_vectors()[0])
        self._others = paired(lambda each: each.carried_vectors()[1])
        self._iterate = counting.capture(self._backend, method.iterate)
        self._starts = [
            counting.prepack(self._backend, functools.partial(method.start, from_zero))
            for from_zero in (False, True)
        ]
        self._has_just_started = False

    def start(self, from_zero: bool) -> None:
        """Start every column. Call `advance` or `give_back` before any of them goes on alone."""
        copy_block(self._backend, *self._b)
        if from_zero:
            self._method.x.fill(0)
        else:
            copy_block(self._backend, *self._x)
        self._starts[from_zero]()
        self._has_just_started = True

    def give_back(self) -> None:
        if self._has_just_started:
            self._copy_back(*self._for_update, *self._others)

    def advance(self, numbers: Sequence[int], few: int) -> None:
        """Iterate until `few` of these columns are left, or their histories are full.

        All other columns must have stopped. The workspace has then fetched the last states.
        """
        if not self._has_just_started:
            for columns, rows in self._x, *self._for_update, *self._others:
                copy_block(self._backend, columns, rows)
        states, running, done = self._workspace.records, list(numbers), 0
        first_norms = states["norm"].tolist()
        while len(running) > few and done < MOST_AT_ONCE:
            norms, thresholds = states["norm"].tolist(), states["threshold"].tolist()
            left = int((states["max_iterations"] - states["iteration"])[running].min())
            most = min(MOST_AT_ONCE - done, left)
            count = min(
                batch_size(most, done, first_norms[k], norms[k], thresholds[k]) for k in running
            )
            for _ in range(count):
                self._iterate()
            self._workspace.fetch()
            reasons = states["reason"].tolist()
            running, done = [k for k in running if not reasons[k]], done + count
        self._copy_back(self._x, *self._for_update, *(self._others if running else ()))

    def _copy_back(self, *pairs: list[Array]) -> None:
        self._has_just_started = False
        for columns, rows in pairs:
            copy_block(self._backend, rows, columns)


class _Summing(DeviceOperator):
    """A widened operator, with the inner products that its last SpMM may leave."""

    def __init__(self, A: DeviceOperator) -> None:
        self._A, self.space, self.description = A, A.space, A.description

    def apply(self, x: Array, y: Array) -> None:
        self._A.apply(x, y)

    def residual(self, b: Array, x: Array, r: Array) -> None:
        self._A.residual(b, x, r)

    def adjoint(self) -> DeviceOperator:
        return self._A.adjoint()

    def with_dot(self) -> tuple[Callable[[Array, Array], None], Array] | None:
        A, terms, backend = self._A, Terms(), self.space.backend

        def apply(x: Array, y: Array) -> None:
            if fused := A.with_update():
                fused(x, SummingUpdate.of(Update(y, 1.0), terms))
            elif hasattr(A, "apply_with_terms"):
                A.apply_with_terms(x, y, terms)

        # Only the launch knows whether it sums. This one is not run, so any vector will do.
        vector = self.space.empty((self.space.size,))
        counting.deferred(lambda: backend.record(lambda: apply(vector, vector)))
        return None if terms.array is None else (apply, terms.array)


def by_rows(
    system: System, drivers: Sequence[Driver], workspace: ColumnsWorkspace, block_of: BlockOf
) -> ByRows | None:
    """None unless the method, A and M all work on such blocks."""
    columns, space = [driver.method for driver in drivers], workspace.space
    if not columns[0].only_launches() or space.size >= INDEX_LIMIT - INDEX_MARGIN:
        return None
    A, M = system.A.widened(len(columns)), system.M
    if not A:
        return None
    if not isinstance(M, Diagonal):
        if not (widened := M.widened(len(columns))):
            return None
        M = _Summing(widened)
    method = drivers[0].make_method(dataclasses.replace(system, space=space, A=_Summing(A), M=M))
    return ByRows(method, columns, workspace, block_of)
