"""Numbers that look random, and are the same on every run and on both devices."""

from __future__ import annotations

from typing import Any

from mattypes.backend import Array


def noise(xp: Any, size: int) -> Array:
    """Between 0 and 1."""
    bits = xp.arange(1, size + 1, dtype=xp.uint32)
    for _ in range(2):
        bits *= xp.uint32(0x9E3779B1)
        bits ^= bits >> xp.uint32(15)
    return bits * 2.0**-32
