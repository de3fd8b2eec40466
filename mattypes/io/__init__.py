"""Matrix and vector files, as SciPy and NumPy arrays. Needs neither PETSc nor MPI.

The kind of a file is told by its content. One that cannot be read for sure raises a ValueError
that names the file, the place and the cause.
"""

from .reading import has_vector, read_matrix, read_rows, read_vector, shape_if_splittable
from .writing import check_writable, write_vector

__all__ = [
    "check_writable",
    "has_vector",
    "read_matrix",
    "read_rows",
    "read_vector",
    "shape_if_splittable",
    "write_vector",
]
