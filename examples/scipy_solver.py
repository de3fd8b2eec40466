"""A stand-alone matrix in SciPy's solvers, with no PETSc: python scipy_solver.py"""

import numpy as np
import scipy.sparse
from scipy.sparse.linalg import cg

import mattypes

line = scipy.sparse.diags([-1.0, 2.0, -1.0], [-1, 0, 1], (40, 40))
source = scipy.sparse.kronsum(line, line)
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
