"""`mattypes bench`: time SpMV on a file's matrix, with each of our types and each baseline."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ...core import registry
from .. import single_rank
from ..arguments import FILE_FLAGS, FILE_FLAGS_HELP, FORMATS_HELP, file_and_options, file_keywords
from ..output import json_document, print_table

if TYPE_CHECKING:
    from .comparison import Row

USAGE = f"""\
usage: mattypes bench FILE [options]

Times the SpMV y = A x on the matrix in FILE, with each matrix type and each installed baseline
(SciPy, PETSc, cuSPARSE). Exits with 0, with 1 if a result was wrong, and with 2 on an error.

{FORMATS_HELP}

{FILE_FLAGS_HELP}
  -mat_type <all>: a comma-separated list of the types to time
  -mattypes_device <auto>: the device for our types: auto, cuda, cuda:N or cpu
  -json: print one JSON document instead of tables"""

_LEGEND = """
Speedup is the time of the table's fastest baseline divided by the row's time.
Set-up is conversion, upload and the first SpMV."""


def main(arguments: list[str]) -> int:
    if single_rank.is_idle_rank(starts_petsc=True):
        return 0
    from ...io import read_matrix
    from ..structure import size_of
    from .comparison import Comparison, Machine
    from .workload import Workload

    as_json = "-json" in arguments
    with json_document(as_json) as document:
        file, options = file_and_options(
            "bench", arguments, "-mat_type", "-mattypes_device", *FILE_FLAGS
        )
        if file is None:
            raise ValueError("bench needs a matrix: write mattypes bench FILE")
        types = _chosen_types(options.get("-mat_type", "all"))
        machine = Machine(options.get("-mattypes_device", "auto"))
        work = Workload(read_matrix(file, **file_keywords(options)))
        facts = {"file": file, **size_of(work.matrix), "device": machine.backend.description}
        comparison, rows = Comparison(machine, work, types), []
        if not as_json:
            matrix = "{file}: {rows:,} x {columns:,}, {entries:,} {scalars} entries".format(**facts)
            print_table([("matrix", matrix), ("device", facts["device"])], width=8)
        for vectors in ("gpu", "host"):
            if not as_json:
                _print_heading(vectors, has_gpu=machine.backend.name == "cuda")
            for row in comparison.rows(vectors):
                rows.append(row)
                if not as_json:
                    _print_row(row)
        ours = [row for row in rows if not row.peer]
        if not any(row.product_seconds or row.wrong for row in ours):
            raise RuntimeError(f"none of the types could be timed: {ours[0].why_not}")
        if not as_json:
            print(_LEGEND)
        document.update(facts, results=[vars(row) for row in rows])
    return int(any(row.wrong for row in rows))


def _chosen_types(listed: str) -> list[str]:
    if listed == "all":
        return list(registry.types())
    return [registry.lookup(name).name for name in dict.fromkeys(listed.split(","))]


def _print_heading(vectors: str, *, has_gpu: bool) -> None:
    if vectors == "gpu":
        print("\nWith x and y on the GPU")
    elif has_gpu:
        print("\nWith x and y on the host: our types transfer both, the baselines use one core")
    else:
        print("\nWith x and y on the host, on one core")
    if has_gpu or vectors == "host":
        _print_line("", "through", "SpMV, us", "speedup", "set-up, ms")


def _print_row(row: Row) -> None:
    name = f"{row.name} (baseline)" if row.peer else row.name
    if row.product_seconds is None or row.set_up_seconds is None:
        print(f"  {name:<35}not timed: {row.why_not}", flush=True)
        return
    ratio = "" if row.ratio is None else f"{row.ratio:.2f}"
    product, set_up = f"{1e6 * row.product_seconds:,.1f}", f"{1e3 * row.set_up_seconds:,.2f}"
    _print_line(name, row.through, product, ratio, set_up)


def _print_line(name: str, through: str, product: str, ratio: str, set_up: str) -> None:
    print(f"  {name:<35}{through:<9}{product:>12}{ratio:>9}{set_up:>13}", flush=True)
