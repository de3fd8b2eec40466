"""The lines of a file in order, and the arrays of numbers that they hold."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import IO

import numpy as np

from ..text.lines import chunks, quote, with_long_line_errors
from .fortran import Format

Check = Callable[[np.ndarray, int], Iterator[tuple[np.ndarray, str]]]
"""Takes part of an array and its first index. Yields masks of errors, with causes."""

_BLOCK = 1 << 14  # lines parsed at a time


class Records:
    """`line` is the number of the last line that was taken."""

    def __init__(self, stream: IO[bytes]) -> None:
        self.line = 0
        self._chunks = with_long_line_errors(chunks(stream), lambda: self.line)
        self._lines: list[bytes] = []
        self._next = 0
        self._is_terminated = True  # whether the last of `_lines` has a line end

    def peek(self) -> bytes | None:
        """The next line, or None at the end of the file."""
        if self._next == len(self._lines) and (pieces := next(self._chunks, None)):
            text = b"".join(pieces)
            self._lines, self._next = text.splitlines(), 0
            self._is_terminated = text.endswith((b"\n", b"\r"))
        return self._lines[self._next] if self._next < len(self._lines) else None

    def take(self, most: int) -> list[bytes]:
        """At least one line, unless the file has ended."""
        self.peek()
        lines = self._lines[self._next : self._next + most]
        self._next += len(lines)
        self.line += len(lines)
        return lines

    def skip_blank_lines(self) -> None:
        while (line := self.peek()) is not None and not line.strip():
            self.take(1)

    def array(self, name: str, form: Format, count: int, check: Check | None = None) -> np.ndarray:
        """Read `count` numbers that begin on a new line, as int64 or float64."""
        self.skip_blank_lines()
        parts, done = [np.empty(0, np.int64)], 0
        while done < count:
            first_line = self.line + 1
            lines = self.take(min(-(-(count - done) // form.per_line), _BLOCK))
            if not lines:
                raise ValueError(
                    f"line {self.line}: the file is truncated after {done} of the {count} {name}"
                )
            numbers = _numbers(name, form, lines, first_line, count - done)
            self._check_not_cut(form, lines[-1], (len(numbers) - 1) % form.per_line + 1)
            for is_invalid, cause in check(numbers, done) if check else ():
                if is_invalid.any():
                    index = int(is_invalid.argmax())
                    line = first_line + index // form.per_line
                    raise ValueError(f"line {line}: {cause}; found {numbers[index]}")
            parts.append(numbers)
            done += len(numbers)
        return np.concatenate(parts)

    def _check_not_cut(self, form: Format, line: bytes, count: int) -> None:
        is_open = self._next == len(self._lines) and not self._is_terminated
        if is_open and len(line) < count * form.width:
            raise ValueError(
                f"line {self.line}: the file is truncated: it ends, with no line end, inside a "
                f"field of {form.text} (if it is complete, add the line end); found {quote(line)}"
            )


def _numbers(
    name: str, form: Format, lines: list[bytes], first_line: int, remaining: int
) -> np.ndarray:
    """Parse lines of an array that has `remaining` more numbers."""
    index = 0

    @contextmanager
    def located() -> Iterator[None]:
        try:
            yield
        except ValueError as error:
            raise ValueError(
                f"line {first_line + index}: {name}: {error}; found {quote(lines[index])}"
            ) from None

    fields: list[bytes] = []
    with located():
        for index in range(len(lines)):
            fields += form.fields(lines[index], min(form.per_line, remaining - len(fields)))
    if (plain := form.plain_numbers(fields)) is not None:
        return plain
    numbers: list[float] = []
    with located():
        for index in range(len(lines)):
            numbers += map(form.number, fields[index * form.per_line : (index + 1) * form.per_line])
    return np.array(numbers)
