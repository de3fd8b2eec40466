"""Files that are often given by mistake, and what to do with each."""

import codecs
from typing import IO

from .containers import peek

_UTF16 = codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE
_REMEDIES = {
    _UTF16: "line 1: the file is UTF-16 text; save it as UTF-8",
    (b"\x1f\x9d",): "the file is compressed as .Z; unpack it with `gzip -d`",
    (b"\x28\xb5\x2f\xfd",): "the file is compressed with Zstandard; unpack it with `zstd -d`",
    (b"\x89HDF",): "the file is HDF5, which is read only as MATLAB's `save -v7.3` writes it",
}


def refuse(stream: IO[bytes]) -> None:
    start = peek(stream, 4)
    for magic, remedy in _REMEDIES.items():
        if start.startswith(magic):
            raise ValueError(remedy)
