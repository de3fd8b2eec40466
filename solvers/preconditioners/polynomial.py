"""Polynomials in M A, as smoothers and as preconditioners. They need no reductions."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from mattypes.backend import Array, jit, numpy_kernel
from mattypes.backend.columns import ScaledUpdate, SummingUpdate, Terms
from mattypes.backend.update import Update

from ..core import counting
from ..core.diagonal import Diagonal
from ..core.operator import DeviceOperator
from ..core.space import VectorSpace
from ..core.widened import widen

_ELEMENTS_PER_THREAD = 4  # As in polynomial.cu.

Coefficients = Sequence[tuple[float, float]]
"""For each sweep, (beta, alpha) in p = beta p + alpha M (b - A x); x = x + p."""


def chebyshev_first_kind(sweeps: int, lower: float, upper: float) -> Coefficients:
    """The polynomial with the least error over the eigenvalues from `lower` to `upper`."""
    centre, radius = (upper + lower) / 2, (upper - lower) / 2
    coefficients = [(0.0, 1 / centre)]
    ratio = radius / centre  # Of the last two Chebyshev polynomials, at centre / radius.
    for _ in range(sweeps - 1):
        divisor = 2 * centre - ratio * radius
        coefficients.append((ratio * radius / divisor, 2 / divisor))
        ratio = radius / divisor
    return coefficients


def chebyshev_fourth_kind(sweeps: int, upper: float) -> Coefficients:
    """A smoother that needs no lower bound of the eigenvalues."""
    return [
        (max(2 * k - 1, 0) / (2 * k + 3), (8 * k + 4) / (2 * k + 3) / upper) for k in range(sweeps)
    ]


class Polynomial(DeviceOperator):
    """The result of the sweeps of `coefficients` from x = 0.

    A smoother has a `damping`: its sweeps damp every eigenvalue of M A up to 1 / `damping`.
    Where A is widened, a diagonal M is not: it scales the rows of a block.
    """

    def __init__(
        self, A: DeviceOperator, M: DeviceOperator, coefficients: Coefficients, damping: float = 0.0
    ) -> None:
        self.space = space = (
            M.space if M.space.size == A.space.size else M.space.resized(A.space.size)
        )
        self._A, self._M, self._coefficients = A, M, coefficients
        self._damping = damping
        self._z = None if isinstance(M, Diagonal) else M.space.vector()
        self._fused = A.with_update() if isinstance(M, Diagonal) else None
        self._other_x = space.empty((space.size,))
        self.scratch = self._other_x
        """A vector that the caller may use between two smoothings. It is not the guess's place."""
        if not self._fused or len(coefficients) % 2:
            self.scratch = space.empty((space.size,))
        self._diagonal = M.entries if isinstance(M, Diagonal) else None
        self.capturable = A.capturable and M.capturable
        sweeps = len(coefficients)
        self.description = f"{sweeps} Chebyshev sweeps on the device, over {M.description}"

    def apply(self, x: Array, y: Array) -> None:
        self.smooth(x, y, from_zero=True)

    def adjoint(self) -> Polynomial:
        return Polynomial(
            self._A.kept_adjoint, self._M.kept_adjoint, self._coefficients, self._damping
        )

    def widened(self, width: int) -> Polynomial | None:
        if not (A := self._A.widened(width)):
            return None
        M = self._M if isinstance(self._M, Diagonal) else widen(self._M, width)
        return Polynomial(A, M, self._coefficients, self._damping)

    def drop_adjoint(self) -> None:
        super().drop_adjoint()
        self._A.drop_adjoint()
        self._M.drop_adjoint()

    def of_odd_degree(self) -> Polynomial:
        """With one more damped sweep, if need be. It is then definite for every definite A."""
        if len(self._coefficients) % 2 or not self._damping:
            return self
        return Polynomial(self._A, self._M, [*self._coefficients, (0.0, self._damping)])

    def place_of_guess(self, x: Array) -> Array:
        """Where `smooth` takes its first guess from. The iterates alternate, and the last is x."""
        return self._other_x if len(self._coefficients) % 2 else x

    def correction(self, r: Array, x: Array, y: Array) -> Update:
        """y = x + damping M r."""
        counting.add_flops(3 * x.size)
        return Update(y, omega=self._damping, d=self._diagonal, b=self._solve(r), beta=1.0, z=x)

    def smooth(self, b: Array, x: Array, *, from_zero: bool, terms: Terms | None = None) -> None:
        """Set x nearer to the solution of A x = b than the guess, in `place_of_guess(x)`.

        The last sweep of a block is asked for any `terms` of x^H b.
        """
        counting.add_flops(5 * len(self._coefficients) * x.size)
        d = self._diagonal
        is_block = d is not None and d.size < b.size
        if from_zero and is_block and self._fused and len(self._coefficients) == 2:
            # The first iterate is a multiple of d b, so it need not pass through memory.
            (_, first), (beta, second) = self._coefficients
            omega = (1 + beta) * first + second
            self._fused(b, ScaledUpdate(x, omega=omega, sigma=first * second / omega, d=d, b=b))
            return
        source = self.place_of_guess(x)
        target, previous = self._other_x if source is x else x, None
        for sweep, (beta, alpha) in enumerate(self._coefficients, 1):
            current, v = None if from_zero else source, previous if beta else None
            update = Update(target, 0.0, alpha, 1.0, 1 + beta, -beta, d, b, current, v)
            if self._fused and not from_zero:
                sums = terms if sweep == len(self._coefficients) else None
                self._fused(source, SummingUpdate.of(update, sums) if sums else update)
            else:
                if not from_zero:
                    self._A.residual(b, source, self.scratch)
                r = self._solve(b if from_zero else self.scratch)
                apply_update(self.space, update._replace(b=r))
            source, target, previous, from_zero = target, source, current, False

    def _solve(self, r: Array) -> Array:
        """M r; or r if M is diagonal, since the update then applies it."""
        if self._z is None:
            return r
        self._M.apply(r, self._z)
        return self._z


def apply_update(space: VectorSpace, update: Update) -> None:
    """An update with no product."""
    size = update.y.size
    if update.d is None or update.d.size == size:
        relax.run(space.backend, space.dtype, size, size, update)
    else:
        threads = -(-size // _ELEMENTS_PER_THREAD)
        relax_rows.run(space.backend, space.dtype, threads, size, size // update.d.size, update)


@numpy_kernel
def relax_rows(size: int, width: int, update: Update) -> None:
    """For a block of `width` columns, where d has one element for each row."""
    assert update.d is not None
    relax.host(size, update._replace(d=np.repeat(update.d, width)))


@numpy_kernel
def relax(size: int, update: Update) -> None:
    y, _, omega, _, beta, gamma, *vectors = update
    d, b, z, v = (y[:0] if vector is None else vector for vector in vectors)
    jit(_relax_on_host)(y, omega, beta, gamma, d, b, z, v)


def _relax_on_host(
    y: Array, omega: float, beta: float, gamma: float, d: Array, b: Array, z: Array, v: Array
) -> None:
    for i in range(y.size):
        term = omega * (d[i] * b[i] if d.size else b[i])
        y[i] = term + ((beta * z[i] if z.size else 0) + (gamma * v[i] if v.size else 0))
