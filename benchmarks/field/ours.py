"""Time our solvers. Only the public interface of release 0.1 is used, so it can be timed too."""

from __future__ import annotations

import gc
import re
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

import mattypes
from mattypes import backend, solvers

from ..memory import peak_bytes
from ..problems import csr_bytes, on_host
from . import runs
from .problems import System
from .runs import Failure, Run

_MAX_JACOBI_ITERATIONS = 10_000


class Multigrid(NamedTuple):
    run: Run
    complexity: float | None
    peak: float | None
    """The most GPU memory in use, the matrix's included, over the matrix's bytes in CSR."""
    own_peak: float | None
    """Likewise, with b, x and one cycle in place of the Krylov method."""


class OurSolvers:
    """They run on one system. The matrix and b are on the device before any time is taken."""

    def __init__(self, system: System, b: np.ndarray, device: str) -> None:
        self._system, self._device, self._backend = system, device, backend.select(device)
        self._host_b, self._b = b, self._backend.xp.asarray(b)
        self._description = ""

    def multigrid(self, rounds: int) -> Multigrid | Failure:
        self._release_memory()
        try:
            with self._uploaded() as A:
                run = runs.median_run(lambda: self._multigrid_run(A), rounds)
            return Multigrid(run, operator_complexity(self._description), *self.peaks())
        except Exception as error:  # Whatever it is, the other problems are still worth their run.
            return runs.failure_of(error)
        finally:
            self._release_memory()

    def jacobi(self, rounds: int) -> Run | Failure:
        def run(A: mattypes.Matrix) -> Run:
            M, set_up = runs.timed(lambda: solvers.jacobi(A), self._backend.synchronize)
            return Run(set_up, *self._solve(A, M, max_steps=_MAX_JACOBI_ITERATIONS))

        try:
            with self._uploaded() as A:
                return runs.median_run(lambda: run(A), rounds)
        except Exception as error:
            return runs.failure_of(error)

    def _uploaded(self) -> mattypes.Matrix:
        matrix, size = self._system.matrix, self._system.block_size
        A = mattypes.create("autocuda", matrix, block_size=size, device=self._device)
        A.mult(self._b)
        return A

    def _set_up(self, A: mattypes.Matrix) -> Any:
        return solvers.multigrid(A, coordinates=self._system.points)

    def _multigrid_run(self, A: mattypes.Matrix) -> Run:
        M, set_up = runs.timed(lambda: self._set_up(A), self._backend.synchronize)
        solve, iterations = self._solve(A, M)
        self._description = M.describe()
        new_values = self._set_up_again(A, M, 2.0)
        self._solve(A, M, factor=2.0)
        later_values = self._set_up_again(A, M, 0.5)
        self._solve(A, M)
        return Run(set_up, solve, iterations, new_values, later_values)

    def _set_up_again(self, A: mattypes.Matrix, M: Any, factor: float) -> float:
        A.scale(factor)
        A.mult(self._b)
        # Any use of M repeats its set-up, and `describe` is the one that applies no cycle.
        return runs.timed(M.describe, self._backend.synchronize)[1]

    def _solve(
        self, A: mattypes.Matrix, M: Any, factor: float = 1.0, max_steps: int = runs.MAX_ITERATIONS
    ) -> tuple[float, int]:
        """The seconds and iterations of a checked solve. A is `factor` times the system's."""
        method = solvers.cg if self._system.kind == "definite" else solvers.gmres
        # The plain 2-norm is the stop test of the peers.
        stop = {"rtol": runs.TOLERANCE, "norm": "unpreconditioned", "max_steps": max_steps}
        result, seconds = runs.timed(
            lambda: method(A, self._b, preconditioner=M, **stop), self._backend.synchronize
        )
        ending = f"{result.steps} iterations ({result.reason.name})"
        runs.require_solved(self._system.matrix, factor * on_host(result.x), self._host_b, ending)
        return seconds, result.steps

    def peaks(self) -> tuple[float | None, float | None]:
        """`Multigrid`'s two, from runs of their own, as the thread that samples would slow one."""
        if self._backend.xp is np:
            return None, None

        def apply_cycle(A: mattypes.Matrix, M: Any, factor: float) -> None:
            on_host(M @ self._b)  # The product copies b, so both b and x count.

        return self._peak(self._solve), self._peak(apply_cycle)

    def _peak(self, use: Callable[[mattypes.Matrix, Any, float], object]) -> float:
        """Of the upload and three set-ups, the last two for new values, and a `use` after each."""

        def run() -> None:
            with self._uploaded() as A:
                M = self._set_up(A)
                use(A, M, 1.0)
                for factor, product in (2.0, 2.0), (0.5, 1.0):
                    self._set_up_again(A, M, factor)
                    use(A, M, product)

        self._release_memory()
        return peak_bytes(self._backend.xp, run) / csr_bytes(self._system.matrix)

    def _release_memory(self) -> None:
        gc.collect()
        self._backend.trim()
        if self._backend.xp is not np:
            self._backend.xp.get_default_memory_pool().free_all_blocks()


def operator_complexity(description: str) -> float | None:
    found = re.search(r"operator complexity (\d+(?:\.\d+)?)", description)
    return float(found[1]) if found else None
