"""What a file may be wrapped in: compression, and the SuiteSparse collection's archives."""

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
from pathlib import Path, PurePosixPath
from typing import IO, Any, NamedTuple

from tqdm import tqdm
from tqdm.utils import CallbackIOWrapper

FilePath = str | os.PathLike[str]

_DAMAGE = (EOFError, OSError, zlib.error, lzma.LZMAError, tarfile.TarError, zipfile.BadZipFile)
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
def unpacked(path: FilePath, progress: bool = False) -> Iterator[IO[bytes]]:
    """The file's bytes, decompressed. A refusal raised while it is open gains the file's name."""
    with refusals_in(path), ExitStack() as stack:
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
            with _checksum_first(stream):
                yield stream
        except _DAMAGE as error:
            raise ValueError(f"the file is damaged or truncated ({error})") from None


@contextmanager
def _checksum_first(stream: IO[bytes]) -> Iterator[None]:
    """In a compressed file, damage looks like a fault of the content until the final checksum."""
    try:
        yield
    except ValueError:
        stream.seek(0)  # it may have failed already, while reading ahead
        stream.seek(0, os.SEEK_END)
        raise


@contextmanager
def _with_progress(file: IO[bytes], path: Path) -> Iterator[Any]:
    """The file, with a bar that follows its position if standard error is a terminal."""
    with tqdm(
        desc=path.name,
        total=path.stat().st_size,
        unit="B",
        unit_scale=True,
        delay=_PROGRESS_DELAY,
        leave=False,
        disable=None,
    ) as bar:
        yield CallbackIOWrapper(lambda _: bar.update(file.tell() - bar.n), file)


@contextmanager
def refusals_in(place: FilePath) -> Iterator[None]:
    """Put `place` before the message of a ValueError."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{os.fspath(place)}: {error}") from None


def peek(stream: IO[bytes], count: int) -> bytes:
    start = stream.read(count)
    stream.seek(0)
    return start


def is_archive(stream: IO[bytes]) -> bool:
    return peek(stream, 262)[257:] == b"ustar"


def has_member(stream: IO[bytes], ending: str) -> bool:
    with tarfile.open(fileobj=stream, mode="r:") as archive:
        return _find_member(archive, ending) is not None


@contextmanager
def member(stream: IO[bytes], ending: str) -> Iterator[IO[bytes]]:
    """The archive's file NAME/NAME`ending`, or for .mtx, failing that, its only one."""
    with tarfile.open(fileobj=stream, mode="r:") as archive:
        found = _find_member(archive, ending)
        content = archive.extractfile(found) if found else None
        if found is None or content is None:
            names = ", ".join(archive.getnames()[:8])
            raise ValueError(
                f"the archive has no NAME/NAME{ending}; it holds {names}: unpack it and name one"
            )
        with refusals_in(found.name):
            yield content
    stream.seek(0, os.SEEK_END)  # a compressed file's checksum is tested at its end


def _find_member(archive: tarfile.TarFile, ending: str) -> tarfile.TarInfo | None:
    """Hidden files, such as the ._ twins that macOS adds, do not count."""
    paths = {PurePosixPath(entry.name): entry for entry in archive if entry.isfile()}
    _check_end(archive)
    visible = [path for path in paths if path.name.endswith(ending) and path.name[0] != "."]
    found = [path for path in visible if path.name == path.parent.name + ending]
    if len(found) > 1:
        raise ValueError(f"the archive holds {found[0]} and {found[1]}: unpack it and name one")
    found = found or (visible if len(visible) == 1 and ending == ".mtx" else [])
    return paths[found[0]] if found else None


def _check_end(archive: Any) -> None:
    """tarfile takes a damaged or missing header for the end, which is a block of zeros."""
    archive.fileobj.seek(archive.offset)
    if archive.fileobj.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
        raise tarfile.ReadError(f"no whole header at byte {archive.offset} of the archive")
