"""MATLAB's .mat files."""

import gzip
import sys
from io import BytesIO

import numpy as np
import pytest
import scipy.io
from scipy import sparse

from mattypes import io
from mattypes.io import reading

DENSE = np.array([[1.5, 0, -2], [0, 0, 4], [-0.25, 8, 0]])
A, B = sparse.csc_array(DENSE), np.array([[7.0], [0], [9]])
HDF5_HEADER = b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM"


def level5(variables, compress=False):
    content = BytesIO()
    scipy.io.savemat(content, variables, do_compression=compress)
    return content.getvalue()


def hdf5(variables):
    h5py = pytest.importorskip("h5py")

    def split(values):
        is_complex = np.iscomplexobj(values)
        return values.view([("real", float), ("imag", float)]) if is_complex else values

    def add(group, name, value):
        kind = "double"
        if isinstance(value, dict):
            node, kind = group.create_group(name), "struct"
            for field, content in value.items():
                add(node, field, content)
        elif sparse.issparse(value):
            node = group.create_group(name)
            node.attrs["MATLAB_sparse"] = np.uint64(value.shape[0])
            node["jc"] = value.indptr.astype(np.uint64)
            if value.nnz:
                node["ir"], node["data"] = value.indices.astype(np.uint64), split(value.data)
        elif isinstance(value, str):
            node, kind = group.create_dataset(name, data=[[ord(c)] for c in value]), "char"
        else:
            node = group.create_dataset(name, data=split(np.atleast_2d(value).T.copy()))
        node.attrs["MATLAB_class"] = np.bytes_(kind)

    content = BytesIO()
    with h5py.File(content, "w", userblock_size=512) as file:
        for name, value in variables.items():
            add(file, name, value)
    return HDF5_HEADER + content.getvalue()[128:]


VERSIONS = {"v6": level5, "v7": lambda variables: level5(variables, True), "v7.3": hdf5}


@pytest.fixture
def saved(tmp_path):
    def save(content):
        (tmp_path / "a.mat").write_bytes(content)
        return tmp_path / "a.mat"

    return save


@pytest.fixture(params=VERSIONS)
def mat(request, saved):
    return lambda **variables: saved(VERSIONS[request.param](variables))


@pytest.mark.parametrize("factor", [1, 1 - 2j])
@pytest.mark.parametrize("layout", [np.array, sparse.csc_array])
def test_a_problem_of_the_collection(mat, factor, layout):
    rhs, zeros = factor * np.hstack([B, B + 1]), sparse.csc_array(([1.0], ([1], [1])), (3, 3))
    aux = {"A": 2 * A, "b": 2 * B}
    problem = {
        "title": "abc",
        "b": layout(rhs),
        "aux": aux,
        "Zeros": zeros,
        "A": factor * A,
        "x": B,
    }
    path = mat(Problem=problem)
    matrix = io.read_matrix(path)
    np.testing.assert_array_equal(matrix.toarray(), factor * DENSE, strict=True)
    assert matrix.nnz == A.nnz + 1
    assert reading.has_vector(path)
    np.testing.assert_array_equal(io.read_vector(path), rhs[:, 0], strict=True)


def test_a_problem_s_solution_is_not_its_right_hand_side(mat):
    path = mat(b=B, Problem={"A": A, "x": B})
    assert not reading.has_vector(path)
    with pytest.raises(ValueError, match=r"no vector.*Problem\.x \(3 x 1 dense\)"):
        io.read_vector(path)


@pytest.mark.parametrize(
    "variables",
    [
        {"K": A},
        {"A": 2.0, "points": np.ones((3, 2)), "K": A, "name": "abc", "f": sparse.csc_array(B)},
        {"M": 2 * A, "A": A, "Z": 3 * A},
        {"A": DENSE, "points": np.ones((3, 2))},
        {"K": DENSE, "f": sparse.csc_array(B)},
    ],
    ids="-".join,
)
def test_the_choice_of_the_matrix(mat, variables):
    path = mat(**variables)
    np.testing.assert_array_equal(io.read_matrix(path).toarray(), DENSE)
    assert not reading.has_vector(path)


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"K": A, "M": A}, r"several matrices.*K \(3 x 3 sparse\), M \(3 x 3 sparse\)"),
        ({"A": DENSE, "K": A}, "several matrices"),
        ({"S": {"K": A}, "x": B}, r"no matrix.*S \(.*struct\)"),
        ({"T": np.ones((2, 2, 2))}, r"no matrix.*2 x 2 x 2 dense"),
        ({}, "no matrix.*it holds nothing"),
        ({"Problem": {"A": A, "Zeros": A[:2]}}, r"Problem.Zeros has the shape \(2, 3\)"),
        ({"K": sparse.csc_array((2 * 10**8, 2))}, "K: 200000000 rows for [01] entries"),
        ({"K": sparse.csc_array(([1.0], [5], [0, 1, 1]), (2, 2))}, "K: entry 0 has row 5"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals(mat, variables, message):
    with pytest.raises(ValueError, match=rf"a\.mat: .*{message}"):
        io.read_matrix(mat(**variables))


@pytest.mark.parametrize(
    "variables",
    [{"f": B}, {"f": B.T, "n": 3.0}, {"a": B + 1, "b": B, "x": B + 2}, {"A": A, "b": B.T}],
    ids="-".join,
)
def test_the_choice_of_the_vector(mat, variables):
    path = mat(**variables)
    assert io.read_vector(path).tolist() == [7, 0, 9]
    assert reading.has_vector(path) == ("b" in variables)


def test_an_ambiguous_vector_is_refused(mat):
    with pytest.raises(ValueError, match="several vectors"):
        io.read_vector(mat(f=B, g=B))
    with pytest.raises(ValueError, match=r"b: a vector has one column or one row.*3 x 3"):
        io.read_vector(mat(b=DENSE))


def test_a_zero_matrix(mat):
    matrix = io.read_matrix(mat(K=sparse.csc_array((2, 3))))
    assert (matrix.shape, matrix.nnz) == ((2, 3), 0)


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.int64, np.float32, np.complex64])
@pytest.mark.parametrize("layout", [np.array, sparse.csc_array])
def test_other_types_become_double(saved, dtype, layout):
    matrix = io.read_matrix(saved(level5({"A": layout(np.eye(2, 3, dtype=dtype))})))
    expected = np.eye(2, 3, dtype=np.result_type(dtype, float))
    np.testing.assert_array_equal(matrix.toarray(), expected, strict=True)


def test_a_big_endian_logical_matrix_whose_bytes_are_tagged_as_doubles(saved):
    flags, shape, name = (6, 8, 0x205, 2), (5, 8, 2, 2), (0x10001, ord("L") << 24)
    rows, pointers, values = (5, 8, 1, 0), (5, 12, 0, 1, 2, 0), (0x20009, 0x01010000)
    array = np.array([14, 88, *flags, *shape, *name, *rows, *pointers, *values], ">i4")
    path = saved(b"MATLAB".ljust(124) + b"\x01\x00MI" + array.tobytes())
    assert io.read_matrix(path).toarray().tolist() == [[0, 1], [1, 0]]


def test_a_large_matrix_inside_gzip(saved):
    dense = np.random.default_rng(0).normal(size=(150, 200))
    content = level5({"Problem": {"x": dense, "A": sparse.csc_array(dense)}}, compress=True)
    np.testing.assert_array_equal(io.read_matrix(saved(gzip.compress(content))).toarray(), dense)


@pytest.mark.slow
@pytest.mark.parametrize("compress", [False, True])
def test_truncation_and_damage(saved, compress):
    content = level5({"Problem": {"A": A, "b": B}}, compress)
    for length in range(20, len(content), 3):
        with pytest.raises(ValueError, match=r"a\.mat: .*(truncated|it holds nothing)"):
            io.read_matrix(saved(content[:length]))
    refusals = []
    for at in range(128, len(content)):
        try:
            matrix = io.read_matrix(saved(content[:at] + b"\xe3" + content[at + 1 :]))
        except ValueError as error:
            refusals.append(str(error))
        else:  # Only a compressed variable has a checksum.
            matrix.check_format(full_check=True)
            assert not compress or np.array_equal(matrix.toarray(), DENSE)
    assert refusals
    assert all("a.mat: " in message for message in refusals)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (HDF5_HEADER, "pip install h5py.*save -v7"),
        (gzip.compress(HDF5_HEADER), "decompress it first"),
        (b"# Created by Octave 9\n# name: b\n1\n2\n", "Octave's own format.*save -v7"),
    ],
    ids=["no h5py", "gzip", "Octave"],
)
def test_the_remedy_is_named(saved, monkeypatch, content, message):
    monkeypatch.setitem(sys.modules, "h5py", None)
    for read in (io.read_matrix, io.read_vector):
        with pytest.raises(ValueError, match=rf"a\.mat: .*{message}"):
            read(saved(content))


def test_a_truncated_hdf5_file(saved):
    with pytest.raises(ValueError, match=r"a\.mat: the file is damaged or truncated"):
        io.read_matrix(saved(hdf5({"A": A})[:-100]))


def test_a_damaged_complex_type_in_hdf5(saved):
    """With another exponent bias, h5py widens the real part over the imaginary one."""
    content = hdf5({"A": 1j * A})
    double = bytes([52, 11, 0, 52]) + (1023).to_bytes(4, "little")
    damaged = content.replace(double, double[:4] + bytes([9, 3, 0, 0]), 1)
    with pytest.raises(ValueError, match="A: the file is damaged: its values have the type"):
        io.read_matrix(saved(damaged))
