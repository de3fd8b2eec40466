"""Parse command lines as PETSc does, and find the bundled option files."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import mattypes

FILE_FLAGS = ("-triangle", "-scalars")  # the keyword arguments of `read_matrix`
FILE_FLAGS_HELP = """\
  -triangle <kind>: how to read a file that stores one triangle: symmetric, hermitian or triangular
  -scalars <type>: the scalar type of an ambiguous PETSc binary file, such as complex64"""
FORMATS_HELP = """\
FILE is Matrix Market, Rutherford- or Harwell-Boeing, MATLAB's .mat, SuiteSparse's .tar.gz, SciPy's
.npz or PETSc binary. It may be compressed with gzip, bzip2 or xz."""

_FLAG = re.compile(r"--?(?!(inf|infinity|nan)$)[a-z]", re.IGNORECASE)


def pair_up(arguments: Sequence[str]) -> Iterator[tuple[str | None, str | None]]:
    """Yield (flag, value) pairs. A bare flag has no value, and a positional word has no flag."""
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


def lower_flags(arguments: Sequence[str]) -> list[str]:
    """Lower the case of the flags, as PETSc's option names are case-insensitive."""
    return [word.lower() if _FLAG.match(word) else word for word in arguments]


def files_among(arguments: Sequence[str]) -> list[str]:
    """The positional arguments. `-json` takes no value, so a word after it is one too."""
    pairs = pair_up(arguments)
    return [word for flag, word in pairs if flag in (None, "-json") and word is not None]


def file_and_options(
    command: str, arguments: Sequence[str], *flags: str
) -> tuple[str | None, dict[str, str]]:
    """Parse a command that takes only `flags` and -json. Return its file and the flags' values."""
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
    """The bundled option files, by name."""
    folder = Path(mattypes.__file__).parent / "option_files"
    return {path.stem: path for path in sorted(folder.glob("*.opts"))}


def resolve_option_files(arguments: Sequence[str]) -> list[str]:
    """Replace the name of a bundled file after `-options_file` by that file's path."""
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
    bundled = option_files()
    if name.removesuffix(".opts") not in bundled:
        raise ValueError(
            f"-options_file {name!r} is neither a file nor one of the bundled ones: "
            + ", ".join(bundled)
        )
    return str(bundled[name.removesuffix(".opts")])


def is_among(path: str, *others: str | None) -> bool:
    """Whether one of `others` names the same file, perhaps through a link."""
    return any(Path(other).resolve() == Path(path).resolve() for other in others if other)


def refuse_overwriting(solution_file: str, *inputs: str | None) -> None:
    if is_among(solution_file, *inputs):
        raise ValueError(f"-solution {solution_file} would overwrite an input file")
