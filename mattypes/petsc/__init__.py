"""The bridge to PETSc."""
