"""Split a text file into chunks of whole lines, which can be parsed independently."""

import warnings
from collections.abc import Callable, Iterable, Iterator
from typing import IO, TypeVar

T = TypeVar("T")

_CHUNK = 1 << 23  # bytes; with smaller chunks, the threads would contend for the GIL
_FIRST_CHUNK = 1 << 16  # The size doubles from here, so that an early error is found early.
_MAX_LINE = 1 << 20  # A file of another format may have no line ends at all.


class _LongLineError(ValueError):
    """Raised by `chunks`, after the chunk that ends with the start of the overlong line."""


def with_long_line_errors(source: Iterable[T], last_line: Callable[[], int]) -> Iterator[T]:
    """Add the line number to a `_LongLineError`. Only the consumer of the chunks counts lines."""
    try:
        for chunk in source:  # noqa: UP028 (`yield from` would close the source too)
            yield chunk
    except _LongLineError:
        raise ValueError(f"line {last_line()}: it is longer than {_MAX_LINE} bytes") from None


def chunks(stream: IO[bytes]) -> Iterator[list[bytes]]:
    """Yield each chunk as a list of pieces, so that a worker thread does the joining.

    Only the last chunk can lack a line end: at the end of the file, or in an overlong line.
    """
    carried, size = b"", min(_FIRST_CHUNK, _CHUNK)
    while body := stream.read(size):
        size = min(2 * size, _CHUNK)
        tail = stream.readline(_MAX_LINE)
        cut = len(tail)
        if cut == _MAX_LINE and not tail.endswith(b"\n"):
            cut = tail.rfind(b"\r", 0, -1) + 1  # old Mac line ends
            if not cut:
                yield [carried, body, tail]
                raise _LongLineError
        yield [carried, body, tail[:cut]]
        carried = tail[cut:]
    if carried:
        yield [carried]


def is_content(line: bytes) -> bool:
    """Whether a line is neither blank nor a comment."""
    return line.lstrip(b" \t")[:1] not in (b"", b"%")


def content_lines(chunk: bytes) -> list[tuple[int, bytes]]:
    """The lines with content, each with its index among all lines."""
    return [(index, line) for index, line in enumerate(chunk.splitlines()) if is_content(line)]


def check_last_line(text: bytes, line: int, name: str) -> None:
    """Check a file with no final line end, which may be truncated inside its last number.

    If the earlier numbers have a fixed width, a shorter last one is an error. Otherwise, warn.
    """
    if text[-1:].isspace() or not text:
        return
    lines = text.splitlines()
    if not content_lines(lines[-1]):
        return
    # The format of each number, from its decimal point on: 1.25e-07 gives .00e-00
    words = (entry.split()[-1] for _, entry in content_lines(b"\n".join(lines[-100:])))
    digits = bytes.maketrans(b"123456789+", b"000000000-")
    *before, last = (b"".join(word.partition(b".")[1:]).translate(digits) for word in words)
    found = quote(lines[-1])
    is_fixed = len(before) >= 3 and len(set(before)) == 1 and len(before[0]) > len(".000")
    if is_fixed and before[0] != last and before[0].startswith(last):
        raise ValueError(
            f"line {line}: the file is truncated: it ends, with no line end, in a number shorter "
            f"than those before it (if it is complete, add the line end); found {found}"
        )
    warnings.warn(
        f"{name}: line {line}: the file has no final line end, so it may have been cut inside its "
        f"last number; it is read as stored: {found}",
        stacklevel=1,
    )


def quote(line: bytes) -> str:
    text = line.decode(errors="replace").strip(" \t")
    return repr(text[:80]) + ("..." if len(text) > 80 else "")


def join_with_and(items: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), items[-1]]))
