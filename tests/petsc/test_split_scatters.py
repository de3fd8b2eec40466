"""A field split whose scatters have waited does what PETSc's own does."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

PETSc = pytest.importorskip("petsc4py.PETSc")

from mattypes.petsc import capi  # noqa: E402
from petsc_support import SCALAR, WORLD, load, mat, solve, whole  # noqa: E402
from systems import nonsymmetric  # noqa: E402

pytestmark = pytest.mark.skipif(WORLD.size > 1, reason="PETSc cuts parallel matrices itself")
MATRIX = sp.csr_array(nonsymmetric(6, SCALAR))
B = np.cos(np.arange(36)).astype(SCALAR)
KINDS = PETSc.PC.CompositeType
FIELDS = {
    "ranges": lambda: [
        PETSc.IS().createStride(size, first, 1) for first, size in ((0, 20), (20, 16))
    ],
    "blocks": lambda: [
        PETSc.IS().createBlock(2, np.arange(k, 18, 2, PETSc.IntType)) for k in (0, 1)
    ],
    "one unsorted": lambda: [PETSc.IS().createStride(9, 8, -1), PETSc.IS().createStride(27, 9, 1)],
    "by block size": list,
}


@pytest.fixture
def scatters(monkeypatch):
    """A list with an item for each scatter that is made late."""
    made, create = [], capi.fieldsplit.create_scatter
    monkeypatch.setattr(capi.fieldsplit, "create_scatter", lambda *a: made.append(1) or create(*a))
    return made


@pytest.fixture
def pair(device, options):
    """Makes our solver and PETSc's, both set up."""
    options(ours_mattypes_device=device)

    def make(prefix, kind, fields):
        options(**{f"{prefix}fieldsplit_{k}_pc_type": "jacobi" for k in range(2)})
        options(**{f"{prefix}fieldsplit_{k}_ksp_type": "preonly" for k in range(2)})
        ksp = PETSc.KSP().create()
        ksp.setOptionsPrefix(prefix)
        ksp.setOperators(mat(MATRIX, "sellcuda" if prefix == "ours_" else "aij", 2, prefix))
        ksp.setTolerances(1e-10)
        ksp.getPC().setType("fieldsplit")
        ksp.getPC().setFieldSplitType(kind)
        ksp.getPC().setFieldSplitIS(*zip("01", fields(), strict=False))
        ksp.setUp()
        return ksp

    return lambda kind, fields=FIELDS["ranges"]: [make(p, kind, fields) for p in ("ours_", "own_")]


def applied(ksp, how):
    if how == "matApply":
        X = PETSc.Mat().createDense((36, 2), array=np.array([B, B[::-1]]).T)
        ksp.getPC().matApply(X, Y := X.duplicate())
        return Y.getDenseArray().copy()
    b, x = ksp.getOperators()[0].createVecs()
    load(b, B)
    getattr(ksp.getPC(), how)(b, x)
    return whole(x)


def assert_alike(solvers, how="apply"):
    assert_allclose(*(applied(ksp, how) for ksp in solvers), rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("how", ["apply", "applyTranspose", "matApply"])
@pytest.mark.parametrize("fields", FIELDS)
@pytest.mark.parametrize("kind", ["ADDITIVE", "MULTIPLICATIVE", "SCHUR"])
def test_an_application_by_petsc(kind, fields, how, pair, scatters):
    lacking = ("SCHUR", "one unsorted", how), ("ADDITIVE", "by block size", "matApply")
    if PETSc.Sys.getVersion() < (3, 25) and (kind, fields, how) in lacking:
        pytest.skip("this PETSc refuses it")
    ours, theirs = solvers = pair(getattr(KINDS, kind), FIELDS[fields])
    solve(ours, B), solve(theirs, B)
    assert not scatters
    assert ours.its == theirs.its
    for _ in range(2):
        assert_alike(solvers, how)
    has_cuda_vectors = "cuda" in ours.getOperators()[0].getVecType()
    assert len(scatters) == (0 if has_cuda_vectors else 1 if fields == "one unsorted" else 2)


def test_a_field_that_is_edited_after_the_set_up(pair):
    made = []

    def fields():
        made.append(PETSc.IS().createGeneral(np.arange(20, dtype=PETSc.IntType)))
        return [made[-1], PETSc.IS().createStride(16, 20, 1)]

    solvers = pair(KINDS.ADDITIVE, fields)
    for field in made:
        field.setIndices(field.getIndices()[::-1].copy())
    assert_alike(solvers)


def test_another_kind_after_the_set_up(pair):
    solvers = pair(KINDS.MULTIPLICATIVE)
    for ksp in solvers:
        ksp.getPC().setFieldSplitType(KINDS.ADDITIVE)
    assert_alike(solvers)


@pytest.mark.parametrize("is_reset", [False, True])
def test_a_second_set_up(is_reset, pair):
    solvers = pair(KINDS.SCHUR)
    for ksp in solvers:
        A = ksp.getOperators()[0]
        A.shift(1)
        if is_reset:
            ksp.reset()
            ksp.setOperators(A)
            ksp.getPC().setFieldSplitIS(*zip("01", FIELDS["blocks"](), strict=True))
        ksp.setUp()
    assert_alike(solvers)


def test_the_fields_keep_what_is_attached_to_them(pair):
    names = "nearnullspace", "nullspace"
    spaces, fields = [PETSc.NullSpace().create(constant=True) for _ in names], FIELDS["ranges"]()
    for field, name, space in zip(fields, names, spaces, strict=True):
        field.compose(name, space)
    for ksp in pair(KINDS.ADDITIVE, lambda: fields):
        first, second = (each.getOperators()[1] for each in ksp.getPC().getFieldSplitSubKSP())
        assert [first.getNearNullSpace(), second.getNullSpace()] == spaces
        assert [ksp.getPC().getFieldSplitSubIS(name) for name in "01"] == fields
        ksp.destroy()
    assert [field.getRefCount() for field in fields] == [1, 1]
