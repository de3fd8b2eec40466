"""autocuda: asks every registered type for a proposal, and delegates to the cheapest."""

from __future__ import annotations

import dataclasses
import statistics
import time
from collections.abc import Iterable

from ...core import registry
from ...core.layout import Layout, Source, make_product
from ...core.options import Option
from .. import sliced
from ..delegation import Delegating

_ROUNDS, _BATCH = 5, 4


class Automatic(Delegating):
    """Picks one of the other types, and its parameters, from the matrix's structure."""

    name = "autocuda"
    options = (
        Option(
            "timing",
            "-mat_auto_timing",
            "Build every type that makes a proposal, and keep the fastest",
            bool,
        ),
        sliced.SYMMETRIC_STORAGE,
    )

    def __init__(self, source: Source) -> None:
        candidates = (layout_type for _, layout_type in sorted(registry.types().items()))
        asked = {
            layout_type: layout_type.propose(_source_for(layout_type, source))
            for layout_type in candidates
        }
        proposals = {layout_type: proposal for layout_type, proposal in asked.items() if proposal}
        if source.settings["timing"]:
            chosen, self._reason = _fastest(source, proposals)
        else:
            layout_type = min(proposals, key=lambda layout_type: proposals[layout_type].cost)
            chosen = layout_type(_source_for(layout_type, source))
            self._reason = proposals[layout_type].reason
        self.delegate_to(chosen)

    def describe(self) -> str:
        return f"chose {self.chosen.name}, as {self._reason}; {self.chosen.describe()}"


def _source_for(layout_type: type[Layout], source: Source) -> Source:
    """Pass on those of autocuda's options that the type has too; its others are "auto"."""
    settings = {option.name: source.settings.get(option.name) for option in layout_type.options}
    return dataclasses.replace(source, settings=settings)


def _fastest(source: Source, layout_types: Iterable[type[Layout]]) -> tuple[Layout, str]:
    """Build and time each type. Return the fastest layout, and the times as text."""
    times: dict[str, float] = {}
    for layout_type in layout_types:
        layout = layout_type(_source_for(layout_type, source))
        times[layout_type.name] = _time_spmv(source, layout)
        if times[layout_type.name] == min(times.values()):
            best = layout
    ranking = ", ".join(
        f"{name} {1e6 * times[name]:.0f}" for name in sorted(times, key=times.__getitem__)
    )
    return best, f"an SpMV took, in microseconds: {ranking}"


def _time_spmv(source: Source, layout: Layout) -> float:
    """Return the median time of one SpMV, in seconds."""
    backend = source.backend
    rows, columns = source.pattern.shape
    values, x, y = (backend.xp.ones(size, source.dtype) for size in (layout.size, columns, rows))
    product = make_product(layout, backend, values)
    operands = [backend.address(v) if backend.name == "cuda" else v for v in (x, y)]
    rounds = []
    for _ in range(_ROUNDS):
        backend.synchronize()
        start = time.perf_counter()
        for _ in range(_BATCH):
            backend.run(product, operands[0], None, operands[1], source.counters)
        backend.synchronize()
        rounds.append(time.perf_counter() - start)
    return statistics.median(rounds) / _BATCH
