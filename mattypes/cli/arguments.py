"""Command lines as PETSc reads them, and the option files that come with the package."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import mattypes

FILE_FLAGS = ("-triangle", "-scalars")  # the keywords of the readers

_FLAG = re.compile(r"--?(?!(inf|infinity|nan)$)[a-z]", re.IGNORECASE)


def pair_up(arguments: Sequence[str]) -> Iterator[tuple[str | None, str | None]]:
    """Each flag with its value or None, and each loose word with None for a flag."""
    flag = None
    for word in arguments:
        if not _FLAG.match(word):
            yield flag, word
            flag = None
            continue
        if flag is not None:
            yield flag, None
        flag = word
    if flag is not None:
        yield flag, None


def with_flags_lowered(arguments: Sequence[str]) -> list[str]:
    """PETSc takes an option's name in any case."""
    return [word.lower() if _FLAG.match(word) else word for word in arguments]


def files_among(arguments: Sequence[str]) -> list[str]:
    """The words that are no option's value."""
    pairs = pair_up(arguments)
    return [word for flag, word in pairs if flag in (None, "-json") and word is not None]


def file_and_options(
    command: str, arguments: Sequence[str], *flags: str
) -> tuple[str | None, dict[str, str]]:
    """For a command with no PETSc options: its file, and the values of those `flags` it got."""
    files, values = files_among(arguments), {}
    for flag, word in pair_up(arguments):
        if flag in (None, "-json"):
            continue
        if flag not in flags:
            raise ValueError(
                f"{command} has no option {flag}: choose from {', '.join(flags)}, -json"
            )
        if not word:
            raise ValueError(f"{flag} needs a value")
        values[flag] = word
    if len(files) > 1:
        raise ValueError(f"{command} takes one matrix file, but got {' and '.join(files)}")
    return (files[0] if files else None), values


def file_keywords(values: dict[str, str]) -> dict[str, Any]:
    return {flag[1:]: values[flag].lower() for flag in FILE_FLAGS if flag in values}


def option_files() -> dict[str, Path]:
    """The ready option files, by name."""
    folder = Path(mattypes.__file__).parent / "option_files"
    return {path.stem: path for path in sorted(folder.glob("*.opts"))}


def with_option_files_found(arguments: Sequence[str]) -> list[str]:
    """`arguments`, with the path for each `-options_file` that names a ready file."""
    found = list(arguments)
    for position, flag in enumerate(arguments):
        if flag.lower() == "-options_file":
            name = arguments[position + 1] if position + 1 < len(arguments) else ""
            found[position + 1 : position + 2] = [_option_file(name)]
    return found


def _option_file(name: str) -> str:
    path = Path(name.removesuffix(":yaml"))
    if path.exists() and not path.is_dir():
        return name
    ready = option_files()
    if name.removesuffix(".opts") not in ready:
        raise ValueError(
            f"-options_file {name!r} is neither a file nor one of the ready ones: "
            + ", ".join(ready)
        )
    return str(ready[name.removesuffix(".opts")])
