"""A pickle holds a matrix in plain data, which every later release opens on any machine."""

import pickle
import pickletools

import numpy as np
import pytest
import scipy.sparse as sp

import mattypes
from mattypes.core.matrix import state_of
from reference import assert_product, assert_same, random_values, with_values
from support import run_python

# Users have files like this one. Never regenerate it; for a new version, add another.
VERSION_1 = bytes.fromhex(
    "8004950c010000000000008c0c6d617474797065732e617069948c0f756e7069636b6c655f6d6174726978949394"
    "7d94288c0776657273696f6e944b018c0474797065948c0873656c6c63756461948c076f7074696f6e73947d948c"
    "0c736c6963655f686569676874944b08738c0a626c6f636b5f73697a65944b014b0386948c057368617065944b02"
    "4b0386948c056474797065948c0a636f6d706c6578313238948c076f66667365747394430c000000000200000003"
    "000000948c07636f6c756d6e7394430c000000000200000001000000948c0676616c756573944330000000000000"
    "f03f0000000000000040000000000000000000000000000000000000000000000cc0000000000000000094758594"
    "52942e"
)


def test_the_first_version_opens():
    A = pickle.loads(VERSION_1)
    spec = state_of(A).spec
    assert (A.type, A.dtype) == ("sellcuda", np.complex128)
    assert (spec.settings["slice_height"], spec.block) == (8, (1, 3))
    assert_same(A.to_scipy(), sp.csr_array(([1 + 2j, 0, -3.5], [0, 2, 1], [0, 2, 3])))


def test_a_pickle_names_one_function_and_no_class():
    written = pickle.dumps(pickle.loads(VERSION_1), 3)
    names = [name for code, name, _ in pickletools.genops(written) if code.name == "GLOBAL"]
    assert names == ["mattypes.api unpickle_matrix"]


def test_every_type_comes_back(create, rng, dtype):
    a = with_values(rng.random((6, 4)) < 0.5, rng, dtype)
    A = create(a, block_size=(3, 2))
    A.mult(np.ones(4, dtype))
    A.scale(2)
    B, C = pickle.loads(pickle.dumps([A, A.T]))
    assert (B.type, B.dtype, state_of(C).block) == (A.type, dtype, (2, 3))
    assert_same(C.to_scipy(), 2 * a.T)
    x = random_values(rng, 4, dtype)
    assert_product(B @ x, 2 * a, x)


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
@pytest.mark.parametrize("shape", [(0, 0), (2, 3)])
def test_a_matrix_without_entries_comes_back_and_can_be_edited(protocol, shape):
    A = pickle.loads(pickle.dumps(mattypes.create("csrcuda", np.zeros(shape)), protocol))
    assert (A.shape, A.nnz) == (shape, 0)
    A.set_values(np.arange(shape[0]), 0, 1.0)
    A.assemble()
    assert A.nnz == shape[0]


@pytest.mark.slow
def test_a_process_with_no_gpu_opens_it(device, tmp_path):
    A, _ = mattypes.from_triplets("bsr", (2, 2), [0, 1], [1, 0], [2.0, 3.0], device=device)
    path = tmp_path / "A.pickle"
    path.write_bytes(pickle.dumps(A))
    program = "import pickle, sys; print(pickle.load(open(sys.argv[1], 'rb')) @ [1, 1])"
    assert run_python("-c", program, path, CUDA_VISIBLE_DEVICES="").stdout == "[2. 3.]\n"


@pytest.mark.parametrize(
    ("old", "new", "error", "message"),
    [
        (b"version\x94K\x01", b"version\x94K\x02", ValueError, "version 2 .* upgrade mattypes"),
        (b"sellcuda", b"ell_plug", ValueError, "unknown matrix type 'ell_plug'"),
        (b"\2\0\0\0\1\0\0\0", b"\2\0\0\0\7\0\0\0", IndexError, "outside the 2 x 3 matrix"),
    ],
    ids=["newer", "missing plug-in", "damaged"],
)
def test_what_cannot_be_opened_says_why(old, new, error, message):
    with pytest.raises(error, match=message):
        pickle.loads(VERSION_1.replace(old, new))


def test_queued_entries_are_not_lost_silently():
    A = mattypes.create("csrcuda", np.eye(2))
    A.set_values(0, 1, 1.0)
    with pytest.raises(RuntimeError, match="pickling needs an assembled matrix"):
        pickle.dumps(A)
