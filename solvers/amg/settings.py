"""The options of the multigrid."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from mattypes.core.options import Option

from ..core.registry import PRECONDITIONERS
from .smoothers import SMOOTHERS

_MOST_DENSE_ROWS = 2048


class _NamesAndPreconditioners(Sequence[str]):
    """The given names, and those of the preconditioners that are registered when it is read."""

    def __init__(self, *names: str) -> None:
        self._names = names

    def _all(self) -> list[str]:
        return list(dict.fromkeys([*self._names, *PRECONDITIONERS.names()]))

    def __len__(self) -> int:
        return len(self._all())

    def __getitem__(self, index: Any) -> Any:
        return self._all()[index]


_TABLE: list[tuple[str, str, Any]] = [
    ("coarsening", "How the levels are made", ("aggregation", "classical", "plain")),
    ("threshold", "A connection is weak below this fraction of its row's strongest", float),
    ("smoother", "The smoother of each level", _NamesAndPreconditioners(*SMOOTHERS)),
    ("sweeps", "Smoother sweeps before the coarse-grid correction, and after it", range(1, 101)),
    ("cycle", "With w, the coarse levels are visited twice", ("v", "w")),
    ("restriction", "Classical: the prolongator's adjoint, or nearly ideal", ("adjoint", "ideal")),
    ("max_weights", "Classical: the most coarse nodes that a node interpolates", range(1, 101)),
    ("aggressive_levels", "Classical: the first levels that coarsen twice as far", range(101)),
    ("max_complexity", "The bound on the operator complexity", float),
    ("coarse_solver", "The solver of the coarsest level", _NamesAndPreconditioners("dense")),
    ("coarse_rows", "A level of at most this many rows is the coarsest", range(1, 2**31)),
    ("rows_per_rank", "A coarse level has at most one rank for so many rows", range(1, 2**31)),
    ("levels", "The largest number of levels", range(1, 101)),
    ("float32", "Store the levels' matrices in float32", bool),
    ("reuse", "Keep the coarsening for new values while it fits them", bool),
]
OPTIONS = tuple(Option(name, f"-pc_amgcuda_{name}", *rest) for name, *rest in _TABLE)


@dataclass(frozen=True)
class Settings:
    """None leaves the choice to `choice.choose`, or to `precision.choose_precision`."""

    coarsening: str | None = None
    threshold: float | None = None
    smoother: str | None = None
    sweeps: int = 2
    cycle: str = "v"
    restriction: str | None = None
    max_weights: int | None = None
    aggressive_levels: int | None = None
    max_complexity: float = 4.0
    coarse_solver: str = "dense"
    coarse_rows: int = 200
    rows_per_rank: int = 5000
    levels: int = 20
    float32: bool | None = None
    reuse: bool = True

    def __post_init__(self) -> None:
        if self.max_complexity <= 1:
            raise ValueError(f"max_complexity must be above 1, not {self.max_complexity}")
        if self.coarsening not in (None, "classical") and self.asks_for_classical:
            raise ValueError(
                "the ideal restriction, max_weights and aggressive_levels belong to the classical "
                f"coarsening, and the coarsening is {self.coarsening}"
            )
        if (self.threshold or 0) > 1:
            raise ValueError(f"the threshold is a fraction, at most 1, not {self.threshold}")
        if self.coarse_solver == "dense" and self.coarse_rows > _MOST_DENSE_ROWS:
            raise ValueError(
                f"coarse_rows cannot be {self.coarse_rows} with the dense coarse solver, which "
                f"takes 1 to {_MOST_DENSE_ROWS}; choose another coarse_solver, such as qr"
            )

    @property
    def asks_for_classical(self) -> bool:
        return bool(self.restriction == "ideal" or self.max_weights or self.aggressive_levels)

    def most_owners(self, rows: int) -> int:
        """The most ranks that a coarse level of so many rows is spread over."""
        return 1 if rows <= self.coarse_rows else max(rows // self.rows_per_rank, 1)
