"""`Offload`: the host copy and the device copy of a matrix, and the only writer of their mask."""

from __future__ import annotations

import enum
import threading
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np

from ..backend import Array, Operand, Product
from ..backend.counters import PROCESS, Counters
from ..sparse.csr import ArrivingCsr, Csr, Pattern, copy_pattern, keep_pattern, same_pattern
from .dense_columns import multiply_columns
from .device_copy import DeviceCopy
from .spec import StorageSpec

_MOST_ENTRIES_TO_COPY = 1 << 20  # Of a borrowed pattern.
_LEAST_BYTES_TO_OVERLAP = 1 << 25  # Fewer values arrive before a second transfer would pay.
_SCRATCH_BYTES_PER_ENTRY = 16  # Besides its value, while a layout is built.


class Mask(enum.Enum):
    """Which copies hold the current values, as in PetscOffloadMask."""

    UNALLOCATED = 0
    CPU = 1
    GPU = 2
    BOTH = 3


class Offload:
    """Both copies of one matrix. Data moves only when the stale side is read.

    A transfer sets the mask only after it has succeeded, so a failed transfer can be retried.
    """

    def __init__(self, spec: StorageSpec, counters: Counters | None = None) -> None:
        self.spec, self.backend = spec, spec.backend
        self.counters = counters or Counters(spec.backend.name)
        PROCESS.device = PROCESS.device or spec.backend.name
        self.shape, self.entries = (0, 0), 0
        self.pattern_version = 0
        self._mask = Mask.UNALLOCATED
        self._pattern: Pattern | None = None
        """The host's pattern. If only the device has it, this is None until it is read."""
        self._values: np.ndarray | None = None
        self._device: DeviceCopy | None = None
        self._device_csr: Csr | None = None
        """The device's content as CSR, while no layout holds it. The next SpMV lays it out."""
        self.lock = threading.RLock()
        self._trim = weakref.finalize(self, spec.backend.trim)
        self._trim.atexit = False  # type: ignore[misc]

    @property
    def mask(self) -> Mask:
        return self._mask

    def _register_pattern(self, pattern: Pattern) -> bool:
        """Return whether `pattern` is new. If so, free the old layout to make room for the next."""
        if self._pattern is not None and same_pattern(self._pattern, pattern):
            return False
        self._pattern = self._device = None
        self.shape, self.entries = pattern.shape, pattern.entries
        self.pattern_version += 1
        return True

    def write_host(self, matrix: Csr) -> None:
        """Take `matrix` as the new content. The layout stays if the pattern is the old one."""
        with self.lock:
            if self._register_pattern(matrix.pattern):
                self._pattern = matrix.pattern
            self._values, self._device_csr = matrix.values, None
            self._mask = Mask.CPU

    def write_device(self, make: Callable[[], Csr], *, expect_updates: bool = False) -> None:
        """Take as the first content what `make` computes on the device."""

        def build() -> DeviceCopy:
            matrix = make()
            self._register_pattern(matrix.pattern)
            return DeviceCopy(self.spec, matrix, self.counters, expect_updates=expect_updates)

        with self.lock, self.backend.set_up():
            self._device = build()
        self._mask = Mask.GPU

    def write_device_csr(self, matrix: Csr) -> None:
        """Take persistent device arrays as the first content, or as new values of the pattern."""
        with self.lock:
            if self._mask is Mask.UNALLOCATED:
                self._register_pattern(matrix.pattern)
            self._device_csr, self._mask = matrix, Mask.GPU

    def write_device_values(self, make: Callable[[], Array]) -> None:
        """Take what `make` computes on the device as the new values of the same pattern."""
        with self.lock:
            with self.backend.set_up():
                values = make()
                self._set_values(self._device or self.read_device(), values)
            self._device_csr, self._mask = None, Mask.GPU

    def read_pattern(self) -> Pattern:
        with self.lock:
            if self._pattern is None:
                with self.backend.set_up():
                    self._pattern = self._download_pattern()
            return self._pattern

    def _download_pattern(self) -> Pattern:
        pattern, backend = self._device_pattern(), self.backend
        offsets = backend.download(pattern.offsets, self.counters)
        return Pattern(pattern.shape, offsets, backend.download(pattern.columns, self.counters))

    def read_host(self) -> Csr:
        with self.lock:
            pattern = self.read_pattern()
            if self._mask is Mask.GPU:
                backend = self.backend
                with backend.set_up():
                    self._values = backend.download(self.read_device_values(), self.counters)
                self._mask = Mask.BOTH
            return Csr(pattern, self._values)

    def read_device(self, transposed: bool = False) -> DeviceCopy:
        with self.lock:
            if self._mask is Mask.CPU:
                with self.backend.set_up():
                    self._upload_to_layout(self.read_host())
                self._mask = Mask.BOTH
            if self._device_csr is not None:
                with self.backend.set_up():
                    self._store_in_layout(self._device_csr)
                self._device_csr = None
            assert self._device is not None
            return self._device.transposed() if transposed else self._device

    def _store_in_layout(self, matrix: Csr) -> None:
        if self._device is None:
            self._device = DeviceCopy(self.spec, matrix, self.counters)
        else:
            self._set_values(self._device, matrix.values)

    def _set_values(self, device: DeviceCopy, values: Array) -> None:
        device = device.writable()
        device.set_values(values)
        self._device = device

    def _device_pattern(self) -> Pattern:
        if self._device_csr:
            return self._device_csr.pattern
        return (self._device or self.read_device()).layout.pattern()

    def read_device_values(self, *, keep_positions: bool = False) -> Array:
        """The values in CSR order, read-only. Call this inside `backend.set_up()`.

        With `keep_positions`, the layout's index map is kept for the next call.
        """
        with self.lock:
            self._upload_csr_if_absent()
            return (
                self._device_csr.values
                if self._device_csr
                else self.read_device().get_values(keep_positions)
            )

    def read_device_csr(self, *, keep_positions: bool = False) -> Csr:
        """The matrix as CSR, without building a layout. Call this inside `backend.set_up()`."""
        with self.lock:
            values = self.read_device_values(keep_positions=keep_positions)
            return Csr(self._device_pattern(), values)

    def _upload_csr_if_absent(self) -> None:
        """Upload the matrix as CSR, if the device has no copy yet."""
        if self._mask is Mask.CPU and self._device is None:
            backend, matrix = self.backend, self._upload(self.read_host())
            self._device_csr = Csr(
                keep_pattern(backend, matrix.pattern), backend.keep(matrix.values)
            )
            self._mask = Mask.BOTH

    def scale(self, factor: Any) -> None:
        """Multiply the values, on the device if they are current there."""
        with self.lock:
            if self._mask is Mask.CPU:
                self._values = self._values * factor
            elif factor == 0 or not np.isfinite(factor):  # The symmetry or the padding may change.
                self.write_device_values(lambda: self.read_device().get_values() * factor)
            else:
                with self.backend.set_up():
                    scaled = (source := self.read_device()).writable()
                    scaled.set_multiple(source, factor)
                self._device, self._mask = scaled, Mask.GPU

    def mark_borrowed_changed(self) -> None:
        """Record that the host copy, which another library owns, has changed."""
        self._mask = Mask.CPU

    def adopt_borrowed(self, on_device: Csr, spec: StorageSpec) -> None:
        """Take kept arrays of the device that hold the same matrix as the borrowed host copy."""
        with self.lock:
            self._pattern = None
            self._register_pattern(on_device.pattern)
            self.spec, self._device_csr, self._mask = spec, on_device, Mask.BOTH

    def upload_borrowed(self, matrix: Csr, spec: StorageSpec) -> None:
        """Update the device from a host copy whose arrays are valid only during this call."""
        with self.lock:
            pattern = matrix.pattern
            may_be_same = (self.shape, self.entries) == (pattern.shape, pattern.entries)
            if may_be_same and (self._device or self._device_csr):
                self.read_pattern()
            self._mask, self._device_csr = Mask.CPU, None
            if spec != self.spec:
                self.spec, self._device = spec, None
            self._register_pattern(pattern)
            with self.backend.set_up():
                self._upload_to_layout(matrix)
            # The next change is compared with this pattern. Copying a large one to new pages takes
            # longer than the upload, so it is read from the layout if a change ever comes.
            if self._pattern is None and pattern.entries <= _MOST_ENTRIES_TO_COPY:
                self._pattern = copy_pattern(pattern)
            self._mask = Mask.BOTH

    def _upload_to_layout(self, matrix: Csr) -> None:
        """A large matrix's pattern goes first, and is laid out while the values travel."""
        backend, counters, values = self.backend, self.counters, matrix.values
        if self._device is not None or values.nbytes < _LEAST_BYTES_TO_OVERLAP:
            self._store_in_layout(self._upload(matrix))
            return
        self._reserve_scratch(matrix)
        indices = backend.upload_all((matrix.pattern.offsets, matrix.pattern.columns), counters)
        pattern = Pattern(matrix.pattern.shape, *indices)
        counters.add("pattern_uploads")
        backend.upload_during(
            values,
            counters,
            lambda arrived: self._store_in_layout(ArrivingCsr(pattern, values.dtype, arrived)),
        )
        counters.add("value_uploads")

    def _reserve_scratch(self, matrix: Csr) -> None:
        size = matrix.values.nbytes + _SCRATCH_BYTES_PER_ENTRY * matrix.pattern.entries
        self.backend.reserve_scratch(size)

    def _upload(self, matrix: Csr) -> Csr:
        """Upload `matrix`. If a layout already holds the pattern, upload only the values."""
        backend, counters, pattern = self.backend, self.counters, matrix.pattern
        if self._device is None:
            self._reserve_scratch(matrix)
            arrays = matrix.values, pattern.offsets, pattern.columns
            values, *indices = backend.upload_all(arrays, counters)
            pattern = Pattern(pattern.shape, *indices)
            counters.add("pattern_uploads")
        else:
            values = backend.upload(matrix.values, counters)
        counters.add("value_uploads")
        return Csr(pattern, values)

    def multiply(self, x: Operand, z: Operand | None, y: Operand, transposed: bool) -> None:
        """Set y = A x + z, or the same with the transpose. z may be None, or y itself."""
        with self.lock:
            device = self._device
            if device is None or transposed or self._device_csr or self._mask is Mask.CPU:
                device = self.read_device(transposed)
            self.backend.run(device.product, x, z, y, self.counters)

    def multiply_columns(self, X: Array, Y: Array, transposed: bool) -> bool:
        """Set Y = A X, or the same with the transpose, unless an SpMV for each column is quicker.

        Both arrays are on the host or both on the device, and they do not overlap.
        """
        with self.lock:
            product = self.read_device(transposed).product_of_columns(X.shape[1])
            if product:
                multiply_columns(self.backend, product, X, Y, self.counters)
            return bool(product)

    def own_order(self) -> tuple[Array, Product] | None:
        """The layout's permutation, on the device, and the SpMV with the permuted matrix."""
        with self.lock:
            return self.read_device().own_order()

    def stats(self) -> dict[str, Any]:
        with self.lock:
            return self.counters.as_dict() | {"offload_mask": self._mask.name}

    def release(self) -> None:
        with self.lock:
            self._pattern = self._values = self._device = self._device_csr = None
            self._mask = Mask.UNALLOCATED
        self._trim()
