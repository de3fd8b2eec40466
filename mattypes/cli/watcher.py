"""A watchdog process that reports a signal to rank 0, and kills that rank if it does not exit.

    watcher.py PID MESSAGE SENTINEL

Standard input is a pipe from rank 0. Any data means that a signal arrived, and the pipe closes when
the rank exits. SENTINEL is empty or a path. If that file is gone, the signal follows the failure of
a rank, which printed its own message.
"""

import os
import signal
import sys
from pathlib import Path

_WAIT_FOR_RANK_S = 2


def watch(process: int, message: str, sentinel: str) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # Batch systems signal every process.
    is_signalled = sys.stdin.buffer.read(1)
    has_failed = bool(sentinel) and not Path(sentinel).exists()
    if sentinel:
        Path(sentinel).unlink(missing_ok=True)
    if is_signalled:
        signal.signal(signal.SIGALRM, lambda *_: _kill(process))
        signal.alarm(_WAIT_FOR_RANK_S)
        try:
            _erase_progress()
            if not has_failed:
                print(message, file=sys.stderr)
        finally:
            sys.stdin.buffer.read()
            _erase_progress()


def _erase_progress() -> None:
    """The rank draws its progress line after the cursor, and does not live to erase it."""
    if os.isatty(2):
        os.write(2, b"\x1b[K")


def _kill(process: int) -> None:
    if os.getppid() == process:  # Otherwise the rank has exited, and its forks hold the pipe.
        os.kill(process, signal.SIGKILL)
    _erase_progress()
    os._exit(0)


if __name__ == "__main__":
    watch(int(sys.argv[1]), *sys.argv[2:])
