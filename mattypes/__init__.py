"""GPU sparse matrix types for Python and PETSc."""
