"""The thresholds that a true residual is held to, in each of its norms.

No one norm sees every error. A preconditioned or weighted one misses the residual of a stiff
inclusion, and the 2-norm misses all but the penalty rows. So where the test has weights, or is
seen to mislead, the free rows and the pinned ones must each meet the tolerance too. The 2-norm of
all rows is then *wanted*: it is worth more steps, but no cause for a failure or a warning while it
is below that of b.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .true_residual import Norms

FAR_ABOVE = 100  # Times the tolerance.
# A norm that passes is misleading if |b - A x| is this share of |b|, or so many times the
# tolerance. Ordinary solves of large systems come within a factor of ten of both.
_MISLEADING_SHARE, _MISLEADING_FACTOR = 0.1, 1e5


@dataclass
class Criteria:
    threshold: float
    """For the norm of the test; negative while a user's test, or none, decides."""
    of_b: Norms
    """What each norm is relative to: b, but for `free` with the pinned unknowns eliminated. NaN
    until it is needed."""
    absolute: float
    """A 2-norm that passes whatever the size of b."""
    epsilon: float
    has_null_space: bool
    counts_every_norm: bool = False

    @property
    def _share(self) -> float:
        """The tolerance, relative to b."""
        return min(self.threshold / self.of_b.tested, 0.5) if self.of_b.tested else 0.5

    def thresholds(self, *, wanted: bool = False) -> Norms:
        plain, free, pinned = (
            max(self._share * of_b, self.absolute) if self.counts_every_norm and of_b else math.inf
            for of_b in self.of_b[1:]
        )
        return Norms(self.threshold, plain if wanted else math.inf, free, pinned)

    def miss(self, residual: Norms, *, wanted: bool = False) -> float:
        """The residual over its tolerance."""
        return _largest_ratio(residual, self.thresholds(wanted=wanted))

    def beats_zero(self, residual: Norms) -> bool:
        return self._is_below(residual.plain, 1, self.of_b.plain)

    def is_suspect(self, norm: float, of_b: float) -> bool:
        """Whether a 2-norm is too large for an x that has passed the test."""
        share = max(min(_MISLEADING_SHARE, _MISLEADING_FACTOR * self._share), self.epsilon**0.5)
        # With a null space, b may rightly have a large part that no x meets.
        share = 1 if self.has_null_space else min(max(share, FAR_ABOVE * self._share), 1)
        return not self._is_below(norm, share, of_b)

    def is_within(self, residual: Norms, rounding: Norms, slack: float, *, wanted: bool) -> bool:
        """Whether each norm meets its threshold, or is no more than `slack` times its rounding."""
        bounds = np.maximum(self.thresholds(wanted=wanted), slack * np.array(rounding))
        return self.threshold >= 0 and _largest_ratio(residual, bounds.tolist()) <= 1

    def is_small(self, residual: Norms) -> bool:
        """Near the tolerance, or with half of the digits right."""
        near = FAR_ABOVE * np.array(self.thresholds())
        bounds = np.fmax(near, self.epsilon**0.5 * np.array(self.of_b))
        return _largest_ratio(residual, bounds.tolist()) <= 1

    def _is_below(self, norm: float, share: float, of_b: float) -> bool:
        return norm < share * of_b or norm <= self.absolute or not of_b


def _largest_ratio(norms: Norms, bounds: Sequence[float]) -> float:
    """Infinite for a NaN, and for a negative bound."""
    ratios = [
        0.0 if norm == 0 <= bound else norm / bound if bound > 0 else math.inf
        for norm, bound in zip(norms, bounds, strict=True)
    ]
    return math.inf if any(map(math.isnan, ratios)) else max(ratios)
