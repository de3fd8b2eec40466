"""Products with dense columns, and preconditioners applied to them."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from tiers import slow_except

import mattypes
from mattypes import gallery, solvers
from mattypes.formats.sliced import cuda as sliced
from reference import laplacian, random_values, rows_of_lengths, with_values, without_some

LAYOUTS = {
    "by rows": lambda X: X.copy(order="C"),
    "by columns": lambda X: X.copy(order="F"),
    "reversed": lambda X: X[::-1, ::-1].copy()[::-1, ::-1],
    "a slice": lambda X: X.repeat(2, axis=1)[:, ::2],
}


def assert_products(A, matrix, counts, rng, layouts=LAYOUTS):
    """On the host's arrays, and on the device's."""
    backend = mattypes.backend.select(A._state.backend.name)
    for count in counts:
        X = random_values(rng, (matrix.shape[1], count), A.dtype)
        bound = 50 * np.finfo(A.dtype).eps * (abs(matrix) @ abs(X))
        for name in layouts:
            for xp in {np, backend.xp}:
                Y = A @ LAYOUTS[name](xp.asarray(X))
                assert (abs((Y if xp is np else Y.get()) - matrix @ X) <= bound).all(), name


@pytest.mark.quick_gpu
@pytest.mark.parametrize("name", ["sellcuda", "csrcuda"])
def test_a_hub_and_empty_rows(name, device, rng):
    lengths = [0, 3, 9, 0, *[2] * 40, *[300] * (name == "csrcuda")]
    matrix = with_values(rows_of_lengths(lengths, 310), rng)
    A = mattypes.create(name, matrix, device=device)
    assert_products(A, matrix, [9], rng, ["by rows", "by columns"])


@pytest.mark.slow
def test_every_type_count_and_layout(create, dtype, rng):
    matrix = with_values(rows_of_lengths([*range(40), 400], 450), rng, dtype)
    A = create(matrix)
    assert_products(A, matrix, [1, 2, 5, 16, 35], rng)
    assert_products(A.T, matrix.T, [7], rng)


@pytest.mark.slow
@pytest.mark.parametrize("block", [1, 3])
@pytest.mark.parametrize(
    "options",
    [
        {"compress": False},
        {"symmetric_storage": True},
        {"slice_height": 8, "threads_per_row": 4, "sort_window": 32},
    ],
)
def test_the_variants_of_the_sliced_layout(block, options, device, rng):
    matrix = with_values(sp.kron(laplacian(9), np.ones((block, block)), "csr"), rng)
    matrix = sp.csr_array(matrix + matrix.T)
    name = "bsr" if block > 1 else "sellcuda"
    A = mattypes.create(name, matrix, device=device, block_size=block, **options)
    assert_products(A, matrix, [2, 8, 19], rng)


@pytest.mark.quick_gpu
def test_columns_are_gathered_from_a_copy_by_rows(gpu, rng, monkeypatch):
    copies, copy = [], sliced.temporary_by_rows
    monkeypatch.setattr(sliced, "temporary_by_rows", lambda *a: copies.append(1) or copy(*a))
    monkeypatch.setattr(sliced, "_LEAST_GATHERS", 0)
    matrix = sp.random_array((150, 140), density=0.15, format="csr", rng=rng)
    A = mattypes.create("sellcuda", matrix, device="cuda")
    assert_products(A, matrix, [34], rng, ["by columns"])
    assert copies
    assert (A @ gpu.xp.ones((140, 8), order="F")).flags.f_contiguous


@pytest.mark.slow
@pytest.mark.parametrize("block", [2, 4, 5])
def test_small_and_large_blocks(block, dtype, device, rng):
    matrix = with_values(sp.kron(laplacian(5), np.ones((block, block)), "csr"), rng, dtype)
    A = mattypes.create("bsr", matrix, device=device, block_size=block)
    assert_products(A, matrix, [4, 32], rng, ["by rows"])


def test_an_infinity_reaches_only_its_own_entries(create, rng):
    matrix = with_values(without_some(sp.kron(laplacian(4), np.ones((2, 2)), "csr")), rng)
    X = np.ones((32, 5))
    X[0, 0] = X[7, 4] = X[31, 2] = np.inf
    assert_array_equal(np.isfinite(create(matrix, block_size=2) @ X), np.isfinite(matrix @ X))


def test_new_values_and_the_count_of_products(create, rng):
    matrix = with_values(laplacian(5), rng)
    A, X = create(matrix), rng.standard_normal((25, 6))
    assert_allclose(A @ X, matrix @ X)
    A.scale(3)
    assert_allclose(A @ X, 3 * matrix @ X)
    assert mattypes.stats(A)["mults"] == 12


@pytest.mark.parametrize(
    ("method", "options"),
    slow_except(
        [
            ("multigrid", {"coarse_rows": 30}),
            ("multigrid", {"coarse_rows": 30, "sweeps": 3, "cycle": "w", "float32": False}),
            ("multigrid", {"coarse_rows": 30, "restriction": "ideal"}),
            ("multigrid", {"coarse_rows": 30, "smoother": "multicolor_gs", "coarse_solver": "qr"}),
            *((name, {}) for name in ("jacobi", "pbjacobi", "chebyshev", "ilu", "qr")),
        ],
        0,
    ),
)
@pytest.mark.parametrize("name", slow_except(["bsr", "csrcuda"], 0))
def test_a_preconditioner_gives_each_column_its_own_result(method, options, name, device, rng):
    matrix = gallery.elasticity(3).rows()
    A = mattypes.create(name, matrix, device=device, block_size=3)
    M, X = solvers.Preconditioner(A, method, **options), rng.standard_normal((A.shape[0], 5))
    for factor in 1, 2, 4:  # The third set-up is a replay.
        A.scale(factor)
        for operator in M, M.H:
            expected = np.transpose([operator @ x for x in X.T])
            assert_allclose(operator @ X, expected, atol=1e-10 * abs(expected).max())
