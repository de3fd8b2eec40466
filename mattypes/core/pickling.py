"""The record that a pickled matrix holds.

Every later release must read it, so it has only built-in types and nothing of a layout or a device.
To change it, add a version and keep reading the old ones.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from ..backend import Backend
from ..sparse.csr import scalar_type
from ..sparse.foreign import SparseArrays
from . import locking, sources
from .spec import StorageSpec
from .state import MatrixState

_VERSION = 1
_INDEX = np.dtype("<i4")


def to_record(A: MatrixState) -> dict[str, Any]:
    """The type and options of A, and its CSR arrays as little-endian bytes."""
    spec = A.spec
    with locking.hold(A.lock):
        matrix = A.scipy_view("pickling").tocsr()
        return {
            "version": _VERSION,
            "type": spec.layout_type.name,
            "options": {name: value for name, value in spec.settings.items() if value is not None},
            "block_size": spec.block,
            "shape": tuple(map(int, A.shape)),
            "dtype": A.dtype.name,
            "offsets": matrix.indptr.astype(_INDEX, copy=False).tobytes(),
            "columns": matrix.indices.astype(_INDEX, copy=False).tobytes(),
            "values": matrix.data.astype(A.dtype.newbyteorder("<"), copy=False).tobytes(),
        }


def from_record(record: dict[str, Any], backend: Backend) -> MatrixState:
    """The matrix of `record`. Its indices are checked, since the file may be damaged."""
    if record["version"] != _VERSION:
        raise ValueError(
            f"the matrix was pickled in version {record['version']} of the format, and this "
            f"release reads version {_VERSION}; upgrade mattypes"
        )
    dtype, shape = scalar_type(record["dtype"]), record["shape"]
    spec = StorageSpec.parse(
        record["type"], record["options"], backend, shape, record["block_size"]
    )
    values = np.frombuffer(record["values"], dtype.newbyteorder("<"))
    indices = tuple(np.frombuffer(record[name], _INDEX) for name in ("offsets", "columns"))
    return sources.from_arrays(SparseArrays("csr", shape, values, indices), dtype, lambda *_: spec)
