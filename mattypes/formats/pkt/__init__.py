"""Packets."""

from ...registry import register
from .layout import Packets

register(Packets)
