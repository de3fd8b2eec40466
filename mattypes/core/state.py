"""The lifecycle of a matrix, and the interface through which the package's own code reads one.

A `Matrix` is the public wrapper of a `MatrixState`, which `matrix.state_of` returns.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import Any

import numpy as np

from ..backend import Array, Backend, Operand
from ..sparse import triplets
from ..sparse.conversion import to_csr
from ..sparse.csr import Csr
from ..sparse.diagonal import diagonal_blocks
from . import locking
from .offload import Mask, Offload
from .spec import StorageSpec


class SharedStorage:
    """What a matrix shares with its transposed views."""

    def __init__(self, offload: Offload, dtype: np.dtype, *, assembled: bool) -> None:
        self.offload, self.dtype, self.assembled = offload, dtype, assembled
        self.lock = locking.MatrixLock(offload.lock)
        self.pending: list[triplets.Triplets] = []
        """The triplets that the next `assemble` applies."""
        self.version = 0
        self.listeners: list[weakref.WeakMethod[Callable[[], None]]] = []
        self.destroyed = False


class MatrixState:
    """A matrix, or a transposed view of one.

    The caller holds `lock` for every method, through `locking.hold`, and names the lock as `edited`
    for a method that changes the matrix. Reading a property needs no lock.
    """

    def __init__(
        self, shared: SharedStorage, *, is_view: bool = False, transposed: bool = False
    ) -> None:
        self.shared = shared
        self.transposed = transposed
        """Whether this matrix is the transpose of what the offload stores."""
        self.dtype, self.lock = shared.dtype, shared.lock
        self._is_view = is_view
        self._destroyed = False

    @classmethod
    def from_csr(cls, spec: StorageSpec, source: Csr, *, assembled: bool = True) -> MatrixState:
        """A matrix that takes over the host arrays of `source`."""
        offload = Offload(spec)
        offload.write_host(source)
        return cls(SharedStorage(offload, source.values.dtype, assembled=assembled))

    @classmethod
    def from_offload(cls, offload: Offload, dtype: np.dtype) -> MatrixState:
        """The assembled matrix that `offload` holds."""
        return cls(SharedStorage(offload, dtype, assembled=True))

    @property
    def shape(self) -> tuple[int, int]:
        rows, columns = self.shared.offload.shape
        return (columns, rows) if self.transposed else (rows, columns)

    @property
    def spec(self) -> StorageSpec:
        """The type, options, back end and block size, as this view shows them."""
        spec = self.shared.offload.spec
        return spec.transposed() if self.transposed else spec

    @property
    def backend(self) -> Backend:
        return self.shared.offload.backend

    @property
    def block(self) -> tuple[int, int] | None:
        """The block size, if one was given."""
        return self.spec.block

    @property
    def version(self) -> int:
        """A counter that every change of the values or the pattern increases.

        The offload's `pattern_version` counts the changes of the pattern alone.
        """
        return self.shared.version

    def check_alive(self) -> None:
        if self._destroyed or self.shared.destroyed:
            raise RuntimeError("the matrix has been destroyed")

    def offload(self, operation: str) -> Offload:
        """The storage of an assembled matrix. Otherwise the error names `operation`."""
        self.check_alive()
        if not self.shared.assembled:
            raise RuntimeError(f"{operation} needs an assembled matrix: call assemble() first")
        return self.shared.offload

    def transposed_view(self) -> MatrixState:
        self.check_alive()
        return MatrixState(self.shared, is_view=True, transposed=not self.transposed)

    def mark_changed(self) -> None:
        """Record a change that the caller has written to the offload."""
        self.shared.version += 1
        for reference in self.shared.listeners:
            if listener := reference():
                listener()

    def on_change(self, listener: Callable[[], None]) -> None:
        """Call the bound method `listener` after each change, for as long as its object lives.

        This is for code that cannot compare `version` before each use, such as PETSc's solvers.
        """
        others = [each for each in self.shared.listeners if each() not in (None, listener)]
        self.shared.listeners = [*others, weakref.WeakMethod(listener)]

    def set_values(self, rows: Any, columns: Any, values: Any, *, add: bool) -> None:
        """Check host triplets, and queue them for `assemble`."""
        values = triplets.cast(values, self.dtype, "a value")
        rows, columns, values = triplets.broadcast(rows, columns, values)
        triplets.check_inside(np, self.shape, (rows, columns, values))
        if self.transposed:
            rows, columns = columns, rows
        if values.size:
            indices = triplets.linear_indices(self.shared.offload.shape, rows, columns)
            self.shared.pending.append(triplets.Triplets(indices, values.copy(), add))
        self.shared.assembled = False

    def assemble(self) -> None:
        self.check_alive()
        shared = self.shared
        if shared.pending:
            shared.offload.write_host(triplets.merge(shared.offload.read_host(), shared.pending))
            shared.pending.clear()
            self.mark_changed()
        shared.assembled = True

    def scale(self, factor: complex) -> None:
        scalar = triplets.cast(factor, self.dtype, "the factor")
        if scalar.ndim:
            raise TypeError(f"the factor must be one number, not an array of shape {scalar.shape}")
        self.offload("scale").scale(scalar[()])
        self.mark_changed()

    def zero_entries(self) -> None:
        offload = self.offload("zero_entries")
        pattern = offload.read_pattern()
        offload.write_host(Csr(pattern, np.zeros(pattern.entries, self.dtype)))
        self.mark_changed()

    def replace(self, content: Csr) -> None:
        """Take the host matrix `content`, of the same shape, as the new pattern and values."""
        if self.transposed:
            content = to_csr(content.to_scipy().T)
        self.offload("an edit").write_host(content)
        self.mark_changed()

    def multiply(self, x: Operand, z: Operand | None, y: Operand) -> None:
        """Set y = A x + z and count the product. The caller has checked the operands."""
        offload = self.shared.offload
        offload.multiply(x, z, y, self.transposed)
        offload.counters.add_product(offload.backend.name)

    def multiply_columns(self, X: Array, Y: Array) -> bool:
        """As `Offload.multiply_columns`. Each column counts as a product."""
        offload = self.shared.offload
        is_done = offload.multiply_columns(X, Y, self.transposed)
        for _ in range(X.shape[1] * is_done):
            offload.counters.add_product(offload.backend.name)
        return is_done

    def diagonal(self) -> np.ndarray:
        offload = self.offload("diagonal")
        if offload.mask is not Mask.GPU:
            return offload.read_host().to_scipy().diagonal()
        backend = offload.backend
        with backend.set_up():
            blocks = diagonal_blocks(backend.xp, offload.read_device_csr(), 1)
            return backend.download(blocks.ravel(), offload.counters)

    def scipy_view(self, operation: str) -> Any:
        """The host copy as a SciPy matrix that shares its arrays."""
        matrix = self.offload(operation).read_host().to_scipy()
        return matrix.T if self.transposed else matrix

    def copy(self, spec: StorageSpec, operation: str) -> MatrixState:
        """An independent matrix, made where the values are current.

        If both copies are current, a transpose is made on the device and any other on the host.
        """
        offload = self.offload(operation)
        if offload.mask is Mask.CPU or (offload.mask is Mask.BOTH and not self.transposed):
            return MatrixState.from_csr(spec, to_csr(self.scipy_view(operation)))
        copy = Offload(spec)
        copy.write_device(lambda: offload.read_device().to_csr(self.transposed))
        return MatrixState.from_offload(copy, self.dtype)

    def stats(self) -> dict[str, Any]:
        return self.shared.offload.stats()

    def destroy(self) -> None:
        self._destroyed = True
        if not self._is_view and not self.shared.destroyed:
            self.shared.destroyed = True
            self.shared.pending.clear()
            self.shared.offload.release()

    def __repr__(self) -> str:
        (rows, columns), name = self.shape, self.spec.layout_type.name
        return f"<{rows} x {columns} {name} matrix of {self.dtype} on {self.backend.name}>"
