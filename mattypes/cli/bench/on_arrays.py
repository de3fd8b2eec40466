"""SpMV implementations that work on NumPy or CuPy arrays, with no PETSc."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import numpy as np
from scipy.sparse import csr_array

import mattypes

from ...backend import Array
from ...formats.block_detection import RowSample
from ...sparse.csr import Pattern
from .timing import Action
from .workload import Implementation, Trial, Workload

_SetUp = Callable[[Array, Array], Action]
"""Takes x and y, and returns a function that sets y = A x."""


@contextmanager
def scipy(work: Workload) -> Iterator[Trial]:
    y = work.blank_y()

    def multiply() -> None:
        nonlocal y
        y = work.matrix @ work.x

    yield Trial(lambda: multiply, lambda: y)


@contextmanager
def stand_alone(work: Workload, name: str, device: str, gpu: Any = None) -> Iterator[Trial]:
    """One of our types. The vectors are on the back end `gpu`, if one is given."""
    with ExitStack() as stack:

        def set_up(x: Array, y: Array) -> Action:
            A = stack.enter_context(mattypes.create(name, work.matrix, device=device))
            return partial(A.mult, x, y)

        yield stack.enter_context(_on_gpu(work, gpu, set_up) if gpu else _on_host(work, set_up))


def cusparse(work: Workload, gpu: Any, side: int | None = None) -> dict[str, Implementation]:
    """cuSPARSE's SpMVs in CSR and SELL, and in BSR if the `side`, given or detected, exceeds 1."""
    with gpu.active():
        from ...backend.cusparse import BSR_PRODUCTS, CSR_PRODUCTS

    matrix, side = work.matrix, side or block_side(work.matrix)

    def in_blocks(product: Callable[..., Action], x: Array, y: Array) -> Action:
        return product(matrix.tobsr((side, side)), x, y)

    set_ups: dict[str, _SetUp] = {
        name: partial(product, matrix) for name, product in CSR_PRODUCTS.items()
    }
    if side > 1:
        set_ups |= {name: partial(in_blocks, product) for name, product in BSR_PRODUCTS.items()}
    return {name: partial(_on_gpu, work, gpu, set_up) for name, set_up in set_ups.items()}


def block_side(matrix: csr_array) -> int:
    """The side of the largest square that tiles the blocks that our `bsr` type detects."""
    sample = RowSample(np, Pattern(matrix.shape, matrix.indptr, matrix.indices))
    return int(np.gcd(*sample.best_block(matrix.dtype.itemsize)))


@contextmanager
def _on_host(work: Workload, set_up: _SetUp) -> Iterator[Trial]:
    y = work.blank_y()
    yield Trial(partial(set_up, work.x, y), lambda: y)


@contextmanager
def _on_gpu(work: Workload, gpu: Any, set_up: _SetUp) -> Iterator[Trial]:
    with gpu.active():
        # Memory that an earlier trial left in the pool would make this set-up look faster.
        gpu.xp.get_default_memory_pool().free_all_blocks()
        x, y = gpu.xp.asarray(work.x), gpu.xp.asarray(work.blank_y())
        yield Trial(partial(set_up, x, y), y.get)
        gpu.xp.get_default_memory_pool().free_all_blocks()
