"""`Basis`: the columns [Y X P W] of LOBPCG on the device, with their images under A and B.

Y holds the constraints, X the Ritz vectors, P the last steps, and W the preconditioned residuals.
Each of the three arrays is row-major and is always multiplied whole, so that CuPy copies nothing.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from mattypes.backend import Array

from ..core.operator import DeviceOperator
from ..core.pseudorandom import HASH_LIMIT, draw_vector
from ..core.space import VectorSpace
from . import projected
from .gram import Grams
from .pencil import Pencil, Probe
from .stopping import Norms

_PASSES = 3


class Shape(NamedTuple):
    fixed: int
    """The columns of Y."""
    block: int
    """The columns of X."""
    capacity: int
    """The columns of all four."""


class Basis:
    """It is orthonormal in the inner product of B. Its methods need `backend.active()`."""

    pencil: Pencil
    values: np.ndarray
    """The Ritz values of X."""

    def __init__(self, space: VectorSpace, shape: Shape, has_mass: bool) -> None:
        self.space, self.shape, self._xp = space, shape, space.backend.xp
        self.width, self._draws, self._eps = 0, 0, float(np.finfo(space.dtype).eps)
        rows, capacity = space.size, shape.capacity
        arrays = space.resized(rows * capacity).vectors(3 + has_mass)
        self._spare, *self._arrays = (array.reshape(rows, capacity) for array in arrays)
        self._scratch = space.resized(rows * max(shape.block, shape.fixed)).vectors(2)
        self._small = space.empty((capacity * capacity + shape.block,))
        self._device_values = self._small[capacity * capacity :]
        self._grams = Grams(space, capacity)
        self._X = slice(shape.fixed, shape.fixed + shape.block)

    @property
    def _S(self) -> Array:
        return self._arrays[0]

    @property
    def _AS(self) -> Array:
        return self._arrays[1]

    @property
    def _BS(self) -> Array:
        return self._arrays[2 if self.pencil.B else 0]

    def vectors(self, count: int, out: Array | None = None) -> Array:
        """The first columns of X in the user's units: in `out`, or else in a scratch block."""
        out = self._blocks(count)[0] if out is None else out
        return self._xp.multiply(self._S[:, self._X][:, :count], self.pencil.vector_unit, out=out)

    def leading_columns(self, count: int) -> tuple[Array, Array]:
        """Contiguous copies of Y with the first `count` columns of X, and of B times those."""
        width, keep = self.shape.fixed + count, self.space.backend.keep
        Q = keep(self._S[:, :width])
        return Q, keep(self._BS[:, :width]) if self.pencil.B else Q

    def take_in(self, column: Array) -> None:
        """After `rayleigh_ritz`: improve X by one more direction."""
        self._append(column)
        self.rayleigh_ritz()

    def _blocks(self, width: int) -> tuple[Array, Array]:
        """Two contiguous blocks, which are what operators are fastest on."""
        rows = self.space.size
        first, second = (flat[: rows * width].reshape(rows, width) for flat in self._scratch)
        return first, second

    def random_block(self, width: int) -> Array:
        """The first of `_blocks`, with new pseudorandom entries."""
        flat = self._scratch[0][: self.space.size * width]
        self.space.run(draw_vector, flat, self._draws % HASH_LIMIT, None)
        self._draws += flat.size
        return self._blocks(width)[0]

    def _upload(self, coefficients: np.ndarray, rows: int) -> Array:
        """They are padded with zeros to so many `rows`, and last until the next call."""
        padded = np.zeros((rows, coefficients.shape[1]), self.space.dtype)
        padded[: len(coefficients)] = coefficients
        target = self._small[: padded.size]
        self.space.copy_in(padded.ravel(), target)
        return target.reshape(padded.shape)

    def _checked_grams(self, *pairs: tuple[Array, Array]) -> list[np.ndarray]:
        grams = self._grams(*pairs)
        if not all(np.isfinite(gram).all() for gram in grams):
            raise ValueError("A, mass or the preconditioner gives values that are not finite")
        return grams

    def set_operators(
        self, A: DeviceOperator, B: DeviceOperator | None, M: DeviceOperator | None, largest: bool
    ) -> None:
        """Check and scale them. The largest values of A are the lowest of -A."""
        width = self.shape.block
        probe = Probe(self.space, self._grams, self.random_block(width), self._blocks(width)[1])
        mass = probe.hermitian(B, "mass") if B else None
        masses = probe.row_sizes() if B else None
        stiffness, row_sizes = probe.hermitian(A, "A"), probe.row_sizes()
        if B:  # The start holds as much of a light part's modes as of a heavy part's.
            probe.weigh_rows(masses, 0.5 if M else -0.5)
        if largest:
            stiffness = stiffness._replace(factor=-stiffness.factor)
        self.pencil = Pencil(stiffness, mass, probe.scaled(M) if M else None, row_sizes, masses)
        # A preconditioned start is smoother, and is already small in penalty rows.
        self._spare[:, :width] = self._blocks(width)[1 if M else 0]

    def start(self, constraints: Array | None, guess: Array | None) -> None:
        """After `set_operators`: fill Y, and fill X from the `guess` and with random columns."""
        end = self._X.stop
        for name, columns in ("constraints", constraints), ("x0", guess):
            if columns is not None and not self._is_finite(columns):
                raise ValueError(f"{name} has entries that are not finite")
        if constraints is not None and self._append(constraints) < 100 * self._eps:
            raise ValueError("the columns of constraints are not independent")
        if self.shape.block == self.space.size:
            self._append(self._upload(np.eye(end), end))
        else:
            if guess is not None:
                self._append(guess)
            if self.width < end:
                self._append(self._spare[:, : end - self.width])
        for _ in range(_PASSES):
            if self.width < end:
                self._append(self.random_block(end - self.width))
        if self.width < end:
            raise ValueError(f"{projected.NOT_DEFINITE}, or is singular to rounding")
        self.rayleigh_ritz()

    def _is_finite(self, columns: Array) -> bool:
        """CuPy would take seconds to compile its own reduction."""
        block = self._blocks(columns.shape[1])[0]
        block[...] = columns
        return bool(np.isfinite(self._grams((block, block))[0]).all())

    def _append(self, columns: Array) -> float:
        """Orthonormalise the `columns`, and add those that are independent of the others.

        Return the least independence that they had at first.
        """
        self._blocks(columns.shape[1])[0][...] = columns
        return self._append_first_block(columns.shape[1])

    def _append_first_block(self, width: int) -> float:
        least = []
        for passes_left in reversed(range(_PASSES)):
            new = self._store(self.width, width, with_A=False)
            (gram,) = self._checked_grams((self._S[:, : new.stop], self._BS[:, new]))
            coefficients, independence = projected.orthonormalization(gram, self.space.dtype)
            least.append(independence.min() if len(independence) == width else 0.0)
            is_accurate = independence > math.sqrt(self._eps)
            if not passes_left:
                coefficients = coefficients[:, is_accurate]
            if not (width := coefficients.shape[1]):
                return least[0]
            on_device = self._upload(coefficients, self.shape.capacity)
            self._xp.dot(self._S, on_device, out=self._blocks(width)[0])
            if is_accurate.all():
                break
        self.width = self._store(self.width, width, with_A=True).stop
        return least[0]

    def _store(self, start: int, width: int, *, with_A: bool) -> slice:
        """Put the first of `_blocks`, and its images, in the columns from `start` on."""
        (block, scratch), place = self._blocks(width), slice(start, start + width)
        self._S[:, place] = block
        if self.pencil.B:
            self.pencil.B.apply(block, scratch, self._BS[:, place])
        if with_A:
            self.pencil.A.apply(block, scratch, self._AS[:, place])
        return place

    def refresh(self, *, steps: bool = False) -> None:
        """Compute anew the images of X, or of P. Their updates gather rounding errors."""
        place = slice(self._X.stop, self.width) if steps else self._X
        if width := place.stop - place.start:
            self._blocks(width)[0][...] = self._S[:, place]
            self._store(place.start, width, with_A=True)

    def rayleigh_ritz(self) -> None:
        """Replace [X P W] by the next [X P]."""
        (fixed, block, capacity), used = self.shape, slice(self.width)
        S = self._S[:, used]
        gram_A, gram_B = self._checked_grams((S, self._AS[:, used]), (S, self._BS[:, used]))
        self.values, coefficients = projected.rayleigh_ritz(gram_A, gram_B, fixed, block)
        update = np.zeros((capacity, capacity), self.space.dtype)
        update[:fixed, :fixed] = np.eye(fixed)
        self.width = fixed + coefficients.shape[1]
        update[used, fixed : self.width] = coefficients
        self.space.copy_in(np.append(update, self.values.astype(update.dtype)), self._small)
        on_device = self._small[: update.size].reshape(update.shape)
        for index, array in enumerate(self._arrays):
            self._xp.dot(array, on_device, out=self._spare)
            self._arrays[index], self._spare = self._spare, array

    def residuals(self) -> Norms:
        """After `rayleigh_ritz`: compute A X - B X Λ for `expand`, and return its norms."""
        xp, (scratch, R), BX = self._xp, self._blocks(self.shape.block), self._BS[:, self._X]
        xp.multiply(BX, self._device_values, out=R)
        xp.subtract(self._AS[:, self._X], R, out=R)
        if self.shape.fixed:
            self._remove_reactions(R, scratch)
        xp.multiply(self._S[:, self._X], self.pencil.row_sizes, out=scratch)
        blocks = (R, scratch, BX) if self.pencil.B else (R, scratch)
        grams = self._checked_grams(*((block, block) for block in blocks))
        residual, stiffness, *mass = (np.sqrt(gram.diagonal().real) for gram in grams)
        return Norms(self.values, residual, mass[0] if mass else np.ones(len(residual)), stiffness)

    def _remove_reactions(self, R: Array, scratch: Array) -> None:
        """R -= B Y Y^H R. That part does not vanish, unless Y spans eigenvectors."""
        (reactions,) = self._checked_grams((self._S[:, : self.shape.fixed], R))
        self._xp.dot(self._BS, self._upload(reactions, self.shape.capacity), out=scratch)
        self._xp.subtract(R, scratch, out=R)

    def expand(self, active: np.ndarray) -> bool:
        """After `residuals`: add W for the `active` columns. Return whether the basis has grown."""
        before, block, width = self.width, self.shape.block, len(active)
        if before + width > self.shape.capacity:
            return False
        (first, second), R = self._blocks(width), self._blocks(block)[1]
        if width < block:
            self._xp.dot(R, self._upload(np.eye(block)[:, active], block), out=first)
        source, scratch = (first, second) if width < block else (second, first)
        if self.pencil.preconditioner:
            self.pencil.preconditioner.apply(source, scratch, first)
        elif source is not first:
            first[...] = source
        self._append_first_block(width)
        return self.width > before
