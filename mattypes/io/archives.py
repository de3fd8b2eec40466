"""The tar archives of the SuiteSparse collection.

An archive is read in one pass, because a backward seek in a compressed file decompresses it again.
"""

import re
import tarfile
from collections.abc import Callable
from pathlib import PurePosixPath
from typing import IO, Any, NamedTuple, TypeVar

from .containers import peek, prefix_errors, skip_to_end

T = TypeVar("T")

_SMALL_BYTES = 1 << 20  # Decompressing this much takes negligible time and memory.
_EXTENDED_HEADERS = b"xXgLK"  # pax headers and GNU long names
_BOEING_SUFFIX = re.compile(r"\.(rb|hb|[ricp][urszh][ae])", re.IGNORECASE)


class _Role(NamedTuple):
    """What a member's name says about it."""

    stem: str | None  # what follows NAME/NAME before the suffix, or None for any other name
    is_market: bool  # else Rutherford-Boeing


_MATRIX_ROLES = [_Role("", True), _Role("", False), _Role(None, True), _Role(None, False)]
_RHS_ROLES = [_Role("_b", True), _Role("_b", False)]


class _BoundedTarInfo(tarfile.TarInfo):
    """Refuses a huge extended header, which tarfile would load into memory whole."""

    # tarfile's source names this method as the hook for subclasses. It has no public equivalent.
    def _proc_member(self, archive: tarfile.TarFile) -> Any:
        if self.type in _EXTENDED_HEADERS and self.size > _SMALL_BYTES:
            raise tarfile.ReadError(f"a header of {self.size} bytes at byte {self.offset}")
        return super()._proc_member(archive)  # type: ignore[misc]


def is_archive(stream: IO[bytes]) -> bool:
    return peek(stream, 262)[257:] == b"ustar"


def read_matrix(stream: IO[bytes], read: Callable[[IO[bytes]], T]) -> T:
    """Call `read` on NAME/NAME.mtx or NAME/NAME.rb, or else on the only such file."""
    return _read_best(stream, _MATRIX_ROLES, lambda member, role: read(member))


def read_rhs(
    stream: IO[bytes],
    read_file: Callable[[IO[bytes]], T],
    read_embedded: Callable[[IO[bytes]], T | None],
) -> T | None:
    """Call `read_file` on NAME/NAME_b, or else `read_embedded` on a matrix that is not an .mtx."""

    def read(member: IO[bytes], role: _Role) -> T | None:
        if role not in _MATRIX_ROLES:
            return read_file(member)
        return None if role.is_market else read_embedded(member)

    return _read_best(stream, _RHS_ROLES + _MATRIX_ROLES, read)


def _read_best(stream: IO[bytes], roles: list[_Role], read: Callable[[IO[bytes], _Role], T]) -> T:
    """Read the member that has the first of these roles. Every header is checked."""
    with tarfile.open(fileobj=stream, mode="r:", tarinfo=_BoundedTarInfo) as archive:

        def content_of(member: tarfile.TarInfo, role: _Role) -> T:
            with prefix_errors(member.name):
                return read(archive.extractfile(member), role)  # type: ignore[arg-type]

        # `tar -r` repeats a name to update a file, so the last member of each name counts.
        found: dict[_Role, dict[PurePosixPath, tarfile.TarInfo]] = {}
        contents: dict[tarfile.TarInfo, T] = {}
        for member in archive:
            if (role := _role_of(member)) not in roles:
                continue
            same = found.setdefault(role, {})
            same[PurePosixPath(member.name)] = member
            if len(same) > 1 and role.stem is not None:
                raise ValueError(
                    f"the archive holds {' and '.join(map(str, same))}: unpack it and name one"
                )
            # Only later headers show whether this member is the best. Read a likely or large one
            # now, so that an error in it is reported before all of it is decompressed.
            is_best = len(same) == 1 and role == min(found, key=roles.index)
            if is_best and (role.stem is not None or member.size > _SMALL_BYTES):
                contents = {member: content_of(member, role)}
        _check_end_marker(archive)
        best = min(found, key=roles.index, default=None)
        if best is None or len(found[best]) > 1:
            names = ", ".join(archive.getnames()[:8])
            raise ValueError(
                f"the archive has no NAME/NAME{roles[0].stem}.mtx or .rb; it holds {names}: "
                "unpack it and name one"
            )
        (chosen,) = found[best].values()
        content = contents[chosen] if chosen in contents else content_of(chosen, best)
    skip_to_end(stream)
    return content


def _role_of(member: tarfile.TarInfo) -> _Role | None:
    """None for a file of another format, or a hidden one such as macOS's ._ files."""
    path = PurePosixPath(member.name)
    is_market = path.suffix.lower() == ".mtx"
    if not member.isfile() or path.name.startswith("."):
        return None
    if not is_market and not _BOEING_SUFFIX.fullmatch(path.suffix):
        return None
    stem = next((end for end in ("", "_b") if path.stem == path.parent.name + end), None)
    return _Role(stem, is_market)


def _check_end_marker(archive: Any) -> None:
    """Require the final block of zeros: tarfile also stops silently at a damaged header."""
    archive.fileobj.seek(archive.offset)
    if archive.fileobj.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
        raise tarfile.ReadError(f"no valid header at byte {archive.offset} of the archive")
