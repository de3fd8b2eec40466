"""Algebraic multigrid by smoothed aggregation, set up and applied on the device."""

from .finest import Finest, side_of
from .hierarchy import Multigrid
from .settings import OPTIONS, Settings

__all__ = ["OPTIONS", "Finest", "Multigrid", "Settings", "side_of"]
