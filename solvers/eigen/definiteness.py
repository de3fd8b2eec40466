"""Looks for proof that a preconditioner is indefinite, as one of an indefinite matrix often is.

Such a preconditioner damps the modes of negative values, and the others converge without them.
"""

from __future__ import annotations

from mattypes.backend import Array

from ..core.operator import DeviceOperator
from .basis import Basis
from .gram import Grams
from .stopping import Norms

# Entries of few digits move a free body's zeros to either side, which is harmless.
_NEARLY_ZERO = 2e-6


def has_indefinite_preconditioner(basis: Basis, norms: Norms) -> bool:
    """It is tried where A is known to be negative, so a definite A costs no application."""
    A, M = basis.pencil.A, basis.pencil.preconditioner
    if M is None or A.factor < 0:
        return False
    is_negative = norms.values * norms.mass < -_NEARLY_ZERO * norms.stiffness
    if is_negative.any() and _is_negative_on(M.operator, basis.vectors(int(is_negative.sum()))):
        return True
    column = A.operator.cached(_negative_part_of_diagonal)
    return column is not None and _is_negative_on(M.operator, column)


def _is_negative_on(M: DeviceOperator, block: Array) -> bool:
    image = M.space.empty(block.shape)
    M.apply_block(block, image)
    (gram,) = Grams(M.space, block.shape[1])((block, image))
    return bool((gram.diagonal().real < 0).any())


def _negative_part_of_diagonal(A: DeviceOperator) -> Array | None:
    """A column, or None if no diagonal entry is known to be negative."""
    backend = A.space.backend
    with backend.set_up():
        try:
            part = backend.xp.minimum(A.diagonal().real, 0).astype(A.space.dtype)[:, None]
        except TypeError:  # The entries are unknown.
            return None
        return backend.keep(part) if Grams(A.space, 1)((part, part))[0].any() else None
