"""Look below Python and into child processes, with py-spy."""

import contextlib
import os
import re
import select
import shutil
import signal
import subprocess
import sys
import sysconfig
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from kit.worker.stacks import Frame, Stack

RATE = 50
PATIENCE_SECONDS = 10
_FRAME = re.compile(r"(.*) \((.*?)(?::(\d+))?\)")
_WAITING = re.compile(
    r"(^|/python3\.\d+t?/)(selectors|threading|queue|subprocess|multiprocessing/(conn|queue|sync|popen)\w*)\.py"
)


def is_waiting(file: str) -> bool:
    """A stack that ends here waits for another thread or process."""
    return bool(_WAITING.search(file))


@dataclass
class Sighting:
    """Counts of samples."""

    # The worker's stacks, each with the last function and library outside Python's own, if it is in compiled code.
    own: Counter[tuple[Stack, tuple[str, str] | None]] = field(default_factory=Counter)
    children: Counter[Stack] = field(default_factory=Counter)
    problem: str = ""


@contextlib.contextmanager
def spying(pid: int, file: Path, native: bool) -> Iterator[Sighting]:
    """Sample a running process for as long as the block lasts. The sighting is filled in at its end."""
    sighting = Sighting()
    program = shutil.which("py-spy", path=os.pathsep.join([sysconfig.get_path("scripts"), os.environ.get("PATH", "")]))
    if program is None:
        sighting.problem = "py-spy is not installed"
        yield sighting
        return
    command = [program, "record", "--pid", str(pid), "--output", str(file), "--format", "raw", "--rate", str(RATE)]
    command += ["--idle", "--full-filenames", "--native" if native and sys.platform == "linux" else "--subprocesses"]
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(command, text=True, errors="replace", **pipes) as spy:  # type: ignore[call-overload]
        try:
            # It says a word once it has attached, or has failed to.
            select.select([spy.stdout], [], [], PATIENCE_SECONDS)
            yield sighting
            spy.send_signal(signal.SIGINT)
            said = spy.communicate(timeout=PATIENCE_SECONDS)[0]
        except subprocess.TimeoutExpired:
            said = "it did not end"
        finally:
            spy.kill()
    if file.exists() and (text := file.read_text(errors="replace")):
        read(text, sighting)
    else:
        sighting.problem = f"py-spy could not attach ({' '.join(said.split())[:160].rstrip('.')})"


def read(text: str, sighting: Sighting) -> None:
    for line in text.splitlines():
        stack, _, count = line.rpartition(" ")
        # A child's stack follows the command of each process above it, which may have any character.
        processes = re.split(r'process \d+:".*?";(?=process \d+:"|[^;"]* \()', stack)
        frames = [match.groups() for word in processes[-1].split(";") if (match := _FRAME.fullmatch(word))]
        in_python = [place for place, (_, file, _) in enumerate(frames) if file.endswith(".py")]
        if not (in_python and count.isdigit()):
            continue
        python: Stack = tuple(_frame(*frames[place]) for place in in_python)
        if len(processes) > 2:
            sighting.children[python] += 0 if is_waiting(python[-1][0]) else int(count)
        else:
            compiled = [(name, file) for name, file, _ in frames[in_python[-1] + 1 :] if "-packages/" in file]
            sighting.own[python, compiled[-1] if compiled else None] += int(count)


def _frame(name: str, file: str, line: str | None) -> Frame:
    return file, name.rpartition(".")[2], int(line or 0), int(line or 0)
