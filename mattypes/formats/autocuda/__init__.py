"""The type that chooses among the others."""

from ...registry import register
from .layout import Automatic

register(Automatic)
