"""The arrays after the header: a matrix in CSC, and then any right-hand sides."""

from collections.abc import Callable, Iterator
from typing import IO

import numpy as np
from scipy import sparse

from ..containers import prefix_errors, skip_to_end
from ..csr_builder import Triplets
from ..limits import check_entries, check_not_too_empty
from ..text.lines import quote
from ..triangles import mirrored
from .fortran import Format
from .header import Header, read_header
from .records import Records

_Errors = Iterator[tuple[np.ndarray, str]]


def read_matrix(
    stream: IO[bytes], accept_shape: Callable[[tuple[int, int]], None]
) -> sparse.csr_array:
    """Return the matrix in float64 or complex128, with duplicates summed and stored zeros kept.

    `accept_shape` may raise to refuse the shape before any entry is read.
    """
    records = Records(stream)
    header = read_header(records)
    accept_shape(header.shape)
    stored = _read_entries(records, header)
    records.skip_blank_lines()
    if header.rhs is None and (line := records.peek()) is not None:
        raise ValueError(
            f"line {records.line + 1}: more than the {header.entries} entries that line 3 "
            f"declares; found {quote(line)}"
        )
    skip_to_end(stream)
    rows, columns, values = mirrored(stored, header.symmetry)
    with prefix_errors("line 3"):
        check_entries(len(values))
        check_not_too_empty(header.shape, len(values))
    return sparse.csr_array((values, (rows, columns)), shape=header.shape)


def has_rhs(stream: IO[bytes]) -> bool:
    """The stream is rewound afterwards."""
    header = read_header(Records(stream))
    stream.seek(0)
    return header.rhs is not None


def read_rhs(stream: IO[bytes]) -> np.ndarray:
    """The first right-hand side, of a file that has one. Guesses and solutions are not read."""
    records = Records(stream)
    header = read_header(records)
    assert header.rhs is not None
    _read_entries(records, header)
    height, (count, entries, form) = header.shape[0], header.rhs
    name = "values of the right-hand sides"
    if entries is None:
        vector = _read_values(records, name, form, height * count, header)[:height].copy()
    else:
        rows, columns = _read_pattern(records, header, (height, count), entries, "general")
        values = _read_values(records, name, form, entries, header)
        vector = np.zeros(height, values.dtype)
        np.add.at(vector, rows[columns == 0], values[columns == 0])
    skip_to_end(stream)
    return vector


def _read_entries(records: Records, header: Header) -> Triplets:
    rows, columns = _read_pattern(records, header, header.shape, header.entries, header.symmetry)
    if header.values is None:
        values = np.ones(header.entries)
    else:
        values = _read_values(records, "values", header.values, header.entries, header)
    if header.symmetry in ("hermitian", "skew-symmetric"):
        kind, part = ("real", values.imag) if header.symmetry == "hermitian" else ("zero", values)
        if (wrong := (rows == columns) & (part != 0)).any():
            raise ValueError(
                f"column {columns[wrong][0] + 1}: a {header.symmetry} matrix has a {kind} "
                f"diagonal; found {values[wrong][0]}"
            )
    return Triplets(rows, columns, values)


def _read_values(
    records: Records, name: str, form: Format, count: int, header: Header
) -> np.ndarray:
    if header.field == "complex":
        return records.array(name, form, 2 * count).astype(float, copy=False).view(complex)
    return records.array(name, form, count).astype(float, copy=False)


def _read_pattern(
    records: Records, header: Header, shape: tuple[int, int], entries: int, symmetry: str
) -> tuple[np.ndarray, np.ndarray]:
    """The row and the column of each entry, from 0."""
    height, width = shape
    pointers = _read_pointers(records, header.pointers, width, entries)
    side = 0  # the sign of row - column in the stored triangle

    def check(rows: np.ndarray, first: int) -> _Errors:
        nonlocal side
        yield (rows < 1) | (rows > height), f"the row indices go from 1 to {height}"
        if symmetry != "general":
            sides = np.sign(rows - pointers.searchsorted(first + np.arange(len(rows)), "right"))
            side = side or sides[(sides != 0).argmax()]
            cause = (
                f"a {symmetry} file stores one triangle, and this row index is in the other "
                "(if the file holds the whole matrix, the second letter of its type should be U)"
            )
            yield sides * side < 0, cause

    rows = records.array("row indices", header.indices, entries, check).astype(np.int32) - 1
    return rows, np.repeat(np.arange(width, dtype=np.int32), np.diff(pointers))


def _read_pointers(records: Records, form: Format, columns: int, entries: int) -> np.ndarray:
    """Where each column starts, from 0, and where the last ends."""
    previous = 1

    def check(pointers: np.ndarray, first: int) -> _Errors:
        nonlocal previous
        wrong = (np.diff(pointers, prepend=previous) < 0) | (pointers > entries + 1)
        wrong[0] |= first == 0 and pointers[0] != 1
        wrong[-1] |= first + len(pointers) > columns and pointers[-1] != entries + 1
        previous = pointers[-1]
        yield wrong, f"the column pointers must rise from 1 to {entries + 1}"

    return records.array("column pointers", form, columns + 1, check) - 1
