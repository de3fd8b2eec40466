"""A plug-in for pytest that gives SciPy's test modules our functions in place of SciPy's.

It keeps only the tests that call one of ours, and marks the known differences as expected failures.
"""

import importlib
import re

import numpy as np
import pytest
import scipy.sparse.linalg
from scipy._lib._array_api import xp_capabilities_table
from scipy.sparse.linalg import _dsolve, _isolve

import mattypes.linalg

LOBPCG = importlib.import_module("scipy.sparse.linalg._eigen.lobpcg")
ITERATIVE = "cg", "bicgstab", "gmres", "minres", "lsqr", "lsmr"
NAMES = *ITERATIVE, "spsolve", "splu", "spilu", "factorized", "spsolve_triangular", "lobpcg"
NOT_OURS = (
    r"\b(bicg|cgs|gcrotmk|lgmres|qmr|tfqmr)\b|TestQMR|TestGstrs|test_gssv|is_sptriangular"
    "|test_b_orthonormalize"
)
DIFFERENCES = {
    "TestGMRES::test_callback$": "M is on the right, so the callback's norm is not preconditioned",
    "TestGMRES::test_defective_precond": "M is on the right, so x does not minimise |M r|",
    "TestGMRES::test_defective_matrix": "a cycle that breaks down adds nothing to x",
    "test_call_with_incorrectly_sized_matrix_without": "the error for a 3-D b has other words",
    "test_call_with_cast_to_complex_without|test_bad_inputs": "real factors take a complex b",
    "test_lu_refcount": "the permutations hold no reference to our SuperLU",
    "test_nonhermitian_warning|iterations_nonsymmetric": "lobpcg needs a Hermitian matrix",
    "test_fiedler_small_8|test_verbosity": "lobpcg solves a small problem exactly, with no warning",
    "test_inplace_warning": "lobpcg has no in-place update to warn of",
    r"lobpcg.py::test_dtypes\[.*longdouble": "a matrix cannot hold long doubles",
}


def pytest_configure():
    """test_lsqr.py draws its system unseeded, and SciPy's own lsqr fails on one draw in fifty."""
    np.random.seed(0)  # noqa: NPY002


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Ours stand in only while the tests are imported, since `spilu` calls SciPy's own."""
    with pytest.MonkeyPatch.context() as patch:
        for name in *NAMES, "SuperLU":
            ours, scipys = getattr(mattypes.linalg, name), getattr(scipy.sparse.linalg, name)
            if scipys in xp_capabilities_table:
                xp_capabilities_table[ours] = xp_capabilities_table[scipys]
            for module in scipy.sparse.linalg, _isolve, _dsolve, LOBPCG:
                if hasattr(module, name):
                    patch.setattr(module, name, ours)
        return (yield)


def pytest_collection_modifyitems(items):
    items[:] = [item for item in items if not re.search(NOT_OURS, item.nodeid)]
    for module in {item.module for item in items}:
        imported = vars(module).keys() & NAMES
        assert {getattr(module, name) is getattr(mattypes.linalg, name) for name in imported} == {
            True
        }
    for item in items:
        for pattern, reason in DIFFERENCES.items():
            if re.search(pattern, item.nodeid):
                item.add_marker(pytest.mark.xfail(reason=reason, strict=True))
