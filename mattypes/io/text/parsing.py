"""Parse lines of numbers with Arrow's CSV reader, which refuses a partly valid token."""

import ctypes
import re

import numpy as np
import pyarrow as pa
from pyarrow import compute, csv

from .lines import content_lines

_COMMENT = re.compile(rb"(?:^|(?<=[\r\n]))[ \t]*%[^\r\n]*")
_UNUSUAL = re.compile(rb"^ | \s|[\tDd]")
_SPACE, _TAB, _LF, _CR = b" \t\n\r"
_LOWER_CASE = 0x20  # the bit that makes an ASCII letter lower case
# Arrow 25's own pool crashes once the thread that loaded the library has ended.
_POOL = pa.system_memory_pool()
_strcspn = ctypes.CDLL(None).strcspn
_strcspn.restype = ctypes.c_size_t


def parse(chunk: bytes, types: dict[str, str]) -> tuple[list[np.ndarray], int] | None:
    """Return an array for each column in `types`, and the line count; None if a line is invalid."""
    text = np.frombuffer(chunk, np.uint8)
    uncommented = chunk
    if _has_any(chunk, b"%xX"):
        uncommented = _COMMENT.sub(b"", chunk)
        if _has_any(uncommented, b"xX"):  # Arrow would accept a hexadecimal integer.
            return None
    # Checking the first lines avoids a failed parse for most chunks that need normalising.
    is_plain = uncommented is chunk and not _UNUSUAL.search(chunk, 0, 200)
    if is_plain and (columns := _parse(text, types, has_blank_lines=False)) is not None:
        return columns, len(columns[0])
    if (columns := _parse(_normalised(uncommented), types, has_blank_lines=True)) is not None:
        return columns, _count_lines(chunk)
    return None


def first_unparsable(chunk: bytes, types: dict[str, str]) -> int:
    """Find, by bisection, the index of the first entry that makes `parse` fail."""
    lines = [line for _, line in content_lines(chunk)]
    first, last = 0, len(lines) - 1
    while first < last:
        middle = (first + last) // 2
        if parse(b"\n".join(lines[first : middle + 1]), types):
            first = middle + 1
        else:
            last = middle
    return first


def _has_any(chunk: bytes, characters: bytes) -> bool:
    """Whether any of these characters, or a zero byte, occurs. Python's `in` would hold the GIL."""
    return int(_strcspn(chunk, characters)) < len(chunk)


def _parse(
    text: np.ndarray, types: dict[str, str], has_blank_lines: bool
) -> list[np.ndarray] | None:
    if not len(text):
        return [np.empty(0, dtype) for dtype in types.values()]
    if text[0] > 127:  # Arrow would skip a byte order mark.
        return None
    # Copy: an Arrow thread may release its input late, which is unsafe for Python's memory at exit.
    own = pa.allocate_buffer(len(text), _POOL)
    np.frombuffer(own, np.uint8)[:] = text
    try:
        table = csv.read_csv(
            pa.BufferReader(own),
            csv.ReadOptions(use_threads=False, block_size=len(text) + 1, column_names=list(types)),
            csv.ParseOptions(delimiter=" ", quote_char=False, ignore_empty_lines=has_blank_lines),
            csv.ConvertOptions(column_types=types, null_values=[]),
            memory_pool=_POOL,
        )
    except pa.ArrowInvalid:
        return None
    # Arrow's to_numpy would import pandas, and its combine_chunks ignores the pool.
    return [
        np.concatenate([np.empty(0, dtype), *map(np.from_dlpack, table[name].chunks)])
        for name, dtype in types.items()
    ]


def _normalised(chunk: bytes) -> np.ndarray:
    """Rewrite the lines with single spaces, no leading plus signs, and E for Fortran's D."""
    text = np.frombuffer(chunk, np.uint8)
    if _has_any(chunk, b"\t"):
        text = text + (text == _TAB) * np.uint8(_SPACE - _TAB)
    keep = text != _SPACE
    keep[1:] |= text[:-1] > _SPACE
    text = _selected(text, keep)

    is_word = text > _SPACE
    keep = text != _SPACE
    keep[:-1] |= is_word[1:]
    if _has_any(chunk, b"+"):  # Arrow refuses a plus sign before an integer.
        signs = text[:-1] == ord("+")
        signs[1:] &= ~is_word[:-2]
        positions = np.flatnonzero(signs)
        keep[positions[text[positions + 1] - np.uint8(ord("0")) < 10]] = False
    text = _selected(text, keep)

    if _has_any(chunk, b"dD"):  # In ASCII, d + 1 is e.
        return text + ((text | _LOWER_CASE) == ord("d"))
    return text


def _selected(text: np.ndarray, keep: np.ndarray) -> np.ndarray:
    """`text[keep]`, three times as fast."""
    if keep.all():
        return text
    bits = np.packbits(keep, bitorder="little")
    values, mask = (
        pa.Array.from_buffers(kind, len(text), [None, pa.py_buffer(content)])
        for kind, content in ((pa.uint8(), text), (pa.bool_(), bits))
    )
    return np.from_dlpack(compute.filter(values, mask, memory_pool=_POOL))


def _count_lines(chunk: bytes) -> int:
    text = np.frombuffer(chunk, np.uint8)
    ends = text == _LF
    if _has_any(chunk, b"\r"):
        ends[:-1] |= (text[:-1] == _CR) & ~ends[1:]
    return int(np.count_nonzero(ends[:-1])) + 1
