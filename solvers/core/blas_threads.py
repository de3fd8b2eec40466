"""Keeps LAPACK on one thread for small matrices."""

from __future__ import annotations

import contextlib
import functools
import importlib
import threading
from collections.abc import Iterator

from threadpoolctl import ThreadpoolController

_MOST_ROWS_ON_ONE_THREAD = 512
_LIMITING_THREADS = threading.RLock()  # The limit holds for the whole process.


@contextlib.contextmanager
def threads_for(rows: int, package: str) -> Iterator[None]:
    """The scope of dense work by `package`. On shared cores BLAS's threads take 0.2 s to meet."""
    limit = 1 if rows <= _MOST_ROWS_ON_ONE_THREAD else None
    with _LIMITING_THREADS, _blas_of(package).limit(limits=limit):
        yield


@functools.cache
def _blas_of(package: str) -> ThreadpoolController:
    importlib.import_module(package)  # It may bring a BLAS of its own.
    return ThreadpoolController().select(user_api="blas")
