"""The Matrix Market format, read strictly: every line is checked against the header."""

import io
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO, NamedTuple

import numpy as np
from scipy import sparse

from .containers import refusals_in
from .limits import MAX_EMPTY_ROWS, MAX_INDEX, check_shape

_CHUNK = 1 << 20  # characters parsed, or values written, at a time
_MAX_HEADER_LINE = 1 << 20  # a file of another kind may have no line ends at all
_BANNER = "%%MatrixMarket matrix coordinate real general"


class _Field(NamedTuple):
    columns: list[tuple[str, str]]
    description: list[str]


_REAL = _Field([("real", "f8")], ["a real value"])
_FIELDS = {
    "real": _REAL,
    "double": _REAL,
    "integer": _Field([("real", "i8")], ["an integer value"]),
    "complex": _Field([("real", "f8"), ("imag", "f8")], ["a real part", "an imaginary part"]),
    "pattern": _Field([], []),
}
_INDICES = {
    "coordinate": _Field([("row", "i8"), ("column", "i8")], ["a row", "a column"]),
    "array": _Field([], []),
}
_MIRRORS = {"symmetric": np.positive, "skew-symmetric": np.negative, "hermitian": np.conjugate}


@dataclass(frozen=True)
class _Header:
    layout: str
    field: str
    symmetry: str
    shape: tuple[int, int]
    count: int  # of entry lines
    line: int  # the number of the size line

    @property
    def record(self) -> np.dtype:
        return np.dtype(_INDICES[self.layout].columns + _FIELDS[self.field].columns)


@dataclass(frozen=True)
class _Chunk:
    """Consecutive lines of the body, with comments blanked."""

    lines: list[str]
    first_line: int

    def entries(self) -> list[tuple[int, str]]:
        return [(n, line) for n, line in enumerate(self.lines, self.first_line) if line.strip()]

    def refuse(self, faulty: np.ndarray, cause: str) -> None:
        """Refuse the first entry that `faulty` marks, if there is one."""
        if faulty.any():
            number, line = self.entries()[faulty.argmax()]
            raise ValueError(f"line {number}: {cause}: {_quote(line)}")


def read(stream: IO[bytes]) -> sparse.csr_array:
    """The matrix in float64 or complex128, with duplicates summed and stored zeros kept."""
    text = io.TextIOWrapper(stream, encoding="utf-8-sig", errors="replace")
    try:
        header = _read_header(text)
        rows, columns, values = _read_body(text, header)
    finally:
        text.detach()  # the stream is the caller's to close
    if header.layout == "array":
        rows, columns = _array_positions(header)
    if header.symmetry != "general":
        off = rows != columns
        values = np.concatenate([values, _MIRRORS[header.symmetry](values[off])])
        rows, columns = np.concatenate([rows, columns[off]]), np.concatenate([columns, rows[off]])
    with refusals_in(f"line {header.line}"):
        if len(values) > MAX_INDEX:
            raise ValueError(f"{len(values)} entries are beyond 32-bit indices")
        if header.shape[0] - len(values) > MAX_EMPTY_ROWS:
            raise ValueError(
                f"{header.shape[0]} rows for {len(values)} entries: "
                f"at most {MAX_EMPTY_ROWS} more rows than entries are read"
            )
    return sparse.csr_array((values, (rows, columns)), shape=header.shape)


def write_vector(stream: IO[bytes], values: np.ndarray) -> None:
    field = "complex" if np.iscomplexobj(values) else "real"
    stream.write(f"%%MatrixMarket matrix array {field} general\n{len(values)} 1\n".encode())
    # repr gives the shortest digits that read back to the same bits.
    line = "{0.real!r} {0.imag!r}\n" if field == "complex" else "{!r}\n"
    for start in range(0, len(values), _CHUNK):
        stream.write("".join(map(line.format, values[start : start + _CHUNK].tolist())).encode())


def _read_header(text: IO[str]) -> _Header:
    numbered = enumerate(iter(lambda: text.readline(_MAX_HEADER_LINE), ""), 1)
    lines = ((number, line) for number, line in numbered if line.strip())
    number, line = next(lines, (1, ""))
    with refusals_in(f"line {number}"):
        layout, field, symmetry = _parse_banner(line)
    for number, line in lines:
        if not _is_comment(line):
            with refusals_in(f"line {number}"):
                return _Header(
                    layout, field, symmetry, *_parse_size(line, layout, symmetry), number
                )
    raise ValueError(f"line {number}: the file is truncated: it ends before the size line")


def _parse_banner(line: str) -> tuple[str, str, str]:
    if not line:
        raise ValueError("the file is empty")
    if line.startswith("version https://git-lfs"):
        raise ValueError("this is a Git LFS pointer; fetch the file itself with `git lfs pull`")
    words = line.lower().split()
    if words[0] not in ("%%matrixmarket", "%matrixmarket"):
        raise ValueError(
            f"neither PETSc binary nor Matrix Market, which is ASCII or UTF-8 text that begins "
            f"with a banner such as '{_BANNER}'; found {_quote(line)}"
        )
    if len(words) != 5:
        raise ValueError(f"the banner needs five words, as in '{_BANNER}'; found {_quote(line)}")
    allowed = (["matrix"], list(_INDICES), list(_FIELDS), ["general", *_MIRRORS])
    for word, choices in zip(words[1:], allowed, strict=True):
        if word not in choices:
            raise ValueError(f"the banner has {_quote(word)} where {' or '.join(choices)} is due")
    layout, field, symmetry = words[2:]
    if (layout, field) == ("array", "pattern"):
        raise ValueError("an array cannot be a pattern")
    return layout, field, symmetry


def _parse_size(line: str, layout: str, symmetry: str) -> tuple[tuple[int, int], int]:
    """The shape, and the number of entry lines that must follow."""
    names = ["rows", "columns", "entries"] if layout == "coordinate" else ["rows", "columns"]
    words = line.split()
    if len(words) != len(names) or not all(word.isdecimal() for word in words):
        raise ValueError(f"expected the numbers of {_listed(names)}; found {_quote(line)}")
    rows, columns = int(words[0]), int(words[1])
    check_shape(rows, columns)
    if symmetry != "general" and rows != columns:
        raise ValueError(f"a {symmetry} matrix must be square, not {rows} x {columns}")
    if layout == "coordinate":
        count = int(words[2])
    elif symmetry == "general":
        count = rows * columns
    else:
        count = rows * (rows - 1 if symmetry == "skew-symmetric" else rows + 1) // 2
    return (rows, columns), count


def _read_body(text: IO[str], header: _Header) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Rows, columns and values as stored. An array has values only."""
    rows, columns = [np.empty(0, np.int32)], [np.empty(0, np.int32)]
    values = [_values(np.empty(0, header.record), header)]
    count = triangle = 0
    for chunk in _chunks(text, header.line + 1):
        records = _parse(chunk, header)
        chunk.refuse(
            np.arange(count, count + len(records)) >= header.count,
            f"more than the {header.count} entries that line {header.line} declares",
        )
        values.append(_values(records, header))
        if header.layout == "coordinate":
            row, column = records["row"], records["column"]
            _check_indices(chunk, header, row, column)
            if header.symmetry != "general":
                triangle = _check_triangle(chunk, header, np.sign(row - column), triangle)
            rows.append((row - 1).astype(np.int32))
            columns.append((column - 1).astype(np.int32))
        if header.symmetry in ("skew-symmetric", "hermitian"):
            _check_diagonal(chunk, header, _on_diagonal(records, header, count), values[-1])
        count += len(records)
    if count < header.count:
        raise ValueError(
            f"line {header.line} declares {header.count} entries, but the file is truncated "
            f"after {count}"
        )
    return np.concatenate(rows), np.concatenate(columns), np.concatenate(values)


def _chunks(text: IO[str], first_line: int) -> Iterator[_Chunk]:
    while block := text.read(_CHUNK) + text.readline():
        lines = block.removesuffix("\n").split("\n")
        if "%" in block:
            lines = ["" if _is_comment(line) else line for line in lines]
        yield _Chunk(lines, first_line)
        first_line += len(lines)


def _parse(chunk: _Chunk, header: _Header) -> np.ndarray:
    records = _try_parse(chunk.lines, header.record)
    if records is not None:
        return records
    suspects = chunk.entries()
    while len(suspects) > 1:
        half = len(suspects) // 2
        sound = _try_parse([line for _, line in suspects[:half]], header.record) is not None
        suspects = suspects[half:] if sound else suspects[:half]
    number, line = suspects[0]
    expected = _listed(_INDICES[header.layout].description + _FIELDS[header.field].description)
    hint = " (separate with spaces, and write decimals with a point)" if "," in line else ""
    raise ValueError(
        f"line {number}: expected {expected}, as the banner says '{header.layout} "
        f"{header.field}'; found {_quote(line)}{hint}"
    )


def _try_parse(lines: list[str], record: np.dtype) -> np.ndarray | None:
    block = "\n".join(lines)
    if "D" in block or "d" in block:  # Fortran's exponent letter
        lines = block.replace("D", "e").replace("d", "e").split("\n")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # only blank lines
        # Before 2.3, NumPy reads 1.5 as the integer 1 and merely warns.
        warnings.simplefilter("error", DeprecationWarning)
        try:
            return np.loadtxt(lines, dtype=record, comments=None, ndmin=1)
        except ValueError:
            return None


def _values(records: np.ndarray, header: _Header) -> np.ndarray:
    if header.field == "pattern":
        return np.ones(len(records))
    if header.field == "complex":
        return np.column_stack([records["real"], records["imag"]]).view(np.complex128).ravel()
    return records["real"].astype(np.float64)


def _check_indices(chunk: _Chunk, header: _Header, row: np.ndarray, column: np.ndarray) -> None:
    rows, columns = header.shape
    chunk.refuse((row < 1) | (column < 1), "indices start at 1")
    chunk.refuse((row > rows) | (column > columns), f"outside the {rows} x {columns} matrix")


def _check_triangle(chunk: _Chunk, header: _Header, sides: np.ndarray, triangle: int) -> int:
    """Hold entries to the side of the diagonal (1 or -1; 0 until known) that came first."""
    if not triangle and sides.any():
        triangle = int(sides[sides.nonzero()[0][0]])
    chunk.refuse(
        sides * triangle < 0,
        f"a {header.symmetry} file stores one triangle, and this entry is in the other "
        "(if the file holds the whole matrix, its banner should say 'general')",
    )
    return triangle


def _on_diagonal(records: np.ndarray, header: _Header, preceding: int) -> np.ndarray:
    if header.layout == "coordinate":
        return records["row"] == records["column"]
    if header.symmetry == "skew-symmetric":
        return np.zeros(len(records), bool)
    # Columns begin at the diagonal, so a triangular number of entries remains there.
    remaining = float(header.count - preceding) - np.arange(len(records))
    return np.sqrt(8 * remaining + 1) % 1 == 0


def _check_diagonal(
    chunk: _Chunk, header: _Header, on_diagonal: np.ndarray, values: np.ndarray
) -> None:
    if header.symmetry == "hermitian":
        chunk.refuse(on_diagonal & (values.imag != 0), "a hermitian matrix has a real diagonal")
    else:
        chunk.refuse(on_diagonal & (values != 0), "a skew-symmetric matrix has a zero diagonal")


def _array_positions(header: _Header) -> tuple[np.ndarray, np.ndarray]:
    """Rows and columns of an array's values: column by column, from the diagonal if mirrored."""
    if header.symmetry == "general":
        columns, rows = np.divmod(np.arange(header.count), max(header.shape[0], 1))
    else:
        columns, rows = np.triu_indices(header.shape[0], int(header.symmetry == "skew-symmetric"))
    return rows.astype(np.int32), columns.astype(np.int32)


def _is_comment(line: str) -> bool:
    return line.lstrip().startswith("%")


def _listed(items: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), items[-1]]))


def _quote(line: str) -> str:
    line = line.strip()
    return repr(line[:80]) + ("..." if len(line) > 80 else "")
