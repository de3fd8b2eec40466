"""The launches of y = A x as C data, which compiled code replays for any x and y."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Sequence
from ctypes import addressof, c_int64, c_size_t, c_uint, c_void_p, sizeof
from typing import Any

from . import graphs
from .context import Context

# No allocation has these addresses, so they show where the arguments hold x and y.
_X, _Y = 0x7A5C_3E19_D2B4_0000, 0x7B6D_4F2A_E3C5_0000


class Span(ctypes.Structure):
    """The addresses of the start and the end of an array."""

    _fields_ = (("start", c_void_p), ("end", c_void_p))

    @classmethod
    def of(cls, array: ctypes.Array[Any]) -> Span:
        return cls(addressof(array), addressof(array) + sizeof(array))


class Row(ctypes.Structure):
    """The arguments of cuLaunchKernel that differ between launches."""

    _fields_ = (
        ("function", c_void_p),
        ("blocks", c_uint),
        ("threads", c_uint),
        ("extra", c_void_p),
    )


class Header(ctypes.Structure):
    """A slot is the address of an argument that must get the address of x, or of y."""

    _fields_ = (("context", c_int64), ("rows", Span), ("x_slots", Span), ("y_slots", Span))


class LaunchTable:
    """Owns the memory that `header` points to. `record(x, y)` gives the launches for two addresses.

    The launches must pass x and y on as they are. Make this with `context` current.
    """

    def __init__(
        self, context: Context, record: Callable[[int, int], Sequence[graphs.Launch]]
    ) -> None:
        rows, self._held = [], list[object]()
        slots: dict[int, list[int]] = {_X: [], _Y: []}
        for launch in record(_X, _Y):
            size = c_size_t(len(launch.arguments))
            words = (c_int64 * -(-size.value // 8))()
            ctypes.memmove(words, launch.arguments, size.value)
            for position, word in enumerate(words):
                if word in slots:
                    slots[word].append(addressof(words) + 8 * position)
            extra = graphs.extra_options(addressof(words), size)
            self._held += size, words, extra
            function = graphs.function_of(context, launch)
            rows.append(Row(function, launch.blocks, launch.threads, addressof(extra)))
        arrays: list[Any] = [(Row * len(rows))(*rows)]
        arrays += ((c_void_p * len(addresses))(*addresses) for addresses in slots.values())
        self._held += arrays
        self.header = Header(context.handle, *map(Span.of, arrays))
