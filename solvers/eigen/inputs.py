"""The operators and the blocks of an eigenproblem, from what users pass."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from mattypes.backend import Array
from mattypes.core.matrix import Matrix
from mattypes.core.operands import as_array, on_gpu
from mattypes.sparse.triplets import check_castable

from ..core.conversion import as_matrix, as_operator, device_name, is_operator
from ..core.linear_operator import LinearOperator
from ..core.space import VectorSpace
from ..krylov.inputs import operators_of


class Operators(NamedTuple):
    A: LinearOperator
    mass: LinearOperator | None
    preconditioner: LinearOperator | None
    backend: Any


def eigenproblem_of(A: Any, mass: Any, preconditioner: Any, device: str | None) -> Operators:
    """What has to be copied goes to the device of what is already on one."""
    if isinstance(mass, Matrix) or is_operator(mass):
        mass = as_operator(mass)
        if mass.backend and device in (None, "auto"):
            device = device_name(mass.backend)
    if _is_complex(mass) and not (isinstance(A, Matrix) or is_operator(A) or _is_complex(A)):
        A = as_matrix(A, device, np.complex128)
    A, preconditioner, backend = operators_of(A, preconditioner, device)
    if mass is None:
        return Operators(A, None, preconditioner, backend)
    if callable(mass) and not isinstance(mass, LinearOperator):
        mass = LinearOperator(A.shape, mass, dtype=A.dtype)
    mass = as_operator(mass, device_name(backend), A.dtype)
    has_other_type = mass.dtype != A.dtype and not mass.converts_vectors
    if mass.shape != A.shape or has_other_type or mass.backend not in (None, backend):
        own, other = (
            "{} x {} of {} on {}".format(*B.shape, B.dtype, device_name(B.backend or backend))
            for B in (A, mass)
        )
        raise ValueError(
            f"mass must have the shape, scalar type and device of A: A is {own}, and it is {other}"
        )
    return Operators(A, mass, preconditioner, backend)


def _is_complex(operator: Any) -> bool:
    return getattr(getattr(operator, "dtype", None), "kind", None) == "c"


def columns_of(name: str, given: Any, space: VectorSpace) -> Array | None:
    """A user's vector or columns, on the device. None if there is no column."""
    if given is None:
        return None
    columns = as_array(space.backend, given)
    if columns.ndim not in (1, 2) or len(columns) != space.size:
        raise ValueError(f"{name} has shape {columns.shape}, and needs {space.size} rows")
    check_castable(columns.dtype, space.dtype, name)
    if not columns.size:
        return None
    if not on_gpu(given):
        columns = space.upload(np.ascontiguousarray(columns, space.dtype)).reshape(columns.shape)
    return columns if columns.ndim == 2 else columns[:, None]
