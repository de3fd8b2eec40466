"""Runs LSQR or LSMR on a user's vectors: the start, batches of iterations, and the results."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from mattypes.backend import Array, Operand
from mattypes.backend.counters import PROCESS
from mattypes.core import locking
from mattypes.core.operands import OperandAdapter, on_gpu, stream_scope

from ..core import counting, progress
from ..core.linear_operator import LinearOperator
from ..core.space import VectorSpace
from ..core.state import State
from .bidiagonalization import BidiagonalMethod, BidiagonalState

# Iterations after the stop change nothing, but their SpMVs take time.
_LONGEST_BATCH, _BATCHES_TO_DOUBLE = 32, 8

Monitor = Callable[[BidiagonalState], object]


class Limits(NamedTuple):
    """When a solve stops. A `conlim` of 0 sets no limit on the condition number."""

    atol: float
    btol: float
    conlim: float
    max_iterations: int


class Solution(NamedTuple):
    x: Array
    state: BidiagonalState
    variances: Array | None


def solve(
    make_method: Callable[..., BidiagonalMethod],
    A: LinearOperator,
    backend: Any,
    vectors: tuple[Any, Any],
    damp: float,
    limits: Limits,
    monitor: Monitor | None = None,
) -> Solution:
    """Minimise |b - A x|^2 + damp^2 |x - x0|^2. `vectors` are b, and x0 or None.

    `monitor` gets the state at the start and after each iteration. Arrays return on b's side.
    """
    ended: list[tuple[BidiagonalMethod, BidiagonalState]] = []

    def run(b: Operand, guess: Operand | None, x: Operand) -> None:
        with backend.active(), np.errstate(all="ignore"):
            method = make_method(A.on(space), has_guess=guess is not None)
            space.copy_in(b, method.b)
            if guess is not None:
                space.copy_in(guess, method.x0)
            with progress.task(type(method).__name__.lower()) as task:
                ended.append((method, _iterate(method, damp, limits, monitor, task)))
            if guess is not None:
                space.axpy(method.x, 1.0, method.x, method.x0)
            space.copy_out(method.x, x)
        counting.take_flops()
        PROCESS.solves += 1

    b, x0 = vectors
    with A.in_use():
        space = A.space_on(backend)
        x = OperandAdapter(backend, A.shape[::-1], A.dtype, ("b", "x0")).apply(run, b, x0, None)
    ((method, state),) = ended
    return Solution(
        x, state, None if method.variances is None else _for(b, space, method.variances)
    )


def _iterate(
    method: BidiagonalMethod,
    damp: float,
    limits: Limits,
    monitor: Monitor | None,
    task: progress.Task,
) -> BidiagonalState:
    space, limit = method.rows, min(limits.max_iterations, State.max_iterations)
    state = method.start(
        damp=damp,
        atol=limits.atol,
        btol=limits.btol,
        inverse_conlim=1 / limits.conlim if limits.conlim else 0.0,
        roundoff=float(np.finfo(space.dtype).eps) / 2,
        max_iterations=limit,
    )
    has_work = bool(limit and state.alpha and state.beta and not state.reason)
    uses_graph = has_work and space.on_gpu and method.A.capturable and method.adjoint.capturable
    launch = counting.capture(space.backend, method.iterate) if uses_graph else method.iterate
    while True:
        if state.reason < 0:
            raise ValueError(
                "A, b or x0 holds an infinity or a NaN, or the square of a norm overflows"
            )
        task.position = state.iteration, state.norm, 0.0
        if monitor:
            with progress.hidden(), locking.released_for_callback(), space.backend.as_caller():
                monitor(state)
        if state.reason or not has_work:
            return state
        count = min(state.iteration // _BATCHES_TO_DOUBLE, _LONGEST_BATCH, limit - state.iteration)
        for _ in range(max(count, 1) if uses_graph and not monitor else 1):
            launch()
        state = method.workspace.read()


def _for(b: Any, space: VectorSpace, vector: Array) -> Array:
    """A copy of the device's `vector` on the side where b is."""
    with stream_scope(space.backend, b):
        copy = (space.backend.result if on_gpu(b) else np.empty)(vector.shape, vector.dtype)
        with space.backend.active():
            space.copy_out(vector, space.operand(copy) if on_gpu(b) else copy)
    return copy
