"""The kernels that build symmetric packets from the `roles` of the entries."""

from __future__ import annotations

from typing import Any

from ....backend import Kernel, jit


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
