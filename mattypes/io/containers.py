"""Open a file through its gzip, bzip2 or xz container, with a progress bar and located errors."""

import bz2
import gzip
import lzma
import os
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any, NamedTuple

from tqdm import tqdm
from tqdm.utils import CallbackIOWrapper

FilePath = str | os.PathLike[str]

_CORRUPTION_ERRORS = (
    EOFError,
    OSError,
    zlib.error,
    lzma.LZMAError,
    tarfile.TarError,
    zipfile.BadZipFile,
)
_LOOK_AHEAD = _PIECE = 1 << 20  # bytes
_PROGRESS_DELAY = 0.5  # seconds, so that a small file shows no bar


class Compression(NamedTuple):
    magic: bytes
    open: Callable[..., Any]


COMPRESSIONS = {
    ".gz": Compression(b"\x1f\x8b", gzip.open),
    ".bz2": Compression(b"BZh", bz2.open),
    ".xz": Compression(b"\xfd7zXZ\x00", lzma.open),
}


@contextmanager
def open_decompressed(path: FilePath, progress: bool = False) -> Iterator[IO[bytes]]:
    """Open a file for reading. A ValueError raised while it is open is prefixed with its path."""
    with prefix_errors(path), ExitStack() as stack:
        if not stat.S_ISREG(Path(path).stat().st_mode):
            raise ValueError("not a regular file: a folder or a pipe cannot be read")
        stream = stack.enter_context(Path(path).open("rb"))
        if progress:
            stream = stack.enter_context(_with_progress(stream, Path(path)))
        start = peek(stream, 6)
        for compression in COMPRESSIONS.values():
            if start.startswith(compression.magic):
                stream = stack.enter_context(compression.open(stream))
        try:
            with _reporting_corruption(stream):
                yield stream
        except _CORRUPTION_ERRORS as error:
            raise ValueError(f"the file is damaged or truncated ({error})") from None


@contextmanager
def _reporting_corruption(stream: IO[bytes]) -> Iterator[None]:
    """After a parse error in a compressed file, find out whether corruption is the real cause.

    Only the next checksum can tell. The search for it is limited, as the rest may be of any size.
    """
    try:
        yield
    except ValueError as error:
        if is_compressed(stream):
            reach = stream.tell() + _LOOK_AHEAD
            stream.seek(0)  # Restart, as the decompressor may have failed while reading ahead.
            stream.seek(reach)
            if stream.read(1):
                raise ValueError(f"{error}; or else the compressed file is damaged") from None
        raise


@contextmanager
def _with_progress(file: IO[bytes], path: Path) -> Iterator[Any]:
    """Wrap the file so that reads update a progress bar, if standard error is a terminal."""
    with tqdm(
        desc=path.name,
        total=path.stat().st_size,
        unit="B",
        unit_scale=True,
        delay=_PROGRESS_DELAY,
        leave=False,
        disable=bool(os.environ.get("TQDM_DISABLE")) or None,  # None: unless on a terminal.
    ) as bar:
        yield CallbackIOWrapper(lambda _: bar.update(file.tell() - bar.n), file)


@contextmanager
def prefix_errors(location: FilePath) -> Iterator[None]:
    """Put `location` before the message of any ValueError."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{os.fspath(location)}: {error}") from None


def peek(stream: IO[bytes], count: int) -> bytes:
    """Read the first bytes of a stream that is at its start, and rewind it."""
    start = stream.read(count)
    stream.seek(0)
    return start


def read_up_to(stream: IO[bytes], count: int) -> bytearray:
    """Read in pieces, so that a wrong `count` allocates no more than the stream holds."""
    content = bytearray()
    while piece := stream.read(min(count - len(content), _PIECE)):
        content += piece
    return content


def skip_to_end(stream: IO[bytes]) -> None:
    """This verifies the checksum at the end of a compressed file."""
    stream.seek(0, os.SEEK_END)


def is_compressed(stream: IO[bytes]) -> bool:
    """If so, a forward seek decompresses what it skips, and a backward seek starts from byte 0."""
    return isinstance(stream, gzip.GzipFile | bz2.BZ2File | lzma.LZMAFile)
