"""Whatever edit PETSc's own solver sees, ours see. test_mpi.py runs this on several ranks too."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from tiers import slow_except

PETSc = pytest.importorskip("petsc4py.PETSc")

import mattypes  # noqa: E402
import systems  # noqa: E402
from mattypes.backend import threads  # noqa: E402
from mattypes.core import registry  # noqa: E402
from mattypes.petsc import capi, fingerprint  # noqa: E402
from petsc_support import (  # noqa: E402
    SCALAR,
    WORLD,
    dense,
    fill,
    load,
    mat,
    own_rows,
    solve,
    times,
)

SAME, OPTION = PETSc.Mat.Structure.SAME, PETSc.Mat.Option
MATRIX = systems.definite(6, SCALAR)
SIZE, B = MATRIX.shape[0], systems.rhs(MATRIX)
TIGHT = "-ksp_rtol 1e-11 -ksp_gmres_restart 40"
CHEBYSHEV = (
    "ksp -ksp_ksp_type chebyshev -ksp_ksp_max_it 3 -ksp_ksp_norm_type none -ksp_pc_type none "
    "-ksp_ksp_chebyshev_eigenvalues 1,1000"
)
PRECONDITIONERS = ["none", "jacobi", "pbjacobi", "bjacobi", "sor", CHEBYSHEV]
PRECONDITIONERS += ["amgcuda -pc_amgcuda_coarse_rows 8", "bjacobi -sub_pc_type qrcuda"]


@pytest.fixture(autouse=True)
def _on_each_device(device, options):
    options(mattypes_device=device)


def over_arrays(matrix, stored=lambda block: block):
    """The matrix, and the values of this rank's diagonal block, which stay the user's."""
    rows = own_rows(matrix)
    first, last = (WORLD.scan(rows.shape[0]) - count for count in (rows.shape[0], 0))
    is_own = (np.arange(rows.shape[1]) >= first) & (np.arange(rows.shape[1]) < last)
    blocks = stored(rows[:, first:last]), sp.csr_array(rows @ sp.diags_array(1.0 * ~is_own))
    blocks[1].eliminate_zeros()
    blocks[1].sort_indices()
    arrays = [
        (block.indptr.astype(PETSc.IntType), block.indices.astype(PETSc.IntType), block.data)
        for block in blocks
    ]
    sizes = [(last - first, matrix.shape[0])] * 2
    A = PETSc.Mat().createAIJWithArrays(sizes, tuple(arrays) if WORLD.size > 1 else arrays[0])
    return A, blocks[0]


class Edits:
    """Each keeps the matrix Hermitian and definite. Every rank draws the same numbers."""

    def __init__(self, kind, rng, *, users):
        self.A, self.block = over_arrays(MATRIX) if users else (mat(MATRIX, block_size=2), None)
        if kind != "aij":
            self.A.convert(kind)
        self.rng, self.saved = rng, False

    def choices(self):
        names = ["scale", "shift", "axpy", "aypx", "copy", "one_entry", "diagonal_scale"]
        names += ["set_diagonal", "one_block", "entry_of_a_block", "conjugate", "real_part"]
        names += ["store", "retrieve", "retrieve", "refill", "nothing"]
        if self.block is None:
            return [*names, "new_entries", "zero_rows_columns", "axpy_of_another_pattern"]
        return [*names, *["users_array", "users_entry"] * 3]

    def factor(self):
        return self.rng.uniform(1.1, 1.4)

    def other(self):
        other = self.A.duplicate(copy=True)
        other.shift(self.factor())
        return other

    def vector(self):
        return load(self.A.createVecLeft(), self.rng.uniform(0.9, 1.1, SIZE))

    def is_chosen_rank(self):
        return self.rng.integers(WORLD.size) == WORLD.rank

    def nothing(self):
        pass

    def scale(self):
        self.A.scale(self.factor())

    def shift(self):
        self.A.shift(self.factor())

    def axpy(self):
        self.A.axpy(self.factor(), self.other(), SAME)

    def aypx(self):
        self.A.aypx(0.5, self.other(), SAME)

    def copy(self):
        self.other().copy(self.A, SAME)

    def conjugate(self):
        self.A.conjugate()

    def real_part(self):
        self.A.realPart()

    def one_entry(self):
        row = self.rng.integers(SIZE)
        if WORLD.rank == 0:
            self.A.setValue(row, row, 3, addv=True)
        self.A.assemble()

    def refill(self):
        values = sp.csr_array(self.factor() * dense(self.A))
        self.A.zeroEntries()
        fill(self.A, values)

    def diagonal_scale(self):
        factors = self.vector()
        self.A.diagonalScale(factors, factors)

    def set_diagonal(self):
        self.A.setDiagonal(self.vector(), addv=True)

    def one_block(self):
        block = self.A.getDiagonalBlock()
        if self.is_chosen_rank():
            block.shift(2)

    def entry_of_a_block(self):
        block = self.A.getDiagonalBlock()
        if self.is_chosen_rank():
            block.setValue(1, 1, 3, addv=True)
            block.assemble()

    def store(self):
        self.A.setOption(OPTION.NEW_NONZERO_LOCATIONS, False)
        self.A.storeValues()
        self.saved = True

    def retrieve(self):
        (self.A.retrieveValues if self.saved else self.store)()

    def users_array(self):
        self.block.data[self.block.data.real > 0] *= self.factor()

    def users_entry(self):
        if self.is_chosen_rank():
            self.block.data[0] += 3

    # PETSc's stored values do not outlast a change of pattern.

    def new_entries(self):
        row, column = self.rng.choice(SIZE, 2, replace=False)
        if not self.saved:
            if WORLD.rank == 0:
                self.A.setValues([row, column], [row, column], [1, -1, -1, 1], addv=True)
            self.A.assemble()

    def zero_rows_columns(self):
        self.A.zeroRowsColumns([self.rng.integers(SIZE)], 5)

    def axpy_of_another_pattern(self):
        if not self.saved:
            order = self.rng.permutation(SIZE)
            self.A.axpy(0.5, mat(MATRIX[order][:, order], block_size=2))
            self.A.setOption(OPTION.NEW_NONZERO_ALLOCATION_ERR, False)


@pytest.mark.parametrize("seed", slow_except(range(48), *range(6)))
def test_random_edits(seed, solver, monkeypatch):
    """With no sample of the values, as in a matrix so large that the sample misses the edit."""
    monkeypatch.setattr(fingerprint, "_SAMPLE_SIZE", 0)
    monkeypatch.setattr(fingerprint, "_sample", lambda size: np.zeros(0, int))
    rng = np.random.default_rng(seed)
    kind = rng.choice(list(registry.types())) if seed // 8 % 2 else "aij"
    edits = Edits(str(kind), rng, users=seed // 16 == 2)
    name, line = ["cg", "bcgs", "gmres"][seed % 3], f"{TIGHT} -pc_type {PRECONDITIONERS[seed % 8]}"
    ours = solver(f"{name}cuda", edits.A, line)
    done = []
    for _ in range(8):
        host_copy = dense(edits.A)
        theirs = solver("gmres", mat(host_copy), f"{TIGHT} -pc_type none")
        how = "solveTranspose" if seed % 8 < 2 and rng.random() < 0.3 else "solve"
        assert_allclose(solve(ours, B, how=how), solve(theirs, B, how=how), 0, 1e-8, err_msg=done)
        assert ours.getConvergedReason() > 0, done
        for edit in rng.choice(edits.choices(), rng.integers(1, 3)):
            getattr(edits, edit)()
            done.append(str(edit))


@pytest.mark.parametrize("kind", ["aij", "sellcuda"])
@pytest.mark.parametrize("name", ["cg", "bcgs", "gmres"])
def test_a_time_steppers_axpy_takes_petscs_steps(name, kind, solver):
    A = mat(MATRIX, kind)
    both = solver(f"{name}cuda", A), solver(name, A)
    for _ in range(3):
        x, expected = (solve(ksp, B) for ksp in both)
        assert both[0].getIterationNumber() == both[1].getIterationNumber()
        assert_allclose(x, expected, atol=1e-9)
        A.axpy(2, mat(MATRIX + sp.identity(SIZE)), SAME)


def test_retrieved_values(solver):
    edits = Edits("aij", None, users=False)
    edits.store()
    edits.A.shift(30)
    ksp = solver("cgcuda", edits.A, TIGHT)
    solve(ksp, B)
    edits.retrieve()
    assert systems.residual(MATRIX, solve(ksp, B), B) < 1e-10


@pytest.mark.parametrize("outer", ["preonly", "gmres", "gmrescuda"])
@pytest.mark.parametrize("pc", ["amgcuda", "bjacobi -sub_pc_type qrcuda"])
@pytest.mark.parametrize("edit", ["axpy", "users_array", "entry_of_a_block"])
def test_our_preconditioners_follow_what_petsc_does_not_count(outer, pc, edit, solver):
    edits = Edits("aij", np.random.default_rng(0), users=edit == "users_array")
    line = f"-pc_type {pc} -ksp_max_it 1"
    used = solver(outer, edits.A, line)
    solve(used, B)
    getattr(edits, edit)()
    assert_allclose(solve(used, B), solve(solver(outer, mat(dense(edits.A)), line), B), atol=1e-12)


def test_a_preconditioner_that_is_to_be_reused_is_kept(solver):
    edits = Edits("aij", np.random.default_rng(0), users=True)
    ksp = solver("preonly", edits.A, "-pc_type amgcuda -ksp_reuse_preconditioner")
    first = solve(ksp, B)
    edits.users_array()
    assert_allclose(solve(ksp, B), first)


@pytest.mark.parametrize("kind", ["aij", "sellcuda"])
def test_a_call_that_rewrites_the_values_and_counts_nothing(kind, solver):
    matrix = systems.definite(50, SCALAR)
    A, b = mat(matrix, kind), systems.rhs(matrix)
    ksp = solver("cgcuda", A, TIGHT)
    solve(ksp, b)
    for block in capi.mat.mpiaij_blocks(A.handle) if WORLD.size > 1 else [A.handle]:
        capi.mat.csr_arrays(block)[3][...] *= 2
    assert systems.residual(2 * matrix, solve(ksp, b), b) < 1e-10


@pytest.mark.parametrize("users", [False, True])
def test_an_unchanged_matrix_is_not_sent_again(users, solver):
    ksp = solver("cgcuda", Edits("aij", None, users=users).A, "-pc_type amgcuda")
    solve(ksp, B)
    before = mattypes.stats()["value_uploads"], capi.objects.state(ksp.getPC().handle)
    solve(ksp, B)
    assert (mattypes.stats()["value_uploads"], capi.objects.state(ksp.getPC().handle)) == before


def test_one_entry_of_large_arrays_of_the_users(solver, monkeypatch):
    monkeypatch.setattr(threads, "PIECE_SIZE", 1000)
    matrix = systems.definite(50, SCALAR)
    (A, block), b = over_arrays(matrix), systems.rhs(matrix)
    ours, theirs = (solver(name, A, TIGHT) for name in ("cgcuda", "cg"))
    solve(ours, b)
    block.data[-1] *= 2
    assert_allclose(solve(ours, b), solve(theirs, b), atol=1e-9)


def backwards(block):
    order = np.lexsort((-block.indices, block.tocoo().row))
    return sp.csr_array((block.data[order], block.indices[order], block.indptr), block.shape)


def in_halves(block):
    arrays = np.repeat(block.data / 2, 2), np.repeat(block.indices, 2), 2 * block.indptr
    return sp.csr_array(arrays, block.shape)


@pytest.mark.parametrize("kind", ["sellcuda", "bsr", "pkt", "csrcuda", "autocuda"])
@pytest.mark.parametrize("stored", [backwards, in_halves])
def test_unsorted_and_repeated_columns_of_the_users(kind, stored, options):
    options(mat_symmetric_storage=True)
    matrix = sp.csr_array(sp.kron(MATRIX, [[2, 1], [1, 2]]))
    (A, block), x = over_arrays(matrix, stored), systems.rhs(matrix)
    assert_allclose(times(A.copy().convert(kind), x), matrix @ x, atol=1e-9)
    assert_allclose(times(A.convert(kind), x), matrix @ x, atol=1e-9)
    block.data *= 2
    assert_allclose(times(A, x), times(A.copy().convert("aij"), x), atol=1e-9)
