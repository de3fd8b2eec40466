"""Lines of numbers to arrays, with Arrow's parser, which takes a whole word or refuses it."""

import ctypes
import re

import numpy as np
import pyarrow as pa
from pyarrow import compute, csv

from .lines import content_lines

_COMMENT = re.compile(rb"(?:^|(?<=[\r\n]))[ \t]*%[^\r\n]*")
_UNUSUAL = re.compile(rb"^ | \s|[\tDd]")
_SPACE, _TAB, _LF, _CR = b" \t\n\r"
_LOWER_CASE = 0x20  # the bit
# Arrow 25's own pool crashes once the thread that loaded the library has ended.
_POOL = pa.system_memory_pool()
_strcspn = ctypes.CDLL(None).strcspn
_strcspn.restype = ctypes.c_size_t


def parse(block: bytes, types: dict[str, str]) -> tuple[list[np.ndarray], int] | None:
    """An array for each of `types`, and the number of lines. None if a line is not of them."""
    text = np.frombuffer(block, np.uint8)
    bare = block
    if _has_any(block, b"%xX"):
        bare = _COMMENT.sub(b"", block)
        if _has_any(bare, b"xX"):  # Arrow would take a hexadecimal integer.
            return None
    # A look at the first lines spares most blocks of an unusual form a whole parse in vain.
    is_plain = bare is block and not _UNUSUAL.search(block, 0, 200)
    if is_plain and (columns := _parse(text, types, has_blank_lines=False)) is not None:
        return columns, len(columns[0])
    if (columns := _parse(_normalised(bare), types, has_blank_lines=True)) is not None:
        return columns, _count_lines(block)
    return None


def first_unparsable(block: bytes, types: dict[str, str]) -> int:
    """The entry that makes `parse` fail."""
    lines = [line for _, line in content_lines(block)]
    first, last = 0, len(lines) - 1
    while first < last:
        middle = (first + last) // 2
        if parse(b"\n".join(lines[first : middle + 1]), types):
            first = middle + 1
        else:
            last = middle
    return first


def _has_any(block: bytes, characters: bytes) -> bool:
    """Any of them, or a zero byte. Python's `in` would stop all other threads while it looks."""
    return int(_strcspn(block, characters)) < len(block)


def _parse(
    text: np.ndarray, types: dict[str, str], has_blank_lines: bool
) -> list[np.ndarray] | None:
    if not len(text):
        return [np.empty(0, dtype) for dtype in types.values()]
    if text[0] > 127:  # Arrow would skip a byte order mark.
        return None
    # A thread of Arrow's may drop its input late, which for Python's memory is unsafe at exit.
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


def _normalised(block: bytes) -> np.ndarray:
    """The lines with one space between numbers, and those in C's spelling."""
    text = np.frombuffer(block, np.uint8)
    if _has_any(block, b"\t"):
        text = text + (text == _TAB) * np.uint8(_SPACE - _TAB)
    keep = text != _SPACE
    keep[1:] |= text[:-1] > _SPACE
    text = _selected(text, keep)

    is_word = text > _SPACE
    keep = text != _SPACE
    keep[:-1] |= is_word[1:]
    if _has_any(block, b"+"):  # Arrow takes none before an integer
        signs = text[:-1] == ord("+")
        signs[1:] &= ~is_word[:-2]
        places = np.flatnonzero(signs)
        keep[places[text[places + 1] - np.uint8(ord("0")) < 10]] = False
    text = _selected(text, keep)

    if _has_any(block, b"dD"):  # Fortran's letter, one before e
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


def _count_lines(block: bytes) -> int:
    text = np.frombuffer(block, np.uint8)
    ends = text == _LF
    if _has_any(block, b"\r"):
        ends[:-1] |= (text[:-1] == _CR) & ~ends[1:]
    return int(np.count_nonzero(ends[:-1])) + 1
