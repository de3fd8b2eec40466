"""`DeviceOperator`: a matrix, a preconditioner or a solver, as the methods apply it."""

from __future__ import annotations

import copy
import functools
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

from mattypes.backend import Array, FusedProduct
from mattypes.sparse.csr import INDEX_LIMIT, INDEX_MARGIN

from . import vector_kernels
from .columns import Apply, one_by_one, staged
from .space import VectorSpace

MOST_COLUMNS = 32
"""A wider block is taken in parts, as the workspace grows with it and the gain does not."""
_KEPT_WIDTHS = 3
_DERIVED = "kept_adjoint", "_for_blocks"


class DeviceOperator(ABC):
    """A linear map y = A x between vectors of one device.

    A subclass sets `space` and `description`, and writes `apply` and `adjoint`. Every method needs
    `backend.active()`, and is collective on several ranks.

    Examples
    --------
    >>> from mattypes import solvers
    >>> class Halve(solvers.DeviceOperator):
    ...     description = "half of the identity"
    ...     def __init__(self, space):
    ...         self.space = space
    ...     def apply(self, x, y):
    ...         self.space.axpy(y, 0.5, x)
    ...     def adjoint(self):
    ...         return self
    """

    space: VectorSpace
    """The space of y."""
    description: str
    """What the operator is and where it runs, for -ksp_view."""
    capturable = False
    """True promises that `apply` only launches kernels, the same ones each time, so that a CUDA
    graph can replay it. A graph would leave out CuPy's operations, copies and messages."""
    is_exact = True
    """Whether rounding is the only error of `apply`."""
    advice: str | None = None
    """What the user may try, if a solve with this preconditioner fails."""

    @property
    def domain(self) -> VectorSpace:
        """The space of x."""
        return self.space

    @abstractmethod
    def apply(self, x: Array, y: Array, /) -> None:
        """Set y = A x.

        Parameters
        ----------
        x : array
            A vector of `domain`, which must not be changed.
        y : array
            A vector of `space`. It is not x.
        """

    @abstractmethod
    def adjoint(self) -> DeviceOperator:
        """The operator A^H. It may be costly to make, and must hold no reference to this one."""

    @functools.cached_property
    def kept_adjoint(self) -> DeviceOperator:
        """`adjoint()`, made once."""
        adjoint = self.adjoint()
        adjoint.advice = self.advice
        # A cycle of references would keep the device's memory until the garbage collector ran.
        return copy.copy(adjoint) if adjoint is self else adjoint

    def drop_adjoint(self) -> None:
        """Forget `kept_adjoint` and the like, after this operator's arrays got new values."""
        for name in _DERIVED:
            vars(self).pop(name, None)

    def __copy__(self) -> Any:
        """A copy is made to be changed, so it does not share the adjoint."""
        duplicate = object.__new__(type(self))
        vars(duplicate).update({k: v for k, v in vars(self).items() if k not in _DERIVED})
        return duplicate

    def transpose(self) -> DeviceOperator:
        """The operator A^T."""
        return conjugate(self.kept_adjoint)

    def apply_block(self, X: Array, Y: Array) -> None:
        """Y = A X for n x k blocks of any strides. Contiguous rows are the quickest."""
        for first in range(0, X.shape[1], MOST_COLUMNS):
            x, y = X[:, first : first + MOST_COLUMNS], Y[:, first : first + MOST_COLUMNS]
            kept, width = vars(self).setdefault("_for_blocks", {}), x.shape[1]
            if apply := kept.pop(width, None) or self._for_widened(width):
                kept[width] = apply
                if len(kept) > _KEPT_WIDTHS:
                    del kept[next(iter(kept))]
            (apply or self.for_block(width))(x, y)

    def for_block(self, width: int) -> Apply:
        """`apply_block` for `width` columns, with its own workspace. It is as capturable."""
        return self._for_widened(width) or staged(one_by_one(self.apply), self.space, by_rows=False)

    def _for_widened(self, width: int) -> Apply | None:
        fits = width * max(self.space.size, self.domain.size) < INDEX_LIMIT - INDEX_MARGIN
        if width > 1 and fits and (wide := self.widened(width)):
            return staged(lambda X, Y: wide.apply(X.ravel(), Y.ravel()), self.space, by_rows=True)
        return None

    def widened(self, width: int) -> DeviceOperator | None:
        """The Kronecker product of A and an identity, if that is quicker than `width` calls.

        Its vectors are blocks of `width` columns, stored by rows. It must hold no reference to
        this operator.
        """
        return None

    def residual(self, b: Array, x: Array, r: Array) -> None:
        """Set r = b - A x.

        Parameters
        ----------
        b, x : array
            Vectors of `space` and of `domain`.
        r : array
            A vector of `space`. It is neither b nor x.
        """
        self.apply(x, r)
        self.space.axpy(r, -1.0, r, b)

    def as_preconditioner(self) -> DeviceOperator:
        """The operator to use where an approximate result does no harm."""
        return self

    def with_dot(self) -> tuple[Callable[[Array, Array], None], Array] | None:
        """A fused `apply`, and the array in which it leaves terms whose sum is y^H x."""
        return None

    def with_update(self) -> FusedProduct | None:
        """A function of x and an `Update`, which does both in one kernel."""
        return None

    def reordered(self) -> tuple[Array, DeviceOperator] | None:
        """A symmetric permutation under which `apply` is faster, and the permuted operator.

        Only the products of that operator are in the new order.
        """
        return None

    def row_norms(self) -> Array | None:
        """The 1-norm of each row, or None if the entries are unknown. Needs `backend.set_up()`."""
        return None

    def magnitudes(self) -> Callable[[Array], Array]:
        """The map from a real vector x to |A| x, on one rank. Needs `backend.set_up()`."""
        raise TypeError(f"the entries of this operator are unknown: {self.description}")

    def diagonal_blocks(self, block_size: int) -> Array:
        """The local diagonal blocks, of shape (count, block_size, block_size).

        Needs `backend.set_up()`.

        Parameters
        ----------
        block_size : int
            The rows of a block. It divides the number of local rows.
        """
        raise TypeError(f"the entries of this operator are unknown: {self.description}")

    def diagonal(self) -> Array:
        """The local part of the diagonal. Needs `backend.set_up()`."""
        return self.diagonal_blocks(1).ravel()

    def cached(self, compute: Callable[[Any], Array | None]) -> Array | None:
        """`compute(self)`. A matrix keeps the result until its values change."""
        return compute(self)


class SparseOperator(DeviceOperator):
    """An operator whose SpMV can also add to a vector."""

    capturable = True

    @abstractmethod
    def multiply_add(self, alpha: float, x: Array, beta: float, z: Array, y: Array) -> None:
        """y = alpha A x + beta z. z may be y, and is not read if beta is 0."""

    @abstractmethod
    def adjoint(self) -> SparseOperator:
        """The operator A^H."""

    def apply(self, x: Array, y: Array) -> None:
        self.multiply_add(1.0, x, 0.0, y, y)

    def residual(self, b: Array, x: Array, r: Array) -> None:
        self.multiply_add(-1.0, x, 1.0, b, r)


def conjugate(A: Any) -> Any:
    """The operator conj(A), which is A itself if the scalars are real."""
    if isinstance(A, _Conjugate):
        return A.original
    return _Conjugate(A) if A.space.is_complex else A


class _Conjugate(SparseOperator):
    """Applies conj(A) x as conj(A conj(x))."""

    def __init__(self, original: DeviceOperator) -> None:
        self.original, self.space = original, original.space
        self.description = original.description
        self.capturable, self.is_exact = original.capturable, original.is_exact
        self._x, self._y = original.domain.vector(), original.space.vector()

    @property
    def domain(self) -> VectorSpace:
        return self.original.domain

    def multiply_add(self, alpha: float, x: Array, beta: float, z: Array, y: Array) -> None:
        space = self.space
        space.run(vector_kernels.take_conjugate, self._x, x)
        self.original.apply(self._x, self._y)
        space.run(vector_kernels.take_conjugate, self._y, self._y)
        if beta:
            space.axpy(y, beta, z)
        space.axpy(y, alpha, self._y, y if beta else None)

    def adjoint(self) -> Any:
        return self.original.transpose()

    def row_norms(self) -> Array | None:
        return self.original.row_norms()

    def magnitudes(self) -> Callable[[Array], Array]:
        return self.original.magnitudes()

    def diagonal_blocks(self, block_size: int) -> Array:
        return self.original.diagonal_blocks(block_size).conj()


class Composition(DeviceOperator):
    """The product `outer` `inner`: it applies `inner` first."""

    def __init__(self, outer: DeviceOperator, inner: DeviceOperator) -> None:
        self._outer, self._inner, self._between = outer, inner, inner.space.vector()
        self.space, self.description = outer.space, outer.description
        self.capturable = outer.capturable and inner.capturable

    @property
    def domain(self) -> VectorSpace:
        return self._inner.domain

    def apply(self, x: Array, y: Array) -> None:
        self._inner.apply(x, self._between)
        self._outer.apply(self._between, y)

    def adjoint(self) -> DeviceOperator:
        return Composition(self._inner.adjoint(), self._outer.adjoint())
