"""A process beside rank 0: `watcher.py PID LINE TOKEN`, with a pipe from that rank as its input.

Anything in the pipe tells of a signal. The pipe closes when the rank has ended. TOKEN is empty,
or a file that is gone if the signal follows a rank's failure, which has its own message.
"""

import os
import signal
import sys
from pathlib import Path

_WAIT_FOR_RANK_S = 2


def watch(process: int, line: str, token: str) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # A batch system sends it to every process.
    is_signalled = sys.stdin.buffer.read(1)
    has_failed = bool(token) and not Path(token).exists()
    if token:
        Path(token).unlink(missing_ok=True)
    if is_signalled:
        signal.signal(signal.SIGALRM, lambda *_: _end(process))
        signal.alarm(_WAIT_FOR_RANK_S)
        try:
            if not has_failed:
                print(line, file=sys.stderr)
        finally:
            sys.stdin.buffer.read()


def _end(process: int) -> None:
    if os.getppid() == process:  # Else it has ended, and its forks hold the pipe open.
        os.kill(process, signal.SIGKILL)
    os._exit(0)


if __name__ == "__main__":
    watch(int(sys.argv[1]), *sys.argv[2:])
