"""The Matrix Market format, read strictly: every line is checked against the header."""

from .entries import read
from .writing import write_vector

__all__ = ["read", "write_vector"]
