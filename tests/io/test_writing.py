"""Writing vectors."""

import errno
import gzip
import os

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from mattypes import io
from mattypes.io import petsc_binary, writing
from mattypes.io.containers import open_decompressed

AWKWARD = np.array([0.0, -0.0, 1 / 3, 5e-324, -1.7976931348623157e308, np.inf, np.nan, -np.nan])


@pytest.mark.parametrize("name", ["x.mtx", "x.mtx.gz", "x.mtx.xz", "x", "x.bin.bz2"])
@pytest.mark.parametrize("values", [AWKWARD, AWKWARD.view(complex), AWKWARD[:0]], ids=len)
def test_vectors_round_trip_bitwise(tmp_path, name, values):
    io.write_vector(tmp_path / name, values)
    assert io.read_vector(tmp_path / name).tobytes() == values.tobytes()
    assert list(tmp_path.iterdir()) == [tmp_path / name]


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(
    arrays(float, st.integers(0, 20).map(lambda n: 2 * n), elements=st.floats(allow_nan=False)),
    st.sampled_from([float, complex]),
    st.sampled_from(["x.mtx", "x.bin"]),
)
def test_any_values_round_trip_bitwise(tmp_path_factory, values, dtype, name):
    path = tmp_path_factory.getbasetemp() / name
    io.write_vector(path, values.view(dtype))
    assert io.read_vector(path).tobytes() == values.tobytes()


def test_a_value_that_looks_like_the_next_object(tmp_path):
    """Read as float32, the values would end at these digits, which are a vector's class id."""
    values = np.ones(3)
    values.view(np.uint64)[1] += np.uint64(1211214)
    io.write_vector(tmp_path / "x", values)
    assert io.read_vector(tmp_path / "x").tobytes() == values.tobytes()


def test_a_replaced_file_keeps_its_permissions(tmp_path):
    (tmp_path / "x").touch(mode=0o600)
    io.write_vector(tmp_path / "x", np.ones(1))
    assert (tmp_path / "x").stat().st_mode & 0o777 == 0o600


def test_npz_is_refused(tmp_path):
    with pytest.raises(ValueError, match=r"x\.npz: a vector is not written as \.npz"):
        writing.check_writable(tmp_path / "x.npz")


@pytest.mark.parametrize("name", ["x.npy", "X.NPY", "x.npy.gz", "x.npy.xz"])
def test_npy(tmp_path, name):
    values = np.array([0.1, -0.0, 2j])
    io.write_vector(tmp_path / name, values)
    with open_decompressed(tmp_path / name) as stream:
        assert np.load(stream).tobytes() == values.tobytes()
    assert io.read_vector(tmp_path / name).tobytes() == values.tobytes()


@pytest.mark.parametrize("name", ["x.txt", "x.csv", "x.txt.gz"])
@pytest.mark.parametrize("values", [AWKWARD[:7], AWKWARD[:6].view(complex)], ids=len)
def test_a_column_of_text(tmp_path, name, values):
    io.write_vector(tmp_path / name, values)
    assert np.loadtxt(tmp_path / name, values.dtype).tobytes() == values.tobytes()
    assert io.read_vector(tmp_path / name).tobytes() == values.tobytes()


def test_the_name_picks_the_format(tmp_path):
    for name in ("x.mtx", "x.mtx.gz", "x.dat"):
        io.write_vector(tmp_path / name, np.array([2.0]))
    text = b"%%MatrixMarket matrix array real general\n1 1\n2.0\n"
    assert (tmp_path / "x.mtx").read_bytes() == text
    assert gzip.decompress((tmp_path / "x.mtx.gz").read_bytes()) == text
    assert (tmp_path / "x.dat").read_bytes().hex() == "00127b4e000000014000000000000000"


def test_a_failed_write_keeps_the_old_file(tmp_path, monkeypatch):
    def fill_the_disk(stream, values):
        stream.write(b"part")
        raise OSError(errno.ENOSPC, "No space left on device")

    path = tmp_path / "x"
    path.write_text("old")
    monkeypatch.setattr(petsc_binary, "write_vector", fill_the_disk)
    with pytest.raises(OSError, match=r"No space left on device: '.*/x'"):
        io.write_vector(path, np.ones(2))
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_a_link_is_followed(tmp_path):
    (tmp_path / "link").symlink_to(tmp_path / "x")
    io.write_vector(tmp_path / "link", np.ones(1))
    assert io.read_vector(tmp_path / "x").tolist() == [1]


def test_check_writable(tmp_path):
    writing.check_writable(tmp_path / "x")
    assert not list(tmp_path.iterdir())
    with pytest.raises(FileNotFoundError, match="absent/x"):
        writing.check_writable(tmp_path / "absent" / "x")
    os.mkfifo(tmp_path / "pipe")
    for path in (tmp_path, tmp_path / "pipe"):
        with pytest.raises(OSError, match="Not a regular file"):
            writing.check_writable(path)


def test_only_vectors_of_scalars_are_written(tmp_path):
    with pytest.raises(ValueError, match="not int64"):
        io.write_vector(tmp_path / "x", np.arange(3, dtype=np.int64))
