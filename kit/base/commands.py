"""Wait for other programs in a way that the frontend's Stop can interrupt."""

import contextlib
import math
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from subprocess import DEVNULL, PIPE
from typing import AnyStr

from kit.base import progress


def run(
    command: Sequence[str],
    env: Mapping[str, str],
    limit: float = math.inf,
    watch: Callable[[int], None] = lambda _: None,
) -> subprocess.CompletedProcess[str]:
    """Run a command and capture what it prints. On Stop, or after `limit` seconds, it is ended.

    `watch` is given its process id a few times a second.
    """
    with subprocess.Popen(command, stdin=DEVNULL, stdout=PIPE, stderr=PIPE, env=env, errors="replace") as process:
        try:
            output, log = wait_for(process, limit, lambda: watch(process.pid))
        finally:
            process.terminate()
    return subprocess.CompletedProcess(command, process.returncode, output, log)


def wait_for(
    process: subprocess.Popen[AnyStr], limit: float = math.inf, meanwhile: Callable[[], None] = lambda: None
) -> tuple[AnyStr, AnyStr]:
    """Return the process's output and errors, or raise TimeoutExpired after `limit` seconds."""
    deadline = time.monotonic() + limit
    while time.monotonic() < deadline:
        with contextlib.suppress(subprocess.TimeoutExpired):
            return process.communicate(timeout=0.2)
        meanwhile()
        progress.checkpoint()
    raise subprocess.TimeoutExpired(process.args, limit)
