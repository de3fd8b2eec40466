"""The matrices and the set-ups of the patterns that were used last.

Patterns and values are recognised by comparing them with copies. An address or a version counter
would miss an edit through NumPy or `.data`.
"""

from __future__ import annotations

import dataclasses
import threading
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..api import from_triplets
from ..solvers.automatic import Inverse
from .triplets import Triplets

_KEPT_SYSTEMS = 8
_kept: list[System] = []
"""The one that was used last comes first."""
_kept_lock = threading.Lock()


@dataclasses.dataclass(frozen=True, eq=False)
class SolveSettings:
    rtol: float | None
    near_null_space: np.ndarray | None
    coordinates: np.ndarray | None

    __hash__ = None  # type: ignore[assignment]

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, SolveSettings):
            return False
        return all(map(np.array_equal, vars(self).values(), vars(other).values()))


class System:
    """A pattern with its `Matrix`. It solves if it has `settings`, and otherwise multiplies."""

    def __init__(self, A: Triplets, settings: SolveSettings | None) -> None:
        self.rows, self.columns, self._values = map(_copy, (A.rows, A.columns, A.values))
        self._kind, self._settings, self._lock = _kind_of(A), settings, threading.Lock()
        arrays = map(_to_array, (self.rows, self.columns, self._values))
        device = str(A.values.device) if A.values.is_cuda else "cpu"
        self._matrix, self._plan = from_triplets("autocuda", A.shape, *arrays, device=device)
        self._inverse = Inverse(self._matrix, **vars(settings)) if settings else None

    @property
    def solves(self) -> bool:
        return self._inverse is not None

    def fits(self, A: Triplets, settings: SolveSettings | None) -> bool:
        return (
            (self._kind, self._settings) == (_kind_of(A), settings)
            and torch.equal(self.rows, A.rows)
            and torch.equal(self.columns, A.columns)
        )

    def snapshot(self, values: Tensor) -> Tensor:
        """A copy of `values` for `apply`. If the matrix holds them already, it is the same copy."""
        held = self._values
        return held if torch.equal(held, values) else _copy(values)

    def apply(self, snapshot: Tensor, x: Tensor, *, adjoint: bool) -> Tensor:
        """The solve or the product with the matrix of these values, or with its adjoint."""
        # A gradient that autograd knows to be zero has no memory, and would give a null address.
        x = x.clone() if x._is_zerotensor() else x
        given = _to_array(x.detach().contiguous())
        with self._lock:
            if snapshot is not self._values:
                self._values = snapshot[:0]  # If the update fails, no values count as held.
                self._plan.update(_to_array(snapshot))
                self._values = snapshot
            if self._inverse is not None:
                y = self._inverse.solve(given, adjoint=adjoint).x
            else:
                y = self._matrix.rmatvec(given) if adjoint else self._matrix.matvec(given)
        return torch.from_dlpack(y) if x.is_cuda else torch.from_numpy(y)


def system_for(A: Triplets, settings: SolveSettings | None) -> System:
    """The kept system that fits, or else a new one."""
    with _kept_lock:
        system = next((each for each in _kept if each.fits(A, settings)), None)
    system = system or System(A, settings)
    with _kept_lock:
        _kept[:] = [system, *(each for each in _kept if each is not system)][:_KEPT_SYSTEMS]
    return system


def clear_cache() -> None:
    """Free the matrices, preconditioners and factors that are kept for later calls.

    A result that still has its graph holds what its backward pass needs.

    Examples
    --------
    >>> mattypes.torch.clear_cache()
    """
    with _kept_lock:
        _kept.clear()


def _kind_of(A: Triplets) -> tuple[object, ...]:
    return A.shape, A.values.shape, A.values.dtype, A.values.device, A.rows.dtype, A.columns.dtype


def _copy(tensor: Tensor) -> Tensor:
    with torch.inference_mode(False):  # A later call may need it in a graph.
        return tensor.detach().clone(memory_format=torch.contiguous_format)


def _to_array(tensor: Tensor) -> Any:
    return tensor if tensor.is_cuda else tensor.numpy(force=True)
