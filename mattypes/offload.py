"""The offload mask and its one owner, which keeps the host's and the device's copy in step."""

from __future__ import annotations

import contextlib
import dataclasses
import enum
import threading
import weakref
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from .backend import Array, Operand
from .counters import PROCESS, Counters
from .device_copy import DeviceCopy, Recipe
from .ops.csr import Csr, Pattern

_WORTH_A_THREAD = 1 << 20  # entries


class Mask(enum.Enum):
    """Which copies are current. The states are PETSc's."""

    UNALLOCATED = 0
    CPU = 1
    GPU = 2
    BOTH = 3


class Offload:
    """Both copies of one matrix. Data moves only when the stale side is read.

    The mask changes last in each step, so a step that fails can be tried again.
    """

    def __init__(self, recipe: Recipe, counters: Counters | None = None) -> None:
        self.recipe = recipe
        self.counters = counters or Counters(recipe.backend.name)
        PROCESS.device = PROCESS.device or recipe.backend.name
        self._mask = Mask.UNALLOCATED
        self._pattern: Pattern | None = None
        self._values: np.ndarray | None = None
        self._device: DeviceCopy | None = None
        self._lock = threading.RLock()
        self._trim = weakref.finalize(self, recipe.backend.trim)
        self._trim.atexit = False

    @property
    def mask(self) -> Mask:
        return self._mask

    def write_host(self, matrix: Csr) -> None:
        """Take `matrix` as the new content. The layout stays if the pattern is the old one."""
        with self._lock:
            if self._pattern is None or not self._pattern.matches(matrix.pattern):
                self._pattern, self._device = matrix.pattern, None
            self._values = matrix.values
            self._mask = Mask.CPU

    def read_pattern(self) -> Pattern:
        assert self._pattern is not None
        return self._pattern

    def read_host(self) -> Csr:
        with self._lock:
            if self._mask is Mask.GPU:
                assert self._device is not None
                backend = self.recipe.backend
                with backend.set_up():
                    self._values = backend.download(self._device.get_values(), self.counters)
                self._mask = Mask.BOTH
            return Csr(self.read_pattern(), self._values)

    def read_device(self) -> DeviceCopy:
        with self._lock:
            if self._mask is Mask.CPU:
                with self.recipe.backend.set_up():
                    self._upload(self.read_host())
                self._mask = Mask.BOTH
            assert self._device is not None
            return self._device

    @contextlib.contextmanager
    def edit_values(self) -> Iterator[Array]:
        """Read and write the values, on the device if they are current there."""
        with self._lock:
            if self._mask is Mask.CPU:
                yield self._values
                return
            device = self.read_device()
            with self.recipe.backend.set_up():
                values = device.get_values()
                yield values
                device.put_values(values)
            self._mask = Mask.GPU

    def mark_borrowed_changed(self) -> None:
        """The host copy is another library's, and that has changed it."""
        self._mask = Mask.CPU

    def upload_borrowed(self, matrix: Csr) -> None:
        """Bring the device in step with a host copy whose arrays are ours only for this call."""
        with self._lock:
            self._mask = Mask.CPU
            if self._pattern is None or not self._pattern.matches(matrix.pattern):
                self._pattern = self._device = None
            # A copy of the pattern is what the next change is compared with.
            with ThreadPoolExecutor(1) as beside, self.recipe.backend.set_up():
                copying = None
                if self._pattern is None and matrix.pattern.entries >= _WORTH_A_THREAD:
                    copying = beside.submit(matrix.pattern.copy)
                self._upload(matrix)
                if self._pattern is None:
                    self._pattern = copying.result() if copying else matrix.pattern.copy()
            self._mask = Mask.BOTH

    def _upload(self, matrix: Csr) -> None:
        backend, counters, pattern = self.recipe.backend, self.counters, matrix.pattern
        if self._device is None:
            indices = (backend.upload(a, counters) for a in (pattern.offsets, pattern.columns))
            self._device = DeviceCopy(
                self.recipe, Pattern(pattern.shape, *indices), matrix.values.dtype
            )
            counters.add("pattern_uploads")
        self._device.put_values(backend.upload(matrix.values, counters))
        counters.add("value_uploads")

    def multiply(self, x: Operand, z: Operand | None, y: Operand, transposed: bool) -> None:
        """Set y = A x + z, or the same with the transpose. z may be None, or y itself."""
        backend = self.recipe.backend
        with self._lock:
            device = self._device
            if device is None or self._mask is Mask.CPU:
                device = self.read_device()
            product = device.transposed_product if transposed else device.product
            if product is None:
                with backend.set_up():
                    product = device.update_transposed()
            backend.run(product, x, z, y, self.counters)

    def describe(self) -> str:
        layout = self.read_device().layout
        return f"{layout.name} on {self.recipe.backend.description}: {layout.describe()}"

    def stats(self) -> dict[str, Any]:
        return dataclasses.asdict(self.counters) | {"offload_mask": self._mask.name}

    def release(self) -> None:
        with self._lock:
            self._pattern = self._values = self._device = None
            self._mask = Mask.UNALLOCATED
        self._trim()
