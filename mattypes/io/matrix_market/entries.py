"""The entry lines. Threads parse and check the chunks, which are then checked in file order."""

import re
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from typing import IO

import numpy as np
from scipy import sparse

from ..containers import prefix_errors
from ..csr_builder import CsrBuilder, Triplets
from ..limits import check_entries, check_not_too_empty
from ..text import parsing
from ..text.lines import (
    check_last_line,
    chunks,
    content_lines,
    join_with_and,
    quote,
    with_long_line_errors,
)
from ..threads import parallel_map
from ..triangles import mirrored
from .header import Header, read_header


@dataclass
class _Chunk:
    """Consecutive lines and their parsed content. Entry indices are relative to the chunk."""

    text: bytes
    lines: int = 0
    values: np.ndarray = field(default_factory=lambda: np.empty(0))
    by_bucket: dict[int, Triplets] = field(default_factory=dict)
    triangles: dict[str, int] = field(default_factory=dict)  # first entry in each triangle
    errors: list[tuple[int, str]] = field(default_factory=list)  # (entry, message)

    def record_error(self, is_invalid: np.ndarray, cause: str) -> None:
        if is_invalid.any():
            self.errors.append((int(is_invalid.argmax()), cause))

    def raise_first_error(self, first_line: int) -> None:
        if self.errors:
            entry, cause = min(self.errors)
            index, line = content_lines(self.text)[entry]
            raise ValueError(f"line {first_line + index}: {cause}; found {quote(line)}")


def read(
    stream: IO[bytes], name: str, accept_shape: Callable[[tuple[int, int]], None]
) -> sparse.csr_array:
    """Return the matrix in float64 or complex128, with duplicates summed and stored zeros kept.

    `accept_shape` may raise to refuse the shape before any entry is read. Warnings show `name`.
    """
    texts = chunks(stream)
    header, rest = read_header(map(b"".join, texts))
    accept_shape(header.shape)
    builder = CsrBuilder(
        header.shape, complex if header.field == "complex" else float, header.count
    )
    array_values = []
    parsed = parallel_map(partial(_parse, header, builder), chain([[rest]], texts), slow_start=True)
    with closing(parsed):
        for first, chunk in _check_in_order(header, parsed, name):
            builder.add(chunk.by_bucket)
            if header.layout == "array":
                array_values.append((first, chunk.values))
    for by_bucket in parallel_map(lambda part: _split_dense(header, builder, *part), array_values):
        builder.add(by_bucket)
    array_values.clear()
    with prefix_errors(f"line {header.line}"):
        check_entries(builder.entries)
        check_not_too_empty(header.shape, builder.entries)
    return builder.to_csr()


def _parse(header: Header, builder: CsrBuilder, pieces: list[bytes]) -> _Chunk:
    """Parse one chunk, and run the checks that do not depend on earlier chunks."""
    text = b"".join(pieces)
    parsed = parsing.parse(text, header.numbers)
    if parsed is None:
        entry = parsing.first_unparsable(text, header.numbers)
        return _Chunk(text, errors=[(entry, _syntax_error(header, content_lines(text)[entry][1]))])
    numbers, lines = parsed
    chunk = _Chunk(text, lines, _values(header, numbers))
    _check_overflow(chunk)
    if header.layout == "coordinate":
        rows, columns = numbers[:2]
        height, width = header.shape
        chunk.record_error((rows < 1) | (columns < 1), "indices start at 1")
        chunk.record_error(
            (rows > height) | (columns > width), f"outside the {height} x {width} matrix"
        )
        if header.symmetry != "general":
            sides = {"lower": rows > columns, "upper": rows < columns}
            chunk.triangles = {name: int(at.argmax()) for name, at in sides.items() if at.any()}
            _check_diagonal(chunk, header, rows == columns)
        if not chunk.errors:
            rows, columns = (np.subtract(part, 1, dtype=np.int32) for part in (rows, columns))
            chunk.by_bucket = builder.split(
                mirrored(Triplets(rows, columns, chunk.values), header.symmetry)
            )
    return chunk


def _check_in_order(
    header: Header, parsed: Iterator[_Chunk], name: str
) -> Iterator[tuple[int, _Chunk]]:
    """Run the checks that span chunks. Yield each chunk after the index of its first entry."""
    count, line, triangle, last = 0, header.line, None, b""
    checked = with_long_line_errors(parsed, lambda: line)
    for chunk in checked:
        if count + len(chunk.values) > header.count:
            cause = f"more than the {header.count} entries that line {header.line} declares"
            chunk.errors.append((header.count - count, cause))
        for side, entry in sorted(chunk.triangles.items(), key=lambda item: item[1]):
            triangle = triangle or side
            if side != triangle:
                cause = (
                    f"a {header.symmetry} file stores one triangle, and this entry is in the other "
                    "(if the file holds the whole matrix, its banner should say 'general')"
                )
                chunk.errors.append((entry, cause))
        if (header.layout, header.symmetry) == ("array", "hermitian"):
            rows, columns = _dense_indices(
                header, count, min(len(chunk.values), header.count - count)
            )
            _check_diagonal(chunk, header, rows == columns)
        chunk.raise_first_error(line + 1)
        yield count, chunk
        count, line = count + len(chunk.values), line + chunk.lines
        last = chunk.text
    if count < header.count:
        raise ValueError(
            f"line {line}: the file is truncated after {count} of the {header.count} entries "
            f"that line {header.line} declares"
        )
    check_last_line(last, line, name)


def _syntax_error(header: Header, line: bytes) -> str:
    names = join_with_and(list(header.numbers))
    expected = f"{names}, as the banner says '{header.layout} {header.field}'"
    if b"," in line or b";" in line:
        return f"expected {expected} (separate with spaces, and write decimals with a point)"
    if header.layout == "coordinate" and re.match(rb"\s*(\d+\s+)?\d+[.eE]", line):
        return f"expected {expected} (write indices as integers, with %d)"
    if re.search(rb"[\d.][-+]\d{3}\b", line):
        return (
            f"expected {expected} (write an exponent with its letter, as Fortran's ES25.16E3 does)"
        )
    return f"expected {expected}"


def _values(header: Header, numbers: list[np.ndarray]) -> np.ndarray:
    if header.field == "pattern":
        return np.ones(len(numbers[0]))
    if header.field == "complex":
        return np.column_stack(numbers[-2:]).view(np.complex128).ravel()
    return numbers[-1].astype(np.float64, copy=False)


def _check_overflow(chunk: _Chunk) -> None:
    """Detect overflow: the parser silently rounds 1e999 to infinity."""
    infinite = np.flatnonzero(np.isinf(chunk.values))
    lines = content_lines(chunk.text) if len(infinite) else []
    for entry in infinite.tolist():
        value = chunk.values[entry]
        if lines[entry][1].lower().count(b"inf") < np.isinf([value.real, value.imag]).sum():
            chunk.errors.append((entry, "the value is beyond the range of float64"))
            return


def _check_diagonal(chunk: _Chunk, header: Header, on_diagonal: np.ndarray) -> None:
    values = chunk.values[: len(on_diagonal)]
    if header.symmetry == "hermitian":
        chunk.record_error(
            on_diagonal & (values.imag != 0), "a hermitian matrix has a real diagonal"
        )
    elif header.symmetry == "skew-symmetric":
        chunk.record_error(
            on_diagonal & (values != 0), "a skew-symmetric matrix has a zero diagonal"
        )


def _split_dense(
    header: Header, builder: CsrBuilder, first: int, values: np.ndarray
) -> dict[int, Triplets]:
    """Give indices to the values of a dense (array) file, and group them by bucket."""
    rows, columns = (part.astype(np.int32) for part in _dense_indices(header, first, len(values)))
    return builder.split(mirrored(Triplets(rows, columns, values), header.symmetry))


def _dense_indices(header: Header, first: int, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The indices of a dense file's values: column-major, and the lower triangle if mirrored."""
    height, entries = header.shape[0], np.arange(first, first + count)
    if header.symmetry == "general":
        columns, rows = np.divmod(entries, max(height, 1))
        return rows, columns
    # Counted from the end, the columns have 1, 2, 3, ... entries.
    from_end = header.count - 1 - entries
    later_columns = ((np.sqrt(8.0 * from_end + 1) - 1) // 2).astype(np.int64)
    rows = height - 1 - (from_end - later_columns * (later_columns + 1) // 2)
    return rows, height - 1 - later_columns - (header.symmetry == "skew-symmetric")
