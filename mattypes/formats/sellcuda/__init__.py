"""Sliced ELLPACK."""

from ...registry import register
from .layout import SlicedEllpack

register(SlicedEllpack)
