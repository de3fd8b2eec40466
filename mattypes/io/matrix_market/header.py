"""The banner and the size line."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO

from ..containers import peek, prefix_errors
from ..limits import check_shape
from ..text.lines import is_content, join_with_and, quote, with_long_line_errors
from ..triangles import MIRRORS

_BANNER = "%%MatrixMarket matrix coordinate real general"
_BANNER_WORDS = ("%%matrixmarket", "%matrixmarket")
_LFS_POINTER = "version https://git-lfs"
_MAX_BLANK_LINES = 1000  # before the banner
_INDICES = {"coordinate": {"a row": "int64", "a column": "int64"}, "array": {}}
_FIELDS = {
    "real": {"a real value": "float64"},
    "double": {"a real value": "float64"},
    "integer": {"an integer value": "int64"},
    "unsigned-integer": {"an integer value": "uint64"},  # as SciPy writes it
    "complex": {"a real part": "float64", "an imaginary part": "float64"},
    "pattern": {},
}
_LINE = re.compile(rb"(?!\Z)([^\r\n]*)(?:\r\n?|\n)?")


@dataclass(frozen=True)
class Header:
    layout: str
    field: str
    symmetry: str
    shape: tuple[int, int]
    count: int  # of entry lines
    line: int  # the line number of the size line

    @property
    def numbers(self) -> dict[str, str]:
        """The name and the type of each number on an entry's line."""
        return _INDICES[self.layout] | _FIELDS[self.field]


def is_matrix_market(stream: IO[bytes]) -> bool:
    """Also true of a Git LFS pointer, for which `read_header` has a message."""
    start = peek(stream, 4096).decode("utf-8-sig", errors="replace").lstrip().lower()
    return start.startswith((*_BANNER_WORDS, _LFS_POINTER))


def read_header(chunks: Iterator[bytes]) -> tuple[Header, bytes]:
    """Return the header, and the rest of the chunk in which the header ends."""
    banner, number = None, 0
    checked = with_long_line_errors(chunks, lambda: number)
    lines = (found for chunk in checked for found in _LINE.finditer(chunk))
    for number, found in enumerate(lines, 1):
        with prefix_errors(f"line {number}"):
            if banner is None:
                if text := found[1].decode("utf-8-sig", errors="replace").strip():
                    banner = _parse_banner(text)
                elif number == _MAX_BLANK_LINES:
                    raise ValueError(f"the lines are blank; expected a banner: '{_BANNER}'")
            elif is_content(found[1]):
                header = Header(*banner, *_parse_size(found[1], banner[0], banner[2]), number)
                return header, found.string[found.end() :]
    if banner is None:
        raise ValueError("line 1: the file is empty")
    raise ValueError(f"line {number}: the file is truncated: it ends before the size line")


def _parse_banner(line: str) -> tuple[str, str, str]:
    if line.startswith(_LFS_POINTER):
        raise ValueError("this is a Git LFS pointer; fetch the file itself with `git lfs pull`")
    words, found = line.lower().split(), quote(line.encode())
    if words[0] not in _BANNER_WORDS:
        raise ValueError(
            "not PETSc binary, SciPy's .npz, MATLAB's .mat (-v6 or later), Rutherford-Boeing or "
            "Matrix Market, which is ASCII or UTF-8 text that begins with a banner such as "
            f"'{_BANNER}'; found {found}"
        )
    if len(words) != 5:
        raise ValueError(f"the banner needs five words, as in '{_BANNER}'; found {found}")
    allowed = (["matrix"], list(_INDICES), list(_FIELDS), ["general", *MIRRORS])
    for word, choices in zip(words[1:], allowed, strict=True):
        if word not in choices:
            raise ValueError(
                f"the banner has {quote(word.encode())} where {' or '.join(choices)} is expected"
            )
    layout, field, symmetry = words[2:]
    if (layout, field) == ("array", "pattern"):
        raise ValueError("an array cannot be a pattern")
    return layout, field, symmetry


def _parse_size(line: bytes, layout: str, symmetry: str) -> tuple[tuple[int, int], int]:
    """The shape, and the number of entry lines that must follow."""
    names = ["rows", "columns", "entries"] if layout == "coordinate" else ["rows", "columns"]
    words = [word.removeprefix(b"+") for word in line.split()]
    if len(words) != len(names) or not all(word.isdigit() for word in words):
        raise ValueError(f"expected the numbers of {join_with_and(names)}; found {quote(line)}")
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
