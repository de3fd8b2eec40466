"""The parts that a `Hierarchy` is built from. None of them knows the others' classes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

from mattypes.backend import Array

from ..core.operator import DeviceOperator
from ..preconditioners.polynomial import Polynomial
from .aggregates import Aggregates
from .distributed import Allocate, DistributedMatrix
from .level import Level
from .partition import Partition
from .strength import Strength


class Coarsening(Protocol):
    """Chooses the nodes of the next level. New values keep them while their strength is alike."""

    def strength(self, level: Level) -> Strength:
        """On one rank it only launches kernels."""

    def aggregate(self, level: Level, strength: Strength) -> tuple[Array, Partition]:
        """The global index of each local node's aggregate, or -1; and the aggregates' ranks.

        An aggregate may have nodes on any ranks. The hierarchy may then give it to another rank.
        """


class Interpolation(Protocol):
    """Builds the prolongator of one level."""

    coarse_near_null_space: Array
    """Of shape (aggregates, the next level's block size, vectors). It outlasts the set-up."""
    is_constant: bool
    """Whether new values get the same prolongator, whose arrays then outlast the set-up."""

    @property
    def capturable(self) -> bool:
        """Whether the next `prolongator` only launches kernels, if it is on one rank."""

    def prolongator(self, level: Level, allocate: Allocate) -> DistributedMatrix:
        """The prolongator for the level's current values. Its pattern is the same each time."""


class Smoother(Protocol):
    """Builds the smoother of one level. It may keep what depends only on the level's pattern."""

    capturable: bool
    """Whether `setup` only launches kernels, so that a graph can replay it.

    It then gets a level whose matrix may have given up its entries, and must use its `operator`."""

    def setup(self, level: Level) -> Polynomial: ...


class CoarseSolver(Protocol):
    """Builds the solver of the coarsest level. It may keep what depends only on the pattern."""

    supports_large_levels: bool
    """If it does not, a coarsest level of more than `coarse_rows` rows gets only the smoother.
    A smaller level is always on one rank."""

    def setup(self, level: Level) -> DeviceOperator: ...


class Scheme(NamedTuple):
    """One way from a level to the next."""

    name: str
    coarsening: Coarsening
    interpolation: Callable[[Level, Strength, Aggregates], Interpolation]
    restriction: Callable[[Level, Strength, Aggregates], DistributedMatrix] | None = None
    """Returns the restriction's adjoint, which new values keep. The default is the prolongator."""
    keeps_weights: bool = False
    """Whether new values keep a prolongator that was computed from the old ones."""
    restricted_levels: int | None = None
    """If given, only so many levels from the finest on use `restriction`."""
    is_dense: bool = False
    """Whether its hierarchies have a high complexity and need not be symmetric. To save memory,
    coarse matrices are then lumped, and the finest level gets no copy in float32."""
    keeps_plans: bool = True
    """Whether new values keep a large level's plan of A P, which is about as large as the level."""


class Parts(NamedTuple):
    """The last two are factories, as each level has an instance of its own."""

    schemes: Sequence[Scheme]
    """Where one would make a level too dense, the next serves that level and the coarser ones."""
    smoother: Callable[[], Smoother]
    coarse_solver: Callable[[], CoarseSolver]
