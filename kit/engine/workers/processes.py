"""Worker processes as the kit sees them, under a supervisor that outlives the kit."""

import contextlib
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Callable
from pathlib import Path

import psutil

from kit.worker import boot, supervisor
from kit.worker.channel import Channel

MAX_LOG = 4 << 20
LOG_TAIL = 6000


class Supervisor:
    """Owns a scratch folder. When it closes, or the kit dies, every worker and the folder go."""

    def __init__(self) -> None:
        self.scratch = Path(tempfile.mkdtemp(prefix="kit-"))
        # A name of its own, so that the marks of a matrix and of the runs inside it add up.
        name = f"KIT_RUN_{uuid.uuid4().hex}"
        self.mark = {name: "1"}
        self.process = subprocess.Popen(
            [sys.executable, "-I", "-S", supervisor.__file__, name, self.scratch],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env={key: value for key, value in os.environ.items() if not key.startswith("KIT_RUN_")},
            bufsize=0,
            start_new_session=True,
        )

    def tell(self, line: str) -> None:
        assert self.process.stdin is not None
        with contextlib.suppress(BrokenPipeError, ValueError):
            self.process.stdin.write(f"{line}\n".encode())

    def new_path(self, kind: str) -> Path:
        return self.scratch / f"{kind}-{uuid.uuid4().hex[:8]}"

    def close(self) -> None:
        self.process.communicate()


class Process:
    """A fork server or a worker. It leads a process group, and writes to a log of its own."""

    def __init__(self, owner: Supervisor, start: Callable[[int, int], int], reap: Callable[[int], int]) -> None:
        self.owner = owner
        self.reap = reap
        self.status: int | None = None
        self.strays: set[int] = set()
        self.log = owner.new_path("log")
        ours, theirs = socket.socketpair()
        with ours, theirs, self.log.open("ab") as log:
            self.pid = start(theirs.fileno(), log.fileno())
            self.channel = Channel(ours.detach())
        owner.tell(f"+{self.pid}")

    @classmethod
    def spawn(cls, owner: Supervisor, python: Path, variables: dict[str, str], folder: Path) -> "Process":
        started: list[subprocess.Popen[bytes]] = []

        def start(line: int, log: int) -> int:
            process = subprocess.Popen(
                [python, boot.__file__, str(line)],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[line],
                env=variables | owner.mark,
                cwd=folder,
                start_new_session=True,
            )
            started.append(process)
            return process.pid

        return cls(owner, start, lambda _: started[0].wait())

    def signal(self, number: signal.Signals) -> None:
        if self.status is None:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self.pid, number)

    def dump_stack(self) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.kill(self.pid, signal.SIGUSR2)

    def is_alive(self) -> bool:
        # A child of the workload can hold the socket open after the worker itself has died.
        return self.status is None and _is_alive(self.pid)

    def trim_log(self) -> None:
        if self.log.stat().st_size > MAX_LOG:
            self.log.write_text(f"[earlier output dropped]\n{self.read_log()}")

    def read_log(self) -> str:
        with self.log.open("rb") as file:
            file.seek(max(0, self.log.stat().st_size - LOG_TAIL))
            return file.read(LOG_TAIL).decode(errors="replace").replace("\0", "")

    def note_strays(self) -> None:
        """Once it has exited, what it started can no longer be traced to it."""
        if self.status is None:
            self.strays.update(descendants(self.pid))

    def end(self) -> int:
        """Kill it and all that it started, and return its exit status."""
        if self.status is None:
            self.note_strays()
            self.signal(signal.SIGKILL)
            for pid in (self.pid, *self.strays):
                with contextlib.suppress(ProcessLookupError, PermissionError):
                    os.kill(pid, signal.SIGKILL)
            self.channel.socket.close()
            self.owner.tell(f"-{self.pid}")
            self.status = self.reap(self.pid)
            # The next side may need a port that one of these holds.
            deadline = time.monotonic() + 1
            while any(map(_is_alive, self.strays)) and time.monotonic() < deadline:
                time.sleep(0.001)
        return self.status


def _is_alive(pid: int) -> bool:
    with contextlib.suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return False


def descendants(pid: int) -> list[int]:
    # psutil reads every process on the machine, which is too slow to do beside a timed call.
    if not os.path.exists(f"/proc/self/task/{os.getpid()}/children"):
        with contextlib.suppress(psutil.Error):
            return [child.pid for child in psutil.Process(pid).children(recursive=True)]
        return []
    family = [pid]
    for parent in family:
        with contextlib.suppress(OSError):
            for task in os.listdir(f"/proc/{parent}/task"):
                with contextlib.suppress(OSError), open(f"/proc/{parent}/task/{task}/children") as file:
                    family += map(int, file.read().split())
    return family[1:]
