"""The figures of `-plot`. The submodules import matplotlib, so call `check_ready` first.

Each draws on a bare Figure, without pyplot, and so needs no display.
"""

import io
from importlib import import_module
from pathlib import Path
from typing import Any

from ..arguments import is_among

_SUFFIXES = (".png", ".pdf", ".svg")
_DOTS_PER_INCH = 130


def check_ready(path: str, *other_files: str | None) -> None:
    """Raise before a long computation if the plot could not be written after it."""
    from ...io.writing import check_writable

    if Path(path).suffix.lower() not in _SUFFIXES:
        raise ValueError(f"-plot {path}: end the name with one of {', '.join(_SUFFIXES)}")
    if is_among(path, *other_files):
        raise ValueError(f"-plot {path} would overwrite another file of this command: rename it")
    try:
        check_writable(path)
    except OSError as error:
        raise OSError(
            f"-plot {path}: {error.strerror}; name a file in a folder that you can write to"
        ) from None
    try:
        import_module("matplotlib.figure")
    except ImportError as error:
        raise ImportError(
            f"-plot needs matplotlib ({error}); install it with `pip install matplotlib`"
        ) from None


def save(figure: Any, path: str) -> None:
    # Render in memory first, so that a failure leaves an existing file unchanged.
    picture = io.BytesIO()
    figure.savefig(picture, format=Path(path).suffix[1:].lower(), dpi=_DOTS_PER_INCH)
    Path(path).write_bytes(picture.getvalue())
