"""The examples in the package's docstrings run, and print what they show."""

import doctest
import importlib

import numpy as np
import pytest

import mattypes
from mattypes import backend
from mattypes.core import registry
from support import modules_with


@pytest.mark.parametrize("name", modules_with(">>> "))
def test_examples(name, tmp_path, monkeypatch):
    if "petsc" in name:
        pytest.importorskip("petsc4py")
    if "torch" in name:
        pytest.importorskip("torch")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(backend, "_has_gpu", lambda: False)  # They show the host's output.
    # A copy, so that other tests do not meet a type that an example registers.
    monkeypatch.setitem(registry._ENTRIES, "mat", registry.types())
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    module, names = importlib.import_module(name), {"mattypes": mattypes, "np": np}
    failed, attempted = doctest.testmod(module, extraglobs=names, optionflags=flags)
    assert attempted
    assert not failed
