"""The role of each entry in symmetric packets, and the kernels of the set-up, which follow from it.

Of a mirrored pair within a packet, one entry is SENT: its row stores the value, and sends a product
to the other row, whose entry is RECEIVED. A CUT entry connects two packets, and each stores it.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from ....backend import Array, Kernel, jit

ROLES = 4
DIAGONAL, SENT, RECEIVED, CUT = range(ROLES)


class PartitionedGraph(NamedTuple):
    size: int
    offsets: Array
    columns: Array
    packets: Array


def _kernel(name: str) -> Kernel:
    def on_host(*arguments: Any) -> None:
        from . import host_set_up  # Importing Numba takes a second.

        jit(getattr(host_set_up, name))(*arguments)

    return Kernel(__file__, name, on_host)


count_roles = _kernel("count_roles")
list_cut_entries = _kernel("list_cut_entries")
place_stored = _kernel("place_stored")
place_scalars = _kernel("place_scalars")
encode_columns = _kernel("encode_columns")
