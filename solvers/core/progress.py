"""The line on a terminal that says what a long solve or set-up is doing.

The work only stores numbers that the host already has. A thread draws them, so that the clock also
runs during a call such as SuperLU's. That thread imports nothing and keeps no objects, as that
would start the garbage collector there, which frees GPU memory and PETSc's objects. So the line is
not tqdm's.
"""

from __future__ import annotations

import contextlib
import functools
import os
import stat
import sys
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from mattypes.backend import launcher

_DELAY, _PERIOD = 2.0, 0.2  # seconds
_ERASE = "\x1b[K"
# The line does not wrap, and the cursor stays before it, so what the user has printed is kept.
_BEFORE, _AFTER = f"\x1b7\x1b[?7l{_ERASE}", "\x1b[?7h\x1b8"


class Task:
    """Work that is under way. Its owner changes `name` and `position` as it goes on."""

    def __init__(self, name: str) -> None:
        self.name, self.start = name, time.monotonic()
        self.is_due = False
        self.position: tuple[int, float, float] | None = None
        """The iteration, its residual norm, and the norm to reach, if that is positive."""


class _Terminal(NamedTuple):
    descriptor: int
    is_launchers: bool = False


class _Line:
    """Shows the tasks of the thread that has been at work for longest."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._stacks: dict[int, list[Task]] = {}
        self._has_thread = self._is_drawn = False
        self._callbacks, self._quiet_since = 0, 0.0

    @contextlib.contextmanager
    def showing(self, task: Task, terminal: _Terminal) -> Iterator[Task]:
        thread = threading.get_ident()
        outer = self._stacks.get(thread, [])
        try:
            with self._lock:
                self._terminal, self._stacks[thread] = terminal, [*outer, task]
                if not self._has_thread:
                    with contextlib.suppress(RuntimeError):  # No thread can be started.
                        threading.Thread(target=self._tick, name=__name__, daemon=True).start()
                        self._has_thread = True
            yield task
        finally:
            with self._lock:
                if outer:
                    self._stacks[thread] = outer
                else:
                    self._stacks.pop(thread, None)
                    self._erase()

    def draw_now(self) -> None:
        with self._lock:
            if tasks := self._stacks.get(threading.get_ident()):
                tasks[0].is_due = True
                self._draw()

    def __enter__(self) -> None:
        with self._lock:
            self._callbacks += 1
            self._erase()

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._callbacks -= 1
            if self._stacks and self._terminal.is_launchers:  # It passes the output on later.
                self._quiet_since = time.monotonic()
            elif self._stacks:
                self._draw()

    def _tick(self) -> None:
        """It outlives a task, so that a run of short solves seldom starts a thread."""
        while True:
            time.sleep(_PERIOD)
            with self._lock:
                if not self._stacks:
                    self._has_thread = False
                    return
                self._draw()

    def _draw(self) -> None:
        tasks, now = next(iter(self._stacks.values())), time.monotonic()
        is_due = tasks[0].is_due or now - max(tasks[0].start, self._quiet_since) >= _DELAY
        if is_due and not self._callbacks:
            self._is_drawn = True
            self._write(_BEFORE + _describe(tasks, int(now - tasks[0].start)) + _AFTER)

    def _erase(self) -> None:
        if self._is_drawn:
            self._write(_ERASE)
            self._is_drawn = False

    def _write(self, text: str) -> None:
        if os.isatty(self._terminal.descriptor):  # It may have been redirected or closed since.
            with contextlib.suppress(OSError):
                os.write(self._terminal.descriptor, text.encode())


_LINE = _Line()
os.register_at_fork(after_in_child=_LINE.__init__)  # type: ignore[misc]


def task(name: str) -> contextlib.AbstractContextManager[Task]:
    """A scope that shows on the terminal once it has lasted for a while."""
    terminal = None if os.environ.get("TQDM_DISABLE") else _find_terminal()
    return _LINE.showing(Task(name), terminal) if terminal else contextlib.nullcontext(Task(name))


def show_now() -> None:
    """Before a long call that holds the GIL, during which nothing can be drawn."""
    _LINE.draw_now()


def hidden() -> contextlib.AbstractContextManager[None]:
    """A scope with no line, for a callback that may print."""
    return _LINE


def _describe(tasks: list[Task], seconds: int) -> str:
    """The nested tasks, down to the first that iterates. Those inside it come and go too fast."""
    text = f"[{seconds // 60}:{seconds % 60:02}]"
    for each in tasks:
        text += f" {each.name}" if each is tasks[0] else f", {each.name}"
        if position := each.position:
            iteration, norm, target = position
            text += f": iteration {iteration}, residual {norm:.1e}"
            return f"{text}, target {target:.1e}" if target > 0 else text
    return text


def _find_terminal() -> _Terminal | None:
    try:
        descriptor = sys.stderr.fileno()
    except (AttributeError, OSError, ValueError):
        return None
    if not _may_draw():
        return None
    if os.isatty(descriptor):
        return _Terminal(descriptor)
    return _launchers_terminal() if descriptor == 2 else None


@functools.cache
def _may_draw() -> bool:
    return launcher.rank() == 0 and os.environ.get("TERM") != "dumb"


@functools.cache
def _launchers_terminal() -> _Terminal | None:
    """Open MPI gives each rank a pipe for standard error, even if its own is a terminal."""
    path = Path(f"/proc/{os.getppid()}/fd/2")
    with contextlib.suppress(OSError):
        is_relayed = "OMPI_COMM_WORLD_RANK" in os.environ and stat.S_ISFIFO(os.fstat(2).st_mode)
        if is_relayed and str(path.readlink()).startswith(("/dev/pts/", "/dev/tty")):
            return _Terminal(os.open(path, os.O_WRONLY | os.O_NOCTTY), is_launchers=True)
    return None
