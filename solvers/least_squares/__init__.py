"""Iterative methods for least squares: LSQR and LSMR. `mattypes.linalg` has their functions."""

from .bidiagonalization import BidiagonalState, Stop
from .loop import Limits, Solution, solve
from .lsmr import Lsmr
from .lsqr import Lsqr

__all__ = ["BidiagonalState", "Limits", "Lsmr", "Lsqr", "Solution", "Stop", "solve"]
