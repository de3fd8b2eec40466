"""MatMult with no Python, for an unchanged sequential matrix and CUDA vectors.

A small SpMV takes a few microseconds on the GPU, less than Python would take to launch it.
"""

from __future__ import annotations

import functools
import itertools
import sys
from typing import Any

from ..backend.counters import Counters
from ..backend.launch_table import Header
from ..core.offload import Offload
from . import capi, log
from .attachments import CONTEXT_KEY

# Loading LLVM and compiling take as long as some thousand products, so a few do without.
_PRODUCTS_BEFORE_COMPILING = 100
_PRODUCTS = itertools.count()


class CompiledMult:
    """Tells the compiled MatMult when it may multiply by a matrix, and how."""

    def __init__(self) -> None:
        self.record = capi.mult_code.Record()
        self._held: object = None
        self._has_multiplied = False

    def disable(self) -> None:
        """Call this before the device's copy changes, and after a product on the host."""
        self.record.handle, self._held, self._has_multiplied = 0, None, False

    @property
    def is_enabled(self) -> bool:
        return bool(self.record.handle)

    def note_product(self, handle: int, offload: Offload) -> None:
        """After a product in Python. The second with the same matrix enables the compiled code."""
        is_repeated, self._has_multiplied = self._has_multiplied, True
        if next(_PRODUCTS) < _PRODUCTS_BEFORE_COMPILING or not is_repeated or self.is_enabled:
            return
        backend: Any = offload.backend
        device = offload.read_device()
        if table := backend.launch_table(device.product):
            self._held = table, device
            self.enable(handle, table.header, offload.counters, 2 * offload.entries)

    def enable(self, handle: int, table: Header, counters: Counters, operations: int) -> None:
        attachment = capi.objects.composed_object(handle, CONTEXT_KEY)
        assert attachment is not None
        self.record.fill(handle, table, counters, operations * log.FLOPS_PER_OPERATION)
        self.record.publish(attachment)


@functools.cache
def address(python_mult: int) -> int:
    """The compiled MatMult. It passes all other cases on to the function `python_mult`."""
    try:
        return capi.mult_code.build(python_mult, CONTEXT_KEY, [*log.FLOPS, *log.GPU_FLOPS])
    except (ImportError, OSError) as error:  # Some systems forbid executable memory.
        notice = f"mattypes: small products will be slower, as llvmlite cannot be used: {error}"
        print(notice, file=sys.stderr, flush=True)
        return python_mult
