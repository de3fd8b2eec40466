"""`Driver`: what lasts from one solve to the next, which is a method's vectors and its graphs."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable

from mattypes.backend import Array, Operand

from ..core import counting, vector_kernels
from ..core.diagonal import Diagonal
from ..core.operator import DeviceOperator
from . import scaling
from .method import KrylovMethod, System
from .true_residual import TrueResidual

_ITERATIONS_IN_A_LONG_GRAPH = 8


class Driver:
    """Runs one method on one system. Every method of it needs `backend.active()`.

    Where the operator is faster in another order of the unknowns, all vectors are in that order.
    """

    def __init__(self, make_method: Callable[[System], KrylovMethod], system: System) -> None:
        self.space = space = system.space
        self.make_method = make_method
        self._order: Array | None = None
        original = system.A
        if isinstance(system.M, Diagonal) and (reordered := system.A.reordered()):
            self._order, A = reordered
            self._unpermuted = space.vector()
            weights = Diagonal(space, system.weights).permuted(self._order).entries
            M = system.M.permuted(self._order)
            system = dataclasses.replace(system, A=A, M=M, weights=weights)
        self.system, self.method = system, (method := make_method(system))
        pinned = functools.cache(functools.partial(_pinned_rows, original, self._order))
        self.true_residual = TrueResidual(system, method.b, method.scratch, pinned)
        self.uses_graphs = space.on_gpu and system.A.capturable and system.M.capturable
        # Only the shortest iterations gain more from a long graph than it takes to make.
        self._uses_long_graph = method.is_fused
        if (comm := space.comm).is_parallel:
            self.uses_graphs = comm.capturable and not comm.any(not self.uses_graphs)
            self._uses_long_graph = self.uses_graphs and not comm.any(not method.is_fused)
        self._faults = comm.faults
        self._graphs: dict[int, Callable[[], None]] = {}
        self._spare: Array | None = None
        self.last_run = 0, 1.0
        """The iterations of the last solve's first recurrence, and by what factor its norm fell."""
        self._starts: list[Callable[[], None]]
        self._starts = [functools.partial(method.start, from_zero) for from_zero in (False, True)]
        if self.uses_graphs and method.is_fused and method.only_launches() and not comm.is_parallel:
            self._starts = [counting.prepack(space.backend, start) for start in self._starts]

    def spare_vector(self) -> Array:
        """One vector beyond the method's own, allocated at the first call."""
        if self._spare is None:
            self._spare = self.space.vector()
        return self._spare

    def load(self, source: Operand, target: Array) -> None:
        """Copy the caller's vector into one of the method's."""
        if self._order is None:
            self.space.copy_in(source, target)
        else:
            self.space.copy_in(source, self._unpermuted)
            self.space.run(vector_kernels.gather, target, self._unpermuted, self._order)

    def store(self, source: Array, target: Operand) -> None:
        """Copy one of the method's vectors into the caller's."""
        if self._order is not None:
            self.space.run(vector_kernels.scatter, source, self._unpermuted, self._order, False)
            source = self._unpermuted
        self.space.copy_out(source, target)

    def start(self, from_zero: bool) -> None:
        """Launch the method's `start`."""
        self._starts[from_zero]()

    def launch(self, count: int) -> None:
        """Launch `count` iterations, which must be 1 unless `uses_graphs`."""
        if not self.uses_graphs:
            self.method.iterate()
            return
        comm = self.space.comm
        if comm.is_parallel:
            count = comm.sum(count) // comm.size  # Unlike CPUs may round the estimate differently.
            if self._faults != comm.faults:  # Some ranks may have made a graph that others lack.
                self._faults, self._graphs = comm.faults, {}
        long = count // _ITERATIONS_IN_A_LONG_GRAPH if self._uses_long_graph else 0
        short = count - long * _ITERATIONS_IN_A_LONG_GRAPH
        for length, times in (_ITERATIONS_IN_A_LONG_GRAPH, long), (1, short):
            if times:
                comm.launch_together([self._graph(length)] * times)

    def _graph(self, length: int) -> Callable[[], None]:
        def work() -> None:
            for _ in range(length):
                self.method.iterate()

        if length not in self._graphs:
            self._graphs[length] = counting.capture(self.space.backend, work)
        return self._graphs[length]


def _pinned_rows(A: DeviceOperator, order: Array | None) -> Array | None:
    pinned = A.cached(scaling.pinned_rows)
    return pinned if order is None else Diagonal(A.space, pinned).permuted(order).entries
