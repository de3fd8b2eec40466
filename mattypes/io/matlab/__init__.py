"""MATLAB's .mat files: the Problem struct of the SuiteSparse collection, or plain variables."""

from .reading import has_rhs, is_matlab, read_matrix, read_vector

__all__ = ["has_rhs", "is_matlab", "read_matrix", "read_vector"]
