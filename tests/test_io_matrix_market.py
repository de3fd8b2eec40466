"""Reading Matrix Market files, plain and wrapped."""

import bz2
import gzip
import json
import lzma
import tarfile

import numpy as np
import pytest
import scipy.io

from mattypes import io
from mattypes.io import reading
from mattypes.io.matrix_market import lines
from support import data_file, data_files

PLAIN = b"%%MatrixMarket matrix coordinate real general\n2 2 2\n1 1 1.5\n2 1 -3\n"


@pytest.fixture
def market(tmp_path):
    def write(content):
        (tmp_path / "a.mtx").write_text(f"%%MatrixMarket matrix {content}\n".replace("|", "\n"))
        return tmp_path / "a.mtx"

    return write


@pytest.fixture(params=[1, 1 << 20], ids=["line by line", "at once"])
def any_chunk(request, monkeypatch):
    monkeypatch.setattr(lines, "_BLOCK", request.param)


@pytest.mark.parametrize("path", data_files("forms/*.mtx*") + data_files("forms/*.tar.gz"))
def test_forms_give_their_expected_result(path):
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


@pytest.mark.parametrize("module", [gzip, bz2, lzma])
def test_compression_is_told_by_content_and_checked(module, tmp_path):
    path, packed = tmp_path / "a", module.compress(PLAIN)
    path.write_bytes(packed)
    np.testing.assert_array_equal(io.read_matrix(path).toarray(), [[1.5, 0], [-3, 0]])
    for damaged in (packed[:-3], packed[:30] + bytes([packed[30] ^ 1]) + packed[31:]):
        path.write_bytes(damaged)
        with pytest.raises(ValueError, match="a: the file is damaged or truncated"):
            io.read_matrix(path)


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
    with pytest.raises(ValueError, match=r"no NAME/NAME\.mtx; it holds m/other\.mtx"):
        io.read_matrix(archive(other=PLAIN))
    with pytest.raises(ValueError, match=r"m\.tar\.gz: m/m\.mtx: line 4"):
        io.read_matrix(archive(m=PLAIN.replace(b"-3", b"?")))
    path.write_bytes(archive(m=PLAIN).read_bytes()[:-8] + bytes(8))
    with pytest.raises(ValueError, match="damaged"):
        io.read_matrix(path)


def test_vectors(market):
    path = market("coordinate real general|3 1 3|3 1 2|1 1 4|3 1 5")
    assert io.read_vector(path).tolist() == [4, 0, 7]
    assert not reading.has_vector(path)
    with pytest.raises(ValueError, match="one column, and this is a 1 x 2 matrix"):
        io.read_vector(market("array real general|1 2|1|2"))


def test_what_is_not_a_file(tmp_path):
    with pytest.raises(FileNotFoundError, match="absent"):
        io.read_matrix(tmp_path / "absent")
    with pytest.raises(ValueError, match="not a regular file"):
        io.read_matrix(tmp_path)
