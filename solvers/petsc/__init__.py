"""The solvers as PETSc's KSP and PC types. Import these modules after PETSc has started."""
