"""The options of sellcuda, and what it chooses where they are left open."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ...backend import Backend
from ...ops.csr import INDEX_LIMIT, Pattern
from ...options import Option

WARP = 32
_HOST_HEIGHT = 8
_LARGEST_BLOCK = 1024
_POSITIVE = range(1, INDEX_LIMIT + 1)

OPTIONS = (
    Option("slice_height", "-mat_sell_slice_height", "Rows in a slice", [2**k for k in range(9)]),
    Option("kernel", "-mat_sell_kernel", "One thread for a row, or several", ("row", "tiled")),
    Option(
        "threads_per_row",
        "-mat_sell_threads_per_row",
        "Threads that share a row",
        [2**k for k in range(6)],
    ),
    Option(
        "sort_window",
        "-mat_sell_sort_window",
        "Rows that are sorted by length together; 1 keeps their order",
        _POSITIVE,
    ),
    Option("long_row", "-mat_sell_long_row", "Longer rows are kept out of the slices", _POSITIVE),
    Option("compress", "-mat_sell_compress", "Store columns in 16 bits where they fit", bool),
)


@dataclass(frozen=True)
class Tuning:
    height: int
    threads_per_row: int
    long_row: int
    windows: tuple[int, ...]
    """The sorting windows to try, in turn, until the padding is small."""
    compress: bool


def check(settings: Mapping[str, Any]) -> None:
    kernel, threads, height = (settings[k] for k in ("kernel", "threads_per_row", "slice_height"))
    if kernel and threads and (kernel == "row") != (threads == 1):
        raise ValueError(f"the {kernel} kernel cannot have {threads} threads per row")
    if threads and height and threads * height > _LARGEST_BLOCK:
        raise ValueError(
            f"a slice height of {height} with {threads} threads per row "
            f"needs more than the {_LARGEST_BLOCK} threads of a block"
        )


def choose(backend: Backend, pattern: Pattern, settings: Mapping[str, Any]) -> Tuning:
    rows = max(pattern.shape[0], 1)
    mean_length = pattern.entries / rows
    threads = settings["threads_per_row"] or _threads_per_row(backend, rows, mean_length, settings)
    # A core is bound by its instructions, not by bytes: decoding columns would slow it down.
    on_gpu = backend.name == "cuda"
    return Tuning(
        height=settings["slice_height"] or (WARP // threads if on_gpu else _HOST_HEIGHT),
        threads_per_row=threads,
        long_row=settings["long_row"] or int(min(max(8 * mean_length, 128), 8192)),
        windows=(settings["sort_window"],) if settings["sort_window"] else (1, 256, 4096, rows),
        compress=on_gpu if settings["compress"] is None else settings["compress"],
    )


def _threads_per_row(
    backend: Backend, rows: int, mean_length: float, settings: Mapping[str, Any]
) -> int:
    """Rows are shared while the GPU has idle threads or they are very wide, but not thinly."""
    if settings["kernel"] == "row":
        return 1
    threads = 2 if settings["kernel"] == "tiled" else 1
    most = min(WARP, _LARGEST_BLOCK // (settings["slice_height"] or 1))
    while backend.name == "cuda" and threads < most:
        share = mean_length / threads
        if share < 8 or (share < 128 and 2 * rows * threads > backend.resident_threads):
            break
        threads *= 2
    return threads
