"""Times the parts of multigrid CG for the 7-point Laplacian, on one device."""

from __future__ import annotations

import functools
import math
import statistics
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse

import mattypes
from mattypes import gallery, solvers
from mattypes.backend import Array, Backend
from mattypes.cli.bench import timing
from mattypes.solvers.amg.cycle import VCycle
from mattypes.solvers.amg.settings import Settings
from mattypes.solvers.amg.spmv import BlockCsrOperator
from mattypes.solvers.core import counting, vector_kernels
from mattypes.solvers.core.conversion import as_operator, device_name
from mattypes.solvers.core.operator import DeviceOperator, SparseOperator
from mattypes.solvers.core.registry import KRYLOV_METHODS
from mattypes.solvers.core.space import VectorSpace
from mattypes.solvers.core.state import Norm
from mattypes.solvers.krylov.driver import Driver
from mattypes.solvers.krylov.method import LEFT, System
from mattypes.sparse.block_csr import BlockCsr
from mattypes.sparse.csr import Pattern

from .measurement import Level, Measurement, Method, Product, Time

RTOL = 1e-8
REPEATS, ROUNDS = 8, 5
_SUMS = {"cg": (2, False), "pipecg": (1, True)}


def measure(backend: Backend, side: int) -> Measurement:
    """On a grid of `side`^3. The iterations are also counted on smaller grids."""
    iterations = []
    for points in dict.fromkeys(max(side // k, 2) for k in (4, 3, 2, 1)):
        laplacian = gallery.poisson(points, 3).rows()
        matrix = mattypes.create("autocuda", laplacian, device=device_name(backend))
        multigrid = solvers.multigrid(matrix)
        iterations.append((points**3, _iterations(matrix, multigrid)))
    with multigrid.in_use(), backend.active():
        space = multigrid.space_on(backend)
        A, cycle = as_operator(matrix).on(space), multigrid.on(space)
        word, mapped = space.resized(1).vector(), backend.mapped_zeros(1, space.dtype)

        def wait_for_a_kernel() -> None:
            space.multiply(mapped, None, word)
            backend.synchronize()

        return Measurement(
            backend.description,
            _levels(cycle, side),
            {name: _method(name, A) for name in _SUMS},
            _iteration("cg", A, cycle).graph,
            _time(space, lambda: space.multiply(word, None, word)),
            _from_host(space, wait_for_a_kernel),
            iterations,
        )


def _iterations(matrix: mattypes.Matrix, multigrid: solvers.Preconditioner) -> float:
    """With the fraction of the last that is needed, as whole counts would hide a slow growth."""
    b = np.random.default_rng(0).standard_normal(matrix.shape[0])
    result = solvers.Solver("cg", matrix, preconditioner=multigrid, rtol=RTOL).solve(b)
    if not result:
        raise timing.WrongResultError(f"CG on {b.size} rows ended with {result.reason.name}")
    before, last = result.norms[-2:] / result.norms[0]
    return result.steps - 1 + math.log(RTOL / before) / math.log(max(last, RTOL**2) / before)


def _from_host(space: VectorSpace, work: Callable[[], None]) -> float:
    return timing.median(work, space.backend.synchronize, batch=REPEATS, rounds=ROUNDS)


def _in_graph(space: VectorSpace, work: Callable[[], None]) -> float:
    if not space.on_gpu:
        return _from_host(space, work)

    def repeat() -> None:
        for _ in range(REPEATS):
            work()

    work()  # This compiles its kernels.
    return _from_host(space, counting.capture(space.backend, repeat)) / REPEATS


def _time(space: VectorSpace, work: Callable[[], None]) -> Time:
    return Time(_in_graph(space, work), _from_host(space, work))


def _ones(space: VectorSpace) -> Array:
    vector = space.vector()
    vector.fill(1)
    return vector


def _application(operator: DeviceOperator) -> Callable[[], None]:
    return functools.partial(operator.apply, _ones(operator.domain), operator.space.vector())


class _Function(DeviceOperator):
    """An operator that offers no fused kernels."""

    capturable, description = True, "a function"

    def __init__(self, space: VectorSpace, function: Callable[[Array, Array], None]) -> None:
        self.space, self._function = space, function

    def apply(self, x: Array, y: Array) -> None:
        self._function(x, y)

    def adjoint(self) -> DeviceOperator:
        return self  # CG's operators are Hermitian.


def _levels(cycle: DeviceOperator, side: int) -> list[Level]:
    """A plane cuts the grid in half, and what a product reads across it is the face of a halo."""
    levels: list[Level] = []
    heights = np.arange(side**3) // side**2 - (side - 1) / 2
    while isinstance(cycle, VCycle):
        A, (R, P, _) = cycle.A, cycle.transfers
        coarse_heights = _times(R, heights) / _times(R, np.ones(heights.size))
        fine, coarse = heights < 0, coarse_heights < 0
        # The adjoint of a product takes one half's rows to the columns that they read.
        depth = _depth(R, fine, coarse)
        products = {
            "A": _product(A, 2 * Settings.sweeps, _depth(A, fine, fine), is_users=not levels),
            "R": _restriction(R, depth),
            "P": _product(P, 1, depth),
        }
        own = cycle.with_coarse(_Function(R.space, lambda b, x: None))
        levels.append(Level(heights.size, _time(own.space, _application(own)), products))
        cycle, heights = cycle.coarse, coarse_heights
    return [*levels, Level(heights.size, _time(cycle.space, _application(cycle)), {})]


def _times(operator: DeviceOperator, x: np.ndarray) -> np.ndarray:
    space = operator.space
    operator.apply(space.upload(x), y := space.vector())
    space.copy_out(y, result := np.empty(space.size))
    return result


def _depth(adjoint: DeviceOperator, rows: np.ndarray, columns: np.ndarray) -> float:
    """`rows` and `columns` mark those of one half."""
    read = _times(adjoint, rows * np.random.default_rng(0).uniform(1, 2, rows.size)) != 0
    return float(np.count_nonzero(read & ~columns) / columns.size ** (2 / 3))


def _product(operator: DeviceOperator, count: int, depth: float, is_users: bool = False) -> Product:
    space, domain, backend = operator.space, operator.domain, operator.space.backend
    ghosts = _ghosts(domain, depth)
    shared = space.upload(_spread(ghosts.size, domain.size))
    x, y, received = _ones(domain), space.vector(), ghosts.vector()
    pinned = backend.mapped_zeros(ghosts.size, space.dtype)
    off_diagonal = _off_diagonal(space, ghosts.size, ghosts.size, is_users)

    def on_device() -> None:
        space.run(vector_kernels.gather, received, x, shared)
        off_diagonal.multiply_add(1.0, received, 1.0, y, y)

    def through_host() -> None:
        space.run(vector_kernels.gather, pinned, x, shared)
        backend.record_event()()
        space.multiply(received, None, pinned)
        off_diagonal.multiply_add(1.0, received, 1.0, y, y)

    boundary = Time(_in_graph(space, on_device), _from_host(space, through_host))
    return Product(count, depth, _in_graph(space, _application(operator)), boundary)


def _restriction(R: DeviceOperator, depth: float) -> Product:
    """Its halo runs in reverse: the terms for the ghosts are sent, and their owners add them."""
    space, backend, ghosts = R.space, R.space.backend, _ghosts(R.space, depth)
    shared = space.upload(_spread(min(ghosts.size, space.size), space.size))
    x, y, sent = _ones(R.domain), space.vector(), ghosts.vector()
    pinned = backend.mapped_zeros(ghosts.size, space.dtype)
    off_diagonal = _off_diagonal(ghosts, x.size, round(6 * x.size ** (2 / 3)), False)

    def on_device() -> None:
        off_diagonal.apply(x, sent)
        space.run(vector_kernels.scatter, sent[: shared.size], y, shared, True)

    def through_host() -> None:
        off_diagonal.apply(x, sent)
        space.multiply(pinned, None, sent)
        backend.record_event()()
        space.run(vector_kernels.scatter, pinned[: shared.size], y, shared, True)

    boundary = Time(_in_graph(space, on_device), _from_host(space, through_host))
    return Product(1, depth, _in_graph(space, _application(R)), boundary)


def _ghosts(space: VectorSpace, depth: float) -> VectorSpace:
    """Those of a box with neighbours on all six sides."""
    return space.resized(max(round(6 * depth * space.size ** (2 / 3)), 1))


def _spread(count: int, size: int) -> np.ndarray:
    return (np.arange(count) * size // count).astype(np.int32)


def _off_diagonal(space: VectorSpace, columns: int, entries: int, is_users: bool) -> SparseOperator:
    """A block with evenly spread entries, stored as the user's matrix or a coarse one is."""
    places = _spread(entries, space.size), _spread(entries, columns)
    block = scipy.sparse.csr_array((np.ones(entries), places), (space.size, columns))
    if is_users:
        operator: Any = as_operator(block, device_name(space.backend)).on(space)
        return operator
    indices = (space.upload(each.astype(np.int32)) for each in (block.indptr, block.indices))
    values = space.upload(block.data).reshape(block.nnz, 1, 1)
    return BlockCsrOperator(space, BlockCsr(Pattern(block.shape, *indices), values))


def _method(name: str, A: DeviceOperator) -> Method:
    """A copy stands in for the cycle. Its time and the product's are subtracted."""
    space = A.space
    M = _Function(space, lambda x, y: space.multiply(y, None, x))
    plain = _Function(space, A.apply)
    others = sum(_in_graph(space, _application(each)) for each in (A, M))
    alone, distributed = _iteration(name, A, M), _iteration(name, plain, M)
    kernels = (max(each - others, 0) for each in (alone.graph, distributed.graph, distributed.host))
    return Method(*_SUMS[name], next(kernels), Time(*kernels))


def _iteration(name: str, A: DeviceOperator, M: DeviceOperator) -> Time:
    space = A.space
    driver = Driver(KRYLOV_METHODS.lookup(name), System(space, A, M, Norm.UNPRECONDITIONED, LEFT))
    method = driver.method
    driver.load(np.random.default_rng(0).standard_normal(space.size), method.b)

    def solve(iterate: Callable[[], None]) -> float:
        def run() -> None:
            for _ in range(REPEATS):
                iterate()

        method.workspace.reset(norm_type=Norm.UNPRECONDITIONED)
        method.x.fill(0)
        method.start(True)
        seconds = timing.once(run, space.backend.synchronize)
        if reason := method.workspace.read().reason:  # The kernels would then have done nothing.
            raise timing.WrongResultError(f"{name} stopped with the reason {reason}")
        return seconds / REPEATS

    def median(iterate: Callable[[], None]) -> float:
        return statistics.median([solve(iterate) for _ in range(ROUNDS + 1)][1:])

    return Time(median(lambda: driver.launch(1)), median(method.iterate))
