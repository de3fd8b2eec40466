"""A vector as plain text, with one number on each line. `numpy.loadtxt` parses it in chunks."""

import codecs
import re
from typing import IO

import numpy as np

from ..limits import check_shape
from .lines import check_last_line, chunks, quote, with_long_line_errors

_COMMENT = re.compile(rb"[#%](?<!\.#|\d%)[^\r\n]*")  # Not in Windows's 1.#INF, or in 12%.
_FORTRAN_EXPONENTS = bytes.maketrans(b"dD", b"eE")
_MATLAB_UNIT = re.compile(rb"(?<=[\d.])i\b")
# Fortran drops the letter of an exponent that has three digits.
_LONG_EXPONENT = re.compile(rb"(?m)^([ \t]*[-+]?\d*\.\d+)([-+][1-9]\d\d[ \t]*)$")
_CONTROLS = bytes(range(0x1C, 0x20))  # NumPy would skip these as white space.


def read(stream: IO[bytes], name: str) -> np.ndarray:
    """Return the values in float64 or complex128. Warnings show `name`."""
    parts: list[np.ndarray] = []
    lines_before, count, text = 0, 0, b""
    checked = with_long_line_errors(chunks(stream), lambda: lines_before)
    for pieces in checked:
        chunk = b"".join(pieces).removeprefix(b"" if lines_before else codecs.BOM_UTF8)
        text = _COMMENT.sub(b" ", chunk)
        lines = text.translate(_FORTRAN_EXPONENTS).splitlines()
        values = _parse(lines)
        if values is None:
            index = _first_unparsable(lines)
            cause = _cause(lines[index])
            found = quote(chunk.splitlines()[index])
            raise ValueError(f"line {lines_before + index + 1}: {cause}; found {found}")
        parts.append(values)
        lines_before, count = lines_before + len(lines), count + len(values)
        check_shape(count, 1)
    if not count:
        raise ValueError("the file is empty: it has no numbers")
    check_last_line(text, lines_before, name)
    return np.concatenate(parts)


def write(stream: IO[bytes], values: np.ndarray) -> None:
    """With 17 digits, which read back to the bit."""
    np.savetxt(stream, values, "%.16e%+.16ej" if values.dtype.kind == "c" else "%.16e")


def _parse(lines: list[bytes]) -> np.ndarray | None:
    """None if a line is neither blank nor one number within the range of float64."""
    text = b"\n".join(lines).lower()
    if not text.strip():
        return np.empty(0)
    if not text.isascii() or len(text.translate(None, _CONTROLS)) < len(text):
        return None
    table = _load(text)
    if table is None:
        table = _load(_LONG_EXPONENT.sub(rb"\1e\2", _MATLAB_UNIT.sub(b"j", text)))
    if table is None:
        return None
    overflowed = np.isinf(table.ravel().view(float)).sum() > text.count(b"inf")
    return None if overflowed or table.shape[1] != 1 else table[:, 0]


def _load(text: bytes) -> np.ndarray | None:
    dtype = complex if b"j" in text else float
    try:
        return np.loadtxt(text.splitlines(), dtype, comments=None, ndmin=2)
    except ValueError:
        return None


def _first_unparsable(lines: list[bytes]) -> int:
    first, stop = 0, len(lines)
    while stop - first > 1:
        middle = (first + stop) // 2
        first, stop = (first, middle) if _parse(lines[first:middle]) is None else (middle, stop)
    return first


def _cause(line: bytes) -> str:
    if b"\0" in line or line.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "not PETSc binary, NumPy's .npy, MATLAB's .mat (-v6 or later) or ASCII or UTF-8 text"
    if not line.isascii():
        return "a number must be ASCII, with a plain minus sign and plain spaces"
    if re.fullmatch(rb"\s*\(.*,.*\)\s*", line):
        return "write a complex number as 1+2j"
    if b"," in line or b";" in line:
        return "expected one number on each line (save one column, and write decimals with a point)"
    if len(words := line.split()) > 1 and _parse(words) is not None:
        return f"expected one number on each line, not {len(words)} (write complex as 1+2j)"
    if re.fullmatch(rb"\s*[-+]?\d+\.?\d*(?:[eE]\+?\d+|\+\d{3})\s*", line):
        return "the value is beyond the range of float64"
    return "not a number (begin a heading with #, and leave out quotes and units)"
