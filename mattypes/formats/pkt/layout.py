"""The pkt type, which has one layout for symmetric matrices and one for all others."""

from __future__ import annotations

from ...core.layout import Proposal, Source
from ...core.options import Option
from ..delegation import Delegating
from ..sliced import SYMMETRIC_STORAGE
from . import partition
from .general import GeneralPackets
from .symmetric import planning
from .symmetric.layout import SymmetricPackets


class Packets(Delegating):
    """Packets: groups of rows whose part of x fits in shared memory, with short local indices."""

    name = "pkt"
    options = (
        Option("partition", "-mat_pkt_partition", "How rows are grouped", partition.METHODS),
        Option("packet_rows", "-mat_pkt_packet_rows", "The most rows in a packet", range(1, 2**14)),
        SYMMETRIC_STORAGE,
    )

    def __init__(self, source: Source) -> None:
        plan = planning.take_plan(source)
        self._why_not_symmetric = plan if isinstance(plan, str) else None
        if isinstance(plan, planning.Plan):
            self.delegate_to(SymmetricPackets(source, plan))
        else:
            self.delegate_to(GeneralPackets(source))

    @classmethod
    def propose(cls, source: Source) -> Proposal:
        """With both triangles, pkt beats sellcuda only on a badly ordered mesh. The structure does
        not reveal that case, so only timing ever chooses it."""
        if plan := planning.look_ahead(source):
            return Proposal(plan.bytes_per_entry, "the matrix is symmetric, on an irregular mesh")
        return Proposal(source.dtype.itemsize + 3.5, "x is gathered through shared memory")

    def describe(self) -> str:
        why = self._why_not_symmetric
        return self.chosen.describe() + (f", both triangles stored, as {why}" if why else "")
