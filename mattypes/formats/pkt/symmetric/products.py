"""The launches of the SpMV in symmetric packets."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

from ....backend import WARP, Array, Backend, FusedProduct, Kernel, Product
from ...block_values import block_macros
from ...host_binding import bind_host
from . import limits
from .arrays import PacketArrays

_SPMV = Kernel(Path(__file__).with_name("kernels.cu"), "symmetric_pkt_spmv")
_UPDATE = Kernel(Path(__file__).with_name("fused.cu"), "symmetric_pkt_update")


def _shape(side: int, itemsize: int) -> tuple[int, int, int]:
    """The threads of a block, the blocks that should be resident, and the loads in flight."""
    words = side**2 * max(itemsize // 8, 1)
    if side == 1:
        return limits.most_rows(side) // 2, 3, 8 // words**2
    return limits.most_rows(side) // 2, 4 if words <= 9 else 2, max(18 // words, 1)


class Products:
    """`most_rows` is the most that a packet has. With `own_order`, `A.halo` is in that order."""

    def __init__(
        self, backend: Backend, A: PacketArrays, side: int, most_rows: int, *, own_order: bool
    ) -> None:
        self._backend, self.arrays, self._side = backend, A, side
        self._most_rows, self._own_order = most_rows, own_order

    def _launch(self, dtype: np.dtype) -> tuple[tuple[int, int], dict[str, int]]:
        threads, resident, in_flight = _shape(self._side, dtype.itemsize)
        macros = block_macros((self._side, self._side), WARP) | {
            "THREADS": threads,
            "RESIDENT_BLOCKS": resident,
            "IN_FLIGHT": in_flight,
            "ROUNDS": -(-self._most_rows // threads),
            "CELLS": limits.cell_count(self._side, dtype.itemsize),
            "OWN_ORDER": self._own_order,
        }
        return (len(self.arrays.packets), threads), macros

    def plain(self, values: Array) -> Product:
        if self._backend.name == "cuda":
            return self._bind(values, None)
        from . import host  # Importing Numba takes a second.

        cells = limits.cell_count(self._side, values.itemsize)
        return bind_host(host.spmv, self.arrays, self._side, cells, self._own_order, values)

    def with_dot(self, values: Array) -> tuple[Product, Array]:
        (blocks, threads), _ = self._launch(values.dtype)
        dots = self._backend.zeros(blocks * threads // WARP, np.promote_types(values.dtype, float))
        return self._bind(values, dots), dots

    def _bind(self, values: Array, dots: Array | None) -> Product:
        grid, macros = self._launch(values.dtype)
        macros["DOT"] = dots is not None
        return _SPMV.bind(self._backend, values.dtype, grid, self.arrays, values, dots, **macros)

    def with_update(self, values: Array, dtype: np.dtype) -> FusedProduct:
        grid, macros = self._launch(dtype)
        macros["SINGLE"] = values.dtype != dtype

        def launch(x: Array, update: Any) -> None:
            _UPDATE.launch(self._backend, dtype, grid, self.arrays, values, x, update, **macros)

        return launch
