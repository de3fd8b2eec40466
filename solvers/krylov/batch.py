"""`Batch`: solves for several right-hand sides in step, so that A and M are read once for all.

Each column has its own driver, with the kernels, the state and the verdict of a single solve. The
drivers' launches are recorded up to each use of A or M, and those uses become one on a block.
"""

from __future__ import annotations

import dataclasses
import functools
import itertools
import math
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from mattypes.backend import Array

from ..core import counting, progress
from ..core.columns import Apply
from ..core.diagonal import Diagonal
from ..core.operator import MOST_COLUMNS, DeviceOperator
from ..core.space import VectorSpace
from ..core.workspace import ColumnsWorkspace
from .by_rows import by_rows
from .driver import Driver
from .loop import Step, Steps, next_step, take_all
from .method import KrylovMethod, System

T = TypeVar("T")

_ALIGNED_ELEMENTS = 64
_VECTORS_OF_A_COLUMN = 30  # With those of a multigrid, and a margin.
_FEW_LEFT = 0.25  # Such a fraction of the columns is quicker alone than with the finished ones.


class _Use(NamedTuple):
    operator: DeviceOperator
    x: Array
    y: Array


def _is_use(item: object) -> bool:
    return isinstance(item, _Use)


class _Collecting:
    is_on = False


class _Shared(DeviceOperator):
    def __init__(self, A: DeviceOperator, space: VectorSpace, collecting: _Collecting) -> None:
        self._A, self.space, self._collecting = A, space, collecting
        self.description, self.advice = A.description, A.advice
        self.capturable, self.is_exact = A.capturable, A.is_exact

    def apply(self, x: Array, y: Array) -> None:
        if self._collecting.is_on:
            self.space.backend.add_to_recording([_Use(self._A, x, y)])
        else:
            self._A.apply(x, y)

    def residual(self, b: Array, x: Array, r: Array) -> None:
        if self._collecting.is_on:
            super().residual(b, x, r)
        else:
            self._A.residual(b, x, r)

    def adjoint(self) -> DeviceOperator:
        return self._A.adjoint()

    def cached(self, compute: Callable[[Any], Array | None]) -> Array | None:
        return self._A.cached(compute)


class _Blocks:
    """Allocates the drivers' vectors so that like ones are the columns of one block."""

    def __init__(self, backend: Any, width: int) -> None:
        self._backend, self._width, self.is_open = backend, width, True
        self._blocks: list[Array] = []

    def allocator(self, column: int) -> Callable[[tuple[int, ...], Any], Array]:
        numbers = itertools.count()

        def allocate(shape: tuple[int, ...], dtype: Any) -> Array:
            if not self.is_open:
                return self._backend.empty(shape, dtype)
            number, size = next(numbers), math.prod(shape)
            if number == len(self._blocks):
                stride = -(-size // _ALIGNED_ELEMENTS) * _ALIGNED_ELEMENTS
                self._blocks.append(self._backend.empty((self._width, stride), dtype))
            return self._blocks[number][column, :size].reshape(shape)

        return allocate

    def of(self, vectors: Sequence[Array]) -> Array | None:
        """The block that has these columns, if there is one."""
        address = self._backend.address
        for block in self._blocks:
            first = (address(vectors[0]) - address(block)) // block.itemsize
            if 0 <= first < block.shape[1]:
                return block[:, first : first + vectors[0].size].T
        return None


def even_width(count: int) -> int:
    """That of the fewest batches for `count` columns."""
    return math.ceil(count / math.ceil(count / MOST_COLUMNS))


def batch_width(system: System, count: int, restart: int) -> int:
    """How many of `count` columns to solve together. `restart` is the method's, or 0."""
    space = system.space
    is_recordable = system.A.capturable and system.M.capturable
    if not (space.on_gpu and space.size and is_recordable) or space.comm.is_parallel:
        return 1
    size = (_VECTORS_OF_A_COLUMN + 2 * restart) * space.size * space.dtype.itemsize
    return max(min(even_width(count), int(space.backend.free_bytes()) // size), 1)


class Batch:
    """The drivers for `width` columns, as `batch_width` allows. It needs `backend.active()`."""

    def __init__(self, system: System, width: int, make_driver: Callable[[System], Driver]) -> None:
        self._backend, self._collecting = system.space.backend, _Collecting()
        self._blocks, self.drivers = _Blocks(self._backend, width), list[Driver]()
        for column in range(width):
            space = dataclasses.replace(system.space, allocate=self._blocks.allocator(column))
            A, M = (_Shared(each, space, self._collecting) for each in (system.A, system.M))
            fused = system.M if isinstance(system.M, Diagonal) else M
            self.drivers.append(make_driver(dataclasses.replace(system, space=space, A=A, M=fused)))
        self._blocks.is_open = False
        self._workspace = ColumnsWorkspace([driver.method.workspace for driver in self.drivers])
        # These are made now, as a recording would hold back the kernels of their set-up.
        is_plain = self.drivers[-1].system.M is fused
        self._by_rows = is_plain and by_rows(system, self.drivers, self._workspace, self._blocks.of)
        shared = [system.A] if isinstance(system.M, Diagonal) else [system.A, system.M]
        self._applies: dict[int, Apply] = {
            id(A): A.for_block(width) for A in shared if not self._by_rows
        }
        self._iterate: Callable[[], None] | None = None
        self._few = max(int(_FEW_LEFT * width), 1)

    @np.errstate(all="ignore")
    def take_all(self, solves: Sequence[Steps[T]]) -> list[T]:
        """The results of the `solves`, one for each driver."""
        with self._workspace.on_host(fetched=()):
            latest = [next_step(solve) for solve in solves]
        with progress.task(f"{len(solves)} columns") as task:
            while True:
                waiting = {k: step for k, step in enumerate(latest) if isinstance(step, Step)}
                if len(waiting) <= self._few:
                    break
                task.name = f"{len(waiting)} columns left, {self.drivers[0].method.name}"
                task.position = next(iter(waiting.values())).position
                taken = self._take_together(waiting)
                with self._workspace.on_host(fetched=taken):
                    for k in taken:
                        latest[k] = next_step(solves[k])
            if self._by_rows and waiting:
                self._by_rows.give_back()
            for done, (k, step) in enumerate(waiting.items()):
                task.name, task.position = f"{len(waiting) - done} columns left", None
                step.take()
                latest[k] = take_all(solves[k])
        return latest  # type: ignore[return-value]

    def _take_together(self, waiting: dict[int, Step]) -> list[int]:
        """Take some of the steps, fetch the states, and return the columns of those steps."""
        if starts := {k: step for k, step in waiting.items() if not step.iterations}:
            self._start(starts.values())
            self._workspace.fetch()
            return [*starts]
        if self._by_rows:
            self._by_rows.advance([*waiting], self._few)
        else:  # The kernels of a column that has stopped return at once.
            self._iterate = self._iterate or counting.capture(
                self._backend, lambda: self._merge(lambda method: method.iterate())
            )
            for _ in range(min(step.iterations for step in waiting.values())):
                self._iterate()
            self._workspace.fetch()
        for step in waiting.values():
            step.iterate.advance(0)
        return [*waiting]

    def _start(self, steps: Collection[Step]) -> None:
        kinds = {step.from_zero for step in steps}
        if len(steps) < len(self.drivers) or len(kinds) > 1:
            if self._by_rows:
                self._by_rows.give_back()
            for step in steps:
                step.take()
        elif self._by_rows:
            self._by_rows.start(*kinds)
        else:
            counting.prepack(self._backend, lambda: self._merge(lambda m: m.start(*kinds)))()

    def _merge(self, work: Callable[[KrylovMethod], None]) -> None:
        """Inside a recording: the `work` of every column."""
        backend, self._collecting.is_on = self._backend, True
        try:
            recorded = [backend.record(functools.partial(work, d.method)) for d in self.drivers]
        finally:
            self._collecting.is_on = False
        # A column's kernels stay together between two uses, as they find its vectors in the cache.
        runs = ([list(run) for _, run in itertools.groupby(each, _is_use)] for each in recorded)
        for of_columns in zip(*runs, strict=True):
            if not _is_use(of_columns[0][0]):
                backend.add_to_recording([*itertools.chain(*of_columns)])
                continue
            for uses in zip(*of_columns, strict=True):
                self._apply(*zip(*uses, strict=True))

    def _apply(
        self, operators: Sequence[DeviceOperator], xs: Sequence[Array], ys: Sequence[Array]
    ) -> None:
        A, X, Y = operators[0], self._blocks.of(xs), self._blocks.of(ys)
        if X is None or Y is None:
            for x, y in zip(xs, ys, strict=True):
                A.apply(x, y)
            return
        self._applies[id(A)](X, Y)
