"""The smoothers: Chebyshev's iteration over Jacobi or over any preconditioner, and l1-Jacobi."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from mattypes.backend import Array

from ..core.operator import DeviceOperator
from ..core.preconditioner_method import PreconditionerMethod
from ..core.pseudorandom import fill_at_random
from ..preconditioners import spectrum
from ..preconditioners.incomplete import IncompleteLu
from ..preconditioners.polynomial import Polynomial, chebyshev_first_kind
from ..preconditioners.sor import Sor
from .level import Level
from .level_preconditioner import LevelPreconditioner
from .parts import Smoother

_EIGENVALUE_RATIO = 10  # The largest eigenvalue over the smallest that Chebyshev damps.
_ARNOLDI_ITERATIONS = 10
_NEARLY_REAL = 0.05  # The largest imaginary part of an eigenvalue, over the spectral radius.


class ChebyshevSmoother:
    """Chebyshev's iteration over Jacobi."""

    capturable = True

    def __init__(self, sweeps: int) -> None:
        self._sweeps = sweeps

    def setup(self, level: Level) -> Polynomial:
        # With the bound in the diagonal, the host needs no number from the device.
        M = level.inverse_diagonal(divisor=level.jacobi_spectrum[1:])
        return _chebyshev(level.operator, M, self._sweeps, 1.0)


class L1JacobiSmoother:
    """Jacobi with each row's 1-norm for its diagonal entry, which needs no damping."""

    capturable = True

    def __init__(self, sweeps: int) -> None:
        self._sweeps = sweeps

    def setup(self, level: Level) -> Polynomial:
        M = level.inverse_diagonal(is_l1=True)
        return Polynomial(level.operator, M, [(0.0, 1.0)] * self._sweeps, 1.0)


class PreconditionedSmoother:
    """Chebyshev's iteration over any preconditioner M.

    Undamped sweeps of M would diverge if M A had an eigenvalue above 2. Chebyshev's polynomial
    grows away from the real axis, so a complex spectrum gets Richardson's damped sweeps instead.
    """

    capturable = False

    def __init__(self, method: type[PreconditionerMethod], sweeps: int, **options: Any) -> None:
        self._preconditioner, self._sweeps = LevelPreconditioner(method, **options), sweeps

    def setup(self, level: Level) -> Polynomial:
        A, M = level.operator, self._preconditioner.setup(level)
        with np.errstate(all="ignore"):
            values = _ritz_values(A, M)
        upper = spectrum.SAFETY_FACTOR * float(abs(values).max())
        if not upper > 0:
            raise ValueError(
                f"{self._preconditioner.name} cannot smooth level {level.depth} of the multigrid: "
                "its results are zero or not finite"
            )
        if abs(values.imag).max() > _NEARLY_REAL * upper:
            return Polynomial(A, M, [(0.0, 1 / upper)] * self._sweeps, 1 / upper)
        return _chebyshev(A, M, self._sweeps, upper)


SMOOTHERS: dict[str, Callable[[int], Smoother]] = {
    "chebyshev": ChebyshevSmoother,
    "l1jacobi": L1JacobiSmoother,
    "multicolor_gs": partial(PreconditionedSmoother, Sor, ordering="multicolor"),
    "multicolor_ilu": partial(
        PreconditionedSmoother, IncompleteLu, ordering="multicolor", shift_type="positive_definite"
    ),
}


def _chebyshev(A: DeviceOperator, M: DeviceOperator, sweeps: int, upper: float) -> Polynomial:
    return Polynomial(
        A, M, chebyshev_first_kind(sweeps, upper / _EIGENVALUE_RATIO, upper), 1 / upper
    )


def _ritz_values(A: DeviceOperator, M: DeviceOperator) -> np.ndarray:
    """Arnoldi's estimates of the eigenvalues of M A, or a NaN if M's results are not finite.

    Lanczos would need a Hermitian pair, and here no Gershgorin bound could catch its errors.
    """
    space, xp = A.space, A.space.backend.xp

    def dot(a: Array, b: Array) -> Any:
        space.comm.wait_for_device()
        total = np.array([(a.conj() * b).sum().item()])
        space.comm.sum_in_place(total)
        return total.item()

    basis, product = [xp.empty(space.size, space.dtype)], xp.empty(space.size, space.dtype)
    fill_at_random(space, basis[0])
    basis[0] /= abs(dot(basis[0], basis[0])) ** 0.5
    hessenberg = np.zeros((_ARNOLDI_ITERATIONS + 1, _ARNOLDI_ITERATIONS), complex)
    for k in range(_ARNOLDI_ITERATIONS):
        w = xp.empty_like(product)
        A.apply(basis[k], product)
        M.apply(product, w)
        for j, v in enumerate(basis):
            hessenberg[j, k] = coefficient = dot(v, w)
            w -= coefficient * v
        hessenberg[k + 1, k] = norm = abs(dot(w, w)) ** 0.5
        if not np.isfinite(norm):
            return np.array([np.nan])
        if norm <= np.finfo(space.dtype).eps ** 0.5 * abs(hessenberg).max():
            break  # The basis spans an invariant subspace.
        basis.append(w / norm)
    return np.linalg.eigvals(hessenberg[: k + 1, : k + 1])
