"""A compressed file with an early error is refused before much of it is decompressed."""

import bz2
import gzip
import lzma
import os
import tarfile
import zipfile
from functools import cache
from io import BytesIO

import numpy as np
import pytest
from scipy import sparse
from tiers import slow_except

from mattypes import io

GIB, PIECE, ALLOWED = 1 << 30, 1 << 22, 1 << 24
BANNER = b"%%MatrixMarket matrix coordinate real general\n"
MANY = 2**28
BOEING = b"title\n0 0 0 0\nRUA %d %d %d\n(2I10) (2I10) (2E20.12)\n"
MATLAB = b"MATLAB 5.0 MAT-file".ljust(124) + b"\x01\x00MI"


@pytest.fixture
def decompressed_bytes(monkeypatch):
    """Counts all decompressed bytes, repeats included, and fails the test beyond `ALLOWED`."""
    total = [0]

    def count(owner, name):
        method = getattr(owner, name)

        def counted(*arguments):
            content = method(*arguments)
            total[0] += len(content)
            assert total[0] < ALLOWED
            return content

        monkeypatch.setattr(owner, name, counted)

    count(gzip._GzipReader, "read")
    count(gzip._GzipReader.__base__, "read")  # bzip2's and xz's
    count(zipfile.ZipExtFile, "_read1")
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(16))  # maximal read-ahead
    return lambda: total[0]


@cache
def filler(module, pattern):
    """Two GiB of `pattern`, compressed. Each format allows concatenated streams."""
    return module.compress(pattern * (PIECE // len(pattern))) * (2 * GIB // PIECE)


def integers(*numbers, index=">i4"):
    return np.array(numbers, index).tobytes()


def tar_header(name, size=2 * GIB, kind=tarfile.REGTYPE):
    entry = tarfile.TarInfo(name)
    entry.size, entry.type = size, kind
    return entry.tobuf(tarfile.USTAR_FORMAT)


def sparse_header(rows, columns, entries):
    """The start of a big-endian MATLAB array that is named A."""
    flags, shape, name = (6, 8, 5, entries), (5, 8, rows, columns), (0x10001, ord("A") << 24)
    return integers(14, 2**31 - 8, *flags, *shape, *name)


CASES = [
    (b"", b"\0", "line 1: not PETSc binary"),
    (b"", b"junk\n", "line 1: not PETSc binary"),
    (b"", b"\n", "line 1000: the lines are blank"),
    (BANNER, b"1 1 x\n", "line 2: expected the numbers"),
    (BANNER + b"2 2 999999999\n", b"3 1 1.0\n", "line 3: outside"),
    (BANNER + b"2 2 1\n", b"1 1 1.0\n", "line 4: more than the 1 entries"),
    (integers(1211216, -1, 2, 2), b"\0", "negative"),
    (integers(1211216, 2**31 - 2, 2, 0), b"\0", "2147483646 rows for 0 entries"),
    (integers(1211216, 2, 2, MANY), b"\0", "the rows have 0 entries"),
    (integers(1211216, MANY, 2, MANY), b"\xff", "row 0 has the impossible length -1"),
    (integers(1211216, MANY, 2, MANY), integers(MANY), "the rows have at least"),
    (integers(1211216, MANY, 2, 2**31 - 1, index=">i8"), b"\xff", "impossible length -1"),
    (integers(1211216, 2, 2, MANY, 0, MANY), integers(7), "row 1 has column 7"),
    (integers(1211216, 1, 1, 1, 1, 0), b"\0", "data that is not PETSc's"),
    (BOEING % (2, 2**31, 1), b"1 1\n", "line 3: the size 2 x 2147483648 is beyond"),
    (BOEING % (MANY, MANY, 1), b"1 1\n", "line 3: 268435456 rows for 1 entries"),
    (BOEING % (2, MANY, MANY), b"1 0\n", "line 5: the column pointers must rise"),
    (BOEING % (2, 1, MANY) + b"1 268435457\n", b"1 3\n", "line 6: the row indices go"),
    (BOEING % (1, 1, 1) + b"1 2\n1\n", b"1.0\n", "line 8: more than the 1 entries"),
    (MATLAB, b"\0", "byte 128: the file is damaged: expected an array"),
    (MATLAB + sparse_header(MANY, 2, 1), b"\0", "A: 268435456 rows for 1 entries"),
    (MATLAB + sparse_header(2, 2, 1) + integers(5, GIB), b"\0", "has the wrong size"),
    (tar_header("a/a.rb"), b"junk\n", "a/a.rb: line 1: not PETSc binary"),
    (tar_header("a/a.mtx"), b"junk\n", "a/a.mtx: line 1: not PETSc binary"),
    (tar_header("mine.mtx"), b"junk\n", "mine.mtx: line 1: not PETSc binary"),
    (tar_header("a/a.mtx", 0), b"\0", "a/a.mtx: line 1: the file is empty"),
    (tar_header("notes", 0), b"\0", "the archive has no NAME/NAME.mtx"),
    (tar_header("notes", 0), b"junk", "no valid header at byte 512"),
    (tar_header("pax", kind=tarfile.XHDTYPE), b"\0", "a header of 2147483648 bytes"),
]


@pytest.mark.parametrize("module", slow_except([gzip, bz2, lzma], 0), ids=["gzip", "bzip2", "xz"])
@pytest.mark.parametrize(("start", "pattern", "message"), CASES, ids=[case[2] for case in CASES])
def test_each_format_in_each_compression(
    tmp_path, decompressed_bytes, module, start, pattern, message
):
    (tmp_path / "a").write_bytes(module.compress(start) + filler(module, pattern))
    with pytest.raises(ValueError, match=message):
        io.read_matrix(tmp_path / "a")
    assert 0 < decompressed_bytes() < ALLOWED


def test_a_matrix_in_place_of_a_vector(tmp_path, decompressed_bytes):
    start = gzip.compress(BANNER + b"2 2 %d\n" % MANY)
    (tmp_path / "a").write_bytes(start + filler(gzip, b"1 1 1.0\n"))
    with pytest.raises(ValueError, match="this is a 2 x 2 matrix"):
        io.read_vector(tmp_path / "a")
    assert 0 < decompressed_bytes() < ALLOWED


@pytest.mark.parametrize(
    ("shape", "message"), [((MANY, 2), "a 268435456 x 2 matrix"), ((2**31,), "beyond 32-bit")]
)
def test_npy(tmp_path, decompressed_bytes, shape, message):
    start = BytesIO()
    header = {"descr": "<f8", "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(start, header)
    (tmp_path / "a").write_bytes(gzip.compress(start.getvalue()) + filler(gzip, b"\0"))
    with pytest.raises(ValueError, match=message):
        io.read_vector(tmp_path / "a")
    assert 0 < decompressed_bytes() < ALLOWED


def test_a_column_of_text(tmp_path, decompressed_bytes):
    (tmp_path / "a").write_bytes(gzip.compress(b"1\n") + filler(gzip, b"1 2\n"))
    with pytest.raises(ValueError, match="line 2: expected one number"):
        io.read_vector(tmp_path / "a")
    assert 0 < decompressed_bytes() < ALLOWED


def test_a_zip_archive_inside_a_compression(tmp_path, decompressed_bytes):
    (tmp_path / "a").write_bytes(bz2.compress(b"PK\x03\x04") + filler(bz2, b"\0"))
    with pytest.raises(ValueError, match="undo that compression first"):
        io.read_matrix(tmp_path / "a")
    assert 0 < decompressed_bytes() < ALLOWED
    content = BytesIO()
    sparse.save_npz(content, sparse.csr_array([[1.0, 2.0]]))
    (tmp_path / "a").write_bytes(bz2.compress(content.getvalue()))
    assert io.read_matrix(tmp_path / "a").toarray().tolist() == [[1, 2]]


def long(value, *rows):
    return np.broadcast_to(np.int64(value), (*rows, ALLOWED // 8))


CSR = {"format": b"csr", "shape": (1, 2), "data": long(1), "indptr": [0, ALLOWED // 8]}
COO = {"format": b"coo", "shape": (1, 2), "data": long(1)}


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"format": b"x" * ALLOWED}, "format.npy: expected text"),
        ({"format": b"csr", "shape": long(1)}, "2 dimensions, not"),
        (CSR, "has no indices.npy"),
        (CSR | {"indices": [0]}, r"indices.npy: .*found \(1,\)"),
        (CSR | {"indices": long(2)}, "indices.npy: entry 0 is 2"),
        (CSR | {"indices": long(0), "shape": (ALLOWED // 8 - 1, 2), "indptr": long(1)}, "rise"),
        (COO | {"row": long(1), "col": long(0)}, "row.npy: entry 0 is 1"),
        (COO | {"row": long(0), "col": [0]}, r"col.npy: .*found \(1,\)"),
        (COO | {"coords": long(1, 2)}, "coords.npy: entry 0 is 1, outside the indices 0 to 0"),
        (COO | {"format": b"dia", "data": long(1, 1), "offsets": [0, 1]}, "offsets.npy"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_npz(tmp_path, decompressed_bytes, arrays, message):
    np.savez_compressed(tmp_path / "a.npz", **arrays)
    with pytest.raises(ValueError, match=message):
        io.read_matrix(tmp_path / "a.npz")
    assert 0 < decompressed_bytes() < ALLOWED / 8


@pytest.mark.parametrize("method", [zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA])
def test_a_zip_member_in_bzip2_or_lzma_is_refused(tmp_path, decompressed_bytes, method):
    with zipfile.ZipFile(tmp_path / "a.npz", "w", method) as archive:
        archive.writestr("format.npy", bytes(ALLOWED))
    with pytest.raises(ValueError, match=r"format\.npy: it is neither stored nor deflated"):
        io.read_matrix(tmp_path / "a.npz")
    assert decompressed_bytes() == 0


def test_the_checksum_after_a_binary_matrix_is_verified(tmp_path):
    values = np.full(ALLOWED // 8, 1.5, ">f8").tobytes()
    matrix = integers(1211216, 1, 1, 1, 1, 0) + values[:8]
    stored = gzip.compress(matrix + integers(1211214, ALLOWED // 8) + values, 0)
    (tmp_path / "a").write_bytes(stored.replace(values[:8], bytes(8), 1))
    for read in (io.read_matrix, io.read_vector):
        with pytest.raises(ValueError, match=r"damaged or truncated \(CRC"):
            read(tmp_path / "a")


@pytest.mark.parametrize("names", [["mine.mtx"], ["a/a_b.mtx", "a/a.mtx", "a/a_x.mtx"]])
def test_large_members_of_an_archive(tmp_path, names):
    with tarfile.open(tmp_path / "a.tar.gz", "w:gz") as archive:
        for name in names:
            content = BANNER + b"1 1 1\n1 1 %d\n" % len(name) + b"%% padding\n" * 200_000
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            archive.addfile(entry, BytesIO(content))
    assert io.read_matrix(tmp_path / "a.tar.gz")[0, 0] == len(min(names, key=len))
