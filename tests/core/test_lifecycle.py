"""Calls out of order, and input that cannot be right."""

import copy

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal

import mattypes

USES = {
    "mult": lambda A: A.mult([1, 1]),
    "mult_add": lambda A: A.mult_add([1, 1], [1, 1]),
    "mult_transpose": lambda A: A.mult_transpose([1, 1]),
    "mult_transpose_add": lambda A: A.mult_transpose_add([1, 1], [1, 1]),
    "@": lambda A: A.T @ [1, 1],
    "diagonal": lambda A: A.diagonal(),
    "duplicate": lambda A: A.duplicate(),
    "convert": lambda A: A.convert("sellcuda"),
    "to_scipy": lambda A: A.to_scipy(),
    "to_petsc": lambda A: A.to_petsc(),
    "scale": lambda A: A.scale(2),
    "zero_entries": lambda A: A.zero_entries(),
}


def create(source, **options):
    return mattypes.create("sellcuda", source, device="cpu", **options)


@pytest.mark.parametrize("use", USES)
def test_use_before_assembly(use):
    edited = create(np.eye(2))
    edited.set_values(0, 0, 3)
    for A in (create((2, 2)), edited):
        with pytest.raises(RuntimeError, match=f"{use} needs an assembled matrix"):
            USES[use](A)


@pytest.mark.parametrize(
    "use", [*USES.values(), lambda A: A.assemble(), lambda A: A.set_values(0, 0, 1)]
)
def test_use_after_destroy(use):
    with create(np.eye(2)) as A:
        view = A.T
    A.destroy()
    assert mattypes.stats(A)["offload_mask"] == "UNALLOCATED"
    for matrix in (A, view):
        with pytest.raises(RuntimeError, match="has been destroyed"):
            use(matrix)


def test_the_transpose_is_a_view():
    A = create([[1.0, 0, 2]])
    with A.T as view:
        view.set_values(1, 0, 7)
        view.assemble()
        assert view.shape == (3, 1)
        assert_array_equal(view.T.to_scipy().toarray(), [[1, 7, 2]])
    assert_array_equal(A @ [1, 1, 1], [10])


@pytest.mark.parametrize("make_copy", [copy.copy, copy.deepcopy])
def test_pythons_copies_are_independent(make_copy):
    A = create(np.eye(2))
    with make_copy(A) as B:
        B.scale(2)
        assert_array_equal(B.matvec([1j, 2]), [2j, 4])
    assert_array_equal(A @ [1, 2], [1, 2])


def test_edits_apply_in_their_order():
    A = create([[100.0, 100]])
    A.set_values(0, [0, 1], 1, add=True)
    A.set_values([0, 0], [0, 0], [5, 6])
    A.set_values(0, 0, 10, add=True)
    A.assemble()
    assert_array_equal(A.to_scipy().toarray(), [[16, 101]])


def test_values_are_taken_when_they_are_set():
    A, values = create((1, 2)), np.array([1.0, 2])
    A.set_values([0, 0], [0, 1], values)
    values[:] = 0
    A.assemble()
    assert_array_equal(A @ [1, 1], [3])


def test_a_dense_block():
    A = create((3, 3))
    A.set_values([0, 2], [1, 0], [[1, 2], [3, 4]])
    A.assemble()
    assert_array_equal(A.to_scipy().toarray(), [[2, 1, 0], [0, 0, 0], [4, 3, 0]])


@pytest.mark.parametrize(
    ("given", "held"),
    [("bool", "float64"), ("int8", "float64"), ("float16", "float32"), ("complex64", "complex128")],
)
def test_scalar_type_of_a_source(given, held):
    assert create(np.ones((1, 1), given)).dtype == held


def test_duplicates_are_summed_in_the_matrix_type():
    source = sp.coo_array((np.array([100, 100], np.int8), ([0, 0], [0, 0])))
    assert_array_equal(create(source) @ [1], [200])


def test_strided_and_read_only_input():
    x = np.arange(4.0)
    x.setflags(write=False)
    assert_array_equal(create(np.eye(2)).mult_add(x[::2], x[:2]), [0, 3])


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda A: A @ [1, 2, 3], ValueError, r"x has shape \(3,\), and \(2,\) is needed"),
        (lambda A: A @ np.ones((3, 2)), ValueError, "x has 3 rows"),
        (lambda A: A.mult([1j, 2]), TypeError, "x is complex128"),
        (lambda A: A.mult_add([1, 2], [1]), ValueError, "z has shape"),
        (lambda A: A.mult([1, 2], [0.0, 0.0]), TypeError, "y must be an array"),
        (lambda A: A.mult([1, 2], np.zeros(2, "float32")), TypeError, "y is float32"),
        (lambda A: A.mult([1, 2], np.zeros(4)[::2]), ValueError, "contiguous"),
        (lambda A: A.set_values([0.5], [0], [1]), TypeError, "rows must be integers"),
        (lambda A: A.set_values([0, 1], [0, 1], [1, 2, 3]), ValueError, "do not match"),
        (lambda A: A.set_values([0, 1], [0], np.ones((1, 2))), ValueError, "a block of 2 rows"),
        (lambda A: A.set_values(0, 0, 1j), TypeError, "a value is complex128"),
        (lambda A: A.scale(1j), TypeError, "the factor is complex128"),
        (lambda A: A.convert("sell"), ValueError, "the choices are .*sellcuda"),
        (lambda A: A.convert("sellcuda", height=8), TypeError, "the options are slice_height"),
        (lambda A: create((2, -1)), ValueError, "a shape is two sizes"),
        (lambda A: create([1.0, 2.0]), TypeError, "not from a 1-D array"),
        (lambda A: create([[1j]], dtype=float), TypeError, "the source is complex128"),
        (lambda A: create((1, 1), dtype=int), TypeError, "the choices are float32"),
        (lambda A: create(sp.csr_array(([1.0], [5], [0, 1]), (1, 2))), ValueError, "must be < 2"),
        (lambda A: mattypes.create("sellcuda", (1, 1), device="gpu"), ValueError, "cuda:N, cpu"),
        (lambda A: mattypes.stats(np.eye(2)), TypeError, "not ndarray"),
    ],
)
def test_bad_input_is_refused_and_harmless(call, error, message):
    A = create(np.eye(2))
    with pytest.raises(error, match=message):
        call(A)
    assert_array_equal(A @ [1, 2], [1, 2])
