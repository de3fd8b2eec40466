"""Matrix types by name: those in `formats`, those of entry points, and those registered by hand."""

from __future__ import annotations

import importlib
import importlib.metadata
import pkgutil
import re
import threading
import warnings
from collections.abc import Callable

from .layout import Layout

ENTRY_POINT_GROUP = "mattypes.plugins"

_DISCOVERY = threading.Event()
_TYPES: dict[str, type[Layout]] = {}
_WATCHERS: list[Callable[[type[Layout]], None]] = []


def register(layout_type: type[Layout]) -> type[Layout]:
    """Add a matrix type, for `create` and for PETSc. Usable as a decorator."""
    _discover()
    if not (isinstance(layout_type, type) and issubclass(layout_type, Layout)):
        raise TypeError(f"a matrix type is a subclass of mattypes.Layout, not {layout_type!r}")
    if layout_type.__abstractmethods__:
        missing = ", ".join(sorted(layout_type.__abstractmethods__))
        raise TypeError(f"{layout_type.__name__} lacks {missing}")
    name = getattr(layout_type, "name", "")
    if not re.fullmatch("[a-z][a-z0-9]*", name):
        raise ValueError(f"a type's name is lower-case letters and digits, not {name!r}")
    if _TYPES.get(name, layout_type) is not layout_type:
        raise ValueError(f"the name {name!r} is taken by {_TYPES[name].__module__}")
    if name not in _TYPES:
        for watcher in _WATCHERS:
            watcher(layout_type)
        _TYPES[name] = layout_type
    return layout_type


def types() -> dict[str, type[Layout]]:
    _discover()
    return dict(_TYPES)


def lookup(name: str) -> type[Layout]:
    known = types()
    if name not in known:
        raise ValueError(f"unknown matrix type {name!r}; the choices are {', '.join(known)}")
    return known[name]


def watch(watcher: Callable[[type[Layout]], None]) -> None:
    """Call `watcher` with every type: those known now, and later ones before they are added."""
    for layout_type in types().values():
        watcher(layout_type)
    _WATCHERS.append(watcher)


def _discover() -> None:
    """Import every module that registers types, once. They come back here as they register."""
    if _DISCOVERY.is_set():
        return
    _DISCOVERY.set()
    formats = importlib.import_module(f"{__package__}.formats")
    for folder in pkgutil.iter_modules(formats.__path__):
        importlib.import_module(f"{formats.__name__}.{folder.name}")
    for entry_point in importlib.metadata.entry_points(group=ENTRY_POINT_GROUP):
        try:
            importlib.import_module(entry_point.module)
        except Exception as error:
            # One broken package must not take the other types with it.
            warnings.warn(f"mattypes: cannot load {entry_point.value}: {error!r}", stacklevel=2)
