"""A plug-in for pytest that gives SciPy's test modules our functions in place of SciPy's.

It keeps only the tests that call one of ours, and marks the known differences as expected failures.
"""

import re

import pytest
import scipy.sparse.linalg
from scipy._lib._array_api import xp_capabilities_table
from scipy.sparse.linalg import _dsolve, _isolve

import mattypes.linalg

ITERATIVE = "cg", "bicgstab", "gmres", "minres", "lsqr", "lsmr"
NAMES = *ITERATIVE, "spsolve", "splu", "spilu", "factorized", "spsolve_triangular"
NOT_OURS = r"\b(bicg|cgs|gcrotmk|lgmres|qmr|tfqmr)\b|TestQMR|TestGstrs|test_gssv|is_sptriangular"
DIFFERENCES = {
    "TestGMRES::test_callback$": "M is on the right, so the callback's norm is not preconditioned",
    "TestGMRES::test_defective_precond": "M is on the right, so x does not minimise |M r|",
    "TestGMRES::test_defective_matrix": "a cycle that breaks down adds nothing to x",
    "test_call_with_incorrectly_sized_matrix_without": "the error for a 3-D b has other words",
    "test_call_with_cast_to_complex_without|test_bad_inputs": "real factors take a complex b",
    "test_lu_refcount": "the permutations hold no reference to our SuperLU",
}


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Ours stand in only while the tests are imported, since `spilu` calls SciPy's own."""
    with pytest.MonkeyPatch.context() as patch:
        for name in *NAMES, "SuperLU":
            ours, scipys = getattr(mattypes.linalg, name), getattr(scipy.sparse.linalg, name)
            if scipys in xp_capabilities_table:
                xp_capabilities_table[ours] = xp_capabilities_table[scipys]
            for module in scipy.sparse.linalg, _isolve, _dsolve:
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
