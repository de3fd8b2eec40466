"""`KrylovMethod`: the base class of CG, GMRES and the other Krylov methods."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

from mattypes.backend import Array
from mattypes.core.options import Option

from ..core.diagonal import Diagonal
from ..core.operator import Composition, DeviceOperator
from ..core.space import VectorSpace
from ..core.state import Norm, State
from ..core.workspace import make_workspace
from .stopping import Observer, Stopping

LEFT, RIGHT = True, False
"""The values of `System.left`."""


@dataclass(frozen=True)
class System:
    """An operator, its preconditioner, and the norm in which the residual is tested."""

    space: VectorSpace
    A: DeviceOperator
    M: DeviceOperator
    norm: Norm
    left: bool
    """Whether M is applied on the left."""
    weights: Array | None = None
    """The diagonal W that makes the unpreconditioned norm |W r|."""
    softest_row_norm: float | None = None
    """Given with weights, where other rows are far stiffer."""


@dataclass(frozen=True)
class PetscInterface:
    """How a method stands in for one of PETSc's KSP types."""

    name: str
    """The value of -ksp_type."""
    like: str
    """The type of PETSc's own whose iteration counts the method has."""
    options: Sequence[Option] = ()
    ignored_options: Sequence[str] = ()
    """Flags that ask for what the method always does."""
    refused_options: Mapping[str, bool | float | Sequence[str]] = field(default_factory=dict)
    """Flags for what the method lacks, each with its harmless value or its harmless choices."""
    refused_if_complex: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """Likewise, for a PETSc with complex scalars."""
    setters: Mapping[str, Option] = field(default_factory=dict)
    """The integer options that PETSc's C functions set, by the name that those look for."""
    refused_setters: Mapping[str, tuple[type, str]] = field(default_factory=dict)
    """For other such functions: the argument's type, and what a nonzero argument asks for."""
    norm_aliases: Mapping[Norm, Norm] = field(default_factory=dict)
    """The norm that PETSc's own type really measures, where it gives that another's name."""


class KrylovMethod(ABC):
    """The vectors and the fused kernels of one method.

    The driver fills `b` and `x`, calls `start` and then `iterate`, and reads the workspace's state.
    The constructor's keywords become keywords of the method's function. The class's docstring
    becomes that function's, with the keywords that all methods share added to it.
    """

    name: ClassVar[str]
    """The name of its function in `mattypes.solvers`."""
    petsc: ClassVar[PetscInterface]
    state_type: ClassVar[type[State]]
    norms: ClassVar[Mapping[tuple[Norm, bool], int]]
    """Each pair of a norm and a side that it supports, with PETSc's priority."""
    hermitian: ClassVar[bool] = False
    """Whether it needs a Hermitian operator and preconditioner."""
    definite: ClassVar[bool] = False
    """Whether it needs a definite operator."""
    restart_cures_breakdown: ClassVar[bool] = False

    flops_per_row: int
    """In the fused kernels of one iteration."""
    scratch: tuple[Array, Array, Array]
    """Three vectors that others may overwrite between `update_x` and `start`."""
    cycle_length: int | None = None
    """The number of iterations after which it needs `restart`."""

    def __init__(self, system: System, max_sums: int) -> None:
        self.A, self.M, self.left, self.weights = system.A, system.M, system.left, system.weights
        self.space = space = system.space
        if self.weights is not None and not self.left:  # The method then solves W A x = W b.
            self.M = _undoing_weights(self.M, self.weights)
        self.workspace = make_workspace(space, self.state_type, max_sums)
        self.b, self.x = space.vectors(2)
        self.is_fused = isinstance(self.M, Diagonal)
        """Whether M is diagonal, so that the method's own kernels apply it."""
        self.d = self.M.entries if isinstance(self.M, Diagonal) else None
        """The entries of a diagonal M; None for the identity, and for any other M."""

    @classmethod
    def default_keywords(cls) -> dict[str, Any]:
        return dict(cls.__init__.__kwdefaults__ or {})

    @classmethod
    def supported_norms(cls, keywords: Mapping[str, Any]) -> Mapping[tuple[Norm, bool], int]:
        """The part of `norms` that is possible with these keywords of the constructor."""
        return cls.norms

    @classmethod
    def adapt_keywords(cls, keywords: Mapping[str, Any], max_iterations: int) -> dict[str, Any]:
        """Check the constructor's keywords, and fit them to a solve of at most this length."""
        return dict(keywords)

    @classmethod
    def keywords_from_options(cls, values: Mapping[str, Any]) -> dict[str, Any]:
        """The constructor's keywords, from the values of `petsc.options` that are set."""
        return dict(values)

    def adapt_test(self, stop: Stopping, observer: Observer) -> tuple[Stopping, Observer]:
        """The test and the observer of a solve, for a method that has rules of its own."""
        return stop, observer

    def reported_iterations(self, iterations: int, max_iterations: int) -> int:
        """The count that PETSc's own type gives for a solve of so many iterations."""
        return iterations

    @abstractmethod
    def start(self, from_zero: bool) -> None:
        """Record the norm of the first residual: that of `x`, or b itself with `x` left alone.

        A batch delays its launches, so whatever else it does must be independent of them.
        """

    @abstractmethod
    def iterate(self) -> None:
        """One iteration. Each launches the same kernels, so that one graph serves for all."""

    def restart(self) -> None:  # noqa: B027
        """Begin the next cycle, and record the residual norm again."""

    @abstractmethod
    def solution(self) -> Array:
        """The current iterate, in an array that is valid until the next iteration."""

    def update_x(self) -> None:  # noqa: B027
        """Put the current iterate in `x`. Only `start` may follow."""

    def carried_vectors(self) -> tuple[Sequence[Array], Sequence[Array]]:
        """What an iteration leaves to the next, beside x: what `update_x` needs, and the rest.

        A class that defines this itself promises that `start` and `iterate` only launch kernels,
        and that those also work on a block of columns, as workspace.cuh describes.
        """
        raise NotImplementedError

    @classmethod
    def only_launches(cls) -> bool:
        """Whether the class makes the promise of `carried_vectors`."""
        return "carried_vectors" in vars(cls)

    def plain_residual(self, from_zero: bool, r: Array) -> None:
        """r = b - A x"""
        if from_zero:
            self.space.multiply(r, None, self.b)
        else:
            self.A.residual(self.b, self.x, r)

    def one_sided_residual(self, from_zero: bool, r: Array, scratch: Array) -> None:
        """r = M (b - A x) with M on the left, and W (b - A x) with M on the right."""
        plain = self.b
        if not from_zero:
            plain = scratch if self.left or self.weights is not None else r
            self.A.residual(self.b, self.x, plain)
        if self.left:
            self.M.apply(plain, r)
        elif plain is not r:
            self.space.multiply(r, self.weights, plain)


def _undoing_weights(M: DeviceOperator, weights: Array) -> DeviceOperator:
    """M W^-1, which is diagonal if M is."""
    entries, divide = M.space.vector(), M.space.backend.xp.divide
    if isinstance(M, Diagonal):
        return Diagonal(M.space, divide(1 if M.entries is None else M.entries, weights, entries))
    return Composition(M, Diagonal(M.space, divide(1, weights, entries)))
