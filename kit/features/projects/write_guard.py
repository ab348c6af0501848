"""Copy on write, for the user's files that are too large to copy for every commit.

A side gets a link, and the kit takes a read lease on the file. Linux then holds back whoever opens it for writing, in
any language, before a byte changes. The kit stops that process and puts a copy in place of every link. When the process
goes on, the kernel begins its `open` again, which now finds the copy.
"""

import contextlib
import fcntl
import os
import re
import shutil
import signal
import sys
import tempfile
import threading
import time
from pathlib import Path

import psutil

from kit.base import progress
from kit.base.figures import listed

# Each takes a file descriptor, of which a process often has only 1,024.
MAX_LEASES = 256
POLL_SECONDS = 0.1


class WriteGuard:
    def __init__(self) -> None:
        self._leases: dict[Path, int] = {}
        self._links: dict[Path, list[Path]] = {}
        self._written: set[Path] = set()
        self._warned_of: set[str] = set()
        self._lock, self._closed = threading.Lock(), threading.Event()
        self._watcher = threading.Thread(target=self._watch, daemon=True)

    def protect(self, link: Path) -> bool:
        """Say whether a write to this link will leave its file alone. Not every file system or owner allows a lease."""
        file = link.readlink()
        with self._lock:
            if file in self._written:
                _replace(link, file)
                return True
            if file not in self._leases:
                if len(self._leases) >= MAX_LEASES or (lease := _lease(file)) is None:
                    return False
                self._leases[file] = lease
            self._links.setdefault(file, []).append(link)
        if not self._watcher.is_alive():
            self._watcher.start()
        return True

    def warn(self, unprotected: list[str]) -> None:
        """Name each link that cannot be protected once, in a line that stays on the screen."""
        if new := [name for name in unprotected if name not in self._warned_of]:
            self._warned_of.update(new)
            progress.observer().answered(f"Too large to copy, so a write there reaches your own files: {listed(new)}")

    def close(self) -> None:
        self._closed.set()
        with self._lock:
            while self._leases:
                os.close(self._leases.popitem()[1])

    def _watch(self) -> None:
        while not self._closed.wait(POLL_SECONDS):
            with self._lock:
                for file, lease in list(self._leases.items()):
                    if fcntl.fcntl(lease, fcntl.F_GETLEASE) != fcntl.F_RDLCK:
                        self._separate(file)

    def _separate(self, file: Path) -> None:
        # The kernel lets a writer through after 45 s, and the copies may take longer.
        stopped = _stop_writers()
        for link in self._links.pop(file):
            with contextlib.suppress(OSError):
                if link.readlink() == file:
                    _replace(link, file)
        stopped |= _stop_writers()
        self._written.add(file)
        os.close(self._leases.pop(file))
        for process in stopped:
            with contextlib.suppress(psutil.Error):
                process.resume()


def _lease(file: Path) -> int | None:
    if sys.platform != "linux" or not file.is_file() or not os.access("/proc/locks", os.R_OK):
        return None
    with contextlib.suppress(OSError), open(file, "rb") as opened:
        # The usual signal for a broken lease would end the kit. This one is ignored.
        fcntl.fcntl(opened, fcntl.F_SETSIG, signal.SIGURG)
        fcntl.fcntl(opened, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        return os.dup(opened.fileno())
    return None


def _stop_writers() -> set[psutil.Process]:
    """Stop those of the kit's processes that wait for a lease, and return once none is waiting."""
    stopped: set[psutil.Process] = set()
    while True:
        waiting = set(map(int, re.findall(r"BREAKER +\w+ +(\d+)", Path("/proc/locks").read_text())))
        own = {process for process in psutil.Process().children(recursive=True) if process.pid in waiting}
        if not own:
            return stopped
        for process in own:
            with contextlib.suppress(psutil.Error):
                process.suspend()
        stopped |= own
        time.sleep(POLL_SECONDS / 10)


def _replace(link: Path, file: Path) -> None:
    """The link goes even if there is no room for the copy."""
    try:
        with tempfile.TemporaryDirectory(dir=link.parent) as scratch:
            os.replace(shutil.copy(file, scratch), link)
    finally:
        if link.is_symlink():
            link.unlink()
