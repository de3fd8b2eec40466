"""Rutherford-Boeing and Harwell-Boeing files."""

import gzip
import tarfile
from io import BytesIO

import numpy as np
import pytest
import scipy.io
from scipy import sparse

from mattypes import io
from mattypes.io import reading
from mattypes.io.boeing import records
from mattypes.io.text import lines

DENSE = np.array([[1.5, 0, -2], [0, 0, 4], [-0.25, 8, 0]])


def block(numbers, per_line, spec):
    fields = [format(number, spec) for number in numbers]
    return ["".join(fields[at : at + per_line]) for at in range(0, len(fields), per_line)]


def value_block(values):
    """A negative value fills its field."""
    values = np.ravel(values, order="F")
    parts = values.view(float) if np.iscomplexobj(values) else values
    return [line.replace("E", "D") for line in block(parts, 3, "23.16E")]


def csc_blocks(matrix):
    return block(matrix.indptr + 1, 7, "3d"), block(matrix.indices + 1, 9, "2d")


def boeing(kind, stored, rhs=None):
    stored = sparse.csc_array(stored)
    blocks = [*csc_blocks(stored), [] if kind[0] in "pP" else value_block(stored.data)]
    fifth = []
    if sparse.issparse(rhs):
        pointers, indices = csc_blocks(rhs)
        blocks.append(pointers + indices + value_block(rhs.data))
        fifth = [f"M{rhs.shape[1]:27}{rhs.nnz:14}"]
    elif rhs is not None:
        blocks.append(value_block(rhs) + value_block(0 * rhs))  # with starting guesses
        fifth = [f"FGN{rhs.shape[1]:25}"]
    counts = list(map(len, blocks))
    header = [
        "1 A TITLE".ljust(72) + "KEY",
        *block([sum(counts), *counts], 5, "14d"),
        kind.ljust(14) + block([*stored.shape, stored.nnz, 0], 4, "14d")[0],
        f"{'(7I3)':16}{'(9I2)':16}" + "(1P,3D23.16)".ljust(20) * (sum(map(bool, counts[2:]))),
        *fifth,
    ]
    return "".join(f"{line}\n" for part in (header, *blocks) for line in part).encode()


def row(form, values, count, kind="RRA"):
    pointers, indices = (" ".join(map(str, n)) for n in (range(1, count + 2), [1] * count))
    header = f"\n3 1 1 1\n{kind} 1 {count} {count}\n(9I2)(9I2){form}\n"
    return f"{header}{pointers}\n{indices}\n{values}\n".encode()


PLAIN = boeing("RUA", DENSE)


@pytest.fixture
def saved(tmp_path):
    def save(content):
        (tmp_path / "a.rb").write_bytes(content)
        return tmp_path / "a.rb"

    return save


@pytest.fixture(params=["whole", "pieces"])
def any_chunk(request, monkeypatch):
    if request.param == "pieces":
        monkeypatch.setattr(lines, "_CHUNK", 150)
        monkeypatch.setattr(records, "_BLOCK", 1)


@pytest.mark.usefixtures("any_chunk")
@pytest.mark.parametrize(
    "kind", ["RUA", "rra", "RSA", "rza", "CUA", "csa", "CHA", "cza", "PRA", "psa"]
)
def test_every_type(saved, kind):
    random = np.random.default_rng(0)
    field, symmetry = kind[:2].lower()
    shape = 14, 9 if symmetry == "r" else 14
    dense = random.normal(size=shape) * (random.random(shape) < 0.4)
    dense = {"p": 1.0 * (dense != 0), "c": dense + 1j * dense**2, "r": dense}[field]
    stored = [dense]
    if symmetry in "szh":
        lower = np.tril(dense, -1)
        image = {"s": lower.T, "z": -lower.T, "h": lower.T.conj()}[symmetry]
        dense = lower + image + np.diag(dense.diagonal().real) * (symmetry != "z")
        stored = [np.tril(dense), np.triu(dense)]
    for part in stored:
        matrix = io.read_matrix(saved(boeing(kind, part)))
        np.testing.assert_array_equal(matrix.toarray(), dense, strict=True)
        assert matrix.has_canonical_format


@pytest.mark.parametrize(
    ("form", "text", "values"),
    [
        ("(3E8.2)", "-.15E+01-.25E-010.50E+00", [-1.5, -0.025, 0.5]),
        ("(1P2D10.2)", "  1.50D+02 -2.50d-01", [150, -0.25]),
        ("( 1p, 2e10.2e3 )", " 1.50E+100-2.50E-100", [1.5e100, -2.5e-100]),
        ("(2(1PE9.2))", " 1.50+100-2.50-100", [1.5e100, -2.5e-100]),
        ("(2(1X,ES9.2))", "  1.50E+00 -2.50E+00", [1.5, -2.5]),
        ("(3E9.2)", " 0.15E 01-0.25E 02 0.10E-01", [1.5, -25, 0.01]),
        ("(2F4.1)", "12.5-3.0", [12.5, -3]),
        ("(2P,2F6.1)", "  12.5 3.0E0", [0.125, 3]),
        ("(-1P2F6.1)", "  12.5     0", [125, 0]),
        ("(2G12.4)", "   12.50      0.1000E-03", [12.5, 1e-4]),
        ("(2F3.0)", " 12  7", [12, 7]),
        ("(E9.2)", " 0.15E+01\n 0.25E+01", [1.5, 2.5]),
        ("(3I2)", "-112 0", [-1, 12, 0]),
        ("(3E9.1)", "      NaN-Infinity      inf", [np.nan, -np.inf, np.inf]),
    ],
)
def test_fortran_formats(saved, form, text, values):
    path = saved(row(form, text, len(values), "ira" if "I" in form else "RRA"))
    np.testing.assert_array_equal(io.read_matrix(path).data, np.array(values, float), strict=True)


@pytest.mark.parametrize(
    ("form", "text", "message"),
    [
        ("(2E9.2)", "      1.5        4", "line 7: values: '4' is ambiguous.*last 2 digits"),
        ("(1P2E9.2)", "  1.0E+00      1.5", "line 7: values: '1.5' is ambiguous.*by 1e-1"),
        ("(2E9.2)", "      1.5*********", r"'\*+' is not a number in the format \(2E9.2\)"),
        ("(2E9.2)", "               1.5", "'' is not a number"),
        ("(2E9.2)", "      1.5     %1.5", "'%1.5' is not a number"),
        ("(2E9.2)", "      1.5      1,5", "'1,5' is not a number"),
        ("(2E9.2)", "      1.5 1.0E+999", "beyond the range of float64"),
        ("(2E9.2)", "      1.5", "line 7: values: expected 2 numbers"),
        ("(2E9.2)", "      1.5      1.5      1.5", "line 7: values: expected 2 numbers"),
        ("(2I4)", "   1 1.5", "'1.5' is not a number"),
        ("(E9.2,F5.1)", "1.5 1.5", "line 4: the format .* is not one repeated field"),
        ("", "1.5 1.5", "line 4: expected 3 Fortran formats"),
    ],
)
def test_bad_values(saved, form, text, message):
    with pytest.raises(ValueError, match=rf"a\.rb: .*{message}"):
        io.read_matrix(saved(row(form, text, 2)))


@pytest.mark.usefixtures("any_chunk")
@pytest.mark.parametrize(
    ("content", "message"),
    [
        (boeing("RSE", DENSE), "line 3: the type RSE is a list of finite elements"),
        (boeing("QUA", DENSE), "line 3: the type QUA is not"),
        (boeing("RSA", DENSE[:2]), "line 3: a symmetric matrix must be square"),
        (boeing("RSA", DENSE), "line 6: a symmetric file stores one triangle"),
        (boeing("RZA", np.eye(2)), "column 1: a skew-symmetric matrix has a zero diagonal"),
        (boeing("CHA", np.diag([1, 1j])), "column 2: a hermitian matrix has a real diagonal"),
        (PLAIN.replace(b"  1  3  4  6", b"  0  2  3  5"), "line 5: .*rise from 1 to 6; found 0"),
        (PLAIN.replace(b"  1  3  4  6", b"  1  4  3  6"), "line 5: .*rise from 1 to 6; found 3"),
        (PLAIN.replace(b"  1  3  4  6", b"  1  3  4  5"), "line 5: .*rise from 1 to 6; found 5"),
        (PLAIN.replace(b" 1 3 3 1 2", b" 1 3 4 1 2"), "line 6: .*from 1 to 3; found 4"),
        (PLAIN.replace(b" 1 3 3 1 2", b" 0 2 2 0 1"), "line 6: .*from 1 to 3; found 0"),
        (PLAIN.replace(b"(9I2)", b"(9F2.0)"), "line 4: pointers and indices need integer"),
        (b"\n" + PLAIN, "line 2: .*one line of title"),
        (PLAIN.partition(b"\n")[2], "line 2: .*one line of title"),
        (PLAIN.decode().encode("utf-16"), "line 1: the file is UTF-16 text; save it as UTF-8"),
        (PLAIN + b"\n1.0\n", "line 10: more than the 5 entries"),
        (boeing("RUA", DENSE, DENSE).replace(b"FGN", b"XGN"), "line 5: line 2 declares right"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_structure(saved, content, message):
    with pytest.raises(ValueError, match=rf"a\.rb: {message}"):
        io.read_matrix(saved(content))


@pytest.mark.slow
def test_every_truncation_is_refused(saved):
    for length in range(len(PLAIN) - 1):
        with pytest.raises(ValueError, match=r"a\.rb: line \d"):
            io.read_matrix(saved(PLAIN[:length]))


@pytest.mark.parametrize(
    "content",
    [
        b"\xef\xbb\xbf" + PLAIN,
        PLAIN.replace(b"\n", b"\r\n"),
        PLAIN.replace(b"\n", b"\r"),
        PLAIN + b"\n  \n",
        PLAIN.rstrip(),
        b"".join(line.ljust(80) + b"\n" for line in PLAIN.splitlines()),
        PLAIN.replace(b"  1  3  4  6", b"F     0\n  1  3  4  6"),
        gzip.compress(PLAIN),
    ],
    ids=["BOM", "CRLF", "CR", "blank", "unterminated", "cards", "fifth line", "gzip"],
)
def test_files_as_they_are_saved(saved, content):
    np.testing.assert_array_equal(io.read_matrix(saved(content)).toarray(), DENSE)
    assert not reading.has_vector(saved(content))


def test_scipy_s_files_whose_fields_are_narrower_than_declared(tmp_path):
    matrix = sparse.csc_array(np.random.default_rng(0).normal(size=(7, 7)))
    scipy.io.hb_write(tmp_path / "a.hb", matrix)
    np.testing.assert_array_equal(io.read_matrix(tmp_path / "a.hb").toarray(), matrix.toarray())


def test_duplicates_are_summed_and_zeros_are_kept(saved):
    matrix = io.read_matrix(
        saved(boeing("RRA", sparse.csc_array(([1.0, 0, 2], [1, 0, 1], [0, 3]))))
    )
    assert matrix.data.tolist() == [0, 3]
    assert io.read_matrix(saved(boeing("PRA", np.zeros((2, 3))))).shape == (2, 3)


@pytest.mark.usefixtures("any_chunk")
@pytest.mark.parametrize("layout", [np.array, sparse.csc_array])
@pytest.mark.parametrize(("kind", "factor"), [("RRA", 1), ("CRA", 1 + 2j), ("PRA", 1)])
def test_the_first_right_hand_side(saved, layout, kind, factor):
    rhs = factor * np.array([[1.0, 5], [0, 6], [-3, 0], [4, 8]])
    path = saved(boeing(kind, factor * np.eye(4, 2), layout(rhs)))
    assert reading.has_vector(path)
    np.testing.assert_array_equal(io.read_vector(path), rhs[:, 0], strict=True)
    np.testing.assert_array_equal(io.read_matrix(path).toarray(), factor * np.eye(4, 2))


def test_a_matrix_is_a_vector_only_with_one_column(saved):
    assert io.read_vector(saved(boeing("RRA", DENSE[:, :1]))).tolist() == [1.5, 0, -0.25]
    with pytest.raises(ValueError, match="this is a 3 x 3 matrix"):
        io.read_vector(saved(PLAIN))


def test_the_checksum_after_the_right_hand_sides_is_verified(saved):
    content = boeing("RUA", DENSE, DENSE) + b" \n" * 100_000
    path = saved(gzip.compress(content, 0).replace(b"1.5000", b"2.5000"))
    for read in (io.read_matrix, io.read_vector):
        with pytest.raises(ValueError, match=r"damaged or truncated \(CRC"):
            read(path)


MARKET = b"%%MatrixMarket matrix array real general\n3 1\n7\n8\n9\n"
WITH_RHS = boeing("RUA", DENSE, np.array([[7.0], [8], [9]]))


def archive(members):
    content = BytesIO()
    with tarfile.open(fileobj=content, mode="w:gz") as tar:
        for name, member in members:
            entry = tarfile.TarInfo(name)
            entry.size = len(member)
            tar.addfile(entry, BytesIO(member))
    return content.getvalue()


@pytest.mark.parametrize("order", [list, reversed])
@pytest.mark.parametrize(
    "members",
    [
        {"m/m.rb": PLAIN, "m/m.txt": b"notes", "m/m_b.mtx": MARKET, "m/m_M.rb": b"unread"},
        {"m/m.rb": PLAIN, "m/m_b.rb": boeing("rra", np.array([[7.0, 1], [8, 0], [9, 0]]))},
        {"m/m.rua": WITH_RHS, "m/m_x.mtx": MARKET.replace(b"7", b"1")},
        {"OLD.RUA": WITH_RHS, "._OLD.RUA": b"unread"},
    ],
)
def test_archives(saved, members, order):
    path = saved(archive(order(members.items())))
    np.testing.assert_array_equal(io.read_matrix(path).toarray(), DENSE)
    assert reading.has_vector(path)
    assert io.read_vector(path).tolist() == [7, 8, 9]


def test_an_archive_does_not_pair_a_matrix_with_another_s_right_hand_side(saved):
    path = saved(archive([("old.rua", WITH_RHS), ("mine.mtx", MARKET)]))
    assert io.read_matrix(path).shape == (3, 1)
    assert not reading.has_vector(path)
    with pytest.raises(ValueError, match="no other right-hand side"):
        io.read_vector(path)


def test_an_archive_of_several_matrices_is_refused(saved):
    with pytest.raises(ValueError, match=r"it holds a\.rua, b\.rsa: unpack it"):
        io.read_matrix(saved(archive([("a.rua", PLAIN), ("b.rsa", PLAIN)])))
