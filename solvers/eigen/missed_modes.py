"""A search for an eigenvalue below those that have converged, which small residuals cannot exclude.

With a shift just below the last wanted value, A - shift B is positive definite on the complement
of the wanted vectors unless a mode has been missed. A random right-hand side has a part along every
mode, so CG cannot converge on it before it has met a direction of negative curvature.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from mattypes.backend import Array

from .basis import Basis
from .gram import Grams
from .stopping import ALLOWANCE, Norms, StopTest

_RISK = 1e-3  # About the chance that a mode's part of the right-hand side is within the tolerance.
_UNEVEN = 0.01  # Over rtol: the ratio of rows' sizes from which a start may lack a mode.
_MARGIN = 10  # Times the tolerance of the last value.
_MOST_ERROR = 0.5  # Beyond this fraction of itself, a value may be a zero.
_BELOW_A_ZERO = 1e3  # Times the error of that zero.


class Finding(NamedTuple):
    direction: Array | None = None
    """A column that lowers the last wanted value."""
    is_conclusive: bool = True


def may_have_missed(basis: Basis, test: StopTest, has_guess: bool) -> bool:
    """Among similar rows, a random start holds every mode, and the iteration finds the lowest."""
    if basis.shape.fixed + basis.shape.block == basis.space.size:
        return False
    if has_guess:  # It may converge before the random columns have had any time.
        return True
    rtol = max(test.rtol, 1e-6)
    return basis.pencil.unevenness() > _UNEVEN / rtol


def search(basis: Basis, test: StopTest, norms: Norms, max_steps: int) -> Finding:
    last = test.wanted - 1
    value = norms.values[last]
    error = max(norms.residual[last], ALLOWANCE * test.rounding(norms)[last]) / norms.mass[last]
    if error >= _MOST_ERROR * abs(value):
        # Further zeros may keep CG from converging, so only a negative value is a finding.
        shift = float(value - _BELOW_A_ZERO * error)
        return Finding(_Search(basis, test.wanted, shift).run(max_steps).direction)
    margin = max(_MARGIN * test.rtol * abs(value), error)
    return _Search(basis, test.wanted, float(value - margin)).run(max_steps)


class _Search:
    """CG, with its directions B-orthogonal to Q, and its residuals orthogonal to Q."""

    def __init__(self, basis: Basis, wanted: int, shift: float) -> None:
        space, pencil = basis.space, basis.pencil
        self._basis, self._pencil, self._xp, self._shift = basis, pencil, space.backend.xp, shift
        self._Q, self._BQ = basis.leading_columns(wanted)
        self._grams = Grams(space, self._Q.shape[1])
        self._coefficients = space.empty((self._Q.shape[1],))
        self._r, self._z, self._p, self._q, self._scratch = (v[:, None] for v in space.vectors(5))
        masses = 1.0 if pencil.mass_sizes is None else pencil.mass_sizes
        with space.backend.set_up():
            # The weights give each mode a part of about 1.
            self._weights = space.backend.keep(self._xp.ones_like(pencil.row_sizes) / masses**0.5)
            self._jacobi = space.backend.keep(1 / (pencil.row_sizes + abs(shift) * masses))

    def run(self, max_steps: int) -> Finding:
        xp, r, z, p, q = self._xp, self._r, self._z, self._p, self._q
        xp.divide(self._basis.random_block(1), self._weights, out=r)
        self._subtract(r, self._BQ, self._grams((self._Q, r))[0])
        p.fill(0)
        last_rho = math.inf
        for _ in range(max_steps):
            self._precondition()
            weighted = xp.multiply(r, self._weights, out=self._scratch)
            overlap, *numbers = self._grams((self._BQ, z), (r, z), (weighted, weighted))
            rho, square = (float(each.real.item()) for each in numbers)
            if 12 * square <= _RISK**2:  # The random entries have a variance of 1 / 12.
                return Finding()
            if not 0 < rho < math.inf:
                break
            self._subtract(z, self._Q, overlap)
            xp.multiply(p, rho / last_rho, out=p)
            xp.add(p, z, out=p)
            self._multiply()
            product, of_q, of_r = self._grams((p, q), (self._Q, q), (self._Q, r))
            if (curvature := float(product.real.item())) <= 0:
                return Finding(p)
            alpha, last_rho = rho / curvature, rho
            xp.subtract(r, xp.multiply(q, alpha, out=q), out=r)
            self._subtract(r, self._BQ, of_r - alpha * of_q)
        return Finding(is_conclusive=False)

    def _precondition(self) -> None:
        if M := self._pencil.preconditioner:
            M.apply(self._r, self._scratch, self._z)
        else:
            self._xp.multiply(self._r, self._jacobi, out=self._z)

    def _multiply(self) -> None:
        """q = (A - shift B) p. It spoils z."""
        xp, (A, B), p, z = self._xp, self._pencil[:2], self._p, self._z
        A.apply(p, self._scratch, self._q)
        if B:
            B.apply(p, self._scratch, z)
        xp.subtract(self._q, xp.multiply(z if B else p, self._shift, out=z), out=self._q)

    def _subtract(self, column: Array, block: Array, coefficients: np.ndarray) -> None:
        space = self._basis.space
        space.copy_in(coefficients.astype(space.dtype).ravel(), self._coefficients)
        self._xp.dot(block, self._coefficients[:, None], out=self._scratch)
        self._xp.subtract(column, self._scratch, out=column)
