"""The header: a title, counts of lines, the type and size, the formats, and right-hand sides."""

import itertools
import re
from dataclasses import dataclass
from typing import IO, NamedTuple

from ..containers import peek, prefix_errors
from ..limits import check_entries, check_not_too_empty, check_shape
from ..text.lines import quote
from .fortran import Format
from .records import Records

_LINE_COUNTS = re.compile(rb"\s*\d+(\s+\d+){3,4}\s*")
_TYPE_AND_SIZE = re.compile(rb"\s*([a-z]{3})\s+(\d+)\s+(\d+)\s+(\d+)(?:\s+\d+)?\s*")
_PARENTHESES = re.compile(r"\((?:[^()]|\([^()]*\))*\)")
_RIGHT_HAND_SIDES = re.compile(rb"\s*(?:f[a-z ]{0,2}\s+(\d+).*|m[a-z ]{0,2}\s+(\d+)\s+(\d+)\s*)")
_FIELDS = {"r": "real", "i": "integer", "c": "complex", "p": "pattern"}
_SYMMETRIES = {
    "u": "general",
    "r": "general",
    "s": "symmetric",
    "z": "skew-symmetric",
    "h": "hermitian",
}


class RightHandSides(NamedTuple):
    columns: int
    entries: int | None  # None if they are dense
    values: Format


@dataclass(frozen=True)
class Header:
    field: str
    symmetry: str
    shape: tuple[int, int]
    entries: int
    pointers: Format
    indices: Format
    values: Format | None
    rhs: RightHandSides | None


def is_boeing(stream: IO[bytes]) -> bool:
    """The format has no magic number, and its title is free text."""
    lines = peek(stream, 4096).splitlines()
    if len(lines) > 2 and _LINE_COUNTS.fullmatch(lines[1]) and lines[2].lstrip()[:3].isalpha():
        return True
    # A header with lines too many or too few is recognised too, so that its error can say so.
    return any(
        _LINE_COUNTS.fullmatch(counts) and _TYPE_AND_SIZE.fullmatch(size.lower())
        for counts, size in itertools.pairwise(filter(bytes.strip, lines))
    )


def read_header(records: Records) -> Header:
    """The counts of lines are not checked: they follow from the rest, and Fortran ignores them."""
    _, counts, type_and_size, format_line = (_next_line(records) for _ in range(4))
    if not _LINE_COUNTS.fullmatch(counts):
        raise ValueError(
            "line 2: a Rutherford-Boeing file has one line of title, and then its counts of lines; "
            f"found {quote(counts)}"
        )
    has_rhs = any(map(int, counts.split()[4:]))
    with prefix_errors("line 3"):
        field, symmetry, shape, entries = _parse_type_and_size(type_and_size)
    with prefix_errors("line 4"):
        pointers, indices, *others = _parse_formats(format_line, (field != "pattern") + has_rhs)
    rhs = None
    if has_rhs:
        line = _next_line(records)
        with prefix_errors("line 5"):
            rhs = _parse_right_hand_sides(line, others[-1])
    elif (records.peek() or b"").startswith((b"F", b"M", b"f", b"m")):
        records.take(1)  # Some writers keep the fifth line though they store no right-hand side.
    values = None if field == "pattern" else others[0]
    return Header(field, symmetry, shape, entries, pointers, indices, values, rhs)


def _next_line(records: Records) -> bytes:
    if not (lines := records.take(1)):
        raise ValueError(f"line {records.line}: the file is truncated: it ends inside the header")
    return lines[0]


def _parse_type_and_size(line: bytes) -> tuple[str, str, tuple[int, int], int]:
    if not (found := _TYPE_AND_SIZE.fullmatch(line.lower())):
        raise ValueError(
            "expected a Rutherford-Boeing type such as RUA, and the numbers of rows, columns and "
            f"entries; found {quote(line)}"
        )
    kind = found[1].decode()
    if kind[0] not in _FIELDS or kind[1] not in _SYMMETRIES or kind[2] not in "ae":
        raise ValueError(
            f"the type {kind.upper()} is not R, I, C or P, then U, R, S, Z or H, and then A"
        )
    if kind[2] == "e":
        raise ValueError(
            f"the type {kind.upper()} is a list of finite elements, which is not read; assemble "
            "it, or take the assembled matrix from the SuiteSparse collection"
        )
    rows, columns, entries = map(int, found.groups()[1:])
    symmetry = _SYMMETRIES[kind[1]]
    check_shape(rows, columns)
    if symmetry != "general" and rows != columns:
        raise ValueError(f"a {symmetry} matrix must be square, not {rows} x {columns}")
    check_entries(entries)
    check_not_too_empty((rows, columns), entries if symmetry == "general" else 2 * entries)
    return _FIELDS[kind[0]], symmetry, (rows, columns), entries


def _parse_formats(line: bytes, value_formats: int) -> list[Format]:
    """The formats of the pointers and the indices, and then those of values that the file has."""
    texts = _PARENTHESES.findall(line.decode(errors="replace"))
    if len(texts) < 2 + value_formats:
        raise ValueError(
            f"expected {2 + value_formats} Fortran formats, such as (16I5); found {quote(line)}"
        )
    formats = list(map(Format.parse, texts if value_formats else texts[:2]))
    if not (formats[0].is_integer and formats[1].is_integer):
        raise ValueError(f"pointers and indices need integer formats; found {quote(line)}")
    return formats


def _parse_right_hand_sides(line: bytes, values: Format) -> RightHandSides:
    found = _RIGHT_HAND_SIDES.fullmatch(line.lower())
    if not found or not (columns := int(found[1] or found[2])):
        raise ValueError(
            "line 2 declares right-hand sides, so expected F and their number, or M and the "
            f"numbers of them and of their entries; found {quote(line)}"
        )
    return RightHandSides(columns, int(found[3]) if found[3] else None, values)
