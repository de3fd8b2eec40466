"""Vectors as .npy files and as columns of text."""

import gzip
from io import BytesIO

import numpy as np
import pytest

from mattypes import io
from mattypes.io.text import lines


@pytest.fixture
def saved(tmp_path):
    def save(content):
        (tmp_path / "b").write_bytes(content)
        return tmp_path / "b"

    return save


def npy(array):
    content = BytesIO()
    np.save(content, array)
    return content.getvalue()


@pytest.mark.parametrize("shape", [(3,), (3, 1), (1, 3)])
@pytest.mark.parametrize("dtype", ["i2", "f4", ">f8", "f8", "c8"])
def test_npy(saved, shape, dtype):
    vector = io.read_vector(saved(npy(np.array([1, 0, -3], dtype).reshape(shape))))
    expected = np.array([1, 0, -3], complex if dtype == "c8" else float)
    np.testing.assert_array_equal(vector, expected, strict=True)
    assert vector.flags.writeable


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (npy(np.eye(2)), "this is a 2 x 2 matrix"),
        (npy(1.0), r"expected a vector; found an array of the shape \(\)"),
        (npy(np.array([1, None])), "pickled objects, which are never loaded"),
        (npy(["a"]), "expected numbers"),
        (npy([1.0, 2.0])[:-1], "truncated: its header declares 16 bytes, but it holds 15"),
        (npy([1.0, 2.0])[:20], "truncated: it ends inside the header"),
        (npy([1.0]) * 2, "more data follows the array"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_npy(saved, content, message):
    with pytest.raises(ValueError, match=f"b: .*{message}"):
        io.read_vector(saved(content))


def test_npy_is_not_a_matrix(saved):
    with pytest.raises(ValueError, match="read only as a vector; save a matrix with"):
        io.read_matrix(saved(npy(np.eye(2))))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "content",
    [
        b"1\n-2.5\n300\n",
        b"\xef\xbb\xbf1\r\n-2.5\r\n300\r\n\r\n",
        b"1\r-2.5\r300\r",
        b"# force, \xc2\xb5N\n% more\n\n  +1.\t\n-25e-1 # a note\n\n0.3D+03\n# the end",
        gzip.compress(b"1\n-2.5\n300\n"),
    ],
    ids=["plain", "Windows", "CR", "comments", "gzip"],
)
def test_text(saved, content):
    np.testing.assert_array_equal(io.read_vector(saved(content)), [1, -2.5, 300.0], strict=True)


@pytest.mark.parametrize(
    ("content", "expected"),
    [(b"1+2i\n-0.5-1e-3i\ninf\n", [1 + 2j, -0.5 - 1e-3j, np.inf]), (b" 0.25-100\r\n", [0.25e-100])],
    ids=["MATLAB", "Fortran"],
)
def test_other_programs_numbers(saved, content, expected):
    assert io.read_vector(saved(content)).tolist() == expected


@pytest.mark.parametrize("read", [io.read_matrix, io.read_vector])
@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("1\r\n2\r\n".encode("utf-16"), "UTF-16 text; save it as UTF-8"),
        (b"\x1f\x9d\x90abc", "gzip -d"),
        (b"\x28\xb5\x2f\xfdabc", "zstd -d"),
        (b"\x89HDF\r\n\x1a\n", "HDF5"),
    ],
    ids=["UTF-16", "Z", "Zstandard", "HDF5"],
)
def test_a_foreign_file_is_named(saved, read, content, message):
    with pytest.raises(ValueError, match=f"b: .*the file is .*{message}"):
        read(saved(content))


@pytest.mark.parametrize("values", [[0.1, -0.0, np.inf, np.nan], [1 / 3 + 2j, -1e-300j], [7.0]])
def test_savetxt(tmp_path, values):
    np.savetxt(tmp_path / "b.txt", values, header="b")
    assert io.read_vector(tmp_path / "b.txt").tobytes() == np.array(values).tobytes()


@pytest.mark.parametrize("chunk", [4, 1 << 16])
@pytest.mark.parametrize(
    ("line", "message"),
    [
        (b"1 2", "one number on each line, not 2"),
        (b"1,5", "write decimals with a point"),
        (b"force", "begin a heading with #"),
        (b"1_0", "not a number"),
        (b"-1.#IND", "not a number"),
        (b"12%", "not a number"),
        (b"1-2", "not a number"),
        (b"(1.0,2.0)", r"as 1\+2j"),
        ("\N{MINUS SIGN}1".encode(), "a plain minus sign"),
        (b"0.1+999", "beyond the range of float64"),
        (b"1e999", "beyond the range of float64"),
        ("1".encode("utf-16"), "ASCII or UTF-8 text"),
    ],
)
def test_bad_text(saved, monkeypatch, chunk, line, message):
    monkeypatch.setattr(lines, "_CHUNK", chunk)
    with pytest.raises(ValueError, match=f"b: line 5: .*{message}"):
        io.read_vector(saved(b"# b\n1\n\n2\n" + line + b"\n3\n"))


@pytest.mark.parametrize("content", [b"", b"\n# nothing\n"])
def test_text_without_numbers(saved, content):
    with pytest.raises(ValueError, match="b: the file is empty"):
        io.read_vector(saved(content))


def test_text_without_a_final_line_end(saved):
    with pytest.warns(UserWarning, match="line 2: .*may have been cut"):
        assert io.read_vector(saved(b"1\n2")).tolist() == [1, 2]
    with pytest.raises(ValueError, match="line 4: the file is truncated"):
        io.read_vector(saved(b"1.2500e+01\n" * 3 + b"1.25"))
