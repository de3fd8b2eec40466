"""This process's place on its node, as the MPI launcher gave it.

The environment tells it with no collective call, so one rank alone may open its GPU.
"""

from __future__ import annotations

import os

_RANK = (
    "OMPI_COMM_WORLD_LOCAL_RANK",
    "MPI_LOCALRANKID",
    "MV2_COMM_WORLD_LOCAL_RANK",
    "PALS_LOCAL_RANKID",
    "SLURM_LOCALID",
)
_SIZE = (
    "OMPI_COMM_WORLD_LOCAL_SIZE",
    "MPI_LOCALNRANKS",
    "MV2_COMM_WORLD_LOCAL_SIZE",
    "PALS_LOCAL_SIZE",
)


def _first(names: tuple[str, ...], default: int) -> int:
    return next((int(os.environ[name]) for name in names if name in os.environ), default)


def local_rank() -> int:
    return _first(_RANK, 0)


def own_cores() -> int:
    """How many cores this process may keep busy without taking another rank's."""
    share = (os.cpu_count() or 1) // _first(_SIZE, 1)
    return max(1, min(share, len(os.sched_getaffinity(0))))
