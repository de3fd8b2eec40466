"""The launches of the CUDA kernels for slices."""

from __future__ import annotations

import functools
import math
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ..backend import Array, Product
from ..backend.cuda import WARP, CudaBackend, addresses

if TYPE_CHECKING:
    from .slices import Slices

_FOLDER = Path(__file__).parent
_THREADS = 256


def encode(
    backend: CudaBackend, lines: Array, anchors: Array, columns: Array, *outputs: Array
) -> None:
    launch = backend.kernel(_FOLDER / "encode.cu", "encode_slices", "iiPPPPPPP", np.dtype(float))
    count = lines.size - 1
    arrays = addresses(lines, anchors, columns, *outputs)
    launch(math.ceil(count * WARP / _THREADS), _THREADS, count, columns.shape[1], *arrays)


def product(
    backend: CudaBackend,
    slices: Slices,
    values: Array,
    is_entry: Array | None,
    shape: dict[str, int],
) -> Product:
    index, places = slices.columns, slices.places or slices.columns
    team = slices.tuning.height * slices.tuning.threads_per_row
    shape = shape | {"TEAM": team, "MIRRORED": slices.places is not None}
    signature = "i" + "P" * 10 + "dPdPP"
    launch = backend.kernel(
        _FOLDER / "kernels.cu", "multiply_slices", signature, values.dtype, **shape
    )
    threads = max(_THREADS, team)
    arrays = addresses(index.slices, index.tables, index.codes, index.columns)
    arrays += addresses(places.slices, places.tables, places.codes, slices.rows, values, is_entry)
    blocks = math.ceil(len(index.slices) * team / threads)
    return functools.partial(launch, blocks, threads, slices.shape[0], *arrays)
