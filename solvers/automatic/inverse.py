"""`Inverse`: the solve with a matrix, by a method that it chooses once and keeps."""

from __future__ import annotations

import math
import numbers
import warnings
from typing import Any

import numpy as np

from mattypes.backend import Array, parse_request
from mattypes.backend.counters import Counters
from mattypes.backend.cudss import NoCudssError
from mattypes.core.matrix import state_of
from mattypes.core.operands import as_array, on_gpu, stream_scope

from ..core.complex_parts import needs_parts, side_by_side
from ..core.conversion import as_matrix, as_operator, device_name
from ..core.preconditioner import Preconditioner
from ..direct.lu import SingularMatrixError
from ..krylov.result import ConvergenceWarning, Ending, Result, of_columns, of_complex
from .direct import Direct, DirectOnHost
from .hints import Hints, hints_of
from .iterative import Iterative, set_up_preconditioner
from .plan import Choice, plan, shortcut_on_host
from .result import Attempt, AttemptError, AutomaticResult, Failure, SolveError
from .sizes import max_norm, norm
from .survey import NO_SYMMETRY, survey, symmetry_of

# A set-up refuses a matrix that does not suit it, as at a zero pivot, with a ValueError.
_FAILURES = AttemptError, ValueError, MemoryError, NoCudssError


class Inverse:
    """The solve with A, to be kept for new right-hand sides, adjoint solves and new values.

    The first solve chooses a method and sets it up. It follows the changes of a `Matrix`: new
    values keep the method and its analysis, unless they lack a symmetry that it relies on, or it
    fails. Threads may share it.

    The parameters are those of `solve`, and `may_use_host`: whether a small matrix of a GPU may be
    copied to the host and factored there. Later changes of A would not reach that copy.

    Attributes
    ----------
    matrix : Matrix
        A itself, or the copy that was made of it.
    rtol : float
        The tolerance, with its default filled in.
    plans : int
        How many times it has surveyed the matrix and listed the methods for it.

    Examples
    --------
    >>> from mattypes.solvers.automatic import Inverse
    >>> A, plan = mattypes.from_triplets("csrcuda", (2, 2), [0, 0, 1], [0, 1, 1], [2.0, 1.0, 4.0])
    >>> inverse = Inverse(A)
    >>> inverse.solve([4.0, 8.0]).x
    array([1., 2.])
    >>> plan.update([1.0, 1.0, 2.0])
    >>> inverse.solve([1.0, 5.0], adjoint=True).x, inverse.plans
    (array([1., 2.]), 1)
    """

    def __init__(
        self,
        A: Any,
        *,
        rtol: float | None = None,
        near_null_space: Any = None,
        coordinates: Any = None,
        device: str | None = None,
        may_use_host: bool = False,
    ) -> None:
        self._may_use_host = may_use_host
        self.matrix = as_matrix(A, device)
        self._state = state = state_of(self.matrix)
        self._A, self._dtype = as_operator(self.matrix), state.dtype
        self._backend: Any = state.backend
        device_number = getattr(state.backend, "number", None)
        kind, number = parse_request(device or "auto")
        if kind not in ("auto", self._backend.name) or number not in (None, device_number):
            raise ValueError(f"device is {device!r}, but A is on {device_name(self._backend)}")
        if rtol is None:
            rtol = 1e-5 if self._dtype == np.float32 else 1e-8
        if not (isinstance(rtol, numbers.Real) and 0 < float(rtol) < 1):
            raise ValueError(f"rtol must be between 0 and 1, not {rtol!r}")
        self.rtol: float = float(rtol)
        self.plans: int = 0
        self._hints: Hints = hints_of(state, near_null_space, coordinates)
        self._choices: list[Choice] = []
        """The present choice, and those that are left to try."""
        self._failures: list[Failure] = []
        self._method: Direct | DirectOnHost | Iterative | None = None
        self._preconditioner: Preconditioner | None = None
        self._diagonal: Array | None = None
        """From a survey until the set-up that follows it."""
        self._pattern_version: int = -1
        self._planned_version: int = -1
        self._checked_version: int = -1
        self._singular_version: int | None = None

    def solve(self, b: Any, *, adjoint: bool = False) -> AutomaticResult:
        """Solve A x = b, or A^H x = b with `adjoint`. The rest is as for `solvers.solve`."""
        result, notice = self.solve_quietly(b, adjoint=adjoint)
        if notice:
            warnings.warn(notice, ConvergenceWarning, stacklevel=2)
        return result

    def solve_quietly(self, b: Any, *, adjoint: bool = False) -> tuple[AutomaticResult, str | None]:
        """`solve`, which returns the text of its warning in place of giving it."""
        b_rows, x_rows = self._A.shape[::-1] if adjoint else self._A.shape
        backend = self._backend
        scope = stream_scope(backend, b) if on_gpu(b) else backend.active()
        with self._A.in_use(), scope, np.errstate(all="ignore"):
            counters = self._A.space_on(backend).counters  # It raises if A is not assembled.
            given = as_array(backend, b)
            B = _checked_columns(given, b_rows)
            parts = self._parts_of(B, counters)
            attempt = self._try_in_turn(parts, adjoint)
            is_split = needs_parts(self._dtype, B.dtype)
            dtype = np.result_type(self._dtype, np.complex64) if is_split else self._dtype
            empty = backend.result if on_gpu(b) else backend.xp.empty
            X = empty((x_rows, B.shape[1]), dtype, "F")
            endings = _gather(attempt.columns, parts, X)
            result = of_columns(endings, X if on_gpu(b) else backend.download(X.T, counters).T)[0]
            result = result if given.ndim == 2 else result.columns[0]
            return self._explained(result, attempt), attempt.notice

    def _parts_of(self, B: Array, counters: Counters) -> Array:
        """B on the device in A's type, by columns. For a real A, imaginary parts come last."""
        backend, dtype = self._backend, self._dtype
        xp = backend.xp if on_gpu(B) else np
        given = side_by_side(backend, B) if needs_parts(dtype, B.dtype) else B
        if given.dtype.kind in "fc" and not np.can_cast(given.dtype, dtype):
            least = float(np.finfo(dtype).tiny)
            if any(0 < max_norm(column) < least for column in B.T):
                raise ValueError(f"b is so small that it underflows {dtype}")
        rows = xp.ascontiguousarray(given.T, dtype)
        parts = (rows if on_gpu(B) else backend.upload(rows, counters)).T
        if not bool(backend.xp.isfinite(parts).all()):
            raise ValueError(f"b holds an infinity or a NaN, as {dtype}")
        return parts

    def _try_in_turn(self, B: Array, adjoint: bool) -> Attempt:
        self._follow_matrix()
        guess = None
        while self._choices:
            try:
                self._method = self._method or self._set_up(self._choices[0])
                if not isinstance(self._method, Iterative):
                    return self._method.attempt(B, adjoint)
                sums_to_zero = self._singular_version == self._state.version
                return self._method.attempt(B, guess, adjoint, sums_to_zero=sums_to_zero)
            except SingularMatrixError:  # b is out of range, and the factors serve other ones.
                raise
            except _FAILURES as error:
                cause, guess = str(error) or type(error).__name__, getattr(error, "guess", None)
            self._give_up(cause)  # Outside the handler, whose traceback holds the method's memory.
        failure = SolveError(f"no method solved the system. {'; '.join(map(str, self._failures))}")
        failure.failures = tuple(self._failures)
        raise failure

    def _follow_matrix(self) -> None:
        state = self._state
        if not self._choices or self._pattern_version != state.offload("a solve").pattern_version:
            self._plan([])
        elif self._checked_version != state.version:
            relies_on = self._choices[0].relies_on
            if relies_on != NO_SYMMETRY and not symmetry_of(state).implies(relies_on):
                self._plan([Failure(self._choices[0].name, "the new values are not symmetric")])
        self._checked_version = state.version

    def _plan(self, failures: list[Failure]) -> None:
        state, self._choices, self._method, self._preconditioner = self._state, [], None, None
        found = survey(state, self._hints.block_size)
        self._block_size, self._failures = found.block_size, failures
        shortcut = shortcut_on_host(found) if self._may_use_host else []
        self._choices, self._planned_version = [*shortcut, *plan(found)], state.version
        self._diagonal = found.diagonal if self._choices[0].preconditioner == "jacobi" else None
        self._pattern_version = state.offload("a solve").pattern_version
        self._singular_version = state.version if found.sums_to_zero else None
        self.plans += 1

    def _set_up(self, choice: Choice) -> Direct | DirectOnHost | Iterative:
        diagonal, self._diagonal = self._diagonal, None
        if choice.preconditioner is None:
            return (DirectOnHost if choice.on_host else Direct)(self.matrix, choice, self.rtol)
        self._preconditioner = self._preconditioner or set_up_preconditioner(
            self.matrix, choice.preconditioner, self._hints, self._block_size, diagonal
        )
        return Iterative(self.matrix, self._preconditioner, choice, self.rtol)

    def _give_up(self, cause: str) -> None:
        failed, self._method = self._choices.pop(0), None
        failure = Failure(failed.name, cause)
        if self._planned_version != self._state.version:  # The plan was for other values.
            self._plan([failure])
            self._choices = [choice for choice in self._choices if choice.name != failed.name]
            return
        self._failures.append(failure)
        if not self._choices or self._choices[0].preconditioner != failed.preconditioner:
            self._preconditioner = None

    def _explained(self, result: Result, attempt: Attempt) -> AutomaticResult:
        choice = self._choices[0]
        return AutomaticResult(
            **vars(result),
            method=choice.method,
            preconditioner=choice.preconditioner,
            why=choice.why,
            failures=tuple(self._failures),
            rank=attempt.rank,
            factors=attempt.factors,
        )


def _checked_columns(b: Array, rows: int) -> Array:
    if b.dtype.kind not in "biufc":
        raise TypeError(f"b must be a dense array of numbers, not of {b.dtype}")
    if b.ndim not in (1, 2) or len(b) != rows:
        raise ValueError(f"b has shape {b.shape}, not ({rows},) or ({rows}, k)")
    return b if b.ndim == 2 else b[:, None]


def _gather(results: list[Result], parts: Array, X: Array) -> list[Ending]:
    """Fill X. If there are twice as many `parts` of b, the second half are the imaginary ones."""
    endings, count = [], X.shape[1]
    for k in range(count):
        if len(results) == count:
            X[:, k] = results[k].x
            endings.append(Ending(results[k], None, math.nan))
        else:
            X[:, k] = results[k].x + 1j * results[count + k].x
            pair = (Ending(results[j], None, norm(parts[:, j])) for j in (k, count + k))
            endings.append(of_complex(*pair))
    return endings
