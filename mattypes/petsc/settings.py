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


def list_in_help(items: int, layout_type: type[Layout], current: Mapping[str, Any]) -> None:
    capi.listed_option(items, devices.FLAG, devices.HELP, "auto")
    for option in layout_type.options:
        value = current.get(option.name)
        text = f"{option.help}: {option.choices}"
        capi.listed_option(items, option.flag, text, "auto" if value is None else str(value))
