"""End every worker once the kit has gone, even if the kit was killed while a worker was stopped.

The kit writes `+GROUP` and `-GROUP` lines to standard input. Its end closing is the signal.
"""

from __future__ import annotations

import contextlib
import glob
import os
import shutil
import signal
import sys
import time


def marked(mark: bytes) -> list[int]:
    """Find the processes that carry this run's mark, which includes those that left their group."""
    pids = []
    for path in glob.glob("/proc/[0-9]*/environ"):
        with contextlib.suppress(OSError), open(path, "rb") as file:
            if mark in file.read():
                pids.append(int(path.split("/")[2]))
    return pids


def main(mark: str, scratch: str) -> None:
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    groups: set[int] = set()
    for line in sys.stdin:
        (groups.add if line[0] == "+" else groups.discard)(int(line[1:]))
    for group in groups:
        with contextlib.suppress(OSError):
            os.killpg(group, signal.SIGKILL)
    for _ in range(100):
        left = marked(mark.encode())
        if not left:
            break
        for pid in left:
            with contextlib.suppress(OSError):
                os.kill(pid, signal.SIGKILL)
        time.sleep(0.01)
    shutil.rmtree(scratch, ignore_errors=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
