"""Fortran's formatted input: numbers in fields of a fixed width, which may touch."""

import math
import re
from dataclasses import dataclass

import numpy as np

from ..text.lines import quote

_FORMAT = re.compile(
    r"\((?:(?P<scale>[-+]?\d+)P,?)?(?P<repeat>[1-9]\d*)?"
    r"(?:\((?:(?P<inner_scale>[-+]?\d+)P,?)?(?:(?P<gap>\d+)X,)?)?"
    r"(?P<letter>E[SN]?|[IDFG])(?P<width>[1-9]\d*)(?:\.(?P<decimals>\d+)(?:E\d)?)?\)?\)"
)
_INTEGER = re.compile(rb"[-+]?\d{1,18}")
# Fortran leaves out the letter of an exponent that has three digits.
_REAL = re.compile(rb"([-+]?(?:\d+\.?\d*|\.\d+))(?:[EDQ]([-+]?\d+)|([-+]\d+))?")
_NOT_FINITE = re.compile(rb"[-+]?(?:NAN|INF|INFINITY)")


@dataclass(frozen=True)
class Format:
    """A format that repeats one edit descriptor, such as (16I5) or (1P,4D20.12)."""

    text: str
    per_line: int
    letter: str
    width: int
    decimals: int
    scale: int

    @classmethod
    def parse(cls, text: str) -> "Format":
        found = _FORMAT.fullmatch(text.upper().replace(" ", ""))
        if not found:
            raise ValueError(
                f"the format {text} is not one repeated field, such as (16I5) or (1P,4E20.12)"
            )
        return cls(
            text,
            int(found["repeat"] or 1),
            found["letter"],
            int(found["width"]) + int(found["gap"] or 0),
            int(found["decimals"] or 0),
            int(found["inner_scale"] or found["scale"] or 0),
        )

    @property
    def is_integer(self) -> bool:
        return self.letter == "I"

    def fields(self, line: bytes, count: int) -> list[bytes]:
        """Split a line that should hold `count` numbers."""
        line = line.upper().replace(b"E ", b"E+").replace(b"D ", b"D+")  # as in 0.5E 01
        words = line.split()
        if len(words) == count:  # Some writers, such as SciPy's, do not keep the declared width.
            return words
        length = len(line.rstrip())
        if not (count - 1) * self.width < length <= count * self.width:
            raise ValueError(f"expected {count} numbers in the format {self.text}")
        return [line[start : start + self.width] for start in range(0, length, self.width)]

    def plain_numbers(self, fields: list[bytes]) -> np.ndarray | None:
        """Convert all fields at once. None if any of them needs the rules of `number`."""
        from ..text import parsing  # Importing Arrow is slow.

        text = b"\n".join(fields)
        if not self.is_integer:
            if text.count(b".") != len(fields):
                return None
            if self.scale and text.count(b"E") + text.count(b"D") != len(fields):
                return None
        parsed = parsing.parse(text, {"number": "int64" if self.is_integer else "float64"})
        if parsed is None:
            return None
        (numbers,), _ = parsed
        return numbers if len(numbers) == len(fields) and np.isfinite(numbers).all() else None

    def number(self, field: bytes) -> float:
        field = field.strip()
        if self.is_integer and _INTEGER.fullmatch(field):
            return int(field)
        if not self.is_integer and _NOT_FINITE.fullmatch(field):
            return float(field)
        if self.is_integer or not (found := _REAL.fullmatch(field)):
            raise ValueError(f"{quote(field)} is not a number in the format {self.text}")
        digits, exponent = found[1], found[2] or found[3]
        # Fortran never writes these two forms, and it reads them as C does not.
        if float(digits) and self.decimals and b"." not in digits:
            raise ValueError(
                f"{quote(field)} is ambiguous: in the format {self.text}, Fortran takes its last "
                f"{self.decimals} digits as decimals (write the decimal point)"
            )
        if float(digits) and self.scale and not exponent and self.letter != "F":
            raise ValueError(
                f"{quote(field)} is ambiguous: in the format {self.text}, Fortran scales it by "
                f"1e{-self.scale} (write the exponent, or remove {self.scale}P from the format)"
            )
        value = float(b"%bE%b" % (digits, exponent or b"%d" % -self.scale))
        if math.isinf(value):
            raise ValueError(f"{quote(field)} is beyond the range of float64")
        return value
