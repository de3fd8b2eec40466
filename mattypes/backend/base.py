"""`Backend`: the interface that the rest of the package has to a GPU or to the host."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, TypeAlias

import numpy as np

from .counters import Counters

Array: TypeAlias = Any
"""A NumPy or a CuPy array."""

Operand: TypeAlias = "np.ndarray | int"
"""A contiguous vector: an array on the host, or an address on the GPU."""

FusedProduct: TypeAlias = Callable[[Any, Any], None]
"""`product(x, update)` applies the `Update` of update.cuh to A x. Vectors are GPU arrays."""
Product: TypeAlias = Callable[[float, Any, float, Any, Any], None]
"""`product(alpha, x, beta, z, y)` sets y = alpha A x + beta z, and does not read z if beta is 0.

The vectors are addresses on the GPU and arrays on the host. z may be y, but x may not.
"""


class Backend(ABC):
    """A device that holds arrays and runs kernels: a GPU, or the host.

    Arrays on the device are of two kinds. Scratch arrays are those that `xp` makes inside
    `set_up()`, and must be dropped before it ends. Kept arrays come from `keep`, `empty` and
    `zeros`, and their memory is freed when they are dropped.
    """

    name: str
    """Either "cuda" or "cpu"."""
    description: str
    identity: bytes | None = None
    """The same in every process that uses this GPU. The host has none."""
    xp: Any
    """The array module: CuPy or NumPy."""
    resident_threads: int
    """The number of threads that the device can run at once."""
    cache_bytes: int
    """The size of the device's last-level cache."""

    @abstractmethod
    def active(self) -> AbstractContextManager[Any]:
        """Return the scope that launches, copies and allocations need."""

    @abstractmethod
    def set_up(self) -> AbstractContextManager[None]:
        """Return the scope for work with `xp`. It includes `active()`."""

    def as_caller(self) -> AbstractContextManager[None]:
        """Inside `active()`: return a scope that restores the user's own context and stream."""
        return nullcontext()

    def call(self, function: Callable[[Array], Any], argument: Array) -> Any:
        """Inside `active()`: call a user's `function` of a device array, and wait for its work."""
        return function(argument)

    @abstractmethod
    def keep(self, array: Array) -> Array:
        """Return a kept array with the values of `array`: a copy, or `array` if that is kept."""

    @abstractmethod
    def empty(self, shape: tuple[int, ...], dtype: Any) -> Array:
        """Return an uninitialised kept array."""

    @abstractmethod
    def zeros(self, size: int, dtype: np.dtype) -> Array:
        """Return a kept array of zeros."""

    @abstractmethod
    def address(self, array: Array) -> int:
        """Return the address of the first element of a device array."""

    def expect_kernels(self, kernels: Sequence[Any], dtype: Any) -> None:  # noqa: B027
        """These `Kernel`s, which have no macros, will soon be launched, and may be compiled now."""

    def reserve_scratch(self, size: int) -> None:  # noqa: B027
        """At the start of a set-up: reserve about `size` bytes for its scratch arrays."""

    def sharing_blocks(self, size: int, allowance: Any) -> AbstractContextManager[None]:
        """The scope of kept arrays that die together. Allocations of `size` bytes hold several.

        Before they and the scratch memory grow beyond the `memory.Allowance`, the unused is freed.
        """
        return nullcontext()

    def empty_apart(self, shape: tuple[int, ...], dtype: Any) -> Array:
        """As `empty`. Inside `sharing_blocks`, such arrays may die before the others."""
        return self.empty(shape, dtype)

    def keeping_nothing(self) -> AbstractContextManager[None]:
        """Inside a set-up: the scope in which `empty` and `zeros` make scratch arrays too."""
        return nullcontext()

    def trim_scratch(self) -> None:  # noqa: B027
        """Between the phases of a set-up: free the unused scratch memory, if there is much."""

    @abstractmethod
    def trim(self) -> None:
        """Free the memory that is cached for small arrays and for copies of host vectors."""

    @abstractmethod
    def free_bytes(self) -> int:
        """Return how much of the device's memory is free."""

    def upload(self, array: np.ndarray, counters: Counters) -> Array:
        """Return the host's `array` as a scratch array, which must not be written to."""
        return self.upload_all([array], counters)[0]

    @abstractmethod
    def upload_all(self, arrays: Sequence[np.ndarray], counters: Counters) -> list[Array]:
        """Upload several arrays in one transfer, which is faster than one transfer for each."""

    def upload_during(
        self, array: np.ndarray, counters: Counters, work: Callable[[Callable[[], Array]], None]
    ) -> None:
        """Upload `array` while `work` runs. That gets a function which waits for the copy.

        The copy is a scratch array. Its transfer has ended when this returns or raises.
        """
        copy = self.upload(array, counters)
        work(lambda: copy)

    @abstractmethod
    def download(self, array: Array, counters: Counters) -> np.ndarray:
        """Return a device array as a NumPy array. On the host the two share their memory."""

    @abstractmethod
    def run(
        self, product: Product, x: Operand, z: Operand | None, y: Operand, counters: Counters
    ) -> None:
        """Set y = A x + z. Host vectors are copied to and from the device."""

    @abstractmethod
    def apply(
        self, product: Product, alpha: float, x: Array, beta: float, z: Array, y: Array
    ) -> None:
        """Set y = alpha A x + beta z, on device arrays."""

    @abstractmethod
    def copy_in(self, source: Operand, target: Array, counters: Counters) -> None:
        """Copy a host or device vector to the device array `target`."""

    @abstractmethod
    def copy_out(self, source: Array, target: Operand, counters: Counters) -> None:
        """Copy the device array `source` to a host or device vector."""

    def counting_transfer(
        self, to_device: bool, size: int, counters: Counters
    ) -> AbstractContextManager[None]:
        """Return the scope of a transfer of `size` bytes, which logs and counts it on a GPU."""
        return nullcontext()

    def pin(self, array: np.ndarray) -> None:  # noqa: B027
        """Make `queue_copy` quick for the host's `array`, which must last until exit."""

    @abstractmethod
    def queue_copy(self, source: int, target: int, size: int) -> None:
        """Queue a copy of `size` bytes between two addresses, of the device or of the host."""

    @abstractmethod
    def mapped_zeros(self, size: int, dtype: np.dtype) -> np.ndarray:
        """Return zeros in mapped memory: a host array that kernels can read and write too."""

    @abstractmethod
    def record_event(self) -> Callable[[], None]:
        """Record an event. Return a function that waits for the work queued before the event."""

    @abstractmethod
    def synchronize(self) -> None:
        """Wait for all the work that is queued on the device."""
