"""`System`: the arguments of one of SciPy's Krylov functions, checked, and their solve."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from ..backend import Array
from ..solvers import ConvergenceWarning, Reason, Result, Solver
from ..solvers.automatic.sizes import norm
from ..solvers.core.arguments import require_square
from ..solvers.core.conversion import device_name
from ..solvers.krylov.method import KrylovMethod
from .inputs import iteration_limit, module_of, result_type, tolerance_of, unwrapped, vector_of
from .operators import backend_for, operator_of


class System:
    """A x = b, with its guess, its preconditioner and its tolerances."""

    def __init__(self, A: Any, b: Any, x0: Any, M: Any, rtol: float, atol: float) -> None:
        self._rtol, self._atol = tolerance_of("rtol", rtol), tolerance_of("atol", atol)
        A, M = unwrapped(A), None if M is None else unwrapped(M, "M")
        require_square(A.shape)
        if M is not None and tuple(M.shape) != tuple(A.shape):
            raise ValueError(f"M has shape {tuple(M.shape)}, and A {tuple(A.shape)}")
        self.size = A.shape[0]
        b = vector_of(b, "b", self.size)
        if isinstance(x0, str) and x0 != "Mb":
            raise ValueError(f"x0 must be a vector or 'Mb', not {x0!r}")
        guess = None if x0 is None or isinstance(x0, str) else vector_of(x0, "x0", self.size)

        # As in SciPy, the precision is that of A and b. An imaginary part is never dropped.
        self.result_type = result_type(A, b)
        if result_type(M, guess).kind == "c":
            self.result_type = np.promote_types(self.result_type, np.complex64)
        dtype = np.dtype(complex) if self.result_type.kind == "c" else self.result_type
        self._backend = backend_for(b, A, M)
        self.A = operator_of(A, dtype, self._backend)
        self.M = None if M is None else operator_of(M, dtype, self._backend)
        self.b = b.astype(dtype, copy=False)
        if isinstance(x0, str):
            guess = self.b if self.M is None else self.M @ self.b
        # Zero solves a b of zeros, and a guess of zeros would only cost products.
        self.x0 = guess if guess is not None and guess.any() and b.any() else None

    def limit(self, maxiter: int | None, per_row: int) -> int:
        return iteration_limit("maxiter", maxiter, per_row * self.size)

    def b_norm(self) -> float:
        return norm(self.b)

    def solver(self, method: str | type[KrylovMethod], max_steps: int, **options: Any) -> Solver:
        """A solver with SciPy's test: the plain 2-norm of b - A x, and no limit on its growth."""
        atol, rtol = self._atol, self._rtol
        if rtol >= 1:  # Only `atol` accepts a residual as large as b.
            atol, rtol = max(atol, rtol * self.b_norm()), 0.0
        return Solver(
            method,
            self.A,
            preconditioner=self.M,
            rtol=rtol,
            atol=atol,
            dtol=math.inf,
            max_steps=max_steps,
            norm="unpreconditioned",
            device=device_name(self._backend),
            **options,
        )

    def solve(self, solver: Solver, callback: Callable[[Array], object] | None = None) -> Result:
        """Solve from `x0`. It warns only of what SciPy's `info` has no code for."""

        def on_iterate(iteration: int, norm: float, x: Array) -> None:
            assert callback is not None
            callback(self.for_user(x))

        hook = None if callback is None else on_iterate
        result, notice = solver.solve_quietly(self.b, self.x0, on_iterate=hook)
        if notice and result.reason not in (Reason.DIVERGED_MAX_IT, Reason.DIVERGED_BREAKDOWN):
            warnings.warn(notice, ConvergenceWarning, stacklevel=3)
        return result

    def for_user(self, x: Array) -> Array:
        return x.astype(self.result_type, copy=False)

    def is_hermitian(self, A: Any) -> bool:
        """Whether u^H (A v) equals (A u)^H v for two fixed random vectors."""
        xp, dtype = module_of(self.b), self.b.dtype
        parts = np.random.default_rng(0).standard_normal((2, 2, self.size))
        u, v = map(xp.asarray, parts[0] + 1j * parts[1] if dtype.kind == "c" else parts[0])
        Au, Av = A @ u, A @ v
        error = abs(complex((u.conj() * Av - Au.conj() * v).sum()))
        scale = float((abs(u) * abs(Av) + abs(Au) * abs(v)).sum())
        return error <= float(np.finfo(self.result_type).eps) ** 0.5 * scale
