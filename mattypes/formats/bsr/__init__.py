"""Block compressed rows."""

from ...registry import register
from .layout import BlockRows

register(BlockRows)
