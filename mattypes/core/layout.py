"""The interface of a matrix type: `Layout`, the `Source` that it is built from, and `Proposal`."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from ..backend import Array, Backend, FusedProduct, Product
from ..backend.counters import Counters
from ..sparse.csr import Pattern
from .options import Option

if TYPE_CHECKING:
    from ..backend.cuda import CudaBackend
    from ..backend.host import HostBackend


@dataclass(frozen=True)
class Source:
    """The input of a `Layout`'s constructor. The framework creates it.

    Its device arrays are temporary: copy those that are needed later with `backend.keep`.

    Examples
    --------
    A type's `propose` reads its source to estimate a cost:

    >>> from mattypes.backend import counters, select
    >>> pattern = mattypes.Pattern((2, 2), np.int32([0, 2, 3]), np.int32([0, 1, 1]))
    >>> source = mattypes.Source(
    ...     select("cpu"), pattern, np.dtype(float), {}, None, lambda: None, counters.Counters()
    ... )
    >>> padded = source.pattern.shape[0] * int(source.pattern.lengths().max())
    >>> padded * (source.dtype.itemsize + 4) / source.pattern.entries  # ELLPACK's bytes per entry
    16.0
    """

    backend: Backend
    pattern: Pattern
    """The CSR pattern, on the device."""
    dtype: np.dtype
    settings: Mapping[str, Any]
    """A value for each of the type's options; None for "auto"."""
    block: tuple[int, int] | None
    """The matrix's block size, where the user or PETSc has named one."""
    mirror: Callable[[], Array | None]
    """Returns the index of (j, i) for each entry (i, j), or None if A is not bitwise symmetric."""
    counters: Counters
    """The matrix's transfer counts, to pass to `backend.upload` and `backend.download`."""
    memo: dict[Any, Any] = field(default_factory=dict)
    """Where `propose` may leave its work for the constructor. It lasts for one set-up."""


@dataclass(frozen=True)
class Proposal:
    """A type's estimate of its own cost on a matrix, by which `autocuda` chooses.

    Parameters
    ----------
    cost : float
        The lowest cost wins. It is usually the bytes that one SpMV reads per entry.
    reason : str
        Why the type suits the matrix, for `-ksp_view` and `mattypes info`.

    Examples
    --------
    >>> import mattypes
    >>> mattypes.Proposal(cost=12.0, reason="the rows have one length").cost
    12.0
    """

    cost: float
    reason: str


class Layout(ABC):
    """The base class of matrix types: a storage format for a sparsity pattern, and its SpMV.

    A layout does not own the values. The framework keeps them in one array of `size` elements, so
    it updates, exports and transposes every type in the same way. Padding holds zero. Every method
    except `describe` is called inside `backend.set_up()`. docs/adding-a-type.md has a full example.

    Parameters
    ----------
    source : Source
        The pattern to store, with the device and the settings.

    Examples
    --------
    A format for square diagonal matrices, on the host alone:

    >>> class HostDiagonal(mattypes.Layout):
    ...     name = "hostdiagonal"
    ...     def __init__(self, source):
    ...         self.size = source.pattern.shape[0]
    ...     def positions(self):
    ...         return np.arange(self.size, dtype=np.int32)
    ...     def pattern(self):
    ...         offsets = np.arange(self.size + 1, dtype=np.int32)
    ...         return mattypes.Pattern((self.size, self.size), offsets, offsets[:-1])
    ...     def host_product(self, backend, values):
    ...         def product(alpha, x, beta, z, y):
    ...             y[...] = alpha * values * x + (beta * z if beta else 0)
    ...         return product
    ...     def cuda_product(self, backend, values):
    ...         raise ValueError("hostdiagonal has no GPU kernel")
    ...     def describe(self):
    ...         return "the diagonal"
    >>> _ = mattypes.register(HostDiagonal)
    >>> mattypes.create("hostdiagonal", np.diag([2.0, 3.0]), device="cpu") @ np.ones(2)
    array([2., 3.])
    """

    name: ClassVar[str]
    """The name for `-mat_type` and `create`."""
    options: ClassVar[tuple[Option, ...]] = ()
    size: int
    """The number of stored values, padding included."""
    index_bytes: int = 0
    """The bytes of indices that one SpMV reads."""
    mirrored: bool = False
    """Whether the layout relies on `Source.mirror`. If so, a loss of symmetry rebuilds it."""

    @abstractmethod
    def __init__(self, source: Source) -> None:
        """Build the index arrays for `source.pattern`, and set `size`."""

    @classmethod  # noqa: B027
    def check(cls, settings: Mapping[str, Any]) -> None:
        """Raise ValueError if the options contradict each other.

        Parameters
        ----------
        settings : mapping
            A value for each of the type's options, by name; None for "auto".
        """

    @classmethod
    def propose(cls, source: Source) -> Proposal | None:
        """Estimate the type's cost from the pattern, or return None if the type does not suit.

        Parameters
        ----------
        source : Source
            What the constructor would be given.
        """
        return None

    @abstractmethod
    def positions(self) -> Array:
        """The index in the value array of each entry, in CSR order."""

    @abstractmethod
    def pattern(self) -> Pattern:
        """Reconstruct the CSR pattern, on the device."""

    @abstractmethod
    def cuda_product(self, backend: CudaBackend, values: Array) -> Product:
        """Return `product(alpha, x, beta, z, y)`, which sets y = alpha A x + beta z on a GPU.

        The vectors are device addresses.

        Parameters
        ----------
        backend : CudaBackend
            The GPU to launch on.
        values : cupy.ndarray
            The `size` stored values. The framework updates them in place.
        """

    @abstractmethod
    def host_product(self, backend: HostBackend, values: Array) -> Product:
        """Return the same function as `cuda_product`, for NumPy arrays on the host.

        Parameters
        ----------
        backend : HostBackend
            The host back end.
        values : numpy.ndarray
            The `size` stored values. The framework updates them in place.
        """

    def cuda_product_with_dot(
        self, backend: CudaBackend, values: Array
    ) -> tuple[Product, Array] | None:
        """Return an SpMV that is fused with a dot product, or None if the type has none.

        The matrix is square. The result is the product, and the array in which each call leaves
        double-precision partial sums of y^H x.

        Parameters
        ----------
        backend, values
            As for `cuda_product`.
        """
        return None

    def cuda_product_with_update(
        self, backend: CudaBackend, values: Array, dtype: np.dtype
    ) -> FusedProduct | None:
        """Return an SpMV that is fused with a smoother's update, or None if the type has none.

        `product(x, update)` launches a kernel that passes each row of A x to `update.store`, as
        update.cuh declares it. x is an array, and `update` a tuple of that struct's fields.

        Parameters
        ----------
        backend : CudaBackend
            The GPU.
        values : cupy.ndarray
            The `size` stored values. Those of a float64 matrix may be rounded to float32.
        dtype : numpy.dtype
            The scalar type of the matrix and the vectors.
        """
        return None

    def cuda_product_of_columns(
        self, backend: CudaBackend, values: Array, dtype: np.dtype
    ) -> FusedProduct | None:
        """Return an SpMM, or None. Without one, several columns are multiplied by a copy in CSR.

        `product(X, update)` is as that of `cuda_product_with_update`. X and `update.y` are
        two-dimensional, with any strides, and the update's other arrays are laid out as y is.

        Parameters
        ----------
        backend, values, dtype
            As for `cuda_product_with_update`.
        """
        return None

    def type_for_columns(self) -> tuple[str, int] | None:
        """Return the name of a type with an SpMM, and a block size, if that suits better than CSR.

        On a GPU, a layout with no SpMM then multiplies several columns by a copy of that type.
        """
        return None

    def own_order(self, values: Array) -> tuple[Array, Product] | None:
        """Return the permutation p and the SpMV with A[p][:, p], or None.

        A type that reorders a square matrix defines this for `Matrix.mult_permuted`.

        Parameters
        ----------
        values : array
            The `size` stored values, on the layout's device.
        """
        return None

    def own_order_with_dot(self, values: Array) -> tuple[Product, Array] | None:
        """As `cuda_product_with_dot`, for the SpMV of `own_order`.

        Parameters
        ----------
        values : cupy.ndarray
            The `size` stored values.
        """
        return None

    @abstractmethod
    def describe(self) -> str:
        """One line on the parameters that the layout has chosen, for -ksp_view."""


def make_product(layout: Layout, backend: Any, values: Array) -> Product:
    """The SpMV of `layout` with `values`, on `backend`."""
    return (layout.cuda_product if backend.name == "cuda" else layout.host_product)(backend, values)
