"""What runs on the compute node: one command, and the end of every process that it started."""

import contextlib
import os
import signal
import subprocess
from pathlib import Path
from types import FrameType

import psutil

from kit.worker.activity import adopt_orphans

_GRACE_SECONDS = 3


def run_command(command: list[str], directory: str, marker: str) -> None:
    """Run `command`, and create `marker` if it exits by itself."""
    # Without cgroups, Slurm loses track of a process that has left its group and lost its parent.
    adopt_orphans()
    # submitit ignores SIGTERM, which would let a cancelled job go on.
    signal.signal(signal.SIGTERM, _leave)
    try:
        process = subprocess.Popen(command, cwd=directory, stdin=subprocess.DEVNULL)
        while os.wait()[0] != process.pid:
            pass
        Path(marker).touch()
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        _end_descendants()


def _leave(number: int, frame: FrameType | None) -> None:
    # The signal may come twice, and the second must not interrupt the clean-up.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    raise SystemExit(128 + number)


def _end_descendants() -> None:
    for signals in ((signal.SIGTERM, signal.SIGCONT), (signal.SIGKILL,), (signal.SIGKILL,)):
        descendants = psutil.Process().children(recursive=True)
        for process in descendants:
            with contextlib.suppress(psutil.Error):
                for number in signals:
                    process.send_signal(number)
        psutil.wait_procs(descendants, timeout=_GRACE_SECONDS)
