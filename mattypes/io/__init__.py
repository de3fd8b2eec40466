"""Matrix and vector files, as SciPy and NumPy arrays. Needs neither PETSc nor MPI.

The kind of a file is told by its content. One that cannot be read for sure raises a ValueError
that names the file, the place and the cause.
"""

from .reading import read_matrix, read_vector
from .writing import write_vector

__all__ = ["read_matrix", "read_vector", "write_vector"]
