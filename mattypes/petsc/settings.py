"""A type's options, from PETSc's options database."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from petsc4py import PETSc

from ..layout import Layout
from . import capi, devices


def read(
    layout_type: type[Layout], prefix: str | None, current: Mapping[str, Any] | None = None
) -> dict[str, Any]:
    """The `current` settings, overridden by the options that have `prefix`."""
    options = PETSc.Options()
    settings = {option.name: None for option in layout_type.options} | dict(current or {})
    for option in layout_type.options:
        flag = f"-{prefix or ''}{option.flag[1:]}"
        if options.hasName(flag):
            settings[option.name] = option.parse(options.getString(flag, ""), flag)
    return settings


def list_in_help(matrix: PETSc.Mat, layout_type: type[Layout]) -> None:
    """In a section of their own, as PETSc prints a matrix's section before it has a type."""
    if PETSc.Options().hasName("help"):
        options = [(devices.FLAG, devices.HELP, "auto")]
        options += [(o.flag, f"{o.help}: {o.choices}", "auto") for o in layout_type.options]
        capi.list_in_help(matrix.handle, f"Options of the matrix type {layout_type.name}", options)
