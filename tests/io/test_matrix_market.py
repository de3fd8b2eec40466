"""Reading Matrix Market files, plain, compressed and in archives."""

import bz2
import gzip
import json
import lzma
import os
import pty
import sys
import tarfile
import termios
import tracemalloc
from io import BytesIO

import numpy as np
import pytest
import scipy.io
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from mattypes import io
from mattypes.io import containers, csr_builder, reading
from mattypes.io.text import lines
from support import data_file, data_files, run_python

PLAIN = b"%%MatrixMarket matrix coordinate real general\n2 2 2\n1 1 1.5\n2 1 -3\n"


@pytest.fixture
def market(tmp_path):
    def write(content):
        (tmp_path / "a.mtx").write_text(f"%%MatrixMarket matrix {content}\n".replace("|", "\n"))
        return tmp_path / "a.mtx"

    return write


@pytest.fixture(params=[1, 1 << 20], ids=["line by line", "at once"])
def any_chunk(request, monkeypatch):
    monkeypatch.setattr(lines, "_CHUNK", request.param)


@pytest.mark.filterwarnings("ignore:.*no final line end")
@pytest.mark.parametrize("path", data_files("forms/*.mtx*") + data_files("forms/*.tar.gz"))
def test_public_format_variants_give_their_expected_result(path):
    expected = json.loads(data_file("forms/expected.json").read_text())[path.name]
    try:
        result = io.read_matrix(path)
    except ValueError as error:
        result = str(error)
    if isinstance(result, str):
        assert "refuse" in expected["must"], result
        assert result.startswith(f"{path}: line ") or path.name == "gz_truncated.mtx.gz"
    else:
        assert "read" in expected["must"]
        real = np.array(expected["real"], float, ndmin=2)[: result.shape[0]]
        np.testing.assert_array_equal(result.toarray().real, real)
        np.testing.assert_array_equal(result.toarray().imag, expected["imag"] or 0)


@pytest.mark.filterwarnings("ignore:The default value for `spmatrix`")
@pytest.mark.parametrize("path", data_files("matrices/*.gz"))
def test_public_matrices_equal_scipy(path):
    matrix, expected = io.read_matrix(path), scipy.io.mmread(path).tocsr()
    assert matrix.shape == expected.shape
    assert matrix.indices.dtype == np.int32
    for part in ("indptr", "indices", "data"):
        np.testing.assert_array_equal(getattr(matrix, part), getattr(expected, part))


@pytest.mark.usefixtures("any_chunk")
@pytest.mark.parametrize(
    ("content", "dense", "stored"),
    [
        ("coordinate real general|2 2 3|1 2 1|2 1 0|1 2 -1", [[0, 0], [0, 0]], 2),
        ("coordinate real general|% a|1 2 2||1 2 1D-50|% b|1 1 +.5", [[0.5, 1e-50]], 2),
        ("coordinate real symmetric|2 2 2|1 1 1|1 2 3", [[1, 3], [3, 0]], 3),
        ("coordinate complex symmetric|2 2 1|2 1 1 2", [[0, 1 + 2j], [1 + 2j, 0]], 2),
        ("coordinate integer skew-symmetric|2 2 2|1 1 0|2 1 4", [[0, -4], [4, 0]], 3),
        ("coordinate pattern symmetric|2 2 3|2 1|2 1|2 2", [[0, 2], [2, 1]], 3),
        ("array integer general|2 2|1|0|3|4", [[1, 3], [0, 4]], 4),
        ("array real symmetric|3 3|1|2|3|4|5|6", [[1, 2, 3], [2, 4, 5], [3, 5, 6]], 9),
        ("array real skew-symmetric|3 3|1|2|3", [[0, -1, -2], [1, 0, -3], [2, 3, 0]], 6),
        ("array complex hermitian|2 2|1 0|2 3|4 0", [[1, 2 - 3j], [2 + 3j, 4]], 4),
        ("coordinate integer general|+1 2 1|+1 +2 +3", [[0, 3]], 1),
        ("coordinate real general|1 2 2|1 1 -Infinity|1 2 1e-999", [[-np.inf, 0]], 2),
        ("array real general|0 3", np.zeros((0, 3)), 0),
    ],
)
def test_fields_and_symmetries(market, content, dense, stored):
    matrix = io.read_matrix(market(content))
    np.testing.assert_array_equal(matrix.toarray(), dense)
    assert matrix.nnz == stored


@pytest.mark.usefixtures("any_chunk")
@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("coordinate real lower|1 1 0", "line 1: .*'lower' where general or symmetric"),
        ("array pattern general|1 1", "line 1: an array cannot be a pattern"),
        ("coordinate real general|% a", "line 2: .*before the size line"),
        ("coordinate real general|2 -2 0", "line 2: expected the numbers of rows, columns and"),
        ("coordinate real symmetric|2 3 0", "line 2: .*must be square"),
        ("coordinate real general|2147483648 1 0", "line 2: .*32-bit"),
        ("coordinate real general|2000000000 1 1|1 1 1", "line 2: 2000000000 rows for 1 entries"),
        ("array real general|2000000000 2000000000|1", "line 3: .*truncated after 1 of"),
        ("coordinate real general|2 2 3|1 1 1||% a|2 2 1x|2 1 1", "line 6: .*'2 2 1x'"),
        ("coordinate real general|2 2 1|1 1 5%", "line 3: expected a row"),
        ("coordinate real general|2 2 1|1.5 1 1", "line 3: expected a row"),
        ("coordinate real general|1 2000000000 1|1 1 1", "line 2: 2000000000 columns for 1"),
        ("coordinate real general|20 20 1|0x10 1 1", "line 3: expected a row"),
        ("coordinate integer general|2 2 1|1 1 0X10", "line 3: expected a row"),
        ("coordinate real general|20 20 1|% \0|0x10 1 1", "line 4: expected a row"),
        ("coordinate real general|2 2 2|1 1 1\0|2 2 1", "line 3: expected a row"),
        ("coordinate real general|2 2 2|% \0\r1 1 1\r% a|3 1 1", "line 6: outside"),
        ("coordinate real general|2 2 2|1 1 1|\ufeff2 2 1", "line 4: expected a row"),
        ("coordinate real general|2 2 1|1 1e+00 1", "line 3: .*indices as integers"),
        ("coordinate real general|2 2 1|1 1 1,5", "line 3: .*decimals with a point"),
        ("coordinate real general|2 2 1|1 1 + 5", "line 3: expected a row"),
        ("coordinate real general|2 2 1|1 1 1.5+300", "line 3: expected a row"),
        ("coordinate real general|2 2 1|1 1 NA", "line 3: expected a row"),
        ("coordinate real general|2 2 1|1 1 ", "line 3: expected a row"),
        ('coordinate real general|2 2 1|1 1 "5"', "line 3: expected a row"),
        ("coordinate real general|2 2 2|1 1 inf|2 2 1e999", "line 4: .*range of float64"),
        ("coordinate real general|2 2 2|1 3 1|0 1 1", "line 3: outside"),
        ("array complex hermitian|1 1|1 0|2 3", "line 4: more than the 1 entries"),
        ("coordinate real general|2 2 1|1 1 1 2", "line 3: expected a row"),
        ("coordinate real general|2 2 2|1 1 1||1 4294967297 1", "line 5: outside the 2 x 2"),
        ("coordinate real general|2 2 1|1 1 1|2 2 1", "line 4: more than the 1 entries"),
        ("coordinate real symmetric|2 2 3|1 1 1|2 1 1|1 2 1", "line 5: .*one triangle"),
        ("coordinate real skew-symmetric|2 2 1|2 2 1", "line 3: .*zero diagonal"),
        ("coordinate complex hermitian|2 2 1|2 2 1 1", "line 3: .*real diagonal"),
        ("array complex hermitian|2 2|1 0|2 3|4 5", "line 5: .*real diagonal"),
    ],
)
def test_refusals_name_file_line_and_cause(market, content, message):
    with pytest.raises(ValueError, match=f"a.mtx: {message}"):
        io.read_matrix(market(content))


@st.composite
def untidy_files(draw):
    """Entries, the lines that hold them in an untidy file, and the file's line end."""
    value = st.floats(-1e300, 1e300)
    entries = draw(st.lists(st.tuples(st.integers(1, 9), st.integers(1, 7), value), max_size=12))
    gap, margin = (st.text(" \t", min_size=least, max_size=3) for least in (1, 0))
    text = ["%%MatrixMarket matrix coordinate real general", f"9 7 {len(entries)}"]
    numbers = []
    for row, column, x in entries:
        text += draw(st.lists(st.sampled_from(["", " ", "% 1 1 x", "\t%"]), max_size=2))
        spelt = draw(st.sampled_from([repr(x), f"{x:+.17e}", f"{x:.17E}".replace("E", "D")]))
        words = [draw(margin), str(row), draw(gap), str(column), draw(gap), spelt, draw(margin)]
        text.append("".join(words))
        numbers.append(len(text))
    return entries, text, numbers, draw(st.sampled_from(["\n", "\r\n", "\r"]))


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(untidy_files(), st.sampled_from([1, 30, 1000]), st.data())
def test_formatting_changes_neither_values_nor_line_numbers(tmp_path_factory, file, chunk, data):
    entries, text, numbers, end = file
    path = tmp_path_factory.getbasetemp() / "typed.mtx"
    expected = np.zeros((9, 7))
    for row, column, value in entries:
        expected[row - 1, column - 1] += value
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(lines, "_CHUNK", chunk)
        patch.setattr(lines, "_MAX_LINE", 60)
        patch.setattr(csr_builder, "_MIN_BUCKET_ENTRIES", 2)
        path.write_bytes((end.join(text) + end).encode())
        np.testing.assert_array_equal(io.read_matrix(path).toarray(), expected)
        if numbers:
            number = data.draw(st.sampled_from(numbers))
            text[number - 1] = data.draw(st.sampled_from(["1 1", "1 1 1 1", "1 8 1", "1 1 1e"]))
            path.write_bytes((end.join(text) + end).encode())
            with pytest.raises(ValueError, match=f"line {number}: .*'{text[number - 1]}'$"):
                io.read_matrix(path)


@pytest.mark.parametrize("layout", ["coordinate", "array"])
@pytest.mark.parametrize("symmetry", ["general", "symmetric", "skew-symmetric", "hermitian"])
def test_many_chunks_and_buckets(tmp_path, monkeypatch, layout, symmetry):
    monkeypatch.setattr(lines, "_CHUNK", 5000)
    monkeypatch.setattr(csr_builder, "_MIN_BUCKET_ENTRIES", 10)
    random = np.random.default_rng(0)
    dense = random.standard_normal((101, 202)).view(complex) * (random.random((101, 101)) < 0.2)
    dense[30:50] = dense[:, 30:50] = 0
    mirrors = {"symmetric": dense.T, "skew-symmetric": -dense.T, "hermitian": dense.T.conj()}
    dense = dense + mirrors.get(symmetry, 0)
    source = dense
    if layout == "coordinate":
        places = tuple(random.permutation(np.argwhere(dense)).T)
        source = sparse.coo_array((dense[places], places), dense.shape)
    scipy.io.mmwrite(tmp_path / "a.mtx", source, symmetry=symmetry, precision=17)
    matrix = io.read_matrix(tmp_path / "a.mtx")
    np.testing.assert_array_equal(matrix.toarray(), dense)
    arrays = matrix.data, matrix.indices, matrix.indptr
    assert sparse.csr_array(arrays, matrix.shape).has_canonical_format


def test_memory_scales_with_the_entries_and_not_the_text(market, monkeypatch):
    monkeypatch.setattr(lines, "_CHUNK", 1 << 14)
    io.read_matrix(market("coordinate real general|1 1 1| 1 1 1"))  # loads the parser
    count = 100_000
    entries = "|".join(f"{n:30} {n:30} {n:60}" for n in range(1, count + 1))
    path = market(f"coordinate real general|{count} {count} {count}|{entries}")
    tracemalloc.start()
    matrix = io.read_matrix(path)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    np.testing.assert_array_equal(matrix.diagonal(), np.arange(1, count + 1))
    assert peak < 80 * count < path.stat().st_size


@pytest.mark.parametrize("cut", range(1, len("1.250e-07") + 1))
def test_a_file_cut_inside_its_last_number(tmp_path, cut):
    path, start = tmp_path / "a.mtx", "%%MatrixMarket matrix array real general\n4 1\n"
    path.write_text((start + "1.000e+00\n-2.500e+01\n3.000e-02\n1.250e-07")[:-cut])
    with pytest.raises(ValueError, match=r"a\.mtx: line [56]: (the file is truncated|expected)"):
        io.read_vector(path)


def test_no_final_line_end_gives_a_warning(tmp_path):
    path = tmp_path / "a.mtx"
    path.write_bytes(PLAIN.rstrip())
    with pytest.warns(UserWarning, match=r"a\.mtx: line 4: .*may have been cut.*'2 1 -3'"):
        assert io.read_matrix(path)[1, 0] == -3


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("ending", [b"\n", b" ", b"\r", b"\n% the end"])
def test_a_terminated_last_number_gives_no_warning(tmp_path, ending):
    (tmp_path / "a.mtx").write_bytes(PLAIN.rstrip() + ending)
    assert io.read_matrix(tmp_path / "a.mtx")[1, 0] == -3


@pytest.mark.parametrize(
    ("start", "message"),
    [
        (b"", "line 1: not PETSc"),
        (PLAIN, "line 5: expected"),
        (PLAIN + b"%", "line 5: it is longer than"),
        (PLAIN.splitlines()[0] + b"\n\n%", "line 3: it is longer than"),
    ],
)
def test_a_file_that_ends_in_zero_bytes(tmp_path, start, message):
    (tmp_path / "a.mtx").write_bytes(start + bytes(lines._CHUNK + 2 * lines._MAX_LINE))
    with pytest.raises(ValueError, match=f"a.mtx: {message}"):
        io.read_matrix(tmp_path / "a.mtx")


def test_reading_on_short_lived_threads(market):
    program = """
import sys
from concurrent.futures import ThreadPoolExecutor
from mattypes.io import read_matrix
for _ in range(20):
    with ThreadPoolExecutor(1) as pool:
        print(pool.submit(read_matrix, sys.argv[1]).result()[0, 0])
"""
    path = market("coordinate real general|1 1 1|1  1  2.5")
    assert run_python("-c", program, path).stdout.split() == ["2.5"] * 20


def test_progress_is_shown_on_a_terminal_only(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(containers, "_PROGRESS_DELAY", 0)
    path = tmp_path / "a.mtx.gz"
    path.write_bytes(gzip.compress(PLAIN))
    io.read_matrix(path)
    assert capsys.readouterr() == ("", "")

    screen, device = pty.openpty()
    termios.tcsetwinsize(device, (24, 80))
    with os.fdopen(screen, "rb", 0) as shown, os.fdopen(device, "w") as terminal:
        monkeypatch.setattr(sys, "stderr", terminal)
        io.read_matrix(path)
        print("done", file=terminal, flush=True)
        assert b"a.mtx.gz:   0%" in shown.readline()
        monkeypatch.setenv("TQDM_DISABLE", "1")
        io.read_matrix(path)
        print("done", file=terminal, flush=True)
        assert shown.readline() == b"done\r\n"


@pytest.mark.parametrize("module", [gzip, bz2, lzma])
def test_compression_is_detected_by_content_and_its_checksum_verified(module, tmp_path):
    path, packed = tmp_path / "a", module.compress(PLAIN)
    path.write_bytes(packed)
    np.testing.assert_array_equal(io.read_matrix(path).toarray(), [[1.5, 0], [-3, 0]])
    for damaged in (packed[:-3], packed[:30] + bytes([packed[30] ^ 1]) + packed[31:]):
        path.write_bytes(damaged)
        with pytest.raises(ValueError, match="a: the file is damaged or truncated"):
            io.read_matrix(path)


@pytest.mark.parametrize("in_archive", [False, True])
def test_corruption_is_not_reported_as_a_parse_error(tmp_path, any_chunk, in_archive):
    path = tmp_path / "a.mtx"
    path.write_bytes(PLAIN + b"% padding\n" * 3000)
    content = tarred(path, "a/a.mtx") if in_archive else path.read_bytes()
    stored = gzip.compress(content, compresslevel=0)
    path.write_bytes(stored.replace(b"1 1 1.5", b"7 1 1.5"))
    with pytest.raises(ValueError, match=r"a\.mtx: the file is damaged or truncated \(CRC"):
        io.read_matrix(path)
    path.write_bytes(gzip.compress(content.replace(b"1 1 1.5", b"7 1 1.5")))
    with pytest.raises(ValueError, match="line 3: outside the 2 x 2 matrix"):
        io.read_matrix(path)


def tarred(path, *names):
    content = BytesIO()
    with tarfile.open(fileobj=content, mode="w", format=tarfile.USTAR_FORMAT) as archive:
        for name in names:
            archive.add(path, name)
    return content.getvalue()


def test_an_archive_with_a_damaged_vector_header_is_refused(tmp_path):
    path = tmp_path / "a.tar"
    path.write_bytes(PLAIN)
    whole = tarred(path, "a/a.mtx", "a/a_b.mtx")
    for damaged in (whole[:1024], whole[:1100], whole.replace(b"a/a_b", b"a/a_c")):
        path.write_bytes(damaged)
        with pytest.raises(ValueError, match=r"damaged or truncated .*header at byte 1024"):
            reading.has_vector(path)


def test_suitesparse_archive(tmp_path):
    def archive(**members):
        with tarfile.open(tmp_path / "m.tar.gz", "w:gz") as tar:
            for name, content in members.items():
                (tmp_path / "member").write_bytes(content)
                tar.add(tmp_path / "member", f"m/{name}.mtx")
        return tmp_path / "m.tar.gz"

    path = archive(m_b=b"%%MatrixMarket matrix array real general\n2 2\n1\n2\n3\n4\n", m=PLAIN)
    np.testing.assert_array_equal(io.read_matrix(path).toarray(), [[1.5, 0], [-3, 0]])
    assert reading.has_vector(path)
    assert io.read_vector(path).tolist() == [1, 2]
    assert not reading.has_vector(archive(m=PLAIN))
    with pytest.raises(
        ValueError, match=r"no NAME/NAME\.mtx or \.rb; it holds m/one\.mtx, m/other"
    ):
        io.read_matrix(archive(one=PLAIN, other=PLAIN))
    with pytest.raises(ValueError, match=r"m\.tar\.gz: m/m\.mtx: line 4"):
        io.read_matrix(archive(m=PLAIN.replace(b"-3", b"?")))
    path.write_bytes(archive(m=PLAIN).read_bytes()[:-8] + bytes(8))
    with pytest.raises(ValueError, match="damaged"):
        io.read_matrix(path)


def test_vectors(market):
    path = market("coordinate real general|3 1 3|3 1 2|1 1 4|3 1 5")
    assert io.read_vector(path).tolist() == [4, 0, 7]
    assert not reading.has_vector(path)
    assert io.read_vector(market("array real general|1 2|5|6")).tolist() == [5, 6]
    with pytest.raises(ValueError, match="one column or one row, and this is a 2 x 2 matrix"):
        io.read_vector(market("coordinate real general|2 2 0"))


def test_a_missing_file_and_a_folder_are_refused(tmp_path):
    with pytest.raises(FileNotFoundError, match="absent"):
        io.read_matrix(tmp_path / "absent")
    with pytest.raises(ValueError, match="not a regular file"):
        io.read_matrix(tmp_path)


def test_scipys_unsigned_integers(tmp_path):
    scipy.io.mmwrite(tmp_path / "a.mtx", sparse.coo_array(np.array([[2**63, 0, 7]], np.uint64)))
    assert io.read_matrix(tmp_path / "a.mtx").toarray().tolist() == [[2.0**63, 0, 7]]


@pytest.mark.parametrize(
    ("content", "message"),
    [("real general|1 1|1.0-100", "with its letter"), ("complex general|1 1|inf 1e999", "beyond")],
)
def test_exponents_that_cannot_be_read(market, content, message):
    with pytest.raises(ValueError, match=f"line 3: .*{message}"):
        io.read_matrix(market(f"array {content}"))


def test_archives_with_other_member_names(tmp_path):
    def packed(*names):
        (tmp_path / "a.mtx").write_bytes(PLAIN)
        with tarfile.open(tmp_path / "a.tar.gz", "w:gz") as archive:
            for name in names:
                archive.add(tmp_path / "a.mtx", name)
        return tmp_path / "a.tar.gz"

    assert io.read_matrix(packed("._mine.mtx", "mine.mtx", "notes.txt"))[1, 0] == -3
    with pytest.raises(ValueError, match=r"holds a/a\.mtx and b/b\.mtx: unpack it"):
        io.read_matrix(packed("a/a.mtx", "b/b.mtx"))
