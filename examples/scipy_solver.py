"""A stand-alone matrix in SciPy's solvers, with no PETSc: python scipy_solver.py"""

import numpy as np
from scipy.sparse.linalg import cg

import mattypes
from mattypes.gallery import poisson

source = poisson(40).rows()
everywhere = np.arange(source.shape[0])
ones = np.ones(len(everywhere))

with mattypes.create("sellcuda", source) as A:
    print(A.describe())
    x, _ = cg(A, source @ ones)
    print(f"error: {abs(x - ones).max():.1e}")

    # New values in the same pattern: the layout is kept.
    A.set_values(everywhere, everywhere, ones, add=True)
    A.assemble()
    x, _ = cg(A, source @ ones + ones)
    print(f"error after the shift: {abs(x - ones).max():.1e}")
    print(f"products: {mattypes.stats(A)['mults']}")
