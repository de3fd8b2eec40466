"""`ByRows`: the iterations of a batch on blocks that are stored by rows, as an SpMM reads best.

One method iterates for all columns, each with its own state. The vectors come from the columns'
own methods before a run of iterations, and go back after it.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence

from mattypes.backend import Array
from mattypes.backend.columns import copy_block
from mattypes.sparse.csr import INDEX_LIMIT, INDEX_MARGIN

from ..core import counting
from ..core.columns import Apply
from ..core.diagonal import Diagonal
from ..core.operator import DeviceOperator
from ..core.workspace import ColumnsWorkspace
from .driver import Driver
from .loop import MOST_AT_ONCE, batch_size
from .method import KrylovMethod, System

BlockOf = Callable[[Sequence[Array]], Array]


class ByRows:
    def __init__(
        self,
        system: System,
        method: KrylovMethod,
        columns: Sequence[KrylovMethod],
        workspace: ColumnsWorkspace,
        block_of: BlockOf,
    ) -> None:
        self._system, self._method, self._shape = system, method, (system.space.size, len(columns))
        method.workspace = self._workspace = workspace
        theirs = zip(*(column.carried_vectors() for column in columns), strict=True)
        self._of_solution, self._others = (
            [
                (block_of(vectors), own.reshape(self._shape))
                for own, *vectors in zip(ours, *each, strict=True)
            ]
            for ours, each in zip(method.carried_vectors(), theirs, strict=True)
        )
        self._iterate = counting.capture(system.space.backend, method.iterate)

    def for_block(self, operator: DeviceOperator) -> Apply:
        """The system's A or M for blocks of any strides, between two runs of iterations."""
        method, backend, shape = self._method, self._system.space.backend, self._shape
        wide, (x, y, _) = method.A if operator is self._system.A else method.M, method.scratch

        def apply(X: Array, Y: Array) -> None:
            copy_block(backend, X, x.reshape(shape))
            wide.apply(x, y)
            copy_block(backend, y.reshape(shape), Y)

        return apply

    def advance(self, numbers: Sequence[int], few: int) -> None:
        """Iterate until `few` of these columns are left, or their histories are full.

        All other columns must have stopped. The workspace has then fetched the last states.
        """
        backend, done = self._system.space.backend, 0
        for columns, rows in *self._of_solution, *self._others:
            copy_block(backend, columns, rows)
        states = self._workspace.fetch()
        first_norms, running = states["norm"].tolist(), numbers
        while len(running) > few and done < MOST_AT_ONCE:
            norms, thresholds = states["norm"].tolist(), states["threshold"].tolist()
            left = int((states["max_iterations"] - states["iteration"])[running].min())
            most = min(MOST_AT_ONCE - done, left)
            count = min(
                batch_size(most, done, first_norms[k], norms[k], thresholds[k]) for k in running
            )
            for _ in range(count):
                self._iterate()
            states, done = self._workspace.fetch(), done + count
            reasons = states["reason"].tolist()
            running = [k for k in running if not reasons[k]]
        for columns, rows in *self._of_solution, *(self._others if running else ()):
            copy_block(backend, rows, columns)


def by_rows(
    system: System, drivers: Sequence[Driver], workspace: ColumnsWorkspace, block_of: BlockOf
) -> ByRows | None:
    """None unless the method, A and M all work on such blocks."""
    columns, space = [driver.method for driver in drivers], workspace.space
    if "carried_vectors" not in vars(type(columns[0])) or space.size >= INDEX_LIMIT - INDEX_MARGIN:
        return None
    A, M = system.A.widened(len(columns)), system.M
    if not A or not (wide_M := M if isinstance(M, Diagonal) else M.widened(len(columns))):
        return None
    method = drivers[0].make_method(dataclasses.replace(system, space=space, A=A, M=wide_M))
    return ByRows(system, method, columns, workspace, block_of)
