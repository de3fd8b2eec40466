"""Reporting, and the timing that `mattypes bench` has too."""

from __future__ import annotations

from collections.abc import Sequence

from mattypes.cli.bench.timing import check, median, once

__all__ = ["check", "median", "once", "print_table"]


def print_table(title: str, header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    print(f"\n{title}\n")
    for line in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(str, line)) + " |", flush=True)
