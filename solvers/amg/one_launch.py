"""Runs the cycle of the coarsest levels in one launch, as their kernels have little to do."""

from __future__ import annotations

import struct
from collections.abc import Callable

import numpy as np

from mattypes.backend import Kernel
from mattypes.backend.graphs import Launch

from ..core import counting
from ..core.space import VectorSpace
from ..preconditioners.polynomial import relax
from .spmv import block_spmv

MOST_ENTRIES = 12_000
"""Of the first such level. With more, one multiprocessor is slower than a launch for each step."""
MOST_DENSE_ROWS = 200
"""The same bound for the coarsest level, whose inverse is dense."""

run_steps = Kernel(__file__, "run_steps")
_GRID = 1, 1024
_SIZE = struct.Struct("=i4x")  # What `relax` takes before its update.
_ZERO_MATRIX = struct.Struct("=5i52x")  # A `BlockRows` with no arrays, and no x.


def in_one_launch(space: VectorSpace, work: Callable[[], None]) -> Callable[[], None]:
    """A function that does the capturable `work` of one rank, in one launch if its steps allow."""
    launches, count = counting.deferred(lambda: space.backend.record(work))
    steps = [step for launch in launches if (step := _step_of(launch))]
    if len(steps) < max(len(launches), 2):
        return work
    table = space.upload(np.frombuffer(b"".join(steps), np.uint8))

    def run() -> None:
        run_steps.launch(space.backend, space.dtype, _GRID, len(steps), table)
        count()

    return run


def _step_of(launch: object) -> bytes | None:
    if not isinstance(launch, Launch):
        return None
    if launch.name == relax.name:
        (size,) = _SIZE.unpack_from(launch.arguments)
        return _ZERO_MATRIX.pack(size, 1, 1, 1, 0) + launch.arguments[_SIZE.size :]
    return launch.arguments if launch.name == block_spmv.name else None
