"""Draws docs/benchmarks.png from the tables of docs/benchmarks.md.

python -m benchmarks.chart
"""

from __future__ import annotations

import io
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from PIL import Image

PAGE = Path(__file__).resolve().parent.parent / "docs" / "benchmarks.md"

_COLOURS, _SLOWER_COLOUR = ("#1f5fa8", "#5fb0e8"), "#c8502d"

Table = list[dict[str, str]]
"""Each row's cells, by column."""


class Panel(NamedTuple):
    title: str
    problems: list[str]
    speedups: dict[str, list[float]]
    """By the name in the legend."""


def table_under(page: str, heading: str) -> Table:
    found = re.search(rf"^#+ {heading}\n(?:(?![|#]).*\n)*((?:\|.*\n)+)", page, re.MULTILINE)
    if found is None:
        raise ValueError(f"{PAGE.name} has no table under the heading {heading!r}")
    header, _, *rows = (
        [cell.strip().replace("`", "") for cell in line.split("|")[1:-1]]
        for line in found[1].splitlines()
    )
    return [dict(zip(header, row, strict=True)) for row in rows]


def _products(page: str) -> Panel:
    rows = [row for row in table_under(page, "Our types") if row["problem"] != "mean"]
    columns = {"nonsymmetric": "autocuda", "symmetric": "autocuda, symmetric values"}
    speedups = {
        name: [float(row[column].split()[1].strip("()")) for row in rows]
        for name, column in columns.items()
    }
    title = "One product\nover the best of PETSc and cuSPARSE"
    return Panel(title, [row["problem"] for row in rows], speedups)


def _solves(page: str) -> Panel:
    rows = [row for row in table_under(page, "PETSc's own solvers") if row["speedup"]]
    problems = [f"{row['problem'].split()[0]}, {row['rows']} rows\n{row['solver']}" for row in rows]
    title = "A script's set-up and solve\nover PETSc's aijcusparse"
    return Panel(title, problems, {"": [float(row["speedup"]) for row in rows]})


def _multigrid(page: str) -> Panel:
    rows = table_under(page, "Beside AmgX")
    title = "Multigrid's set-up and solve\nover AmgX"
    speedups = [float(row["speedup"]) for row in rows]
    return Panel(title, [row["problem"] for row in rows], {"": speedups})


def _draw_panel(axes: Axes, panel: Panel) -> None:
    count = len(panel.speedups)
    height, rows = 0.76 / count, np.arange(len(panel.problems))
    for k, (name, speedups) in enumerate(panel.speedups.items()):
        colours = [_COLOURS[k] if speedup >= 1 else _SLOWER_COLOUR for speedup in speedups]
        centres = rows + (k - (count - 1) / 2) * height
        bars = axes.barh(centres, speedups, height, color=colours, label=name)
        axes.bar_label(bars, fmt="%.1f", padding=2, size=9)
    axes.axvline(1, color="0.2", linewidth=0.8, linestyle="--")
    axes.set_yticks(rows, panel.problems, size=9)
    axes.tick_params(axis="y", length=0)
    axes.invert_yaxis()
    axes.margins(x=0.12)
    axes.spines[["top", "right"]].set_visible(False)
    axes.set_title(panel.title, size=10)
    if count > 1:
        axes.legend(loc="lower left", bbox_to_anchor=(0.52, 0.25), frameon=False, handlelength=1)


def draw(page: str) -> Figure:
    figure = Figure(figsize=(11, 4.2), layout="constrained")
    panels = _solves(page), _products(page), _multigrid(page)
    for axes, panel in zip(figure.subplots(1, len(panels), sharex=True), panels, strict=True):
        _draw_panel(axes, panel)
    figure.supxlabel("speedup in float64; the dashed line is the baseline", size=10)
    return figure


def main() -> None:
    picture = io.BytesIO()
    draw(PAGE.read_text()).savefig(picture, dpi=110)
    # A palette makes the file a third of the size. Pillow comes with matplotlib.
    Image.open(picture).convert("RGB").quantize(128).save(PAGE.with_suffix(".png"), optimize=True)


if __name__ == "__main__":
    main()
