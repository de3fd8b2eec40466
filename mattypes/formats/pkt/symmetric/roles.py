"""The role of each entry in symmetric packets.

Of a mirrored pair within a packet, one entry is SENT: its row stores the value, and sends a product
to the other row, whose entry is RECEIVED. A CUT entry connects two packets, and each stores it.
"""

from __future__ import annotations

from typing import NamedTuple

from ....backend import Array

ROLES = 4
DIAGONAL, SENT, RECEIVED, CUT = range(ROLES)


class PartitionedGraph(NamedTuple):
    size: int
    offsets: Array
    columns: Array
    packets: Array
