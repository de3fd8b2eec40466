"""The operators of an eigenproblem, checked and scaled by their products with a random block."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from mattypes.backend import Array

from ..core.operator import DeviceOperator
from ..core.space import VectorSpace
from ..krylov.scaling import normalizing_power_of_two
from .gram import Grams

_SAMPLES = 1000
# The most that |A - A^H| may be of |A|, in the Frobenius norm.
_ASYMMETRY, _ASYMMETRY_IN_FLOAT32, _ASYMMETRY_IF_INEXACT = 1e-6, 1e-4, 1e-2


class Scaled(NamedTuple):
    """An operator times a power of four that brings it near 1, so that no square overflows."""

    operator: DeviceOperator
    factor: float

    def apply(self, block: Array, scratch: Array, out: Array) -> None:
        """`block` and `scratch` are contiguous. `out` may be either, or a range of columns."""
        self.operator.apply_block(block, scratch)
        self.operator.space.backend.xp.multiply(scratch, self.factor, out=out)


class Pencil(NamedTuple):
    """A - λ B and its preconditioner. None stands for the identity."""

    A: Scaled
    B: Scaled | None
    preconditioner: Scaled | None
    row_sizes: Array
    """A column with about the 2-norm of each row of the scaled A."""
    mass_sizes: Array | None
    """The same for B."""

    def unevenness(self) -> float:
        """The largest row of A over the smallest, times that ratio of B."""
        columns = (each for each in (self.row_sizes, self.mass_sizes) if each is not None)
        with self.A.operator.space.backend.set_up():
            return math.prod(float(each.max()) * float((1 / each).max()) for each in columns)

    @property
    def vector_unit(self) -> float:
        """What a vector is multiplied by, to be one of the user's problem."""
        return math.sqrt(self.B.factor) if self.B else 1.0

    @property
    def value_unit(self) -> float:
        return self.vector_unit**2 / self.A.factor

    @property
    def residual_unit(self) -> float:
        return self.vector_unit / abs(self.A.factor)


class Probe:
    """Applies operators to a `random` block, uniform within 0.5 of zero, and leaves the `image`."""

    def __init__(self, space: VectorSpace, grams: Grams, random: Array, image: Array) -> None:
        self._space, self._grams, self._random, self._image = space, grams, random, image

    def scaled(self, operator: DeviceOperator) -> Scaled:
        operator.apply_block(self._random, self._image)
        sample = self._sample(self._image)
        size = float(sample[(sample.size - 1) // 2])  # A maximum would follow a penalty row.
        factor = normalizing_power_of_two(math.sqrt(size), self._space.dtype) ** 2
        limit = 2.0 ** (np.finfo(self._space.dtype).maxexp - 2)
        factor = min(max(factor, 1 / limit), limit)
        self._space.backend.xp.multiply(self._image, factor, out=self._image)
        return Scaled(operator, factor)

    def hermitian(self, operator: DeviceOperator, name: str) -> Scaled:
        """As `scaled`, for an operator that must be finite and Hermitian."""
        scaled, random, image = self.scaled(operator), self._random, self._image
        gram, squares = self._grams((random, image), (image, image))
        if not np.isfinite(squares).all():
            raise ValueError(f"{name} gives values that are not finite")
        # The entries of the block have a variance of 1 / 12.
        size = math.sqrt(squares.trace().real * len(gram) / 12)
        asymmetry = math.sqrt((abs(gram - gram.conj().T) ** 2).sum())
        allowed = _ASYMMETRY_IN_FLOAT32 if self._space.dtype == np.float32 else _ASYMMETRY
        if asymmetry > size * (allowed if operator.is_exact else _ASYMMETRY_IF_INEXACT):
            raise ValueError(
                f"{name} is not Hermitian: it differs from its adjoint by about "
                f"{asymmetry / size:.0e} of its norm"
            )
        return scaled

    def row_sizes(self) -> Array:
        """`Pencil.row_sizes`, for the operator that was applied last. It spoils the image.

        A row of zeros counts as a small one. Any wider floor would let the stiff rows' rounding
        excuse the residual of a vector that lives in the soft rows.
        """
        backend, xp, width = self._space.backend, self._space.backend.xp, self._image.shape[1]
        with backend.set_up():
            # The mean magnitude of a random entry is 1 / 4.
            weights = xp.full((width, 1), 4 / width, self._space.dtype)
            sizes = xp.dot(xp.absolute(self._image, out=self._image), weights).real
            return backend.keep(xp.where(sizes == 0, self._sample(sizes)[0], sizes))

    def weigh_rows(self, sizes: Array, power: float) -> None:
        """Multiply the random block by a `power` of a result of `row_sizes`."""
        xp = self._space.backend.xp
        with self._space.backend.set_up():
            xp.multiply(self._random, xp.power(sizes, power), out=self._random)

    def _sample(self, block: Array) -> np.ndarray:
        """Some of the magnitudes that are not 0, in ascending order. If there is none, a 1."""
        backend = self._space.backend
        with backend.set_up():
            rows = block[:: max(1, block.size // _SAMPLES)].copy()
            sample = abs(backend.download(rows, self._space.counters))
        sample = np.sort(sample[(sample > 0) & (sample < math.inf)])
        return sample if sample.size else np.ones(1, sample.dtype)
