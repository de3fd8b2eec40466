"""What `solve` returns, and what it raises."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

from ..krylov.result import Result


class Failure(NamedTuple):
    """A method that was tried, and why it was given up."""

    method: str
    cause: str

    def __str__(self) -> str:
        return f"{self.method}: {self.cause}"


class SolveError(RuntimeError):
    """No method has found an x that passes its check. `failures` has each method and its cause.

    Examples
    --------
    >>> from mattypes import solvers
    >>> solvers.solve([[1e-300]], [1e300])
    Traceback (most recent call last):
    mattypes.solvers.automatic.result.SolveError: no method solved the system. lu: x overflows...
    """

    failures: tuple[Failure, ...] = ()


class AttemptError(Exception):
    """One method has failed, and another may succeed."""

    guess: Any = None
    """The columns that it had reached, if they are worth starting from."""


class Attempt(NamedTuple):
    """What a method gives for a block of right-hand sides, once each has passed its check."""

    columns: list[Result]
    notice: str | None = None
    """The text of a warning."""
    rank: int | None = None
    factors: str | None = None


@dataclass(frozen=True, kw_only=True)
class AutomaticResult(Result):
    """The `Result` of `solve`, which also says what ran. `print` gives that as text.

    A direct solve has no `steps` and no `norms`.

    Attributes
    ----------
    method : str
        "cg", "bicgstab", "gmres", "minres", "lu", "cholesky" or "qr".
    preconditioner : str or None
        "jacobi", "multigrid", "fieldsplit" or "ilu"; None for a direct solve.
    why : str
        What the choice was based on.
    failures : tuple of (method, cause)
        The methods that were given up before this one.
    rank : int or None
        The numerical rank of A, which only a direct solve finds.
    factors : str or None
        What made a direct solve's factors. "lu" and "cholesky" turn to the QR where they must.

    Examples
    --------
    >>> from mattypes import solvers
    >>> print(solvers.solve([[2.0, 1.0], [0.0, 4.0]], [4.0, 8.0]))
    solved by lu, as the matrix is small
    |b - A x| is 0.0e+00 of |b|
    factors: LU by ...
    """

    method: str
    preconditioner: str | None
    why: str
    failures: tuple[Failure, ...]
    rank: int | None
    factors: str | None

    def __str__(self) -> str:
        steps = f" after {self.steps} iterations" if self.preconditioner else ""
        lines = [
            f"solved by {name_of(self.method, self.preconditioner)}, as {self.why}",
            f"|b - A x| is {self.relative_residual:.1e} of |b|{steps}",
            *([f"factors: {self.factors}"] if self.factors else ()),
            *(f"gave up {failure}" for failure in self.failures),
        ]
        return "\n".join(lines)


def name_of(method: str, preconditioner: str | None) -> str:
    return f"{method} with {preconditioner}" if preconditioner else method
