"""`Solver`: a Krylov method for one system, with no PETSc, which can be called many times."""

from __future__ import annotations

import contextlib
import copy
import dataclasses
import functools
import math
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from mattypes.backend import Array, Operand
from mattypes.backend.counters import PROCESS
from mattypes.core import locking
from mattypes.core.operands import OperandAdapter, shape_and_dtype

from ..core import counting, progress
from ..core.arguments import tolerance, whole_number
from ..core.diagonal import Diagonal
from ..core.linear_operator import LinearOperator
from ..core.null_space import Projected
from ..core.operator import Composition, DeviceOperator
from ..core.registry import KRYLOV_METHODS
from ..core.space import VectorSpace
from ..core.state import Reason
from . import loop, scaling
from .batch import Batch, batch_width, even_width
from .driver import Driver
from .inputs import null_space_basis, operators_of
from .iterate import Iterate
from .method import KrylovMethod, System
from .result import ConvergenceWarning, Ending, Result, summarize
from .right_hand_sides import Vectors, has_columns, is_complex_for, solve_columns
from .stopping import Observer, Stopping

OnIterate = Callable[[int, float, Array], object]


class Solver(LinearOperator):
    """A Krylov solver for one system, to be kept and called for many right-hand sides.

    Further solves reuse its vectors and its CUDA graphs until one of its matrices changes. Threads
    may share it. As a `LinearOperator` it is the inverse of A: `solver @ b` is x, and another
    solver can take it as its preconditioner.

    Parameters
    ----------
    method : str or subclass of KrylovMethod
        "cg", "bicgstab", "gmres", or another registered name.
    A : Matrix, sparse matrix, dense array, linear operator, factorisation or Solver
        A square operator. A SciPy or CuPy sparse matrix, or a dense array, is copied.
    preconditioner : str, function, or anything that A may be, optional
        An approximate inverse of A. A name, such as "jacobi" or "multigrid", is set up for A. A
        function gets r as an array of the solver's device, and returns M r.
    rtol, atol : float
        The solve has converged at a residual norm of `rtol` times that of b, or of `atol`.
    dtol : float
        It has diverged at so many times the norm of b, or of the first residual if that is larger.
    max_steps : int
        The most iterations.
    norm : {"scaled", "unpreconditioned", "preconditioned", "natural", "none"}
        The norm of the stop test. "scaled" divides each row by its 1-norm where the rows differ in
        size. "none" takes `max_steps` iterations. Not every method has every norm.
    null_space : array, optional
        Columns on the host that span the null space of A.
    monitor : callable, optional
        Called with the number and the residual norm of each iteration, in batches.
    device : {"auto", "cpu", "cuda", "cuda:N"}, optional
        Where to solve, if neither A nor the preconditioner is already on a device. By default a
        sparse matrix goes to the GPU if there is one, and functions stay where the vectors are.
    **options
        The method's own keywords, such as `restart` for "gmres".

    Examples
    --------
    >>> from mattypes import solvers
    >>> solver = solvers.Solver("cg", np.diag([1.0, 2.0]), rtol=1e-10)
    >>> [solver.solve(b).x.round(8) for b in ([1.0, 2.0], [3.0, 8.0])]
    [array([1., 1.]), array([3., 4.])]
    """

    def __init__(
        self,
        method: str | type[KrylovMethod],
        A: Any,
        *,
        preconditioner: Any = None,
        rtol: float = 1e-5,
        atol: float = 0.0,
        dtol: float = 1e4,
        max_steps: int = 10_000,
        norm: str = "scaled",
        null_space: Any = None,
        monitor: Callable[[int, float], object] | None = None,
        device: str | None = None,
        **options: Any,
    ) -> None:
        method_type = KRYLOV_METHODS.lookup(method) if isinstance(method, str) else method
        self._stop = Stopping(
            whole_number("max_steps", max_steps, 0),
            tolerance("rtol", rtol),
            max(tolerance("atol", atol), math.ulp(0)),  # A residual of zero is CONVERGED_ATOL.
            tolerance("dtol", dtol),
            reason_at_max=Reason.CONVERGED_ITS if norm == "none" else Reason.DIVERGED_MAX_IT,
            divergence_reference=max,
            has_null_space=null_space is not None,
        )
        defaults = method_type.default_keywords()
        for name in options.keys() - defaults:
            choices = ", ".join([*(Solver.__init__.__kwdefaults__ or ()), *defaults])
            raise TypeError(f"unknown setting {name!r}; the settings are {choices}")
        keywords = method_type.adapt_keywords(defaults | options, max_steps)
        pairs = {pair[0].name.lower(): pair for pair in method_type.supported_norms(keywords)}
        pairs["scaled"] = pairs["unpreconditioned"]
        if norm not in pairs:
            raise ValueError(f"norm cannot be {norm!r}; the choices are {', '.join(pairs)}")
        self._norm_and_side, self._weighs_rows = pairs[norm], norm == "scaled"
        self._make_method = functools.partial(method_type, **keywords)
        self._method: type[KrylovMethod] = method_type

        self._A, self._M, self.backend = operators_of(A, preconditioner, device)
        self.shape, self.dtype = self._A.shape, self._A.dtype
        self.matrices = self._A.matrices + (self._M.matrices if self._M else ())
        self._null_vectors = null_space_basis(null_space, self.shape[0], self.dtype)
        self._monitor = monitor
        self._idle: list[tuple[object, Driver, Projected | None]] = []
        """A solve takes a driver from here. Solves that overlap, by callbacks, each need one."""
        self._idle_batches: list[tuple[object, Batch, list[Projected | None]]] = []

    def solve(self, b: Any, x0: Any = None) -> Result:
        """Solve A x = b. A failure gives a `ConvergenceWarning`.

        Parameters
        ----------
        b : array
            The right-hand side, of shape (n,) or (n, k), on the host or on the GPU. It may be
            complex even if A is real. Each column stops by itself.
        x0 : array, optional
            The initial guess, of the shape of b. The default is zero.

        Returns
        -------
        Result
            The solution and how the solve ended. It is false after a failure.

        Examples
        --------
        >>> from mattypes import solvers
        >>> solvers.Solver("gmres", np.diag([1.0, 2.0])).solve([1.0, 2.0], x0=[1.0, 1.0]).steps
        0
        """
        result, notice = self.solve_quietly(b, x0)
        if notice:
            warnings.warn(notice, ConvergenceWarning, stacklevel=2)
        return result

    def solve_quietly(
        self, b: Any, x0: Any = None, on_iterate: OnIterate | None = None
    ) -> tuple[Result, str | None]:
        """Internal: `solve`, which returns the text of its warning in place of giving it.

        `on_iterate(iteration, norm, x)` gets a copy of each iterate after the guess, on b's side.
        """
        endings: list[Ending] = []
        is_split = is_complex_for(self.dtype, b, x0)
        # The two parts' residuals together must meet atol.
        atol = max(self._stop.atol / math.sqrt(1 + is_split), math.ulp(0))
        stop = dataclasses.replace(self._stop, atol=atol) if is_split else self._stop

        def run(*solves: Vectors) -> list[Ending]:
            with self.backend.active():
                endings.extend(self._run_all(solves, stop, on_iterate))
            counting.take_flops()
            PROCESS.solves += len(solves) // (1 + is_split)
            return endings

        with self.in_use():
            self.space_on(self.backend)  # A matrix that is not assembled is the first error.
            if is_split or has_columns(b):
                system = self.backend, self.shape[0], self.dtype
                return solve_columns(lambda solves: run(*solves), *system, b, x0)
            operands = OperandAdapter(
                self.backend, self.shape, self.dtype, ("b", "x0"), flatten=True
            )
            x = operands.apply(lambda *vectors: run(Vectors(*vectors)), b, x0, None)
        ((result, notice, _),) = endings
        return dataclasses.replace(result, x=x.reshape(shape_and_dtype(b)[0])), notice

    def on(self, space: VectorSpace) -> DeviceOperator:
        own_space = self.space_on(self.backend)
        return _InnerSolve(own_space, self._method.name, self._run, lambda: self._adjoint.on(space))

    @functools.cached_property
    def _adjoint(self) -> Solver:
        """The same solver for A^H, with the adjoint of the preconditioner."""
        if self._null_vectors and not self._method.hermitian:
            raise ValueError("a solver with a null space has an adjoint only if it is Hermitian")
        adjoint = copy.copy(self)
        adjoint._idle, adjoint._idle_batches = [], []
        if not self._method.hermitian:
            adjoint._A, adjoint._M = self._A.H, self._M and self._M.H
        return adjoint

    def _run(self, b: Operand, guess: Operand | None, x: Operand) -> tuple[Result, str | None]:
        return self._run_alone(Vectors(b, guess, x), self._stop, None)[:2]

    def _run_all(
        self, solves: Sequence[Vectors], stop: Stopping, on_iterate: OnIterate | None
    ) -> list[Ending]:
        """Callbacks get one column after another."""
        endings: list[Ending] = []
        if len(solves) == 1:
            return [self._run_alone(solves[0], stop, on_iterate)]
        with progress.task("columns") as task:
            while left := solves[len(endings) :]:
                task.name = f"from column {len(endings) + 1} of {len(solves)}"
                is_watched = self._monitor or on_iterate
                if len(left) > 1 and not is_watched and (batch := self._take_batch(len(left))):
                    _, together, projections = batch
                    each = zip(together.drivers, projections, left, strict=False)
                    endings += together.take_all([self._steps(*one, stop, None) for one in each])
                    self._idle_batches.append(batch)
                else:
                    endings.append(self._run_alone(left[0], stop, on_iterate))
        return endings

    def _run_alone(self, vectors: Vectors, stop: Stopping, on_iterate: OnIterate | None) -> Ending:
        version = self._version()
        driver, projection = self._take_driver(version)
        ending = loop.take_all(self._steps(driver, projection, vectors, stop, on_iterate))
        self._idle.append((version, driver, projection))
        return ending

    def _steps(
        self,
        driver: Driver,
        projection: Projected | None,
        vectors: Vectors,
        stop: Stopping,
        on_iterate: OnIterate | None,
    ) -> loop.Steps[Ending]:
        b, guess, x = vectors
        history: list[float] = []

        def report(first: int, norms: list[float]) -> None:
            history.extend(norms)
            for iteration, norm in enumerate(norms, first):
                if self._monitor:
                    with locking.released_for_callback(), self.backend.as_caller():
                        self._monitor(iteration, norm)
                if on_iterate and iteration:
                    current = _copy_of(iterate, on_host=isinstance(x, np.ndarray))
                    with locking.released_for_callback():
                        self.backend.call(functools.partial(on_iterate, iteration, norm), current)

        if projection:
            b = _project_out(projection, b, driver)
        iterate = Iterate(driver, b, guess)
        iterate.rescale(drop_poor_guess=not self._null_vectors)
        observer = Observer(
            report, is_prompt=bool(on_iterate), may_print=bool(self._monitor or on_iterate)
        )
        outcome = yield from loop.steps_of(iterate, stop, observer)
        ending = summarize(outcome, iterate.true_norms(), history, stop.atol)
        iterate.write_solution(x)
        return ending

    def _version(self) -> list[int]:
        return [matrix.version for matrix in self.matrices]

    def _take_driver(self, version: object) -> tuple[Driver, Projected | None]:
        """Also the projection that b needs, if the null space is the left one too."""
        with contextlib.suppress(IndexError):
            while (idle := self._idle.pop())[0] != version:
                del idle  # Its memory is free before the next is allocated.
            return idle[1:]
        return self._make_driver(self._system())

    def _take_batch(self, count: int) -> tuple[object, Batch, list[Projected | None]] | None:
        """One for some of `count` columns; None if they must be solved one by one."""
        with contextlib.suppress(IndexError):
            while (idle := self._idle_batches.pop())[0] != (self._version(), even_width(count)):
                del idle
            return idle
        if self.backend.name != "cuda":
            return None
        system, projections = self._system(), []
        width = batch_width(system, count, self._make_method.keywords.get("restart", 0))

        def make_driver(own: System) -> Driver:
            driver, projection = self._make_driver(own)
            projections.append(projection)
            return driver

        if width == 1:
            return None
        return (self._version(), width), Batch(system, width, make_driver), projections

    def _system(self) -> System:
        """It does not have the null space yet."""
        space = self.space_on(self.backend)
        A = self._A.on(space)
        M = self._M.on(space).as_preconditioner() if self._M else Diagonal(space)
        weights = A.cached(scaling.row_weights) if self._weighs_rows else None
        if weights is not None and isinstance(M, Diagonal) and M.entries is None:
            M = scaling.equilibration(A, weights, self._method)
        softest = None if weights is None else A.cached(scaling.softest_row_norm)
        norm, left = self._norm_and_side
        return System(space, A, M, norm, left, weights, softest)

    def _make_driver(self, system: System) -> tuple[Driver, Projected | None]:
        M, projection = system.M, None
        if self._null_vectors:
            M = Projected(M, self._null_vectors)
            projection = M.projection() if self._method.hermitian else None
            if projection and not self._method.definite:
                # Lanczos vectors gather rounding in the null space, on which M must stay Hermitian.
                M = Composition(M, projection)
        return Driver(self._make_method, dataclasses.replace(system, M=M)), projection


def _copy_of(iterate: Iterate, *, on_host: bool) -> Array:
    space = iterate.driver.space
    x = (np if on_host else space.backend.xp).empty(space.size, space.dtype)
    iterate.write_scaled_iterate(x if on_host else space.operand(x))
    x *= 1 / iterate.factor
    return x


def _project_out(projection: Projected, b: Operand, driver: Driver) -> Operand:
    """b less its part in the null space, in the driver's spare vector."""
    space, (scratch, *_) = projection.space, driver.method.scratch
    result, max_norm = driver.spare_vector(), driver.true_residual.max_norm
    space.copy_in(b, result)
    rounding = 10 * np.finfo(space.dtype).eps * max_norm(result)
    projection.apply(result, scratch)
    projection.apply(scratch, result)  # One pass leaves the rounding of a large part behind.
    if max_norm(result) < rounding:
        result.fill(0)
    return space.operand(result)


@dataclasses.dataclass
class _InnerSolve(DeviceOperator):
    """A whole solve as an operator.

    A preconditioner may stop short of its tolerance. Elsewhere that would be a silent error, so a
    failure warns and gives NaNs.
    """

    space: VectorSpace
    name: str
    run: Callable[[Operand, Operand | None, Operand], tuple[Result, str | None]]
    make_adjoint: Callable[[], DeviceOperator]
    is_preconditioner: bool = False
    is_exact = False

    def __post_init__(self) -> None:
        self.description = f"an inner solve by {self.name}"

    def apply(self, x: Array, y: Array) -> None:
        result, notice = self.run(self.space.operand(x), None, self.space.operand(y))
        if notice and not self.is_preconditioner:
            warnings.warn(notice, ConvergenceWarning, stacklevel=4)
            if not result:
                y.fill(np.nan)

    def adjoint(self) -> DeviceOperator:
        adjoint = self.make_adjoint()
        return adjoint.as_preconditioner() if self.is_preconditioner else adjoint

    def as_preconditioner(self) -> DeviceOperator:
        return dataclasses.replace(self, is_preconditioner=True)
