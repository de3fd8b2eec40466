"""What a matrix type supplies."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from .backend import Array, Backend, Product
from .ops.csr import Pattern
from .options import Option

if TYPE_CHECKING:
    from .backend.cuda import CudaBackend
    from .backend.host import HostBackend


class Layout(ABC):
    """A matrix type: one way to lay out a pattern on a device, and the product over it.

    A layout never holds values. The framework keeps them in one array of `size` elements, and so
    refreshes, exports and transposes every type alike. Positions with no entry hold zero.
    Every method but `describe` is called inside `backend.set_up()`.
    """

    name: ClassVar[str]
    """What `-mat_type` and `create` know the type by."""
    options: ClassVar[tuple[Option, ...]] = ()
    size: int
    """The number of stored values, padding included."""

    @abstractmethod
    def __init__(
        self, backend: Backend, pattern: Pattern, dtype: np.dtype, settings: Mapping[str, Any]
    ) -> None:
        """Lay out `pattern`, whose arrays are on the device and on loan: keep what is needed."""

    @classmethod  # noqa: B027
    def check(cls, settings: Mapping[str, Any]) -> None:
        """Raise ValueError for options that contradict each other."""

    @abstractmethod
    def positions(self) -> Array:
        """Where each entry, in the pattern's order, is stored."""

    @abstractmethod
    def pattern(self) -> Pattern:
        """The pattern again, on the device."""

    @abstractmethod
    def cuda_product(self, backend: CudaBackend, values: Array) -> Product:
        """The product with `values` on a GPU."""

    @abstractmethod
    def host_product(self, backend: HostBackend, values: Array) -> Product:
        """The product with `values` on the host."""

    @abstractmethod
    def describe(self) -> str:
        """One line on what was chosen, for -ksp_view."""
