"""`mattypes.linalg` has SciPy's signatures."""

import inspect

import pytest
import scipy.sparse.linalg

from mattypes import linalg

OURS = [name for name in linalg.__all__ if getattr(linalg, name).__module__.startswith("mattypes")]


@pytest.mark.parametrize("name", sorted(set(OURS) - {"SuperLU"}))
def test_the_parameters_and_their_defaults(name):
    ours, scipys = (
        inspect.signature(getattr(module, name)).parameters.values()
        for module in (linalg, scipy.sparse.linalg)
    )
    if scipy.__version__.split(".")[:2] != ["1", "18"]:
        pytest.skip("the signatures are those of SciPy 1.18")
    assert [(p.name, p.kind, p.default) for p in ours] == [
        (p.name, p.kind, p.default) for p in scipys
    ]


def test_the_names():
    iterative = {"cg", "bicgstab", "gmres", "minres", "lsqr", "lsmr", "lobpcg"}
    direct = {"spsolve", "splu", "spilu", "factorized", "spsolve_triangular", "SuperLU"}
    assert set(OURS) == iterative | direct
    for name in set(linalg.__all__) - set(OURS):
        assert getattr(linalg, name) is getattr(scipy.sparse.linalg, name)
