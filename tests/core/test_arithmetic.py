"""Sums, multiples and conversions of a `Matrix` agree with SciPy's, and move no data."""

import concurrent.futures
import operator

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

import mattypes
from mattypes import solvers
from mattypes.core.matrix import state_of
from reference import assert_product, assert_same, laplacian, random_values, with_values

SIGNS = pytest.mark.parametrize("operation", [operator.add, operator.sub], ids=["+", "-"])
UNARY = {
    "negation": operator.neg,
    "multiple": lambda A: 2.5 * A,
    "quotient": lambda A: A / 3,
    "conj": lambda A: A.conj(),
    "H": lambda A: A.T.conj() if sp.issparse(A) else A.H,
    "astype": lambda A: A.astype(np.complex128),
    "copy": lambda A: A.copy(),
}


def random_matrix(rng, shape=(9, 6), dtype=np.float64):
    return with_values(rng.random(shape) < 0.4, rng, dtype)


def mask(A):
    return mattypes.stats(A)["offload_mask"]


def assert_equal(A, expected):
    assert A.dtype == expected.dtype
    assert_same(A.to_scipy(), expected)


@pytest.fixture(params=["CPU", "GPU"])
def place(request, device):
    """Makes a matrix whose values are current on one side alone."""

    def make(source):
        if request.param == "CPU":
            return mattypes.create("csrcuda", source, device=device)
        coo = sp.coo_array(source)
        triplets = coo.row, coo.col, coo.data
        return mattypes.from_triplets("csrcuda", coo.shape, *triplets, device=device)[0]

    return make


@pytest.fixture
def on(device):
    return lambda source, name="csrcuda", **options: mattypes.create(
        name, source, device=device, **options
    )


@SIGNS
@pytest.mark.parametrize("types", ["dd", "ff", "fd", "fD", "Dd"])
def test_sums_of_other_patterns_views_and_scalar_types(place, rng, operation, types):
    a, b = random_matrix(rng, dtype=types[0]), random_matrix(rng, dtype=types[1])
    same_pattern = with_values(abs(a), rng, types[1])
    A = place(a)
    assert_equal(operation(A, place(b)), operation(a, b))
    assert_equal(operation(A, place(same_pattern)), operation(a, same_pattern))
    assert_equal(operation(A, place(b.T).T), operation(a, b))
    assert_equal(operation(A.T, place(b.T)), operation(a, b).T)


@pytest.mark.parametrize("shape", [(0, 0), (0, 3), (3, 0), (3, 4)])
def test_terms_without_entries(place, rng, shape):
    zero, b = sp.csr_array(shape), with_values(np.ones(shape), rng)
    Z, B = place(zero), place(b)
    assert_equal(Z + Z, zero)
    assert_equal(Z - B, -b)
    assert_equal(B - Z, b)
    assert_equal((2 * Z).H, zero.T)


def test_equal_row_lengths_are_not_taken_for_equal_patterns(place):
    assert_array_equal((place(np.eye(2)) + place(np.eye(2)[::-1])).toarray(), np.ones((2, 2)))


@SIGNS
@pytest.mark.parametrize("form", ["csr", "csc", "coo", "bsr", "dia", "lil", "dok"])
def test_scipys_matrices_on_either_side(on, rng, operation, form):
    a, b = random_matrix(rng), random_matrix(rng, dtype=complex)
    for kind in "array", "matrix":
        other = getattr(sp, f"{form}_{kind}")(b)
        for C, c in (
            (operation(on(a), other), operation(a, b)),
            (operation(other, on(a)), operation(b, a)),
        ):
            assert isinstance(C, mattypes.Matrix)
            assert_array_equal(C.toarray(), c.toarray())


@pytest.mark.parametrize("other", ["bool", "int8", "int64", "float32"])
def test_the_scalar_type_of_a_sum_is_scipys(on, other):
    a, b = sp.eye(2, dtype="float32", format="csr"), sp.eye(2, dtype=other, format="csr")
    assert_equal(on(a) + b, a + b)


def test_zeros_stay_in_the_pattern(place, rng):
    a = random_matrix(rng)
    A = place(a)
    for zero in A - A, 0 * A:
        assert_array_equal(zero.to_scipy().indices, a.indices)
        assert not zero.toarray().any()


def test_every_type_gives_a_result_that_multiplies(create, rng):
    a, b = random_matrix(rng, (12, 12)), random_matrix(rng, (12, 12))
    A, x = create(a, block_size=3), random_values(rng, 12)
    A.mult(x)
    C = 2 * A - A.T + b
    assert (C.type, mask(C), state_of(C).block) == (A.type, "GPU", (3, 3))
    assert_product(C @ x, 2 * a - a.T + b, x)


def test_the_first_of_our_matrices_gives_the_type_and_options(on):
    A, B = on(np.eye(4), "sellcuda", slice_height=8), on(np.eye(4), "pkt", block_size=2)
    assert [C.type for C in (A + B, B + A, sp.eye(4) - B)] == ["sellcuda", "pkt", "pkt"]
    spec = state_of(A + B).spec
    assert (spec.settings["slice_height"], spec.block) == (8, (2, 2))
    assert state_of(on(np.ones((2, 3)), block_size=(2, 3)).H).block == (3, 2)


@pytest.mark.parametrize("name", UNARY)
def test_unary_operations_are_scipys_and_independent(place, rng, dtype, name):
    a, function = random_matrix(rng, dtype=dtype), UNARY[name]
    A = place(a)
    side, results = mask(A), [function(A), function(A.T)]
    assert {mask(M) for M in (A, *results)} == {side}
    A.scale(7)
    A.destroy()
    assert_equal(results[0], function(a))
    assert_equal(results[1], function(a.T))


def test_a_copy_does_not_follow_a_products_plan(on):
    A = on([[2.0]])
    C, plan = mattypes.matmul(A, A)
    copies = C.copy(), C.conj(), C.astype(float), C + 0, +C
    A.scale(3)
    plan.update()
    assert [M.diagonal()[0] for M in (C, *copies)] == [36, 4, 4, 4, 4, 4]


@pytest.mark.parametrize(
    "number",
    [3, 0.3, 2j, True, np.float32(0.3), np.float64(0.3), np.int64(3), np.array(0.3)],
    ids=repr,
)
def test_numbers_on_either_side(place, number):
    a = sp.csr_array(np.array([[1, 0], [-2, 5]], np.float32))
    A = place(a)
    for C, c in (A * number, a * number), (number * A, a * number), (A / number, a / number):
        assert C.dtype == (np.complex128 if c.dtype.kind == "c" else c.dtype)
        assert_allclose(C.toarray(), c.toarray(), rtol=1e-7)


def test_a_number_on_the_gpu(gpu):
    A, number = mattypes.create("csrcuda", np.eye(2), device="cuda"), gpu.xp.asarray(3.0)
    assert_array_equal((A * number).diagonal(), [3, 3])


def test_only_multiplication_and_division_work_in_place(place):
    A = original = place(np.eye(2))
    A *= 6
    A /= 2
    assert A is original
    A += A
    assert (A.diagonal()[0], original.diagonal()[0]) == (6, 3)


def test_pythons_sum(on):
    A = on(np.eye(2))
    assert_array_equal(sum([A, A, A]).diagonal(), [3, 3])
    assert_array_equal([(0 - A).diagonal(), (A - 0).diagonal()], [[-1, -1], [1, 1]])


def test_astype(place):
    A = place(np.array([[1 / 3 + 2j]]))
    assert A.astype(complex, copy=False) is A
    with pytest.warns(np.exceptions.ComplexWarning):
        B = A.astype("float32", copy=False)
    assert_array_equal(B.toarray(), np.float32([[1 / 3]]), strict=True)


def test_a_sum_on_the_device_downloads_nothing(on, rng):
    a, b = laplacian(4), random_matrix(rng, (16, 16))
    A, B, x = on(a), on(b), np.ones(16)
    A.mult(x)
    before = mattypes.stats()["bytes_to_host"]
    C = (A + A.H) / 2 + 0.01 * (A - B)
    assert (mask(C), mattypes.stats()["bytes_to_host"]) == ("GPU", before)
    assert_allclose(solvers.gmres(C, (a + 0.01 * (a - b)) @ x, rtol=1e-12).x, x)


def test_a_real_matrix_takes_a_complex_x(on, rng):
    a = random_matrix(rng)
    A, X, U = on(a), random_values(rng, (6, 3), complex), random_values(rng, (2, 9), complex)
    assert_allclose(A @ X, a @ X)
    assert_allclose(A @ X[:, 0].tolist(), a @ X[:, 0])
    assert_allclose(U @ A, U @ a)


def test_a_real_matrix_takes_a_complex_x_on_the_gpu(gpu, rng):
    a, x = random_matrix(rng), random_values(rng, 6, complex)
    assert_allclose((mattypes.create("csrcuda", a, device="cuda") @ gpu.xp.asarray(x)).get(), a @ x)


def test_threads_may_add_in_either_order(on):
    A, B = on(np.eye(3)), on(np.ones((3, 3)))
    A.mult(np.ones(3))
    with concurrent.futures.ThreadPoolExecutor(2) as pool:
        sums = list(pool.map(operator.add, [A, B] * 20, [B, A] * 20, timeout=60))
    assert all(np.array_equal(C.toarray(), np.eye(3) + 1) for C in sums)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda A: A + A.T, ValueError, "a sum needs matrices of one shape, not 1 x 2 and 2 x 1"),
        (lambda A: sp.eye(2) - A, ValueError, "a difference .* not 2 x 2 and 1 x 2"),
        (lambda A: A + 1, TypeError, "and int is dense"),
        (lambda A: np.ones((1, 2)) - A, TypeError, "and ndarray is dense"),
        (lambda A: A + "A", TypeError, "unsupported operand"),
        (lambda A: A * A, TypeError, "the matrix product is @"),
        (lambda A: A * np.ones(2), TypeError, "the matrix product is @"),
        (lambda A: sp.eye(1) * A, TypeError, "the matrix product is @"),
        (lambda A: 1 / A, TypeError, "unsupported operand"),
        (lambda A: A / np.float64(0), ZeroDivisionError, "divided by zero"),
        (lambda A: operator.imul(A, 1j), TypeError, "the factor is complex128"),
        (lambda A: A.astype(int), TypeError, "the choices are float32"),
    ],
)
def test_bad_operands_are_refused_and_harmless(call, error, message):
    A = mattypes.create("csrcuda", [[1.0, 2.0]], device="cpu")
    with pytest.raises(error, match=message):
        call(A)
    assert_array_equal(A.toarray(), [[1, 2]])


@pytest.mark.parametrize("call", [*UNARY.values(), lambda A: A - A, lambda A: A.toarray()])
def test_an_operand_must_be_assembled_and_alive(call):
    with mattypes.create("csrcuda", (2, 2), device="cpu") as A:
        with pytest.raises(RuntimeError, match="needs an assembled matrix"):
            call(A)
        A.assemble()
    with pytest.raises(RuntimeError, match="has been destroyed"):
        call(A)


def test_terms_on_two_devices_are_refused(gpu):
    A, B = (mattypes.create("csrcuda", np.eye(2), device=name) for name in ("cpu", "cuda"))
    with pytest.raises(TypeError, match="needs matrices on one device"):
        A + B
