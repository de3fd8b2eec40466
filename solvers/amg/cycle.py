"""The V-cycle, as operators that each call the operator of the next level."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

from mattypes.backend import Array
from mattypes.backend.columns import Terms
from mattypes.backend.update import multiply_add

from ..core import counting
from ..core.operator import DeviceOperator
from ..core.widened import widen
from ..preconditioners.polynomial import Polynomial, apply_update
from .galerkin import Transfers
from .level import Level
from .one_launch import in_one_launch


class Stage(NamedTuple):
    """What a set-up makes for each level but the coarsest."""

    level: Level
    smoother: Polynomial
    transfers: Transfers
    note: str
    is_new: bool


class VCycle(DeviceOperator):
    """Pre-smoothing, a coarse-grid correction by the operator `coarse`, and post-smoothing.

    With `stays_definite`, one damped sweep joins the correction, from the same residual. Let p(t)
    be what the smoother leaves of an eigenvalue t of M A, and w that sweep's damping. The
    smoothers' part of the cycle is then (1 - p(t)^2 (1 - w t)) / t, which is positive for every
    t > 0. Without that sweep, it is negative where t is well above the smoother's estimate.

    With `joins_coarse`, `coarse` is small and on one rank's GPU, and runs in one launch if it can.
    """

    def __init__(
        self,
        A: DeviceOperator,
        smoother: Polynomial,
        transfers: Transfers,
        coarse: DeviceOperator,
        stays_definite: bool,
        joins_coarse: bool,
    ) -> None:
        self.space, self.description, self._stays_definite = A.space, A.description, stays_definite
        self.A, self._smoother, self.transfers, self.coarse = A, smoother, transfers, coarse
        R, P, _ = transfers
        self._coarse_b, self._coarse_x = (R.space.empty((R.space.size,)) for _ in range(2))
        self.capturable = all(part.capturable for part in (A, smoother, R, P, coarse))
        self._joins_coarse = joins_coarse
        self._solve_coarse: Callable[[], None] = functools.partial(
            coarse.apply, self._coarse_b, self._coarse_x
        )
        if joins_coarse and coarse.capturable:
            self._solve_coarse = in_one_launch(coarse.space, self._solve_coarse)
        if self.space.on_gpu and coarse.capturable and not self.space.comm.is_parallel:
            self._solve_coarse = counting.prepack(self.space.backend, self._solve_coarse)

    def apply(self, b: Array, x: Array) -> None:
        self.apply_with_terms(b, x, None)

    def apply_with_terms(self, b: Array, x: Array, terms: Terms | None) -> None:
        """A widened cycle may also leave the `terms` of x^H b."""
        smoother = self._smoother
        smoother.smooth(b, x, from_zero=True)
        self.A.residual(b, x, smoother.scratch)
        self.transfers.restriction.apply(smoother.scratch, self._coarse_b)
        self._solve_coarse()
        self._correct(smoother.scratch, x, smoother.place_of_guess(x))
        smoother.smooth(b, x, from_zero=False, terms=terms)

    def _correct(self, r: Array, x: Array, y: Array) -> None:
        """y = x + P `_coarse_x`, and the damped sweep."""
        P, update = self.transfers.prolongator, multiply_add(1.0, 1.0, x, y)
        if self._stays_definite:
            update = self._smoother.correction(r, x, y)
        if fused := P.with_update():
            fused(self._coarse_x, update._replace(alpha=1.0))
            return
        if self._stays_definite:
            apply_update(self.space, update)
        P.multiply_add(1.0, self._coarse_x, 1.0, y if self._stays_definite else x, y)

    def with_coarse(self, coarse: DeviceOperator) -> VCycle:
        return VCycle(self.A, self._smoother, self.transfers, coarse, self._stays_definite, False)

    def widened(self, width: int) -> VCycle | None:
        R, P, are_adjoints = self.transfers
        parts: list[Any] = [part.widened(width) for part in (self.A, R, P)]
        if not (all(parts) and (smoother := self._smoother.widened(width))):
            return None
        transfers, coarse = Transfers(parts[1], parts[2], are_adjoints), widen(self.coarse, width)
        return VCycle(parts[0], smoother, transfers, coarse, self._stays_definite, False)

    def adjoint(self) -> VCycle:
        parts = self._smoother.adjoint(), self.transfers.adjoint(), self.coarse.adjoint()
        return VCycle(self.A.kept_adjoint, *parts, self._stays_definite, self._joins_coarse)
