"""A process beside rank 0: `watcher.py PID LINE`, with a pipe from that rank as its input.

Anything in the pipe tells of a signal. The pipe closes when the rank has ended.
"""

import os
import signal
import sys

_WAIT_FOR_RANK_S = 2


def watch(process: int, line: str) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # A batch system sends it to every process.
    if sys.stdin.buffer.read(1):
        signal.signal(signal.SIGALRM, lambda *_: _end(process))
        signal.alarm(_WAIT_FOR_RANK_S)
        try:
            print(line, file=sys.stderr)
        finally:
            sys.stdin.buffer.read()


def _end(process: int) -> None:
    if os.getppid() == process:  # Else it has ended, and its forks hold the pipe open.
        os.kill(process, signal.SIGKILL)
    os._exit(0)


if __name__ == "__main__":
    watch(int(sys.argv[1]), sys.argv[2])
