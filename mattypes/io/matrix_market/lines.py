"""A text file as blocks of whole lines, which can be parsed independently."""

from collections.abc import Callable, Iterable, Iterator
from typing import IO, TypeVar

T = TypeVar("T")

_BLOCK = 1 << 23  # bytes; with fewer, the threads would queue for the interpreter's lock
_FIRST_BLOCK = 1 << 16  # they double from here, so that an early fault is found early
_MAX_LINE = 1 << 20  # a file of another kind may have no line ends at all


class _LongLineError(ValueError):
    """It follows the block that ends in the start of that line."""


def long_line_located(taken: Iterable[T], last_line: Callable[[], int]) -> Iterator[T]:
    """Only those who take the blocks count their lines."""
    try:
        for block in taken:  # noqa: UP028 (`yield from` would close them for the next reader)
            yield block
    except _LongLineError:
        raise ValueError(f"line {last_line()}: it is longer than {_MAX_LINE} bytes") from None


def blocks(stream: IO[bytes]) -> Iterator[list[bytes]]:
    """Each in pieces, which are left to its thread to join.

    Only the last block can lack a line end: at the end of the file, or in an endless line.
    """
    carried, size = b"", min(_FIRST_BLOCK, _BLOCK)
    while body := stream.read(size):
        size = min(2 * size, _BLOCK)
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


def content_lines(block: bytes) -> list[tuple[int, bytes]]:
    """The lines with content, each with the number of lines before it."""
    return [(index, line) for index, line in enumerate(block.splitlines()) if is_content(line)]


def quote(line: bytes) -> str:
    text = line.decode(errors="replace").strip(" \t")
    return repr(text[:80]) + ("..." if len(text) > 80 else "")


def listed(items: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), items[-1]]))
