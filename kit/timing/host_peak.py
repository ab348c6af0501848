"""The peak memory of this process and its descendants over a stretch of time, with no counter of theirs reset."""

import atexit
import contextlib
import itertools
import os
import resource
import socket
import subprocess
import sys
import threading
from typing import NamedTuple

from kit.timing import memory, memory_sampler

ANSWER_SECONDS = 5.0


class _Line:
    """The connection to `kit.timing.memory_sampler`, which starts at the first question and then waits for more."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.socket: socket.socket | None = None
        self.process: subprocess.Popen[bytes] | None = None
        self.can_start = sys.platform == "linux" and bool(sys.executable)

    def ask(self, order: str) -> bytes:
        """Return nothing where there is no sampler, or it has gone."""
        with self.lock:
            answer = b""
            try:
                with contextlib.suppress(OSError):
                    if self.socket is None and self.can_start and order.startswith("+"):
                        self.can_start = False
                        self._start()
                    if self.socket is not None:
                        self.socket.send(order.encode(), socket.MSG_NOSIGNAL)
                        answer = self.socket.recv(100)
                        # One that has never answered is not tried again.
                        self.can_start |= bool(answer)
            finally:
                # After an interrupt, a late answer would be taken for the next one.
                if not answer:
                    self.close()
            return answer

    def _start(self) -> None:
        self.socket, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self.socket.settimeout(ANSWER_SECONDS)
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-I", "-S", memory_sampler.__file__],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                cwd="/",
                env={name: value for name, value in os.environ.items() if name == "LD_LIBRARY_PATH"},
                start_new_session=True,
            )

    def close(self) -> None:
        if self.socket is not None:
            self.socket.close()
        if self.process is not None:
            self.process.kill()
            self.process.wait()
        self.socket = self.process = None

    def leave_to_parent(self) -> None:
        self.lock = threading.Lock()
        if self.process is not None:
            # It is no child of a fork, which takes it for ended.
            self.process.poll()
        self.close()


_line = _Line()
_names = itertools.count()
atexit.register(_line.close)
os.register_at_fork(after_in_child=_line.leave_to_parent)


class Peak(NamedTuple):
    size: int
    is_lower_bound: bool


class HostPeak:
    """Runs from its making until `stop`."""

    def __init__(self) -> None:
        self.name = next(_names)
        self.is_sampled = bool(_line.ask(f"+{self.name}"))
        self.process = _line.process
        self.record = memory.peak()
        self.reaped = resource.getrusage(resource.RUSAGE_CHILDREN)

    def stop(self, seen: int) -> Peak:
        """`seen` is the most that the caller has read itself."""
        record, reaped = memory.peak(), resource.getrusage(resource.RUSAGE_CHILDREN)
        answer = _line.ask(f"-{self.name}") if self.is_sampled and self.process is _line.process else b""
        sampled, has_children = map(int, answer.split()) if answer else (0, True)
        # The kernel's peak is of the process's whole life, so it is this stretch's only if it has risen.
        own = max(seen, record if record > self.record else 0)
        # A child's peak starts from its parent's, so only a higher one is its own.
        child = reaped.ru_maxrss * memory.RUSAGE_UNIT if reaped.ru_maxrss > self.reaped.ru_maxrss else 0
        size = max(own, sampled, child if child > record else 0)
        return Peak(size, is_lower_bound=size < record or bool(has_children) or reaped != self.reaped)
