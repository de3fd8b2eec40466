"""The parts that a `Choice` names."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from ..core.registry import PRECONDITIONERS
from .choice import Choice
from .coarsening import MisCoarsening, PmisCoarsening
from .dense_inverse import DenseInverse
from .extended_interpolation import ExtendedInterpolation
from .ideal_restriction import ideal_restriction
from .interpolation import FilteredInterpolation, PlainInterpolation, SmoothedInterpolation
from .level_preconditioner import LevelPreconditioner
from .parts import Coarsening, CoarseSolver, Parts, Scheme
from .settings import Settings
from .smoothers import SMOOTHERS, PreconditionedSmoother

_LAST_RESORT = Scheme("plain aggregation of all neighbours", MisCoarsening(0), PlainInterpolation)
# An ideal restriction nearly doubles a level's set-up, and on coarser levels it seldom saves more
# than an iteration or two.
_IDEAL_LEVELS = 4


def parts_of(choice: Choice, settings: Settings, vectors: int) -> Parts:
    """`vectors` is the size of the near null space."""
    smoother = SMOOTHERS.get(choice.smoother) or partial(
        PreconditionedSmoother, PRECONDITIONERS.lookup(choice.smoother)
    )
    coarse_solver: Callable[[], CoarseSolver] = DenseInverse
    if settings.coarse_solver != "dense":
        coarse_solver = partial(LevelPreconditioner, PRECONDITIONERS.lookup(settings.coarse_solver))
    is_classical = choice.coarsening == "classical"
    plain = Scheme("plain aggregation", MisCoarsening(choice.threshold), PlainInterpolation)
    schemes = (
        _classical(choice, settings)
        if is_classical
        else _smoothed(choice, plain.coarsening, vectors)
    )
    schemes += plain, _LAST_RESORT
    # The later ones serve a hierarchy that is near its bound on complexity.
    schemes[1:] = (scheme._replace(keeps_plans=False) for scheme in schemes[1:])
    return Parts(schemes, partial(smoother, settings.sweeps), coarse_solver)


def _smoothed(choice: Choice, coarsening: Coarsening, vectors: int) -> list[Scheme]:
    schemes = []
    if choice.coarsening != "plain":
        # Stretched elements give thin aggregates, and each node would reach many of them.
        if vectors == 1 or not choice.is_stretched:
            schemes.append(Scheme("smoothed aggregation", coarsening, SmoothedInterpolation))
        if vectors > 1:
            name = "smoothed aggregation with a filtered prolongator"
            schemes.append(Scheme(name, coarsening, FilteredInterpolation))
    return schemes


def _classical(choice: Choice, settings: Settings) -> list[Scheme]:
    is_ideal, levels = choice.restriction == "ideal", settings.aggressive_levels or 0
    weights = " to ".join(map(str, dict.fromkeys(choice.max_weights)))
    details = [f"PMIS, aggressive up to level {levels}" if levels else "PMIS"]
    details += [f"extended+i interpolation with {weights} weights"]
    details += ["approximate ideal restriction"] * is_ideal
    scheme = partial(
        Scheme,
        interpolation=partial(ExtendedInterpolation, choice.max_weights),
        restriction=partial(ideal_restriction, choice.max_weights) if is_ideal else None,
        keeps_weights=True,
        restricted_levels=None if settings.restriction else _IDEAL_LEVELS,
        is_dense=is_ideal,
        keeps_plans=not is_ideal,
    )
    name = f"classical multigrid ({'; '.join(details)})"
    return [
        scheme(name, PmisCoarsening(choice.threshold, levels)),
        scheme("aggressive PMIS", PmisCoarsening(choice.threshold, settings.levels)),
    ]
