"""Counts of products and transfers, for each matrix and for the process."""

from __future__ import annotations

import ctypes
import threading
from typing import Any

_ADDING = threading.Lock()
_COUNTS = "mults", "solves", "pattern_uploads", "value_uploads", "bytes_to_device", "bytes_to_host"


class Counters(ctypes.Structure):
    """What one matrix has done. `PROCESS` holds the sum over all, and the last device used.

    It is a C struct, as compiled code counts products too.
    """

    _fields_ = tuple((name, ctypes.c_int64) for name in _COUNTS)
    mults: int

    def __init__(self, device: str | None = None) -> None:
        self.device = device

    def as_dict(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("device", *_COUNTS)}

    def add(self, name: str, amount: int = 1) -> None:
        with _ADDING:
            for counters in (self, PROCESS):
                setattr(counters, name, getattr(counters, name) + amount)

    def add_product(self, device: str) -> None:
        self.device = device
        self.mults += 1
        PROCESS.mults += 1
        # Once a product has run on a GPU, later ones on the host leave the device as "cuda".
        if PROCESS.device != "cuda":
            PROCESS.device = device


PROCESS = Counters()
