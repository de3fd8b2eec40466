"""Load-balanced compressed rows."""

from ...registry import register
from .layout import BalancedRows

register(BalancedRows)
